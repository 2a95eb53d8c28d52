"""Calls an operation by torch's name. Those without a kernel are defined here, through others."""

import itertools
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..lowering.refusal import bounded
from ..torch_file.checks import RefusalError
from ..torch_in.calls import SAMPLING
from .kernels import KERNELS, as_index
from .machine import Machine, UnknownValueError
from .tensors import CODES, ELEMENTS, FLOAT32, Element, RunError, Tensor, leaves

_ALIASES = {
    "clip": "clamp", "concat": "cat", "concatenate": "cat", "_convolution_mode": "conv2d",
    "_adaptive_avg_pool2d": "adaptive_avg_pool2d", "true_divide": "div", "divide": "div", "multiply": "mul",
    "subtract": "sub", "absolute": "abs", "arctan2": "atan2", "swapaxes": "transpose",
    "_unsafe_view": "view", "unsafe_chunk": "chunk", "unsafe_split": "split", "split_with_sizes": "split",
    "unsafe_split_with_sizes": "split", "data": "detach", "lift_fresh_copy": "clone", "_to_copy": "to_copy",
    "as_tensor": "tensor", "scalar_tensor": "tensor", "feature_dropout": "dropout",
    "alpha_dropout": "dropout", "_convolution": "convolution", "frobenius_norm": "frobenius",
    "broadcast_to": "expand",
}  # fmt: skip
_RANDOM = re.compile("rand|normal|uniform|bernoulli|multinomial|exponential|poisson")
_UNSUPPORTED = "this operation is not supported"
_ATTENTION = "scaled_dot_product_attention"
_ADVICE = {
    "gather": "index with a slice or with one constant list",
    "expm1": "save a .pt2 without run_decompositions(), which takes ELU apart",
    "einsum": "write it with matmul",
    "quantize": "save the module before quantizing it; the C export has its own int16",
    "mkldnn": "save the module without optimize_for_inference",
    "rnn_": "of recurrent layers, only GRU and LSTM are",
    "attention|transformer|upsample": "hd.from_torch takes it, from the original module",
}


def call(m: Machine, op: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    kwargs = dict(kwargs)
    target = kwargs.pop("out", None)
    if op.endswith("_") and not op.endswith("__"):
        op, target = op[:-1], args[0] if args else kwargs["self"]
    op = _ALIASES.get(op, op)
    try:
        if op in _COMPOSITES:
            m.bind(op, _COMPOSITES[op], m, *args, **kwargs)
            result = _COMPOSITES[op](m, *args, **kwargs)
        elif op in KERNELS or op == "detach":
            result = m(op, *args, **kwargs)
        else:
            result = _unsupported(m, op, [*args, *kwargs.values()])
    except UnknownValueError:
        operands = [m.read(x) for _, x in leaves([args, kwargs]) if isinstance(x, Tensor)]
        result = Tensor(next(value for value in operands if value.data is None))
    if target is None or result is target:
        return result
    if result.view and result.base is target.base:
        if op == "detach":
            return target
        # Views of the tensor keep their shapes, which this cannot follow.
        raise RefusalError(f"{m.label(op + '_')}: {_UNSUPPORTED}; use {op} without the underscore")
    value = m.read(result)
    if value.data is not None and value.shape != m.known(target).shape:
        raise RunError(f"{m.label(op)} cannot write {list(value.shape)} into {list(m.known(target).shape)}")
    m.write(target, value if value.data is None else m.read(_type_as(m, result, target)))
    return target


def _unsupported(m: Machine, op: str, args: list[Any]) -> Tensor:
    advice = "".join(f"; {text}" for pattern, text in _ADVICE.items() if re.search(pattern, op))
    cause = SAMPLING if _RANDOM.match(op) else _UNSUPPORTED + advice
    # An operation on a list or an object may change it, so the run cannot go on without it.
    if not (_RANDOM.match(op) or (args and isinstance(args[0], Tensor))):
        raise RefusalError(f"{m.label(op)}: {cause}")
    return Tensor(m.unknown(op, cause, [m.read(x) for _, x in leaves(args) if isinstance(x, Tensor)]))


def shape(m: Machine, x: Tensor) -> list[int]:
    return list(m.known(x).shape)


def code(m: Machine, x: Tensor) -> int:
    return CODES[str(m.known(x).dtype)]


def _require(m: Machine, condition: object, op: str, what: str) -> None:
    if not condition:
        raise RefusalError(f"{m.label(op)}: {what} is not supported")


def _full(m: Machine, size: list[int], fill_value: Any, dtype: int | None = None, **_: Any) -> Tensor:
    return m.tensor(np.full(bounded(size), fill_value), _element(np.asarray(fill_value), dtype))


def _element(array: Any, dtype: int | None) -> Element:
    if dtype is not None:
        return ELEMENTS[dtype]
    return Element({"f": FLOAT32.name, "i": "int64", "b": "bool"}[array.dtype.kind])


def _new_full(m: Machine, self: Tensor, size: Any, fill_value: Any, dtype: Any = None, **_: Any) -> Tensor:
    return _full(m, size, fill_value, code(m, self) if dtype is None else dtype)


def _full_like(m: Machine, self: Tensor, fill_value: Any, dtype: int | None = None, **_: Any) -> Tensor:
    return _new_full(m, self, shape(m, self), fill_value, dtype)


def _tensor(m: Machine, s: Any, dtype: int | None = None, device: Any = None, **_: Any) -> Any:
    if isinstance(s, Tensor):
        return _to(m, s, dtype=dtype)
    m.count(sum(1 for _ in leaves(s)))
    return m.tensor(s, _element(np.asarray(s), dtype))


def _arange(m: Machine, *bounds: Any, dtype: int | None = None, **named: Any) -> Tensor:
    numbers = [*bounds, *(named[name] for name in ("start", "end", "step") if name in named)]
    numbers = [m.numbers(n).item() if isinstance(n, Tensor) else n for n in numbers]
    start, end, step = [0, *numbers, 1] if len(numbers) == 1 else [*numbers, 1][:3]
    bounded([max(math.ceil((end - start) / step), 0)])
    return m.tensor(data := np.arange(start, end, step), _element(data, dtype))


def _to(m: Machine, self: Tensor, *args: Any, dtype: Any = None, copy: bool = False, **named: Any) -> Any:
    """torch has a form for each order of a dtype, a device and another tensor, followed by two flags."""
    for item in (*args, named.get("other")):
        if dtype is None and (isinstance(item, Tensor) or type(item) is int):
            dtype = code(m, item) if isinstance(item, Tensor) else item
    if dtype not in (None, code(m, self)):
        return m("_to_copy", self, dtype)
    return (
        m("clone", self) if copy or [item for item in args if isinstance(item, bool)][1:] == [True] else self
    )


def _type_as(m: Machine, self: Tensor, other: Tensor) -> Any:
    return _to(m, self, other)


def _copy(m: Machine, self: Tensor, src: Any, non_blocking: bool = False) -> Any:
    if not isinstance(src, Tensor):
        return _full_like(m, self, src)
    while len(shape(m, src)) > len(shape(m, self)) and shape(m, src)[0] == 1:
        src = m("squeeze", src, [0])
    return Tensor(m.read(m("expand", _type_as(m, src, self), shape(m, self))))


def _squeeze(m: Machine, self: Tensor, dim: Any = None) -> Any:
    sizes = shape(m, self)
    axes = range(len(sizes)) if dim is None or not sizes else [dim] if isinstance(dim, int) else dim
    return m("squeeze", self, [axis for axis in axes if sizes[axis] == 1]) if sizes else self


def _flatten(m: Machine, self: Tensor, start_dim: int = 0, end_dim: int = -1) -> Any:
    sizes = shape(m, self) or [1]
    first, last = range(len(sizes))[start_dim], range(len(sizes))[end_dim] + 1
    return m("reshape", self, [*sizes[:first], math.prod(sizes[first:last]), *sizes[last:]])


def _unflatten(m: Machine, self: Tensor, dim: int, sizes: list[int]) -> Any:
    old = shape(m, self)
    return m("view", self, [*old[:dim], *sizes, *old[dim:][1:]])


def _split(m: Machine, self: Tensor, split_size: Any = None, dim: int = 0, split_sizes: Any = None) -> Any:
    size, parts = shape(m, self)[dim], split_sizes or split_size
    if isinstance(parts, int):
        return [m("slice", self, dim, start, start + parts) for start in range(0, size, parts)]
    if sum(parts) != size:
        raise RunError(f"{m.label('split')} gets {size} elements for parts that make {sum(parts)}")
    return [m("slice", self, dim, *ends) for ends in itertools.pairwise([0, *itertools.accumulate(parts)])]


def _narrow(m: Machine, self: Tensor, dim: int, start: int, length: int) -> Any:
    first = start + shape(m, self)[dim] * (start < 0)
    return _split(m, self, [first, length, max(shape(m, self)[dim] - first - length, 0)], dim)[1]


def _index_put(m: Machine, self: Tensor, indices: list[Any], values: Tensor, accumulate: bool = False) -> Any:
    """Join the new elements to the old ones, and pick from both."""
    used = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    (axis, index), sizes = used[0], shape(m, self)
    constant = m.known(index).constant
    if accumulate or len(used) > 1 or constant is None or constant.ndim != 1:
        operands = [m.read(x) for x in (self, index, values)]
        return Tensor(m.unknown("index_put", "only assigning to one constant list is supported", operands))
    picks = np.arange(sizes[axis])
    places = picks[as_index(constant)]
    picks[places] = sizes[axis] + np.arange(len(places))
    sizes[axis] = len(places)
    new = _copy(m, _new_full(m, self, sizes, 0), values)
    return m("index_select", m("cat", [self, new], axis), axis, m.tensor(picks, Element("int64")))


def _extreme(
    sign: int, m: Machine, self: Tensor, dim: Any = None, keepdim: bool = False, other: Any = None
) -> Any:
    if isinstance(other := other or dim, Tensor):
        return m("maximum" if sign > 0 else "minimum", self, other)
    x = self if sign > 0 else m("neg", self)
    largest = m("amax", x, dim, keepdim)
    value = largest if sign > 0 else m("neg", largest)
    return value if dim is None else (value, m("argmax", x, dim, keepdim))


def _norm(
    m: Machine, self: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    return m("linalg_vector_norm", self, 2 if p is None else p, dim, keepdim, dtype)


def _linalg_norm(
    m: Machine, self: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    _require(m, ord is None or np.size(shape(m, self) if dim is None else dim) == 1, "norm", "a matrix norm")
    return _norm(m, self, ord, dim, keepdim, dtype)


def _rms_norm(m: Machine, input: Tensor, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Any:
    eps = float(np.finfo("f8" if code(m, input) == CODES["float64"] else "f4").eps) if eps is None else eps
    mean = m("mean", m("pow", input, 2), list(range(-len(normalized_shape), 0)), True)
    y = m("mul", input, m("rsqrt", m("add", mean, eps)))
    return y if weight is None else m("mul", y, weight)


def _dropout(m: Machine, input: Tensor, p: float, train: bool) -> Tensor:
    _require(m, not (train and p), "dropout", "a graph that was recorded in training mode, without eval(),")
    return input


def _attention(m: Machine, *args: Any, **kwargs: Any) -> Any:
    a = m.bind(_ATTENTION, KERNELS[_ATTENTION], *args, **kwargs)
    _dropout(m, a["query"], a["dropout_p"], train=True)
    return m(_ATTENTION, **a)


def _recurrent(op: str, m: Machine, *args: Any, **kwargs: Any) -> Any:
    a = m.bind(op, KERNELS[op], *args, **kwargs)
    _require(m, not isinstance(a["has_biases"], list), op, "a packed sequence")
    _require(m, not a["bidirectional"], op, "a bidirectional layer")
    _require(m, len(a["params"]) == a["num_layers"] * (4 if a["has_biases"] else 2), op, "proj_size")
    _dropout(m, a["input"], a["dropout"], a["train"] and a["num_layers"] > 1)
    return m(op, **a)


def _convolution(
    m: Machine, input: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any,
    transposed: bool, output_padding: Any, groups: int, *_: Any, **__: Any,
) -> Any:  # fmt: skip
    _require(m, not transposed, "convolution", "a transposed convolution")
    return m("conv2d", input, weight, bias, stride, padding, dilation, groups)


def _with_extras(op: str, count: int, m: Machine, *args: Any, **kwargs: Any) -> Any:
    """For the forms that also give statistics or indices."""
    extra = m.unknown(op, "only its first result is supported", [])
    return (m(op, *args, **kwargs), *(Tensor(extra) for _ in range(count)))


def _softmax(op: str, m: Machine, self: Tensor, dim: int, dtype: int | None = None) -> Any:
    return m(op, _to(m, self, dtype=dtype), dim)


def _weight_norm(m: Machine, v: Tensor, g: Tensor, dim: int = 0) -> Any:
    others = [axis for axis in range(len(shape(m, v))) if axis != dim]
    return m("mul", v, m("div", g, _norm(m, v, 2, others, keepdim=True) if others else m("abs", v)))


def _baddbmm(m: Machine, self: Tensor, batch1: Tensor, batch2: Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    return m("add", m("mul", m("matmul", batch1, batch2), alpha), self, beta)


def _variance(
    m: Machine,
    self: Tensor,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    correction: Any = None,
) -> Any:
    if isinstance(dim, bool):  # The form without axes has only this flag.
        dim, unbiased = None, dim
    total = m("sum", m("pow", m("sub", self, m("mean", self, dim, True)), 2), dim, keepdim)
    count = math.prod(shape(m, self)) // math.prod(shape(m, total))
    return m("div", total, count - (unbiased if correction is None else correction))


def _roll(m: Machine, self: Tensor, shifts: list[int], dims: Any = ()) -> Any:
    _require(m, dims, "roll", "leaving out dims")
    for shift, dim in zip(shifts, dims, strict=True):
        cut = -shift % shape(m, self)[dim]
        self = m("cat", [m("slice", self, dim, cut), m("slice", self, dim, 0, cut)], dim)
    return self


def _prelu(m: Machine, self: Tensor, weight: Tensor) -> Any:
    return m("_prelu_kernel", self, m("view", weight, [-1, *[1] * (len(shape(m, self)) - 2)]))


def _filled(name: str, value: float) -> dict[str, Callable[..., Any]]:
    return {
        name: lambda m, size, **named: _full(m, size, value, **named),
        f"{name}_like": lambda m, self, **named: _full_like(m, self, value, **named),
        f"new_{name}": lambda m, self, size, **named: _new_full(m, self, size, value, **named),
    }


_COMPOSITES: dict[str, Callable[..., Any]] = {
    **_filled("zeros", 0.0),
    **_filled("ones", 1.0),
    **_filled("empty", 0.0),
    "full": _full,
    "full_like": _full_like,
    "new_full": _new_full,
    "tensor": _tensor,
    "arange": _arange,
    "NumToTensor": lambda m, a: _tensor(m, a, CODES["float64"] if isinstance(a, float) else None),
    "zero": lambda m, self: _full_like(m, self, 0),
    "fill": lambda m, self, value: _copy(m, self, value),
    "copy": _copy,
    "to": _to,
    "to_copy": lambda m, self, dtype=None, **_: _to(m, self, dtype=dtype, copy=True),
    "type_as": _type_as,
    **dict.fromkeys(("alias", "lift_fresh", "cpu", "cuda"), lambda m, self: self),
    "contiguous": lambda m, self, memory_format=0: m("reshape", self, shape(m, self)),
    "dropout": _dropout,
    "squeeze": _squeeze,
    "flatten": _flatten,
    "unflatten": _unflatten,
    "view_as": lambda m, self, other: m("view", self, shape(m, other)),
    "reshape_as": lambda m, self, other: m("reshape", self, shape(m, other)),
    "expand_as": lambda m, self, other: m("expand", self, shape(m, other)),
    "t": lambda m, self: m("transpose", self, 0, -1),
    "numpy_T": lambda m, self: m("permute", self, list(range(len(shape(m, self))))[::-1]),
    "mT": lambda m, self: m("transpose", self, -2, -1),
    "split": _split,
    "chunk": lambda m, self, chunks, dim=0: _split(m, self, -(-shape(m, self)[dim] // chunks), dim),
    "unbind": lambda m, self, dim=0: [m("select", self, dim, i) for i in range(shape(m, self)[dim])],
    "narrow": _narrow,
    "index_put": _index_put,
    "hstack": lambda m, tensors: m("cat", tensors, int(len(shape(m, tensors[0])) > 1)),
    "constant_pad_nd": lambda m, self, pad, value=0: m("pad", self, pad, "constant", value),
    "square": lambda m, self: m("pow", self, 2),
    "floor_divide": lambda m, self, other: m("div", self, other, "floor"),
    "max": partial(_extreme, 1),
    "min": partial(_extreme, -1),
    "norm": _norm,
    "frobenius": lambda m, self, dim=None, keepdim=False: _norm(m, self, 2, dim, keepdim),
    "linalg_norm": _linalg_norm,
    "cross": lambda m, self, other, dim=None: m(
        "linalg_cross", self, other, shape(m, self).index(3) if dim is None else dim
    ),
    "relu6": lambda m, self: m("hardtanh", self, 0, 6),
    "selu": lambda m, self: m("elu", self, 1.6732632423543772, 1.0507009873554805),
    **dict.fromkeys(("mm", "bmm"), lambda m, self, mat2: m("matmul", self, mat2)),
    "mv": lambda m, self, vec: m("matmul", self, vec),
    "dot": lambda m, self, tensor: m("matmul", self, tensor),
    "prelu": _prelu,
    "var": _variance,
    "std": lambda m, *args, **named: m("sqrt", _variance(m, *args, **named)),
    "roll": _roll,
    "tile": lambda m, self, dims: m("repeat", self, [1] * (len(shape(m, self)) - len(dims)) + list(dims)),
    "_weight_norm": _weight_norm,
    "baddbmm": _baddbmm,
    "softmax": partial(_softmax, "_softmax"),
    "log_softmax": partial(_softmax, "_log_softmax"),
    "rms_norm": _rms_norm,
    "gru": partial(_recurrent, "gru"),
    "lstm": partial(_recurrent, "lstm"),
    _ATTENTION: _attention,
    "convolution": _convolution,
    "native_layer_norm": partial(_with_extras, "layer_norm", 2),
    "_native_batch_norm_legit_no_training": partial(_with_extras, "batch_norm", 2, training=False),
    **{op: partial(_with_extras, op, 1) for op in ("adaptive_max_pool1d", "adaptive_max_pool2d")},
    "max_pool2d_with_indices": partial(_with_extras, "max_pool2d", 1),
}
