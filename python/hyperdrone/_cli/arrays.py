"""A model's inputs, from .npy and .npz files."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import FileError, ShapeError
from .._model import Model


def read_inputs(path: str, model: Model) -> tuple[NDArray[np.float32], ...]:
    """Return one array for each input, as [steps, episodes, *shape]."""
    arrays, shapes = _read(path), model.input_shapes
    if len(arrays) != len(shapes):
        raise ShapeError(f"{path}: expected {len(shapes)} array(s), one for each input, got {len(arrays)}")
    leading = arrays[0].shape[: max(0, arrays[0].ndim - len(shapes[0]))]
    if 0 in leading or any(x.shape != leading + shape for x, shape in zip(arrays, shapes, strict=True)):
        expected = " and ".join(f"[steps, {', '.join(map(str, shape))}]" for shape in shapes)
        got = " and ".join(str(list(x.shape)) for x in arrays)
        raise ShapeError(f"{path}: expected {expected}, got {got}")
    with np.errstate(over="ignore"):
        arrays = [x.astype(np.float32) for x in arrays]
    if not all(np.isfinite(x).all() for x in arrays):
        raise FileError(f"{path}: holds a value that is not finite in float32")
    axes = (leading[0], -1) if model.recurrent and leading else (-1, 1)
    return tuple(x.reshape(*axes, *shape) for x, shape in zip(arrays, shapes, strict=True))


def _read(path: str) -> list[NDArray[Any]]:
    try:
        with open(path, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = [loaded] if isinstance(loaded, np.ndarray) else [loaded[name] for name in loaded.files]
    except OSError as error:
        raise FileError(f"{path}: {error.strerror or error}") from None
    except Exception:  # numpy, zipfile, zlib and tokenize each have their own for a damaged file
        arrays = [None]
    if not all(isinstance(x, np.ndarray) and x.dtype.kind in "biuf" for x in arrays):
        raise FileError(f"{path}: expected a whole .npy or .npz file of numbers; pickles are never read")
    return arrays
