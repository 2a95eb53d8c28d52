"""Reductions, padding and resizing, which become layers on images."""

import math
from collections.abc import Callable

import numpy as np

from ... import nn
from ..program import Node
from .arrange import arrange, in_order
from .counting import slowest_first
from .elementwise import affine
from .folding import reduced_axes
from .moving import crop, integers, pad_widths
from .refusal import NodeError, bounded
from .tensor import Slots, Tensor, Value, computed, constant
from .windows import image_result, image_slots, padded


def _reduce(x: Tensor, axes: list[int], largest: bool, keep: bool) -> Tensor:
    moved = x.moved(axes, range(-len(axes), 0))
    index = moved.index.reshape(*moved.shape[: len(x.shape) - len(axes)], -1)
    slots = Slots(x.view(np.sort(index) if slowest_first(index) is None else index), 1)
    if index.shape[-1] == 1:
        y = x.view(index[..., 0])
    else:
        cells, held = slots.positions.T, x.step.shape
        natural = len(held) == 3 and held[-1] == slots.count and in_order(cells, x.step.size)
        step = x.step if natural else arrange(x.step, cells[:, None])
        if largest:
            step = step.then(nn.MaxPool2d(step.shape[:2]), (1, 1, slots.count))  # type: ignore[arg-type]
        else:
            step = step.then(nn.AvgPool2d(), (slots.count,))
        y = slots.result(step, ())
    return y.view(np.expand_dims(y.index, axes)) if keep else y


def _reduction(node: Node, x: Value, axes: Value | None = None) -> Tensor:
    chosen = reduced_axes(node, len(x.shape), None if axes is None else constant(axes, "axes"))
    y = _reduce(computed(x), chosen, node.op == "ReduceMax", node.attributes.get("keepdims", 1))
    return affine(y, math.prod(x.shape[axis] for axis in chosen)) if node.op == "ReduceSum" else y


def _global_pool(node: Node, x: Tensor) -> Tensor:
    return _reduce(x, list(range(2, len(x.shape))), node.op == "GlobalMaxPool", keep=True)


def _pad(node: Node, x: Value, pads: Value, value: Value | None = None, axes: Value | None = None) -> Tensor:
    x, mode = computed(x), node.attributes.get("mode", "constant")
    widths = pad_widths(x.shape, constant(pads, "pads"), None if axes is None else constant(axes, "axes"))
    index, widths = crop(x.index, widths)
    if mode in ("edge", "reflect", "wrap"):
        return x.view(np.pad(index, widths, mode))
    if mode != "constant":
        raise ValueError(f"there is no mode {mode!r}")
    x, fill = x.view(index), 0.0 if value is None else float(constant(value, "value").item())
    if len(widths) == 4 and widths[0] == widths[1] == (0, 0) and np.any(widths):
        slots, (before, after) = image_slots(x), zip(*widths[2:], strict=True)
        return image_result(slots, padded(slots.gather(), before, after, fill))
    for axis, (first, last) in enumerate(widths):
        if first or last:
            slots = Slots(x.view(np.moveaxis(x.index, axis, -1)[..., None, None]), 3)
            step = padded(slots.gather(), (first, 0), (last, 0), fill)
            x = slots.result(step, step.shape[-3:-2]).moved([-1], [axis])
    return x


def _resize(
    node: Node, x: Value, roi: Value | None = None, scales: Value | None = None, sizes: Value | None = None
) -> Tensor:
    x, get = computed(x), node.attributes.get
    shape, axes = list(x.shape), get("axes") or range(len(x.shape))
    if sizes is not None and 0 not in sizes.shape:
        wanted = integers(constant(sizes, "sizes"))
    else:
        wanted = [shape[a] * s for a, s in zip(axes, constant(scales, "scales").tolist(), strict=True)]
    for axis, size in zip(axes, wanted, strict=True):
        if size != int(size):
            raise NodeError("its scales must give whole sizes")
        shape[axis] = int(size)
    bounded(shape)
    mode, mapping = get("mode", "nearest"), get("coordinate_transformation_mode", "half_pixel")
    if mode == "nearest" and mapping == "asymmetric" and get("nearest_mode") == "floor":
        if any(new % old for new, old in zip(shape, x.shape, strict=True)):
            raise NodeError("nearest-neighbour resizing is supported only by whole factors")
        sources = [np.arange(new) * old // new for new, old in zip(shape, x.shape, strict=True)]
        return x.view(x.index[np.ix_(*sources)])
    centred = mapping == "half_pixel" or (mapping == "pytorch_half_pixel" and 1 not in shape[2:])
    if mode != "linear" or not centred or len(shape) != 4 or tuple(shape[:2]) != x.shape[:2]:
        raise NodeError(
            f"mode={mode!r} with {mapping!r} is not supported: images can be resized bilinearly "
            "with half_pixel (align_corners=False), or to the nearest with asymmetric and floor"
        )
    slots = image_slots(x)
    step = slots.gather()
    layer = nn.Upsample2d(size=(shape[2], shape[3]))
    return image_result(slots, step.then(layer, (*step.shape[:-3], *shape[2:], shape[1])))


OPERATORS: dict[str, Callable[..., Value]] = {
    "ReduceMean": _reduction,
    "ReduceSum": _reduction,
    "ReduceMax": _reduction,
    "GlobalAveragePool": _global_pool,
    "GlobalMaxPool": _global_pool,
    "Pad": _pad,
    "Resize": _resize,
}
