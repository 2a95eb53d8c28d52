"""A program that turns an RLtools HDF5 file on its standard input into RLtools' tar on its output.

It runs in a process of its own, because libhdf5 can loop forever or crash on a damaged file.
It imports nothing of hyperdrone, so that it starts quickly.
"""

import io
import math
import resource
import signal
import sys
import tarfile
from contextlib import suppress
from typing import Any

import h5py
import numpy as np

MAX_DEPTH = 64
# Weights hardly compress, but the zeros of a fresh optimizer state do.
MAX_EXPANSION = 100
KERAS_MODEL, KERAS_WEIGHTS = {"model_config", "model_weights"}, {"keras_version", "layer_names", "vars"}


class RefusalError(Exception):
    pass


class Walk:
    def __init__(self, archive: tarfile.TarFile, budget: int, trusted: int) -> None:
        self.archive, self.budget, self.left = archive, budget, budget
        # The bytes after this many may be the zeros that an interrupted copy leaves.
        self.trusted = trusted
        self.groups: set[Any] = set()

    def visit(self, parent: Any, name: str | bytes, path: str) -> None:
        if isinstance(name, bytes) or name == ".." or path.count("/") > MAX_DEPTH:
            raise RefusalError(f"{path!a:.200} is too deep or has a name that RLtools never writes")
        if parent.id.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
            raise RefusalError(f"{path!a:.200} is a soft or external link, which is not followed")
        item = parent[name]
        if isinstance(item, h5py.Dataset):
            self.dataset(item, path)
        elif isinstance(item, h5py.Group):
            if item.id in self.groups:
                raise RefusalError(f"{path!a:.200} links to a group again, as in a cycle")
            self.groups.add(item.id)
            self.meta(path, {key: text(item.attrs[key]) for key in item.attrs if str(key).isidentifier()})
            for child in item:
                self.visit(item, child, f"{path}/{child}")

    def dataset(self, item: Any, path: str) -> None:
        if item.is_virtual or item.external:
            raise RefusalError(f"{path!a:.200} has external or virtual storage, which is not read")
        if item.shape is None or item.dtype.kind not in "fiub":
            return
        size = max(math.prod(shape) for shape in (item.shape, item.chunks or ())) * item.dtype.itemsize
        self.left -= size
        if self.left < 0:
            raise RefusalError(
                f"{path!a:.200} declares {size} bytes, and this file's datasets may have {self.budget} in all"
            )
        last = (item.id.get_offset() or 0) + item.id.get_storage_size() - item.dtype.itemsize
        if path.endswith("/parameters") and last >= self.trusted:
            raise RefusalError(
                f"possibly truncated: the file ends in zeros from within {path!a:.200}, and no example "
                "shows that the model is whole; copy the file again, or save it with an example"
            )
        values = np.asarray(item[()])
        if values.dtype.kind in "iu":
            values = values.astype(np.int64)
        axes = {f"dim_{axis}": count for axis, count in enumerate(values.shape)}
        self.meta(path, {"type": "tensor", "dtype": values.dtype.name, "num_dims": values.ndim, **axes})
        self.add(f"{path}/data", values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes())

    def meta(self, path: str, attributes: dict[str, Any]) -> None:
        self.add(f"{path}/meta", "".join(f"{key}: {value}\n" for key, value in attributes.items()).encode())

    def add(self, name: str, content: bytes) -> None:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        self.archive.addfile(member, io.BytesIO(content))


def text(value: Any) -> str:
    """An attribute as one short line. Only descriptions, which no model needs, are longer."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    line = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return " ".join(line[:1024].encode(errors="replace").decode().split())


def convert(data: bytes, budget: int) -> None:
    with h5py.File(io.BytesIO(data)) as file, tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
        names = set(file)
        if "actor" not in names:
            # The parent knows these two messages, and adds how to convert the file.
            if KERAS_MODEL & (names | set(file.attrs)):
                raise RefusalError("Keras model")
            if KERAS_WEIGHTS & (names | set(file.attrs)):
                raise RefusalError("Keras weights")
            raise RefusalError('it is an HDF5 file, but not an RLtools checkpoint: it has no "actor"')
        walk = Walk(archive, budget, len(data if "example" in names else data.rstrip(b"\0")))
        for name in sorted(names & {"actor", "example"}):
            walk.visit(file, name, name)
        walk.meta("end", {})  # The core distrusts a tar that ends with a tensor of zeros.


def main() -> None:
    data = sys.stdin.buffer.read()
    budget = min(int(sys.argv[1]), (1 << 20) + MAX_EXPANSION * len(data))
    for limit, value in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, (1 << 30) + 4 * budget)):
        with suppress(ValueError, OSError):  # A stricter limit is in force.
            resource.setrlimit(limit, (value, value))
    # Counts processor time, so that a busy machine refuses no good file. Its signal ends the process.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, 2 + len(data) / 1e6)
    try:
        convert(data, budget)
    except RefusalError as error:
        sys.exit(str(error))
    except Exception as error:  # h5py raises many kinds.
        sys.exit(f"truncated or damaged HDF5: {text(error):.300}")


if __name__ == "__main__":
    main()
