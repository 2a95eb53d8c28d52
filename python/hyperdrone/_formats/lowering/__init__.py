"""Lowering: turns a `Program`, which is a graph of ONNX operators, into a model made of our layers.

A *walk* visits the program's nodes once, with concrete sizes for batch and time. It builds a graph of
*steps*, each of which is one layer (steps.py). A *row* is one sample at one time, and layers never mix
rows.

Each tensor of the source is represented as a step and an index, which gives the row and the position that
each element comes from (tensor.py). So a change of layout costs nothing until a layer needs it, and an
operator that mixes rows is detected.

The program does not say which axes are batch and time, so the possibilities are tried in turn (search.py).
Sizes that it leaves free are walked twice, with different numbers, and must give the same model. The result
is a *draft*: layers and parameters that have not been built into a model yet.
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
    """Lower a program, or raise UnsupportedError with every reason why that is not possible."""
    try:
        return select(fuse_cells(without_lists(program)), choices)
    except (ArgumentError, ShapeError) as error:
        raise UnsupportedError([str(error)]) from None


def built(draft: Draft, placement: Placement) -> Lowered:
    """Build the model that a draft describes."""
    placement = replace(placement, dtype=placement.dtype or draft.dtype)
    try:
        model = build(draft.layers, draft.input_shapes, draft.parameters, placement)
    except (ArgumentError, ShapeError) as error:
        raise UnsupportedError([str(error)]) from None
    return Lowered(**vars(draft.interface), model=model)
