"""Batch and layer normalisation.

float64 is spelled out, since ONNX keeps epsilon, and a layer normalisation's statistics, in float32.
"""

import numpy as np

from ..._arrays import Shape
from .builder import Builder


def batch_norm(g: Builder, x: str, eps: float, trailing: int) -> str:
    """Normalise axis 1, which `trailing` axes follow, by the running statistics."""
    names = ("gamma", "beta", "running_mean", "running_var")
    if g.dtype == np.float32:
        return g.op("BatchNormalization", x, *map(g.parameter, names), epsilon=eps)
    gamma, beta, mean, variance = (g.parameter(n, g[n].reshape(-1, *[1] * trailing)) for n in names)
    return g.op("Add", g.op("Mul", _divide(g, g.op("Sub", x, mean), variance, eps), gamma), beta)


def layer_norm(g: Builder, x: str, eps: float, shape: Shape) -> str:
    """Normalise over the last axes, which have that shape. The parameters run along the first of them."""
    gamma, beta = (g.parameter(n, g[n].reshape(-1, *[1] * (len(shape) - 1))) for n in ("gamma", "beta"))
    if len(shape) > 1:
        gamma, beta = (g.op("Expand", each, g.integers(*shape)) for each in (gamma, beta))
    if g.dtype == np.float32:
        return g.op("LayerNormalization", x, gamma, beta, axis=-len(shape), epsilon=eps)
    axes = list(range(-len(shape), 0))
    centred = g.op("Sub", x, g.op("ReduceMean", x, axes=axes))
    variance = g.op("ReduceMean", g.op("Mul", centred, centred), axes=axes)
    return g.op("Add", g.op("Mul", _divide(g, centred, variance, eps), gamma), beta)


def _divide(g: Builder, centred: str, variance: str, eps: float) -> str:
    return g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, eps)))
