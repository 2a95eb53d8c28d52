"""Compiling an export and linking it with the driver."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._errors import ArgumentError, Error
from .cores import CORES, Core
from .folder import Export

HARNESS = Path(__file__).with_name("harness")
_XTENSA = HARNESS / "xtensa"
_SANITIZERS = ("-g", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
_LLC_LEVELS = {"0": "0", "g": "1", "1": "1", "s": "2", "2": "2", "3": "3"}


class BuildError(Error, RuntimeError):
    """The export does not compile or link."""


@dataclass(frozen=True, kw_only=True)
class Firmware:
    export: Export
    core: Core
    program: Path
    object_file: Path
    """The export compiled alone, without the driver."""
    countable: bool
    """Whether this program's instruction count is representative of the real chip."""


def build(
    export: Export,
    workspace: Path,
    *,
    core: str = "host",
    optimize: str = "2",
    defines: Sequence[str] = (),
    flags: Sequence[str] = (),
    sanitize: bool = False,
    driver: str = "driver.c",
) -> Firmware:
    """Compile and link in `workspace`, a folder that the caller must remove.

    Args:
        optimize: the optimisation level, as in the compiler's -O option.
        defines: macros, each as NAME or NAME=VALUE.
        flags: more compiler options for the export's source.
        sanitize: use the address and undefined-behaviour sanitizers, on the host only.
        driver: the file in the harness that defines `main`.
    """
    if core not in CORES:
        raise ArgumentError(f"core: expected one of {', '.join(CORES)}, got {core!r}")
    if optimize not in _LLC_LEVELS:
        raise ArgumentError(f"optimize: expected one of {', '.join(_LLC_LEVELS)}, got {optimize!r}")
    if sanitize and core != "host":
        raise ArgumentError(f"the sanitizers run only on the PC, not on {core}")
    chosen = CORES[core]
    chosen.require()
    workspace = workspace.resolve()
    workspace.mkdir(parents=True, exist_ok=True)
    common = [*(f"-D{define}" for define in defines), *(_SANITIZERS if sanitize else ())]

    # The emulated Xtensa has an FPU, and the S2 has none.
    countable = not (chosen.features and export.target == "esp32s2")
    own = workspace / "export.o"
    try:
        _compile(chosen, export.source, own, optimize, [*common, *flags])
    except BuildError as error:
        # LLVM 22's combiner turns a choice of two float constants into a table that it cannot address.
        if "TargetConstantPool" not in str(error):
            raise
        _compile(chosen, export.source, own, optimize, [*common, *flags], llc_flags=["-combiner-disabled"])
        countable = False
    main = _compile(chosen, HARNESS / driver, workspace / "driver.o", "2", common + _names(export))
    program = workspace / "firmware.elf"
    if chosen.features:
        support = _xtensa_support(chosen, workspace)
        linker = ("xtensa-lx106-elf-ld", "--no-relax", "--gc-sections", "-T", _XTENSA / "link.ld")
        _call(*linker, *support, main, own, "-o", program)
    else:
        board = HARNESS / "board.c"
        _call(*chosen.compiler, *chosen.link, "-O2", *common, board, main, own, "-lm", "-o", program)
    return Firmware(export=export, core=chosen, program=program, object_file=own, countable=countable)


def _names(export: Export) -> list[str]:
    """Return the compiler options that tell the driver the export's C names."""
    names = {part: f"{export.name}_{part}" for part in ("state_t", "reset", "step", "self_test")}
    names |= {part: f"{export.name.upper()}_{part}" for part in ("INPUT_SIZE", "OUTPUT_SIZE")}
    return ["-include", str(export.header), *(f"-DDRIVEN__{k.upper()}={v}" for k, v in names.items())]


def _compile(
    core: Core, source: Path, output: Path, optimize: str, flags: Sequence[str], llc_flags: Sequence[str] = ()
) -> Path:
    # A GNU mode, as in ESP-IDF and Arduino: only there does GCC fuse multiply-adds.
    command = (*core.compiler, "-std=gnu17", f"-O{optimize}", *flags, str(source))
    if not core.features:
        _call(*command, "-c", "-o", output)
        return output
    # Upstream Clang cannot select the ESP32's options, so llc generates the code.
    bitcode, assembly = output.with_suffix(".bc"), output.with_suffix(".s")
    # After a jump table, LLVM 22 puts the next function's literals out of its reach.
    _call(*command, "-fno-jump-tables", "-isystem", _XTENSA / "include", "-c", "-emit-llvm", "-o", bitcode)
    llc = ("llc-22", f"-O{_LLC_LEVELS[optimize]}", "-mcpu=esp32", f"-mattr={core.features}")
    _call(*llc, *llc_flags, bitcode, "-o", assembly)
    return _assemble(assembly, output)


def _assemble(source: Path, output: Path) -> Path:
    _call("llvm-mc-22", "-triple=xtensa", "-mcpu=esp32", "-filetype=obj", source, "-o", output)
    return output


def _xtensa_support(core: Core, workspace: Path) -> list[Path]:
    parts = ["start_windowed"] if "+windowed" in core.features else ["start", "multiply_high"]
    return [
        *(_assemble(_XTENSA / f"{part}.s", workspace / f"{part}.o") for part in parts),
        _compile(core, _XTENSA / "libm.c", workspace / "libm.o", "2", ()),
        _compile(core, _XTENSA / "runtime.c", workspace / "runtime.o", "2", ()),
    ]


def _call(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
    if done.returncode:
        raise BuildError(f"{command[0]} failed:\n{(done.stdout + done.stderr).strip()[:4000]}")
