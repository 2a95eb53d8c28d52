"""Converts the arguments of the losses."""

import numpy as np
from numpy.typing import ArrayLike

from . import _arrays
from ._arrays import Array
from ._bridge import LONG_CALL, native, real

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def mse(prediction: ArrayLike, target: ArrayLike, *, weights: ArrayLike | None = None) -> tuple[float, Array]:
    """The mean over all elements of (prediction - target)²."""
    return _loss(native.MSE, prediction, target, weights)


def huber(
    prediction: ArrayLike, target: ArrayLike, *, delta: float = 1.0, weights: ArrayLike | None = None
) -> tuple[float, Array]:
    """With d = prediction - target, the mean of ½d² where |d| ≤ delta, and delta·(|d| - ½delta) elsewhere."""
    return _loss(native.HUBER, prediction, target, weights, real("delta", delta, positive=True))


def cross_entropy(
    logits: ArrayLike, labels: ArrayLike, *, weights: ArrayLike | None = None
) -> tuple[float, Array]:
    """The mean over rows of -ln softmax(logits)[label], for logits [..., classes] and whole labels [...]."""
    logits = _arrays.numeric("logits", logits)
    return _loss(native.CROSS_ENTROPY, logits, _arrays.per_row("labels", labels, logits.shape[:-1]), weights)


def _loss(
    operation: int, prediction: ArrayLike, target: ArrayLike, weights: ArrayLike | None, value: float = 0.0
) -> tuple[float, Array]:
    y = _arrays.numeric("prediction", prediction)
    dtype = _FLOAT32 if y.dtype.char == "f" else _FLOAT64
    if weights is not None:
        weights = _arrays.readable("weights", _arrays.per_row("weights", weights, y.shape[:-1]), dtype)
    gradient = _arrays.empty(y.shape, dtype)
    y, target = _arrays.readable("prediction", y, dtype), _arrays.readable("target", target, dtype)
    return native.call(
        operation, 8 * y.size >= LONG_CALL, None, (gradient, y, target, weights), None, value
    ), gradient
