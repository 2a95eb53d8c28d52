"""torch's operations in numpy, with torch's argument names and defaults.

They give a run its shapes and constants. They share nothing with the translation, which they also check.
The translation never sees an operation on constants, so these must honour even the arguments that it refuses.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._arrays import Array
from ..lowering.refusal import bounded
from .tensors import ELEMENTS, RunError, WidthError, within_limit

Kernel = Callable[..., Any]

# How many products, slow elements and erfs take about as long as one step of the interpreter.
_PRODUCTS, _SLOW_ELEMENTS, _ERFS = 1 << 16, 1 << 10, 1 << 6


def _sigmoid(self: Array) -> Any:
    return 1 / (1 + np.exp(-1.0 * self))


def _elu(self: Array, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    return scale * np.where(self > 0, self, alpha * np.expm1(self * input_scale))


def _erf(self: Array) -> Array:
    within_limit(self.size // _ERFS)
    return np.fromiter(map(math.erf, self.flat), float, self.size).reshape(self.shape)


def _gelu(self: Array, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return self / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (self + 0.044715 * self**3)))
    return (1 + _erf(self / math.sqrt(2))) * self / 2


def _clamp(self: Array, min: Any = None, max: Any = None) -> Any:
    low = self if min is None else np.maximum(self, min)
    return low if max is None else np.minimum(low, max)


def _div(self: Array, other: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return self / other
    whole = {"floor": self // other, "trunc": np.trunc(self / other)}[rounding_mode]
    return whole.astype((self + other).dtype)


def _softplus(self: Array, beta: float = 1, threshold: float = 20) -> Any:
    smooth = np.logaddexp(beta * self, 0) / beta
    # From 20 on, the step at the threshold is far below float32's rounding.
    return smooth if threshold >= 20 else np.where(beta * self > threshold, self, smooth)


def _unary(function: Kernel) -> Kernel:
    return lambda self: function(self)


def _real(function: Kernel) -> Kernel:
    """numpy would compute small integers in float16."""
    return lambda self: function(self.astype(float, copy=False))


def _binary(function: Kernel) -> Kernel:
    return lambda self, other: function(self, other)


_REAL: dict[str, Kernel] = {
    "tanh": np.tanh, "exp": np.exp, "log": np.log, "sqrt": np.sqrt,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "erf": _erf,
}  # fmt: skip
_UNARY: dict[str, Kernel] = {
    "abs": np.abs, "neg": np.negative, "round": np.round, "floor": np.floor,
    "logical_not": np.logical_not, "bitwise_not": np.invert,
}  # fmt: skip
_BINARY: dict[str, Kernel] = {
    "mul": np.multiply, "maximum": np.maximum, "minimum": np.minimum, "hypot": np.hypot,
    "gt": np.greater, "ge": np.greater_equal, "lt": np.less, "le": np.less_equal,
    "eq": np.equal, "ne": np.not_equal, "remainder": np.mod,
}  # fmt: skip

ELEMENTWISE: dict[str, Kernel] = {
    **{name: _real(function) for name, function in _REAL.items()},
    **{name: _unary(function) for name, function in _UNARY.items()},
    **{name: _binary(function) for name, function in _BINARY.items()},
    "add": lambda self, other, alpha=1: self + (other if alpha == 1 else alpha * other),
    "sub": lambda self, other, alpha=1: self - alpha * other,
    "rsub": lambda self, other, alpha=1: other - alpha * self,
    "div": _div,
    "atan2": lambda self, other: np.arctan2(self, other, dtype=float),
    "pow": lambda self, exponent: np.power(self, exponent),
    "reciprocal": lambda self: 1 / self,
    "rsqrt": lambda self: 1 / np.sqrt(self, dtype=float),
    "clamp": _clamp,
    "clamp_min": lambda self, min: _clamp(self, min),
    "clamp_max": lambda self, max: _clamp(self, None, max),
    "hardtanh": lambda self, min_val=-1, max_val=1: _clamp(self, min_val, max_val),
    "relu": lambda self: np.maximum(self, 0),
    "leaky_relu": lambda self, negative_slope=0.01: np.where(self > 0, self, negative_slope * self),
    "_prelu_kernel": lambda self, weight: np.where(self > 0, self, weight * self),
    "elu": _elu,
    "celu": lambda self, alpha=1: _elu(self, alpha, 1, 1 / alpha),
    "gelu": _gelu,
    "sigmoid": _sigmoid,
    "silu": lambda self: self * _sigmoid(self),
    "mish": lambda self: self * np.tanh(np.logaddexp(self, 0)),
    "softplus": _softplus,
    "log_sigmoid": lambda self: -np.logaddexp(-self, 0),
    "hardsigmoid": lambda self: _clamp(self + 3, 0, 6) / 6,
    "hardswish": lambda self: self * _clamp(self + 3, 0, 6) / 6,
    "where": lambda condition, self, other: np.where(condition, self, other),
    "masked_fill": lambda self, mask, value: np.asarray(np.where(mask, value, self), self.dtype),
    "clone": lambda self, memory_format=None: self,
    "_to_copy": lambda self, dtype: self.astype(ELEMENTS[dtype].computed),
}


def _axes(dim: Any) -> tuple[int, ...] | None:
    return (dim,) if isinstance(dim, int) else tuple(dim or ()) or None


def _reduction(function: Kernel) -> Kernel:
    def kernel(self: Array, dim: Any = None, keepdim: bool = False, dtype: int | None = None) -> Any:
        x = self if dtype is None else self.astype(ELEMENTS[dtype].computed)
        return function(x, _axes(dim), keepdims=keepdim)

    return kernel


def _norm(self: Array, ord: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    if math.isinf(ord):
        return (np.max if ord > 0 else np.min)(np.abs(self), _axes(dim), keepdims=keepdim)
    return (np.abs(self) ** ord).sum(_axes(dim), keepdims=keepdim) ** (1 / ord)


def _glu(self: Array, dim: int = -1) -> Any:
    values, gates = np.split(self, 2, dim)
    return values * _sigmoid(gates)


def _log_softmax(self: Array, dim: int, half_to_float: bool = False) -> Any:
    return self - np.logaddexp.reduce(self, dim, keepdims=True)


def _slice(self: Array, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Any:
    return self[_along(self, dim, slice(start, end, step))]


def _along(x: Array, dim: int, index: Any) -> Any:
    return (*[slice(None)] * range(x.ndim)[dim], index, ...)


def _replaced(x: Array, dim: int, index: Any, src: Array) -> Array:
    result = x.copy()
    result[_along(x, dim, index)] = src
    return result


def _reshape(self: Array, shape: list[int]) -> Array:
    if -1 not in shape and math.prod(bounded(shape)) != self.size:
        raise WidthError(self.size, math.prod(shape))
    return self.reshape(shape)


def _expand(self: Array, size: list[int], implicit: bool = False) -> Array:
    sizes = [self.shape[i - len(size)] if n == -1 else n for i, n in enumerate(size)]
    return np.broadcast_to(self, bounded(sizes))


def _take(self: Array, dim: int, index: Array) -> Any:
    bounded((self.size // self.shape[dim], index.size))
    return self.take(index, dim)


def as_index(index: Array) -> Array:
    """torch takes bytes for a mask."""
    return index != 0 if index.dtype == np.uint8 else index


def _index(self: Array, indices: list[Array | None]) -> Any:
    used = {axis: index for axis, index in enumerate(indices) if index is not None}
    bounded((self.size // math.prod(self.shape[axis] for axis in used), *(i.size for i in used.values())))
    return self[tuple(slice(None) if index is None else as_index(index) for index in indices)]


def _repeat(self: Array, repeats: list[int]) -> Any:
    bounded((self.size, *repeats))
    return np.tile(self, repeats)


def _pad(self: Array, pad: list[int], mode: str = "constant", value: float | None = None) -> Any:
    widths = [(0, 0)] * (self.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2], strict=True))
    bounded(n + abs(before) + abs(after) for n, (before, after) in zip(self.shape, widths, strict=True))
    kept = self[tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in widths)]
    if mode == "constant":
        return np.pad(kept, np.maximum(widths, 0), constant_values=value or 0)
    modes: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    return np.pad(kept, np.maximum(widths, 0), modes[mode])


def _matmul(self: Array, other: Array) -> Any:
    if self.shape[-1] != (inner := other.shape[-min(other.ndim, 2)]):
        raise WidthError(self.shape[-1], inner)
    stack = np.broadcast_shapes(self.shape[:-2], other.shape[:-2])
    bounded((*stack, *self.shape[-2:-1], *other.shape[1:][-1:], -(-inner // 64)))
    # numpy multiplies matrices of integers a hundred times more slowly.
    return (self.astype(float, copy=False) @ other).astype(np.result_type(self, other), copy=False)


def _plus(y: Array, bias: Any) -> Any:
    return y if bias is None else y + np.broadcast_to(bias, y.shape)


def _linear(input: Array, weight: Array, bias: Array | None = None) -> Any:
    return _plus(_matmul(input, weight.T), bias)


def _addmm(self: Array, mat1: Array, mat2: Array, beta: float = 1, alpha: float = 1) -> Any:
    return _plus(alpha * _matmul(mat1, mat2), beta * self)


def _normalized(x: Array, mean: Any, variance: Any, eps: float, weight: Any, bias: Any) -> Any:
    mean, variance, weight = (
        np.broadcast_to(1 if a is None else a, x.shape) for a in (mean, variance, weight)
    )
    return _plus((x - mean) / np.sqrt(variance + eps) * weight, bias)


def _layer_norm(
    input: Array, normalized_shape: list[int], weight: Any = None, bias: Any = None, eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Any:  # fmt: skip
    axes = tuple(range(-len(normalized_shape), 0))
    if input.shape[axes[0] :] != tuple(normalized_shape):
        raise WidthError(input.shape[-1], normalized_shape[-1])
    return _normalized(
        input, input.mean(axes, keepdims=True), input.var(axes, keepdims=True), eps, weight, bias
    )


def _batch_norm(
    input: Array, weight: Any, bias: Any, running_mean: Any, running_var: Any, training: bool,
    momentum: float, eps: float, cudnn_enabled: bool = True,
) -> Any:  # fmt: skip
    if training:
        others = (0, *range(2, input.ndim))
        running_mean, running_var = input.mean(others), input.var(others)
    if input.shape[1] != len(running_mean):
        raise WidthError(input.shape[1], len(running_mean))
    return _normalized(input.swapaxes(1, -1), running_mean, running_var, eps, weight, bias).swapaxes(1, -1)


def _each(numbers: Any, count: int) -> list[int]:
    return list(numbers) * count if len(numbers) == 1 else list(numbers)


def _windows(x: Array, kernel: Any, stride: Any, pads: Any, dilation: Any, fill: float = 0) -> Array:
    """Return [batch, channel, *positions, *kernel]. `pads` has a pair for each axis."""
    spans = [d * (k - 1) + 1 for d, k in zip(dilation, kernel, strict=True)]
    padded = _pad(x, [n for pair in reversed(pads) for n in pair], value=fill)
    every: Any = np.lib.stride_tricks.sliding_window_view(padded, spans, tuple(range(-len(spans), 0)))
    chosen: Array = every[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]
    bounded((chosen.size // 16,))
    return chosen


def _convolution(
    input: Array, weight: Array, bias: Any = None, stride: Any = (1,), padding: Any = (0,),
    dilation: Any = (1,), groups: int = 1,
) -> Any:  # fmt: skip
    kernel, count = weight.shape[2:], weight.ndim - 2
    if input.ndim != weight.ndim or input.shape[1] != weight.shape[1] * groups:
        raise RunError(f"a convolution of {weight.shape[1] * groups} channels gets {list(input.shape)}")
    dilation = _each(dilation, count)
    if isinstance(padding, str):
        totals = [d * (k - 1) * (padding == "same") for d, k in zip(dilation, kernel, strict=True)]
        pads = [(total // 2, total - total // 2) for total in totals]
    else:
        pads = [(n, n) for n in _each(padding, count)]
    windows = _windows(input, kernel, _each(stride, count), pads, dilation)
    y = np.zeros(bounded((len(input), groups, len(weight) // groups, math.prod(windows.shape[2:-count]))))
    within_limit(_convolution_effort(weight, y))
    for cell in itertools.product(*map(range, kernel)):
        at: Any = (..., *cell)
        part = windows[at].reshape(len(input), groups, weight.shape[1], -1)
        y += _matmul(weight[at].reshape(groups, -1, weight.shape[1]), part)
    y = y.reshape(len(input), len(weight), *windows.shape[2:-count])
    return _plus(y.swapaxes(1, -1), bias).swapaxes(1, -1)


def _convolution_effort(weight: Array, y: Array) -> int:
    """Each cell of the kernel is a pass over the result, however few the channels are."""
    return math.prod(weight.shape[2:]) * (4 + y.size * max(int(weight.shape[1]), 8) // _PRODUCTS)


def _pooled(
    count: int, x: Array, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool, fill: float,
    reduce: Kernel, beyond: float | None = None,
) -> Any:  # fmt: skip
    """`beyond` fills what ceil_mode adds after the padding."""
    kernel, stride, padding, dilation = (
        _each(n, count) for n in (kernel, stride or kernel, padding, dilation)
    )
    extra = []
    for n, k, s, p, d in zip(x.shape[-count:], kernel, stride, padding, dilation, strict=True):
        room = n + 2 * p - d * (k - 1) - 1
        last = -(-room // s) * s
        extra.append((0, last - room if ceil and last < n + p else 0))
    padded = _pad(x, [p for p in reversed(padding) for _ in range(2)], value=fill)
    windows = _windows(padded, kernel, stride, extra, dilation, fill if beyond is None else beyond)
    return reduce(windows, tuple(range(-count, 0)))


def _max_pool(
    count: int, self: Array, kernel_size: Any, stride: Any = (), padding: Any = (0,), dilation: Any = (1,),
    ceil_mode: bool = False,
) -> Any:  # fmt: skip
    return _pooled(count, self, kernel_size, stride, padding, dilation, ceil_mode, -math.inf, np.max)


def _avg_pool(
    count: int, self: Array, kernel_size: Any, stride: Any = (), padding: Any = (0,), ceil_mode: bool = False,
    count_include_pad: bool = True, divisor_override: int | None = None,
) -> Any:  # fmt: skip
    sums, cells = (
        _pooled(count, x, kernel_size, stride, padding, (1,), ceil_mode, fill, np.sum, 0)
        for x, fill in [(self, 0), (np.ones(self.shape[-count:]), count_include_pad)]
    )
    return sums / (divisor_override or cells)


def _adaptive_pool(reduce: Kernel, self: Array, output_size: list[int]) -> Array:
    bounded((self.size, max(output_size) // min(self.shape[-len(output_size) :]) + 1, max(output_size) // 64))
    for axis, count in enumerate(output_size, -len(output_size)):
        n = self.shape[axis]
        parts = [_slice(self, axis, i * n // count, -(-(i + 1) * n // count)) for i in range(count)]
        self = np.stack([reduce(part, axis) for part in parts], axis)
    return self


def _gates(x: Array, h: Array, w_ih: Array, w_hh: Array, b_ih: Any, b_hh: Any) -> tuple[Array, Array]:
    if x.ndim != 2 or x.shape[:1] != h.shape[:-1]:
        raise RunError(f"a cell gets an input of shape {list(x.shape)} and a state of {list(h.shape)}")
    return _linear(x, w_ih, b_ih), _linear(h, w_hh, b_hh)


def _gru_cell(input: Array, hx: Array, w_ih: Array, w_hh: Array, b_ih: Any = None, b_hh: Any = None) -> Any:
    (xr, xz, xn), (hr, hz, hn) = (np.split(side, 3, 1) for side in _gates(input, hx, w_ih, w_hh, b_ih, b_hh))
    z = _sigmoid(xz + hz)
    return (1 - z) * np.tanh(xn + _sigmoid(xr + hr) * hn) + z * hx


def _lstm_cell(input: Array, hx: Any, w_ih: Array, w_hh: Array, b_ih: Any = None, b_hh: Any = None) -> Any:
    i, f, g, o = np.split(np.add(*_gates(input, hx[0], w_ih, w_hh, b_ih, b_hh)), 4, 1)
    c = _sigmoid(f) * hx[1].reshape(f.shape) + _sigmoid(i) * np.tanh(g)
    return _sigmoid(o) * np.tanh(c), c


def _recurrent(
    lstm: bool, input: Array, hx: Any, params: list[Array], has_biases: bool, num_layers: int, dropout: float,
    train: bool, bidirectional: bool, batch_first: bool,
) -> Any:  # fmt: skip
    x, each, finals = input.swapaxes(0, 1) if batch_first else input, 4 if has_biases else 2, []
    # A step in Python costs as much as thousands of elements.
    bounded((len(x), num_layers, max(x.shape[1] * sum(p.size for p in params) // 256, 4096)))
    for layer in range(num_layers):
        state, weights, ys = [h[layer] for h in (hx if lstm else [hx])], params[layer * each :][:each], []
        for step in x:
            state = _lstm_cell(step, state, *weights) if lstm else [_gru_cell(step, state[0], *weights)]
            ys.append(state[0])
        x = np.stack(ys)
        finals.append(state)
    return (x.swapaxes(0, 1) if batch_first else x, *map(np.stack, zip(*finals, strict=True)))


def _attention(
    query: Array, key: Array, value: Array, attn_mask: Any = None, dropout_p: float = 0,
    is_causal: bool = False, scale: float | None = None, enable_gqa: bool = False,
) -> Any:  # fmt: skip
    scores = _matmul(query, key.swapaxes(-1, -2)) * (query.shape[-1] ** -0.5 if scale is None else scale)
    mask = np.tri(scores.shape[-2], scores.shape[-1]) > 0 if is_causal else attn_mask
    scores = _plus(scores, np.where(mask, 0, -math.inf) if mask is not None and mask.dtype == bool else mask)
    return _matmul(np.exp(_log_softmax(scores, -1)), value)


def effort(op: str, a: dict[str, Any], result: Array) -> int:
    """Estimate, in steps of the interpreter, the work that the sizes of operands and results do not show."""
    if op in ("gru", "lstm"):
        steps = result.shape[a["batch_first"]] * a["num_layers"]
        return int(
            10 * steps + result.size * sum(p.size for p in a["params"]) // result.shape[2] // _PRODUCTS
        )
    if op in ("conv1d", "conv2d"):
        return _convolution_effort(a["weight"], result)
    if op in ("matmul", "linear", "addmm"):
        first = a["mat1"] if op == "addmm" else next(iter(a.values()))
        return int(result.size * first.shape[-1] // _PRODUCTS)
    if op == "scaled_dot_product_attention":
        return int(a["query"].size * a["key"].shape[-2] // _SLOW_ELEMENTS // a["query"].shape[-1])
    if "kernel_size" in a:
        return int(result.size * math.prod(_each(a["kernel_size"], int(op[-2]))) // _SLOW_ELEMENTS)
    return 4 * sum(a.get("output_size", ())) + (result.size // _ERFS if op in ("erf", "gelu") else 0)


KERNELS: dict[str, Kernel] = {
    **ELEMENTWISE,
    "sum": _reduction(np.sum),
    "mean": _reduction(np.mean),
    "amax": _reduction(np.max),
    "argmax": lambda self, dim=None, keepdim=False: self.argmax(dim, keepdims=keepdim),
    "linalg_vector_norm": _norm,
    "linalg_cross": lambda self, other, dim=-1: np.cross(self, np.broadcast_to(other, self.shape), axis=dim),
    "_softmax": lambda self, dim, half_to_float=False: np.exp(_log_softmax(self, dim)),
    "_log_softmax": _log_softmax,
    "view": lambda self, size: _reshape(self, size),
    "reshape": _reshape,
    "squeeze": lambda self, dim: self.squeeze(tuple(dim)),
    "unsqueeze": lambda self, dim: np.expand_dims(self, dim),
    "permute": lambda self, dims: self.transpose(dims),
    "transpose": lambda self, dim0, dim1: self.swapaxes(dim0, dim1),
    "expand": _expand,
    "slice": _slice,
    "select": lambda self, dim, index: self[_along(self, dim, int(index))],
    "slice_scatter": lambda self, src, dim=0, start=None, end=None, step=1: _replaced(
        self, dim, slice(start, end, step), src
    ),
    "select_scatter": lambda self, src, dim, index: _replaced(self, dim, int(index), src),
    "index_select": _take,
    "index": _index,
    "embedding": lambda weight, indices, padding_idx=-1, scale_grad_by_freq=False, sparse=False: _take(
        weight, 0, indices
    ),
    "repeat": _repeat,
    "flip": lambda self, dims: np.flip(self, tuple(dims)),
    "cat": lambda tensors, dim=0: np.concatenate([x for x in tensors if x.shape != (0,)], dim),
    "stack": lambda tensors, dim=0: np.stack(tensors, dim),
    "triu": lambda self, diagonal=0: np.triu(self, diagonal),
    "tril": lambda self, diagonal=0: np.tril(self, diagonal),
    "pad": _pad,
    "linear": _linear,
    "matmul": _matmul,
    "addmm": _addmm,
    "layer_norm": _layer_norm,
    "batch_norm": _batch_norm,
    "conv1d": _convolution,
    "conv2d": _convolution,
    **{f"max_pool{n}d": partial(_max_pool, n) for n in (1, 2)},
    **{f"avg_pool{n}d": partial(_avg_pool, n) for n in (1, 2)},
    **{f"adaptive_avg_pool{n}d": partial(_adaptive_pool, np.mean) for n in (1, 2)},
    **{f"adaptive_max_pool{n}d": partial(_adaptive_pool, np.max) for n in (1, 2)},
    "glu": _glu,
    "gru_cell": _gru_cell,
    "lstm_cell": _lstm_cell,
    "gru": partial(_recurrent, False),
    "lstm": partial(_recurrent, True),
    "scaled_dot_product_attention": _attention,
}
