"""Immutable descriptions of layers, which `hyperdrone.Model` turns into a running network.

Shapes in these docstrings leave out batch and time. The activations are identity, relu, tanh,
sigmoid, gelu, gelu_tanh, elu, leaky_relu, silu, softplus, mish and softsign, all as in PyTorch, and:

    fast_tanh      c(27 + c²)/(27 + 9c²) with c = x clamped to ±3; its slope is taken as 1 - f²
    gelu_rltools   ½x(1 + tanh((x + 0.044715x³)/√(2π))), what RLtools calls GELU
"""

from ._containers import MLP, Sequential
from ._dense import Dense
from ._layer import Layer
from ._policy import SampleAndSquash, Standardize
from ._recurrent import GRU

__all__ = ["GRU", "MLP", "Dense", "Layer", "SampleAndSquash", "Sequential", "Standardize"]
