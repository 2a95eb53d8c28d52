"""Losses. Each returns the loss and its gradient with respect to the prediction."""

import numpy as np
from numpy.typing import ArrayLike

from . import _arrays
from ._arrays import Array
from ._bridge import LONG_CALL, native

__all__ = ["mse"]

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def mse(prediction: ArrayLike, target: ArrayLike) -> tuple[float, Array]:
    """Return the mean over all n elements of (prediction - target)², and 2(prediction - target)/n.

    The shapes must be equal: nothing is broadcast. The gradient is float32 for a float32 prediction,
    and float64 otherwise.
    """
    y = _arrays.numeric("prediction", prediction)
    dtype = _FLOAT32 if y.dtype.char == "f" else _FLOAT64
    gradient = _arrays.empty(y.shape, dtype)
    tensors = (gradient, _arrays.readable("prediction", y, dtype), _arrays.readable("target", target, dtype))
    return native.call(native.MSE, 8 * y.size >= LONG_CALL, None, tensors), gradient
