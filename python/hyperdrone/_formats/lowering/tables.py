"""Tables that are added to a value, such as one with a row for each token's position."""

from typing import TYPE_CHECKING

import numpy as np

from ... import nn
from ..._arrays import Array
from .arrange import reshape
from .marks import Marks
from .tensor import Tensor, compacted

if TYPE_CHECKING:
    from .draft import Draft


def plus_zero_table(x: Tensor, table: Array) -> Tensor | None:
    """Add a table of zeros as a step of its own, since it may be trainable. None if it is no such table."""
    if table.any() or np.broadcast_shapes(x.shape, table.shape) != x.shape:
        return None
    axes = [axis for axis in range(-table.ndim, 0) if table.shape[axis] > 1]
    if len(axes) < 2 or sum(not np.diff(x.rows, axis=axis).any() for axis in axes) < 2:
        return None
    x = compacted(x)
    row = reshape(x.step, (x.step.size,))
    return x.held_by(row.then(nn.ScaleShift(), scale=np.ones(row.size), shift=np.zeros(row.size)))


def with_learned_tables(draft: "Draft", marked: "Draft", marks: Marks) -> tuple["Draft", "Draft"]:
    """Replace each shift that is a parameter of the source with a layer that trains."""
    found = {}
    for i, (own, other) in enumerate(zip(_layers(draft), _layers(marked), strict=False)):
        if isinstance(own, nn.ScaleShift) and isinstance(other, nn.ScaleShift):
            shift = np.asarray(other.shift)
            plain = (np.asarray(own.scale) == 1).all() and own.scale == other.scale
            if plain and draft.shapes[i] == shift.shape and marks.find(shift) is not None:
                found[i] = shift.size
    return _replaced(draft, found), _replaced(marked, found)


def _layers(draft: "Draft") -> list[nn.Layer]:
    assert isinstance(draft.layers, nn.Sequential | nn.Graph)
    return list(draft.layers.layers)


def _replaced(draft: "Draft", sizes: dict[int, int]) -> "Draft":
    layers, parameters = _layers(draft), dict(draft.parameters)
    for i, size in sizes.items():
        old = layers[i]
        assert isinstance(old, nn.ScaleShift)
        parameters[f"{i}.values"] = np.resize(np.asarray(old.shift), size)
        layers[i] = nn.Residual(nn.LearnedVector(size))
    return draft.with_layers(layers, parameters)
