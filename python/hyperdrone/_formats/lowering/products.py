"""The product of two matrices of which neither is a layer's weights."""

from collections.abc import Callable

import numpy as np

from ... import nn
from ..._arrays import Array
from .arrange import arrange, reshape
from .refusal import RowError, bounded
from .steps import Step
from .tensor import Slots, Tensor, Value, compacted, computed, same_in_all_rows

_MIXES_ROWS = (
    "it mixes the rows of a batch; for a source that takes [tokens, batch, features], "
    "use a fixed batch of 1, or make it take the batch first"
)
# Factors within this range can be multiplied together without leaving float32's.
_LARGEST_FACTOR = 1e8


def viewed(value: Value, move: Callable[[Array], Array]) -> Value:
    """Move the elements of a tensor or a constant."""
    return value.view(move(value.index)) if isinstance(value, Tensor) else move(value)


def swapped(value: Value) -> Value:
    return viewed(value, lambda x: x.swapaxes(-1, -2))


def factor_of(step: Step) -> float | None:
    """Return the number by which a step multiplies all its elements, if it does nothing else."""
    if not isinstance(step.layer, nn.ScaleShift) or step.parameters["shift"].any():
        return None
    factor = float(step.parameters["scale"][0])
    moderate = 1 / _LARGEST_FACTOR < abs(factor) < _LARGEST_FACTOR
    return factor if moderate and (step.parameters["scale"] == factor).all() else None


def product(a: Value, b: Value) -> Tensor:
    """Multiply as numpy's matmul does. One of the two is computed."""
    if len(a.shape) == 1:
        y = product(viewed(a, lambda x: x[None]), b)
        return y.view(y.index.squeeze(-min(len(b.shape), 2)))
    if len(b.shape) == 1:
        y = product(a, viewed(b, lambda x: x[:, None]))
        return y.view(y.index[..., 0])
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"it cannot multiply {list(a.shape)} and {list(b.shape)}")
    lead = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    try:
        (a, first), (b, second) = _operand(a, lead), _operand(b, lead)
        slots = Slots(a if isinstance(a, Tensor) else computed(b), 2)
        transposed = _held_transposed(b)
        steps = [_matrices(slots, a), _matrices(slots, swapped(b) if transposed else b)]
    except RowError:
        raise RowError(_MIXES_ROWS) from None
    inner = a.shape[-2], b.shape[-1]
    layer = nn.MatMul(transpose_b=transposed, scale=first * second)
    return slots.result(Step(layer, steps, (*steps[0].shape[:-2], *inner)), inner)


def _operand(x: Value, lead: tuple[int, ...]) -> tuple[Value, float]:
    """Return x with the leading axes of the result, and a factor that the product can apply for it."""
    factor = None
    if isinstance(x, Tensor):
        factor = factor_of(x.step)
        x = compacted(x.held_by(x.step.inputs[0]) if factor else x)
    shape = bounded((*lead, *x.shape[-2:]))
    return viewed(x, lambda each: np.broadcast_to(each, shape)), factor or 1.0


def _held_transposed(b: Value) -> bool:
    if not isinstance(b, Tensor) or 1 in b.shape[-2:]:
        return False
    matrix = b.index[(0,) * (len(b.shape) - 2)]
    return bool(abs(matrix[1, 0] - matrix[0, 0]) < abs(matrix[0, 1] - matrix[0, 0]))


def _matrices(slots: Slots, x: Value) -> Step:
    shape = (slots.count, *x.shape[-2:]) if slots.count > 1 else x.shape[-2:]
    if isinstance(x, Tensor):
        return arrange(x.step, slots.of(x).reshape(shape))
    values = same_in_all_rows(slots.grouped(x)).ravel()
    return reshape(slots.tensor.step.then(nn.LearnedVector(values.size), values.shape, values=values), shape)
