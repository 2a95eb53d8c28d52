"""RLtools' HDF5 files. They hold the same tree as its tar files, which the core reads and writes."""

import io
import os
import signal
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._bridge import File, core
from .._bridge.buffers import written
from .._bridge.optional import need
from .._errors import ArgumentError
from .._model.model import Model
from . import checkpoint, foreign
from .sink import write_file
from .source import MAX_BYTES, Imported, Placement, Source, printable

_FORMATS = {".tar": "tar", ".h5": "hdf5", ".hdf5": "hdf5"}
_KERAS = {"Keras model": foreign.KERAS, "Keras weights": foreign.KERAS_WEIGHTS}

# The child process gets our sys.path, so that it does not import from its working directory instead.
_LAUNCH = (
    "import sys; sys.path[:] = sys.argv[3:]; import runpy; runpy.run_path(sys.argv[2], None, '__main__')"
)
# The child limits its own processor time. This timeout covers a child that blocks.
_WAIT_SECONDS = 300


def read_hdf5(source: Source, placement: Placement, fast_tanh: bool | None) -> Imported:
    need("h5py", "to read HDF5 files")
    if source.size > MAX_BYTES:
        raise source.error(f"an HDF5 file may hold at most {MAX_BYTES >> 30} GiB")
    data = _as_tar(source)
    tar = Source(source.name, io.BytesIO(data), len(data), path=None)
    return checkpoint.read(tar, placement, rounded=False, fast_tanh=fast_tanh)


def _as_tar(source: Source) -> bytes:
    program = str(Path(__file__).with_name("rltools_walk.py"))
    try:
        done = subprocess.run(
            [sys.executable or "", "-c", _LAUNCH, str(MAX_BYTES), program, *map(str, sys.path)],
            input=source.read(),
            capture_output=True,
            timeout=_WAIT_SECONDS,
            # "::" keeps a file from loading filter plugins.
            env=os.environ | {"HDF5_PLUGIN_PRELOAD": "::", "OPENBLAS_NUM_THREADS": "1"},
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise source.error(f"reading it as HDF5 took more than {_WAIT_SECONDS} s") from None
    except OSError as error:
        raise source.error(f"the process that reads HDF5 did not start: {error}") from None
    if done.returncode < 0:
        how = "does not finish reading" if done.returncode == -signal.SIGPROF else "crashes on"
        raise source.error(f"damaged HDF5: the HDF5 library {how} it")
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        cause = printable(lines[-1]) if lines else "the process that reads HDF5 failed"
        raise source.error(_KERAS.get(cause, cause))
    return done.stdout


def export_rltools(model: Model, file: File, format: str | None, name: str) -> Sequence[str]:
    if format is None:
        path = file if isinstance(file, str | bytes | os.PathLike) else getattr(file, "name", None)
        if isinstance(path, str | bytes | os.PathLike):
            format = _FORMATS.get(os.path.splitext(os.fsdecode(path))[1].lower())
        if format is None:
            raise ArgumentError('expected a path that ends in .tar, .h5 or .hdf5, or format="tar" or "hdf5"')
    if not isinstance(format, str) or format not in ("tar", "hdf5"):
        raise ArgumentError(f'format: expected "tar" or "hdf5", got {format!r}')
    if not isinstance(name, str) or not name.isprintable():
        raise ArgumentError(f"name: expected printable text, got {name!a:.60}")
    data, notes = written(core.EncodeRLtools, model._handle, model._bytes, name=name)
    write_file(file, data if format == "tar" else _as_hdf5(data))
    return notes or ()


def _as_hdf5(data: bytes) -> bytes:
    h5py = need("h5py", "to write HDF5 files")
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        members = {entry.name: data[entry.offset_data : entry.offset_data + entry.size] for entry in archive}
    result = io.BytesIO()
    # RLtools' own small reader knows only the earliest structures.
    with h5py.File(result, "w", libver="earliest", track_order=False) as file:
        for member, content in members.items():
            path, _, part = member.rpartition("/")
            if part != "meta":
                continue
            attributes = dict(line.split(": ", 1) for line in content.decode().splitlines())
            if attributes.get("type") == "tensor":
                shape = [int(attributes[f"dim_{axis}"]) for axis in range(int(attributes["num_dims"]))]
                dtype = np.dtype(attributes.pop("dtype")).newbyteorder("<")
                values = np.frombuffer(members[f"{path}/data"], dtype).reshape(shape)
                item = file.create_dataset(path, data=values, track_times=False)
            else:
                item = file.require_group(path)
            item.attrs.update(attributes)
    return result.getvalue()
