"""The operators that only move elements. They work alike on constants and on a tensor's index."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._arrays import Array
from ..program import Node
from .refusal import NodeError, bounded


def integers(values: Any) -> list[int]:
    return [int(value) for value in np.ravel(values)]


def _reshape(node: Node, x: Array, shape: Array) -> Array:
    copy = not node.attributes.get("allowzero")
    return x.reshape([x.shape[i] if size == 0 and copy else size for i, size in enumerate(integers(shape))])


def _flatten(node: Node, x: Array) -> Array:
    return x.reshape(math.prod(x.shape[: node.attributes.get("axis", 1)]), -1)


def _squeeze(node: Node, x: Array, axes: Array | None = None) -> Array:
    return x.squeeze(None if axes is None else tuple(integers(axes)))


def _expand(node: Node, x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, bounded(np.broadcast_shapes(x.shape, bounded(shape))))


def _tile(node: Node, x: Array, repeats: Array) -> Array:
    bounded(size * count for size, count in zip(x.shape, integers(repeats), strict=True))
    return np.tile(x, integers(repeats))


def _gather(node: Node, x: Array, indices: Array) -> Array:
    axis = node.attributes.get("axis", 0)
    bounded((x.size // max(x.shape[axis], 1), indices.size))
    return np.asarray(x.take(indices, axis))


def _gather_nd(node: Node, x: Array, indices: Array) -> Array:
    if node.attributes.get("batch_dims"):
        raise NodeError("batch_dims is not supported")
    bounded((*indices.shape[:-1], *x.shape[indices.shape[-1] :]))
    return np.asarray(x[tuple(np.moveaxis(indices, -1, 0))])


def _slice(
    node: Node, x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    chosen = [slice(None)] * x.ndim
    for i, axis in enumerate(range(starts.size) if axes is None else integers(axes)):
        start = max(int(starts.flat[i]), -x.shape[axis])
        chosen[axis] = slice(start, int(ends.flat[i]), 1 if steps is None else int(steps.flat[i]))
    return x[tuple(chosen)]


def _split(node: Node, x: Array, sizes: Array | None = None) -> list[Array]:
    axis, count = node.attributes.get("axis", 0), len(node.outputs)
    if sizes is None:
        return np.split(x, np.arange(1, count) * -(-x.shape[axis] // count), axis)
    if sizes.sum() != x.shape[axis] or sizes.min() < 0:
        raise ValueError(f"parts of {integers(sizes)} do not make {x.shape[axis]}")
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def concatenate(node: Node, *parts: Array) -> Array:
    bounded([sum(part.size for part in parts)])
    return np.concatenate(parts, node.attributes["axis"])


def _dropout(node: Node, x: Array, ratio: Array | None = None, training: Array | None = None) -> Array:
    if training is not None and training.any() and (ratio is None or ratio.any()):
        raise NodeError("it drops at random; export in evaluation mode")
    return x


def pad_widths(shape: tuple[int, ...], pads: Array, axes: Array | None) -> list[tuple[int, int]]:
    widths = [(0, 0)] * len(shape)
    chosen = range(len(shape)) if axes is None else integers(axes)
    for axis, (before, after) in zip(chosen, pads.reshape(2, -1).T.tolist(), strict=True):
        widths[axis] = (before, after)
    bounded(size + max(a, 0) + max(b, 0) for size, (a, b) in zip(shape, widths, strict=True))
    return widths


def crop(x: Array, widths: list[tuple[int, int]]) -> tuple[Array, list[tuple[int, int]]]:
    """Apply the negative padding, and return what is left to add."""
    kept = tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in widths)
    return x[kept], [(max(a, 0), max(b, 0)) for a, b in widths]


MOVES: dict[str, Callable[..., Array | list[Array]]] = {
    "Identity": lambda node, x: x,
    "Dropout": _dropout,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": lambda node, x, axes: np.expand_dims(x, tuple(integers(axes))),
    "Transpose": lambda node, x: x.transpose(node.attributes.get("perm")),
    "Expand": _expand,
    "Tile": _tile,
    "Gather": _gather,
    "GatherND": _gather_nd,
    "Slice": _slice,
    "Split": _split,
}
