"""What an exported folder says about itself."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from .._errors import FileError


@dataclass(frozen=True, kw_only=True)
class Export:
    name: str
    header: Path
    target: str
    precision: str
    source_id: str
    int16_error: float | None
    input_size: int
    output_size: int
    control_rate: float | None
    errors: dict[str, str]
    """Maps each error code to its macro."""

    @property
    def source(self) -> Path:
        return self.header.with_suffix(".c")

    def code_name(self, code: int) -> str:
        return self.errors.get(str(code), str(code)) if code else f"{self.name.upper()}_OK"

    def calibrated_range(self, index: int) -> tuple[list[float], list[float]] | None:
        """Return the mean and precision from which an int16 export's self-test draws that input."""
        source = self.source.read_text(errors="replace")
        mean, precision = (_floats(source, f"test_input{index}_{part}") for part in ("mean", "precision"))
        return (mean, precision) if len(mean) == len(precision) > 0 else None

    def noise_range(self) -> tuple[float, float]:
        """Return the middle and the radius of the noise from which the self-test makes its inputs."""
        source = self.source.read_text(errors="replace")
        centre, precision = _floats(source, "test_centre"), _floats(source, "test_precision")
        return (centre[0], 1 / precision[0]) if centre and any(precision[:1]) else (0, 1)


def find_export(folder: str | os.PathLike[str], name: str | None = None) -> Export:
    """Describe the folder's export. `name` is needed only where it holds several."""
    if not Path(folder).is_dir():
        raise FileError(f"{folder}: no such folder")
    headers = sorted(path for path in Path(folder).resolve().glob("src/*.h") if path.is_file())
    found = {export.name: export for export in map(_describe, headers) if export}
    if not found:
        raise FileError(f"{folder} holds no export: expected src/<name>.h from `hyperdrone export`")
    if name is None and len(found) > 1:
        raise FileError(f"{folder} holds several exports ({', '.join(found)}): choose one by name")
    if name is not None and name not in found:
        raise FileError(f"{folder} holds no export named {name!r}, only {', '.join(found)}")
    return found[name or next(iter(found))]


def _floats(source: str, name: str) -> list[float]:
    array = re.search(rf"float {name}\[\d+\] = {{([^}}]*)}}", source)
    return [float(word) for word in re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", array[1])] if array else []


def _describe(header: Path) -> Export | None:
    name = header.stem
    pattern = rf'^#define {re.escape(name.upper())}_(\w+) +"?([\w.+-]+)'
    macros = dict(re.findall(pattern, header.read_text(errors="replace"), re.MULTILINE))
    if not all(macros.get(size, "").isdecimal() for size in ("INPUT_SIZE", "OUTPUT_SIZE")):
        return None
    error = re.match(r"\d\.\de[-+]\d+", macros.get("INT16_ERROR", ""))
    rate = re.match(r"\d+\.?\d*(?:e[-+]?\d+)?", macros.get("CONTROL_RATE_HZ", ""))
    return Export(
        name=name,
        header=header,
        target=macros.get("TARGET", "generic"),
        precision=macros.get("PRECISION", "float32"),
        source_id=macros.get("SOURCE_ID", ""),
        int16_error=float(error[0]) if error else None,
        input_size=int(macros["INPUT_SIZE"]),
        output_size=int(macros["OUTPUT_SIZE"]),
        control_rate=float(rate[0]) if rate else None,
        errors={code: f"{name.upper()}_{key}" for key, code in macros.items() if key.startswith("ERROR_")},
    )
