"""Convolution and pooling, in one or two dimensions. The source has channels first, and the model last."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ... import nn
from ..._arrays import Array
from ..program import Node
from .arrange import arrange
from .elementwise import add, affine
from .refusal import NodeError, RowError, bounded
from .steps import Step
from .tensor import Slots, Tensor, Value, computed

_Pair = tuple[int, int]


@dataclass(frozen=True)
class _Window:
    kernel: _Pair
    stride: _Pair
    dilation: _Pair
    before: _Pair
    after: _Pair
    beyond: _Pair
    """What ceil_mode adds to `after`."""
    output: _Pair


def _pair(values: Sequence[int] | Array, missing: int) -> _Pair:
    first, second = [missing, *values] if len(values) == 1 else values
    return int(first), int(second)


def _window(node: Node, shape: Sequence[int], kernel_shape: Sequence[int]) -> _Window:
    get, count = node.attributes.get, len(shape) - 2
    if count not in (1, 2):
        raise NodeError(f"only 1 and 2 dimensions are supported, and its input is {list(shape)}")
    size, kernel = np.array(shape[2:]), np.reshape(bounded(kernel_shape), count)
    stride = np.reshape(bounded(get("strides") or [1] * count), count)
    dilation = np.reshape(bounded(get("dilations") or [1] * count), count)
    before, after = np.reshape(get("pads") or [0] * 2 * count, (2, count))
    if min(*kernel, *stride, *dilation) < 1 or min(*before, *after) < 0:
        raise ValueError("its kernel, strides, dilations or pads are out of range")
    mode, span = get("auto_pad", "NOTSET"), dilation * (kernel - 1) + 1
    if mode != "NOTSET":
        total = np.maximum((-(-size // stride) - 1) * stride + span - size, 0) * (mode != "VALID")
        before = (total + {"VALID": 0, "SAME_UPPER": 0, "SAME_LOWER": 1}[mode]) // 2
        after = total - before
    bounded([*shape[:2], *(int(n) + int(a) + int(b) for n, a, b in zip(size, before, after, strict=True))])
    room = size + before + after - span
    output = room // stride + 1
    if get("ceil_mode"):
        output += (room % stride > 0) & (output * stride < size + before)
    if output.min() < 1:
        raise ValueError(f"its kernel {kernel.tolist()} does not fit an input of {list(shape)}")
    beyond = np.maximum((output - 1) * stride - room, 0)
    return _Window(
        _pair(kernel, 1),
        _pair(stride, 1),
        _pair(dilation, 1),
        _pair(before, 0),
        _pair(after, 0),
        _pair(beyond, 0),
        _pair(output, 1),
    )


def image_slots(x: Tensor) -> Slots:
    """See [N, C, H, W] or [N, C, W] as blocks of [H, W, C]."""
    index = x.index if len(x.shape) == 4 else x.index[:, :, None]
    return Slots(x.view(index.transpose(0, 2, 3, 1)), 3)


def image_result(slots: Slots, step: Step, rank: int = 4) -> Tensor:
    y = slots.result(step, step.shape[-3:]).moved([3], [1])
    return y if rank == 4 else y.view(y.index[:, :, 0])


def padded(step: Step, before: _Pair, after: _Pair, value: float = 0.0) -> Step:
    *lead, height, width, channels = step.shape
    shape = (*lead, height + before[0] + after[0], width + before[1] + after[1], channels)
    return step.then(nn.Pad2d(padding=(before[0], after[0], before[1], after[1]), value=value), shape)


def _zero_padded(step: Step, window: _Window) -> tuple[Step, _Pair]:
    """Add a Pad2d only for uneven padding. Also return the padding that the layer should do itself."""
    if window.before == window.after:
        return step, window.before
    return padded(step, window.before, window.after), (0, 0)


def _conv(node: Node, x: Value, weights: Value, bias: Value | None = None) -> Value:
    x, groups = computed(x), node.attributes.get("group", 1)
    window = _window(node, x.shape, weights.shape[2:])
    if x.shape[1] != weights.shape[1] * groups:
        raise ValueError(f"weights of shape {list(weights.shape)} do not fit an input of {list(x.shape)}")
    if isinstance(weights, Tensor):
        y = _dynamic_conv(x, weights, window, groups)
    elif len(weights) % groups:
        raise ValueError(f"group={groups} does not divide its {len(weights)} output channels")
    else:
        slots, channels = image_slots(x), len(weights)
        step, padding = _zero_padded(slots.gather(), window)
        step = step.then(
            nn.Conv2d(
                channels, window.kernel, window.stride, padding, groups=groups, dilation=window.dilation
            ),
            (*step.shape[:-3], *window.output, channels),
            weights=weights.reshape(channels, -1, *window.kernel).transpose(0, 2, 3, 1),
        )
        y = image_result(slots, step, len(x.shape))
    if bias is None:
        return y
    shape = (weights.shape[0], *[1] * (len(x.shape) - 2))
    return add(y, bias.view(bias.index.reshape(shape)) if isinstance(bias, Tensor) else bias.reshape(shape))


def _dynamic_conv(x: Tensor, weights: Tensor, window: _Window, groups: int) -> Tensor:
    """Lower the idiom that gives each row its own kernels: the batch is folded into the groups."""
    if window.dilation != (1, 1):
        raise NodeError(f"dilations={list(window.dilation)} is not supported with computed weights")
    rows = np.unique(weights.rows).size
    if x.shape[0] != 1 or groups % rows:
        raise RowError
    slots = image_slots(x.view(x.index.reshape(rows, -1, *x.shape[2:])))
    kernels = slots.of(weights.view(weights.index.reshape(rows, -1, weights.shape[1], *window.kernel)))[0]
    if groups == x.shape[1] == weights.shape[0]:
        kernels = kernels[:, 0]
    elif groups != rows:
        raise NodeError("with computed weights it must be depthwise or have one group for each row")
    step, padding = _zero_padded(slots.gather(), window)
    layer = nn.DynamicConv2d(window.kernel, window.stride, padding)
    step = Step(layer, [step, arrange(weights.step, kernels)], (*window.output, len(kernels)))
    y = image_result(slots, step, len(x.shape))
    return y.view(y.index.reshape(1, -1, *y.shape[2:]))


def _pool(node: Node, x: Tensor) -> Tensor:
    w = _window(node, x.shape, node.attributes["kernel_shape"])
    if any(max(a, b) >= k for a, b, k in zip(w.before, w.after, w.kernel, strict=True)):
        raise NodeError("its padding must be smaller than its kernel")
    slots, largest = image_slots(x), node.op == "MaxPool"
    size, after = slots.tensor.shape[1:3], _pair(np.add(w.after, w.beyond), 0)
    native = after == w.before and all(2 * p <= k for p, k in zip(after, w.kernel, strict=True))
    if largest and not native:
        # A copy of the edge never changes a maximum, and unlike -inf it suits int16.
        index = np.pad(slots.tensor.index, [(0, 0), *zip(w.before, after, strict=True), (0, 0)], "edge")
        slots = Slots(x.view(index), 3)
    step = slots.gather() if largest or native else padded(slots.gather(), w.before, after)
    layer = (nn.MaxPool2d if largest else nn.AvgPool2d)(w.kernel, w.stride, w.before if native else 0)
    y = image_result(slots, step.then(layer, (*step.shape[:-3], *w.output, step.shape[-1])), len(x.shape))
    if largest:
        return y
    # The layer divides by the whole kernel, and the source perhaps by fewer cells.
    shares = []
    for axis in range(2):
        start, end = 0, size[axis]
        if node.attributes.get("count_include_pad"):
            start, end = -w.before[axis], end + w.after[axis]
        first = np.arange(w.output[axis]) * w.stride[axis] - w.before[axis]
        shares.append(w.kernel[axis] / (np.minimum(first + w.kernel[axis], end) - np.maximum(first, start)))
    return affine(y, np.outer(*shares).reshape(y.shape[2:]))


OPERATORS: dict[str, Callable[..., Value]] = {"Conv": _conv, "MaxPool": _pool, "AveragePool": _pool}
