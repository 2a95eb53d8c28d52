"""Converts the arguments of the losses."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _arrays
from .._arrays import Array, operands
from .._arrays.operands import Operand
from .._arrays.sources import source_of
from .._bridge import LONG_CALL, native
from .._checks import real

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_LONG_SIZE = LONG_CALL // 8


def mse(prediction: ArrayLike, target: ArrayLike, *, weights: ArrayLike | None = None) -> tuple[float, Array]:
    """Mean squared error: the mean over all elements of (prediction - target)².

    Args:
        prediction: the model's output.
        target: the desired output, of the same shape.
        weights: an optional weight for each row.

    Returns:
        The loss, and its gradient with respect to `prediction`.
    """
    plain = native.mse(prediction, target, _LONG_SIZE) if weights is None else None
    return plain or _loss(native.MSE, prediction, target, weights)


def huber(
    prediction: ArrayLike, target: ArrayLike, *, delta: float = 1.0, weights: ArrayLike | None = None
) -> tuple[float, Array]:
    """Huber loss, which is quadratic for small errors and linear for large ones.

    With d = prediction - target, it is the mean of ½d² where `|d| ≤ delta`, and of `delta·(|d| - ½delta)`
    elsewhere.

    Args:
        prediction: the model's output.
        target: the desired output, of the same shape.
        delta: the error at which the loss becomes linear.
        weights: an optional weight for each row.

    Returns:
        The loss, and its gradient with respect to `prediction`.
    """
    return _loss(native.HUBER, prediction, target, weights, real("delta", delta, positive=True))


def cross_entropy(
    logits: ArrayLike, labels: ArrayLike, *, weights: ArrayLike | None = None
) -> tuple[float, Array]:
    """Softmax cross-entropy: the mean over all rows of -ln softmax(logits)[label].

    Args:
        logits: unnormalised scores, of shape [..., classes].
        labels: the index of the correct class for each row, of shape [...].
        weights: an optional weight for each row.

    Returns:
        The loss, and its gradient with respect to `logits`.
    """
    return _loss(native.CROSS_ENTROPY, logits, labels, weights)


def _loss(
    operation: int, prediction: ArrayLike, target: ArrayLike, weights: ArrayLike | None, value: float = 0.0
) -> tuple[float, Array]:
    classes = operation == native.CROSS_ENTROPY
    name = "logits" if classes else "prediction"
    y: Operand
    if type(prediction) is np.ndarray or (source := source_of(prediction)) is None:
        y = _arrays.numeric(name, prediction)
        source, gpu, dtype = None, None, _FLOAT32 if y.dtype.char == "f" else _FLOAT64
        y = _arrays.readable(name, y, dtype)
    else:
        y, gpu, dtype = operands.borrow(name, prediction, source), source.gpu, _FLOAT32
    shape = y.shape
    goal = operands.readable("labels" if classes else "target", target, dtype, gpu, "prediction")
    if classes:
        goal = operands.per_row("labels", goal, shape[:-1])
    rows = None
    if weights is not None:
        rows = operands.readable("weights", weights, dtype, gpu, "prediction")
        rows = operands.per_row("weights", rows, shape[:-1])
    gradient, written = operands.empty(shape, dtype, source)
    loss = native.call(operation, y.size >= _LONG_SIZE, None, (written, y, goal, rows), None, value)
    return loss, operands.deliver(gradient, source)
