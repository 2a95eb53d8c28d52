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
from .check import POSITIVE_SCALES, compare, evaluated, gradients, is_singular, mismatch, noise
from .draft import Draft
from .lists import without_lists
from .lowered import Lowered
from .marks import Marks
from .outputs import select
from .training import UntrainableError, as_trained, frozen

__all__ = [
    "POSITIVE_SCALES", "Draft", "Lowered", "Marks", "UntrainableError",
    "as_trained", "built", "compare", "drafted", "evaluated", "frozen", "gradients",
    "is_singular", "mismatch", "noise",
]  # fmt: skip


def drafted(program: Program, choices: Choices) -> Draft:
    """Raise UnsupportedError with every reason why the outputs cannot be reproduced."""
    try:
        return select(fuse_cells(without_lists(program)), choices)
    except (ArgumentError, ShapeError) as error:
        raise UnsupportedError([str(error)]) from None


def built(draft: Draft, placement: Placement) -> Lowered:
    placement = replace(placement, dtype=placement.dtype or draft.dtype)
    try:
        model = build(draft.layers, draft.input_shapes, draft.parameters, placement)
    except (ArgumentError, ShapeError) as error:
        raise UnsupportedError([str(error)]) from None
    return Lowered(**vars(draft.interface), model=model)
