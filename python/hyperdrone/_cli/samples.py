"""Inputs for a model when the user gives none."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._errors import Error
from .._model.model import Model
from .._verify import Export
from .command import UsageError


def generate(model: Model, steps: int, export: Export | None = None) -> NDArray[np.float32]:
    """Return [steps, all inputs' elements].

    They lie within an int16 export's calibration, else around a leading Standardize's mean, else within ±1.
    For a logarithm or a root, they follow the self-test's range, and steps that give NaN are left out.
    """
    rows = _draw(model, steps, export)
    if not any(node.type == "Math" for node in model._graph):
        return rows
    y = model.evaluate(split(model, rows[:, None]))
    defined = np.isfinite(join(y if isinstance(y, tuple) else [y], 1)).all(1)
    return rows[defined] if defined.any() else rows


def _draw(model: Model, steps: int, export: Export | None) -> NDArray[np.float32]:
    random = np.random.default_rng(0)
    centre, radius = export.noise_range() if export else (0, 1)
    inputs = [centre + radius * random.uniform(-1, 1, (steps, *shape)) for shape in model.input_shapes]
    ranges: dict[int, Sequence[ArrayLike]] = {
        index: (model.parameters[f"{prefix}mean"], model.parameters[f"{prefix}precision"])
        for index, prefix in _standardized(model)
    }
    for index, x in enumerate(inputs):
        if found := (export and export.calibrated_range(index)) or ranges.get(index):
            mean, precision = (np.resize(np.asarray(values), x.shape) for values in found)
            inputs[index] = mean + x / np.where(precision == 0, 1, precision)
    rows = join(inputs, 1)
    for element, classes in _indices(model).items():
        rows[:, element] = random.integers(classes, size=steps)
    return rows


def join(inputs: Sequence[NDArray[np.floating]], axes: int) -> NDArray[np.float32]:
    """Concatenate the inputs as the C takes them, keeping that many leading axes."""
    return np.concatenate([x.reshape(*x.shape[:axes], -1) for x in inputs], axis=-1).astype(np.float32)


def split(model: Model, rows: NDArray[np.float32]) -> tuple[NDArray[np.float32], ...]:
    """Undo `join`."""
    parts = np.split(rows, np.cumsum([math.prod(shape) for shape in model.input_shapes])[:-1], axis=-1)
    return tuple(x.reshape(*x.shape[:-1], *s) for x, s in zip(parts, model.input_shapes, strict=True))


def _standardized(model: Model) -> Iterator[tuple[int, str]]:
    """Yield each input that goes straight into a Standardize, and the prefix of that one's parameters."""
    for node in model._graph:
        if node.type == "Standardize" and node.inputs[0] < len(model.input_shapes):
            yield node.inputs[0], node.path and node.path + "."


def _indices(model: Model) -> dict[int, int]:
    """Map each input element that reaches an Embedding to its count of classes.

    The model is asked what it refuses, because indices may pass through any reshaping on their way.
    """
    counts = sorted({node.op.classes for node in model._graph if node.type == "Gather"})
    size = sum(map(math.prod, model.input_shapes))

    def accepts(elements: range, value: float) -> bool:
        row = np.zeros((1, 1, size), np.float32)
        row[..., elements.start : elements.stop] = value
        try:
            model.evaluate(split(model, row))
        except Error:
            return False
        return True

    def search(elements: range) -> dict[int, int]:
        if accepts(elements, 0.5):
            return {}
        if len(elements) == 1:
            return {elements[0]: max((n for n in counts if accepts(elements, n - 1)), default=1)}
        return search(elements[: len(elements) // 2]) | search(elements[len(elements) // 2 :])

    if counts and not accepts(range(size), 0):
        raise UsageError("cannot tell which indices this model takes; give some with --inputs")
    return search(range(size)) if counts else {}
