"""Layers. Each is an immutable description, from which `hyperdrone.Model` builds a network with parameters.

Shapes in these docstrings omit the batch and time axes. Activations are given by name. The names identity,
relu, tanh, sigmoid, gelu, gelu_tanh, elu, leaky_relu, silu, softplus, mish and softsign mean the same as in
PyTorch. There are two more::

    fast_tanh      f = c(27 + c²)/(27 + 9c²), where c is x clamped to ±3; backward passes use the slope 1 - f²
    gelu_rltools   ½x(1 + tanh((x + 0.044715x³)/√(2π))), which RLtools calls GELU
"""

from .. import _bridge
from ._attention import Attention, MatMul
from ._containers import MLP, Frozen, Graph, Parallel, Residual, Select, Sequential, Shared, Tagged
from ._dense import BatchNorm, Dense, Embedding, LayerNorm
from ._image import AvgPool2d, Conv2d, DynamicConv2d, MaxPool2d, Pad2d, ResNet18, ResNetBlock, Upsample2d
from ._layer import Layer
from ._math import Abs, Atan2, Cos, Cross, Exp, Log, Mean, Norm, Normalize, Power, Sin, Sqrt, Sum
from ._plain import (
    Activation,
    Add,
    ArgMax,
    Concatenate,
    Divide,
    Flatten,
    Multiply,
    Slice,
    Softmax,
    Subtract,
    Transpose,
    Unflatten,
)
from ._policy import Clip, LearnedVector, SampleAndSquash, ScaleShift, Standardize, TD3Sampling
from ._recurrent import GRU, LSTM, Scan

__all__ = [
    "GRU",
    "LSTM",
    "MLP",
    "Abs",
    "Activation",
    "Add",
    "ArgMax",
    "Atan2",
    "Attention",
    "AvgPool2d",
    "BatchNorm",
    "Clip",
    "Concatenate",
    "Conv2d",
    "Cos",
    "Cross",
    "Dense",
    "Divide",
    "DynamicConv2d",
    "Embedding",
    "Exp",
    "Flatten",
    "Frozen",
    "Graph",
    "Layer",
    "LayerNorm",
    "LearnedVector",
    "Log",
    "MatMul",
    "MaxPool2d",
    "Mean",
    "Multiply",
    "Norm",
    "Normalize",
    "Pad2d",
    "Parallel",
    "Power",
    "ResNet18",
    "ResNetBlock",
    "Residual",
    "SampleAndSquash",
    "ScaleShift",
    "Scan",
    "Select",
    "Sequential",
    "Shared",
    "Sin",
    "Slice",
    "Softmax",
    "Sqrt",
    "Standardize",
    "Subtract",
    "Sum",
    "TD3Sampling",
    "Tagged",
    "Transpose",
    "Unflatten",
    "Upsample2d",
]
_bridge.publish(globals())
