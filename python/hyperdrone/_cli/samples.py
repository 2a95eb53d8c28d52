"""Inputs as the exported C takes them, and inputs for an export when the user gives none."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._model.model import Model
from .._verify import Export


def generate(model: Model, steps: int, export: Export) -> NDArray[np.float32]:
    """Return [steps, all inputs' elements], within one spread of the export's usual inputs.

    For a logarithm or a root, steps that give NaN are left out.
    """
    random, inputs = np.random.default_rng(0), []
    for usual, shape in zip(export.usual, model.input_shapes, strict=True):
        centre, spread, classes = (
            np.resize(values, shape) for values in (usual["centre"], usual["spread"], usual["classes"])
        )
        noise = random.random((steps, *shape))
        inputs.append(np.where(classes > 0, np.floor(classes * noise), centre + spread * (2 * noise - 1)))
    rows = join(inputs, 1)
    if not any(node.type == "Math" for node in model._graph):
        return rows
    y = model.evaluate(split(model, rows[:, None]))
    defined = np.isfinite(join(y if isinstance(y, tuple) else [y], 1)).all(1)
    return rows[defined] if defined.any() else rows


def join(inputs: Sequence[NDArray[np.floating]], axes: int) -> NDArray[np.float32]:
    """Concatenate the inputs as the C takes them, keeping that many leading axes."""
    return np.concatenate([x.reshape(*x.shape[:axes], -1) for x in inputs], axis=-1).astype(np.float32)


def split(model: Model, rows: NDArray[np.float32]) -> tuple[NDArray[np.float32], ...]:
    """Undo `join`."""
    parts = np.split(rows, np.cumsum([math.prod(shape) for shape in model.input_shapes])[:-1], axis=-1)
    return tuple(x.reshape(*x.shape[:-1], *s) for x, s in zip(parts, model.input_shapes, strict=True))
