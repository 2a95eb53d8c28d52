"""Inputs for calibrating or checking an export: read from .npy and .npz files, or generated."""

import contextlib
import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import FileError, ShapeError
from .._model.model import Model
from .._verify import Export


def read_inputs(path: str, model: Model) -> tuple[NDArray[np.float32], ...]:
    """Return one array for each input, as [steps, episodes, *shape]."""
    shapes, signals = model.input_shapes, model.metadata.inputs
    names = [signal.name for signal in signals]
    stored = _read(path)
    if names and all(name in stored for name in names):
        keys, forms = names, _signal_shapes(model)
    else:
        keys, forms = _in_order(path, list(stored), model), [[shape] for shape in shapes]
    arrays = [_numbers(path, stored[key]) for key in keys]
    leading = _leading_axes(arrays, forms)
    if leading is None or 0 in leading:
        labels = [f"{key!r} as " if len(stored) > 1 else "" for key in keys]
        expected = " and ".join(
            f"{label}[steps, {', '.join(map(str, form[0]))}]"
            for label, form in zip(labels, forms, strict=True)
        )
        got = " and ".join(str(list(x.shape)) for x in arrays)
        raise ShapeError(f"{path}: expected {expected}, got {got}")
    with np.errstate(over="ignore"):
        rows = np.concatenate([x.reshape(*leading, -1).astype(np.float32) for x in arrays], axis=-1)
    if not np.isfinite(rows).all():
        raise FileError(f"{path}: holds a value that is not finite in float32")
    axes = (leading[0], -1) if model.recurrent and leading else (-1, 1)
    return split_inputs(model, rows.reshape(*axes, rows.shape[-1]))


def _signal_shapes(model: Model) -> list[list[tuple[int, ...]]]:
    """List the shapes that one step of each signal may have, the usual one first."""
    starts = itertools.accumulate(map(math.prod, model.input_shapes), initial=0)
    inputs = {(start, math.prod(s)): s for start, s in zip(starts, model.input_shapes, strict=False)}
    forms, start = [], 0
    for signal in model.metadata.inputs:
        flat = (signal.size,)
        forms.append([inputs.get((start, signal.size), flat), flat, *([()] if signal.size == 1 else [])])
        start += signal.size
    return forms


def _in_order(path: str, keys: list[str], model: Model) -> list[str]:
    """Match keys to inputs when the keys are not the signals' names. The order must be unambiguous."""
    shapes, names = model.input_shapes, [signal.name for signal in model.metadata.inputs]
    positional = [f"arr_{i}" for i in range(len(shapes))]
    if sorted(keys) == sorted(positional):
        return positional
    # Inputs whose shapes all differ fit in only one order, unless a key says otherwise.
    places = {name.casefold(): i for i, name in enumerate(names)}
    misplaced = len(names) == len(keys) and any(
        places.get(key.casefold(), i) != i for i, key in enumerate(keys)
    )
    if len(keys) == len(shapes) == len(set(shapes)) and not misplaced:
        return keys
    inputs = " and ".join(str(list(shape)) for shape in shapes)
    found = "one array" if keys == [""] else f"the keys {keys}"
    by_name = f"name the arrays after the signals {names}, or " if names else ""
    raise ShapeError(
        f"{path}: cannot match {found} to the model's {len(shapes)} input(s), {inputs}; {by_name}"
        f"save one array for each input, in order and without names: np.savez(file, {', '.join(positional)})"
    )


def _leading_axes(
    arrays: Sequence[NDArray[Any]], forms: Sequence[Collection[tuple[int, ...]]]
) -> tuple[int, ...] | None:
    """Return the leading axes that all arrays share, before one of their allowed shapes."""
    for count in range(arrays[0].ndim + 1):
        leading = arrays[0].shape[:count]
        if all(
            x.shape[:count] == leading and x.shape[count:] in f for x, f in zip(arrays, forms, strict=True)
        ):
            return leading
    return None


def _read(path: str) -> dict[str, object]:
    """Return the arrays by key, which is empty for a .npy file. One that cannot be read is None."""
    try:
        with open(path, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"": loaded}
            stored: dict[str, object] = dict.fromkeys(loaded.files)
            for key in stored:
                with contextlib.suppress(ValueError):  # a pickle, which matters only if it is needed
                    stored[key] = loaded[key]
            return stored
    except OSError as error:
        raise FileError(f"{path}: {error.strerror or error}") from None
    except Exception:  # numpy, zipfile, zlib and tokenize each have their own for a damaged file
        raise _unreadable(path) from None


def _numbers(path: str, array: object) -> NDArray[Any]:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
        raise _unreadable(path)
    return array


def _unreadable(path: str) -> FileError:
    return FileError(f"{path}: expected a whole .npy or .npz file of numbers; pickles are never read")


def generate_inputs(model: Model, steps: int, export: Export) -> NDArray[np.float32]:
    """Return random inputs [steps, input size] within the typical range that the export recorded.

    If the model takes a logarithm or a root, steps that give NaN are left out.
    """
    random, inputs = np.random.default_rng(0), []
    for usual, shape in zip(export.usual, model.input_shapes, strict=True):
        centre, spread, classes = (
            np.resize(values, shape) for values in (usual["centre"], usual["spread"], usual["classes"])
        )
        noise = random.random((steps, *shape))
        inputs.append(np.where(classes > 0, np.floor(classes * noise), centre + spread * (2 * noise - 1)))
    rows = join_inputs(inputs, 1)
    if not any(node.type == "Math" for node in model._graph):
        return rows
    y = model.evaluate(split_inputs(model, rows[:, None]))
    defined = np.isfinite(join_inputs(y if isinstance(y, tuple) else [y], 1)).all(1)
    return rows[defined] if defined.any() else rows


def join_inputs(inputs: Sequence[NDArray[np.floating]], axes: int) -> NDArray[np.float32]:
    """Concatenate the inputs as the C takes them, keeping that many leading axes."""
    return np.concatenate([x.reshape(*x.shape[:axes], -1) for x in inputs], axis=-1).astype(np.float32)


def split_inputs(model: Model, rows: NDArray[np.float32]) -> tuple[NDArray[np.float32], ...]:
    """Undo `join_inputs`."""
    parts = np.split(rows, np.cumsum([math.prod(shape) for shape in model.input_shapes])[:-1], axis=-1)
    return tuple(x.reshape(*x.shape[:-1], *s) for x, s in zip(parts, model.input_shapes, strict=True))
