"""Operations with weights or windows."""

from functools import partial
from typing import Any

import numpy as np

from ..builder import Builder, integers, require
from ..calls import Arguments, Value
from .arithmetic import scaled
from .table import OPERATORS, translates


def _weights(b: Builder, x: Value | None, default: Any = None) -> Any:
    return default if x is None else b.whole(x)


@translates("linear")
def _linear(b: Builder, a: Arguments, out: Value) -> str:
    weight, bias = _weights(b, a["weight"]), _weights(b, a["bias"])
    if len(a["input"].shape) == len(a["weight"].shape) == 2:
        return b("Gemm", a["input"], weight, bias, transB=1)
    y = b("MatMul", a["input"], b.array(a["weight"]).T)
    return y if bias is None else b("Add", y, bias)


@translates("matmul", "mm", "bmm", "mv", "dot")
def _matmul(b: Builder, a: Arguments, out: Value) -> str:
    return b("MatMul", *a.values())


@translates("addmm")
def _addmm(b: Builder, a: Arguments, out: Value) -> str:
    return b("Add", scaled(b, b("MatMul", a["mat1"], a["mat2"]), a["alpha"]), scaled(b, a["self"], a["beta"]))


def _each(numbers: list[int], count: int) -> list[int]:
    return list(numbers) * (count // len(numbers))


@translates("conv1d", "conv2d", "convolution", "_convolution")
def _conv(b: Builder, a: Arguments, out: Value) -> str:
    require(not a.get("transposed"), "a transposed convolution")
    require(len(a["input"].shape) == len(a["weight"].shape), "an image without a batch axis")
    kernel = list(a["weight"].shape[2:])
    dilations = _each(a["dilation"], len(kernel))
    if isinstance(a["padding"], str):
        totals = [d * (k - 1) * (a["padding"] == "same") for d, k in zip(dilations, kernel, strict=True)]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    else:
        pads = _each(a["padding"], 2 * len(kernel))
    inputs = a["input"], _weights(b, a["weight"]), _weights(b, a["bias"])
    strides = _each(a["stride"], len(kernel))
    return b(
        "Conv",
        *inputs,
        kernel_shape=kernel,
        strides=strides,
        pads=pads,
        dilations=dilations,
        group=a["groups"],
    )


@translates("batch_norm")
def _batch_norm(b: Builder, a: Arguments, out: Value) -> str:
    require(not a["training"], "normalising with the statistics of the batch")
    ones = np.ones(out.shape[1])
    affine = _weights(b, a["weight"], ones), _weights(b, a["bias"], 0 * ones)
    statistics = b.array(a["running_mean"]), b.array(a["running_var"])
    return b("BatchNormalization", a["input"], *affine, *statistics, epsilon=a["eps"])


@translates("layer_norm")
def _layer_norm(b: Builder, a: Arguments, out: Value) -> str:
    affine = _weights(b, a["weight"]), _weights(b, a["bias"])
    return b("LayerNormalization", a["input"], *affine, axis=-len(a["normalized_shape"]), epsilon=a["eps"])


def _pool(op: str, axes: int, b: Builder, a: Arguments, out: Value) -> str:
    require(len(out.shape) == axes + 2, "an image without a batch axis")
    require(a.get("divisor_override") is None, "divisor_override")
    kernel = _each(a["kernel_size"], axes)
    own: dict[str, Any] = {"dilations": _each(a.get("dilation", [1]), axes)}
    if op == "AveragePool":
        own = {"count_include_pad": int(a["count_include_pad"])}
    strides, pads = _each(a["stride"] or kernel, axes), _each(a["padding"], 2 * axes)
    return b(
        op, a["self"], kernel_shape=kernel, strides=strides, pads=pads, ceil_mode=int(a["ceil_mode"]), **own
    )


def _adaptive_pool(op: str, axes: int, b: Builder, a: Arguments, out: Value) -> str:
    require(len(out.shape) == axes + 2, "an image without a batch axis")
    before, after = np.array(a["self"].shape[2:]), np.array(out.shape[2:])
    if op == "AveragePool" and (after == 1).all():
        return b("GlobalAveragePool", a["self"])
    windows = [_window(int(n), int(m)) for n, m in zip(before, after, strict=True)]
    kernel, strides = map(list, zip(*windows, strict=True))
    return b(op, a["self"], kernel_shape=kernel, strides=strides)


def _window(size: int, count: int) -> tuple[int, int]:
    """The kernel and the stride of adaptive pooling, where its windows are all alike."""
    spans = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
    kernel, stride = spans[0][1], spans[1][0] if count > 1 else size
    regular = stride and spans == [(i * stride, i * stride + kernel) for i in range(count)]
    require(regular, f"pooling {size} cells into {count}, with unequal windows,")
    return kernel, stride


for _axes in (1, 2):
    for _kind, _op in [("max", "MaxPool"), ("avg", "AveragePool")]:
        OPERATORS[f"{_kind}_pool{_axes}d"] = partial(_pool, _op, _axes)
        OPERATORS[f"adaptive_{_kind}_pool{_axes}d"] = partial(_adaptive_pool, _op, _axes)


def _resize(mode: str, b: Builder, a: Arguments, out: Value) -> str:
    x = a.get("input") or a["self"]
    scales = np.array(out.shape[2:]) / x.shape[2:]
    asked = a.get("scale_factors") or [a.get("scales_h"), a.get("scales_w")]
    exact = all(factor is None or factor == scale for factor, scale in zip(asked, scales, strict=True))
    require(exact or a.get("align_corners"), "a scale factor that does not give a whole size")
    corners = "align_corners" if a.get("align_corners") else "half_pixel"
    options = {"coordinate_transformation_mode": "asymmetric" if mode == "nearest" else corners}
    return b("Resize", x, None, None, b.shape(out.shape), mode=mode, nearest_mode="floor", **options)


OPERATORS["upsample_bilinear2d"] = partial(_resize, "linear")
OPERATORS["upsample_nearest2d"] = partial(_resize, "nearest")


@translates("pad", "constant_pad_nd")
def _pad(b: Builder, a: Arguments, out: Value) -> str:
    require(a.get("mode", "constant") == "constant", f"the mode {a.get('mode')!r}")
    pads = [*a["pad"], *[0] * (2 * len(out.shape) - len(a["pad"]))]  # the last axis first
    return b("Pad", a["self"], integers(pads[-2::-2] + pads[::-2]), float(a["value"] or 0))
