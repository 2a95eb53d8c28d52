"""Finds the layers that bring the elements of a value into a wanted order."""

import math
from collections.abc import Sequence

import numpy as np

from ... import nn
from ..._arrays import Array
from .counting import is_counting
from .refusal import NodeError
from .steps import Step

_MAX_PIECES = 4096
MAX_JOINED = 32


def arrange(step: Step, wanted: Array) -> Step:
    """Return a step with the shape of `wanted`, which lists positions in a row of `step`."""
    flat = wanted.ravel()
    found = (_permuted(step, flat) if flat.size == step.size else None) or _by_axes(step, wanted)
    if found is None:
        kept, ranks = np.unique(flat, return_inverse=True)
        row = reshape(step, (step.size,))
        found = (_permuted(_pick(row, kept), ranks) if kept.size == flat.size else None) or _pick(row, flat)
    return reshape(found, wanted.shape)


def in_order(positions: Array, size: int) -> bool:
    return positions.size == size and (
        is_counting(positions) or np.array_equal(positions.ravel(), np.arange(size))
    )


def reshape(step: Step, shape: Sequence[int]) -> Step:
    shape = tuple(shape)
    while step.shape != shape and isinstance(step.layer, nn.Flatten | nn.Unflatten):
        step = step.inputs[0]
    if step.shape == shape:
        return step
    kept = len(step.shape) - 1
    if len(shape) <= kept or shape[:kept] != step.shape[:kept]:
        step, kept = step.shared(nn.Flatten(), (step.size,)), 0
    return step if step.shape == shape else step.shared(nn.Unflatten(shape[kept:]), shape)


def transpose(step: Step, axes: Sequence[int]) -> Step:
    shape = [step.shape[axis] for axis in axes]
    if isinstance(step.layer, nn.Transpose):
        axes, step = [step.layer.axes[axis] for axis in axes], step.inputs[0]
    moving = [axis for axis in axes if step.shape[axis] > 1]
    return reshape(step, shape) if moving == sorted(moving) else step.shared(nn.Transpose(axes), shape)


def join(steps: list[Step]) -> Step:
    if len(steps) > MAX_JOINED:
        return join([join(steps[i : i + MAX_JOINED]) for i in range(0, len(steps), MAX_JOINED)])
    if len(steps) == 1:
        return steps[0]
    return Step(nn.Concatenate(), steps, (*steps[0].shape[:-1], sum(step.shape[-1] for step in steps)))


def _permuted(step: Step, flat: Array) -> Step | None:
    """Produce the wanted order with a single Transpose, if that is possible."""
    if in_order(flat, step.size):
        return step
    # Find the axes to transpose, as strides. Prefer the value's own axes, and otherwise use the fewest.
    found, rest = [], flat
    while rest.size > 1:
        stride = int(rest[1] - rest[0])
        breaks = np.flatnonzero(np.diff(rest) != stride)
        count = int(breaks[0]) + 1 if breaks.size else rest.size
        if stride <= 0 or rest.size % count:
            return None
        found.append(stride)
        rest = rest[::count]
    own = [math.prod(step.shape[axis + 1 :]) for axis in range(len(step.shape))]
    strides = own if set(found) <= set(own) else sorted(found, reverse=True)
    shape = [outer // inner for outer, inner in zip([step.size, *strides], strides, strict=False)]
    if math.prod(shape) != step.size:
        return None
    axes = sorted(range(len(shape)), key=lambda axis: -np.argmax(flat == strides[axis] % step.size))
    if not np.array_equal(np.arange(step.size).reshape(shape).transpose(axes).ravel(), flat):
        return None
    return transpose(reshape(step, shape), axes)


def _by_axes(step: Step, wanted: Array) -> Step | None:
    """Produce the wanted order by selecting along each axis and repeating along new ones, if possible."""
    choices = []
    targets: list[int] = []
    for coordinate in np.unravel_index(wanted, step.shape):
        moving = [axis for axis in range(wanted.ndim) if np.diff(coordinate, axis=axis).any()]
        if len(moving) > 1 or set(moving) & set(targets):
            return None
        choices.append(coordinate[tuple(slice(None) if a in moving else 0 for a in range(wanted.ndim))])
        targets += moving
    for axis, choice in enumerate(choices):
        if not in_order(choice, step.shape[axis]):
            axes = list(range(len(choices)))
            axes[axis], axes[-1] = axes[-1], axes[axis]
            step = transpose(_pick(transpose(step, axes), choice.ravel()), axes)
    repeated = [axis for axis in range(wanted.ndim) if axis not in targets]
    for axis in repeated:
        if wanted.shape[axis] > 1:
            step = _pick(reshape(step, (step.size,)), np.tile(np.arange(step.size), wanted.shape[axis]))
    held = [*reversed(repeated), *targets]
    order = np.arange(step.size).reshape([wanted.shape[axis] for axis in held]).transpose(np.argsort(held))
    return _permuted(step, order.ravel())


def _pick(step: Step, features: Array) -> Step:
    runs = np.flatnonzero(np.diff(features) != 1) + 1
    if runs.size >= _MAX_PIECES:
        raise NodeError(f"rearranging its input would take more than {_MAX_PIECES} slices")
    return join([_run(step, int(run[0]), run.size) for run in np.split(features, runs)])


def _run(step: Step, start: int, size: int) -> Step:
    """Slice out consecutive features, bypassing a Concatenate if they all come from one of its inputs."""
    while isinstance(step.layer, nn.Concatenate):
        ends = np.cumsum([part.shape[-1] for part in step.inputs])
        i = int(np.searchsorted(ends, start, "right"))
        if start + size > ends[i]:
            break
        step = step.inputs[i]
        start -= int(ends[i]) - step.shape[-1]
    part = nn.Slice(start, start + size)
    return step if size == step.shape[-1] else step.shared(part, (*step.shape[:-1], size))
