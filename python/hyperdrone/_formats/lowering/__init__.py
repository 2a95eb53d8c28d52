"""Turns a Program into a model.

The program is walked with definite sizes for batch and time. Each tensor is held as a step of the model
plus, for every element, the row and position that it comes from (tensor.py). So changes of layout cost
nothing until a layer needs them, and an operator that mixes rows shows itself. Free sizes are walked
twice, with different numbers, and must give the same model.
"""

from dataclasses import replace

from ..._errors import ArgumentError, ShapeError
from ..cells import fuse_cells
from ..program import Program, UnsupportedError
from ..source import Choices, Placement, build
from .check import compare, mismatch
from .lists import without_lists
from .lowered import Lowered
from .outputs import select

__all__ = ["Lowered", "compare", "lower", "mismatch"]


def lower(program: Program, placement: Placement, choices: Choices) -> Lowered:
    """Raise UnsupportedError with every reason why the output cannot be reproduced."""
    try:
        draft = select(fuse_cells(without_lists(program)), choices)
        placement = replace(placement, dtype=placement.dtype or draft.dtype)
        model = build(draft.layers, draft.input_shapes, draft.parameters, placement)
    except (ArgumentError, ShapeError) as error:
        raise UnsupportedError([str(error)]) from None
    return Lowered(**vars(draft.interface), model=model)
