"""The source's tensors, as views of the model's values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ..._arrays import Array
from .arrange import arrange, in_order, reshape
from .counting import counting, slowest_first
from .refusal import NodeError, RowError, bounded
from .steps import Step


@dataclass(frozen=True, eq=False)
class Tensor:
    step: Step
    index: Array
    """In the source's shape: row·step.size + position, where row is time·batch size + batch."""
    dtype: str
    """Its dtype in the source."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @property
    def rows(self) -> Array:
        return self.index // self.step.size

    @property
    def positions(self) -> Array:
        return self.index % self.step.size

    def view(self, index: Array) -> "Tensor":
        return replace(self, index=np.asarray(index))

    def held_by(self, step: Step) -> "Tensor":
        """Return the same view of another step, whose layer keeps every element in place."""
        return replace(self, step=step)

    def moved(self, source: Sequence[int], destination: Sequence[int]) -> "Tensor":
        return self.view(np.moveaxis(self.index, source, destination))


Value: TypeAlias = Tensor | Array


def computed(value: Value, what: str = "input") -> Tensor:
    if not isinstance(value, Tensor):
        raise NodeError(f"its {what} is a constant and its other operands are not")
    return value


def constant(value: Value | None, what: str) -> Array:
    if isinstance(value, Tensor):
        raise NodeError(f"its {what} must be constant, not computed from the input")
    if value is None:
        raise ValueError(f"its {what} is missing")
    return value


class Slots:
    """Splits a tensor into blocks of its last `inner` axes, so that a layer can work on those axes.

    Every row must have its blocks at the same positions, which are its *slots*. `gather` arranges them for
    the layer, and `result` maps the layer's output back to the source's layout.
    """

    def __init__(self, tensor: Tensor, inner: int, *, keep_order: bool = False) -> None:
        if len(tensor.shape) < inner or not tensor.index.size:
            raise ValueError(f"its input has the shape {list(tensor.shape)}")
        self.tensor = tensor
        self.outer = tensor.shape[: len(tensor.shape) - inner]
        self._keep_order, self._axes = keep_order, _block_order(tensor, len(self.outer))
        if keep_order and (moving := [a for a in self._axes or () if self.outer[a] > 1]) != sorted(moving):
            self._axes = None
        if self._axes is None:
            self.rows, counts = np.unique(self._first // tensor.step.size, return_counts=True)
            if (counts != counts[0]).any():
                raise RowError
        else:
            self.rows = np.arange(tensor.index.size // tensor.step.size)
        self.count = math.prod(self.outer) // self.rows.size
        self.positions = self.of(tensor)

    @cached_property
    def _first(self) -> Array:
        return self.tensor.index.reshape(math.prod(self.outer), -1)[:, 0]

    @cached_property
    def _order(self) -> Array:
        first = self._first
        return np.argsort(first // self.tensor.step.size if self._keep_order else first, kind="stable")

    def grouped(self, array: Array) -> Array:
        """[*outer, *inner] -> [rows, count, *inner]."""
        inner = array.shape[len(self.outer) :]
        if self._axes is not None and array.shape[: len(self.outer)] == self.outer:
            blocks = array.transpose(*self._axes, *range(len(self.outer), array.ndim))
        else:
            blocks = array.reshape(-1, *inner)[self._order]
        return blocks.reshape(self.rows.size, self.count, *inner)

    def of(self, tensor: Tensor) -> Array:
        """Return the positions [count, *inner] of a tensor that has the same outer axes."""
        blocks = self.grouped(tensor.index)
        if (
            self._axes is not None
            and tensor.shape[: len(self.outer)] == self.outer
            and tensor.index.size == self.rows.size * tensor.step.size
            and _block_order(tensor, len(self.outer)) == self._axes
        ):
            return np.asarray(blocks[0])
        blocks = blocks - (self.rows * tensor.step.size).reshape(-1, *[1] * (blocks.ndim - 1))
        if blocks.min() < 0 or blocks.max() >= tensor.step.size:
            raise RowError
        return same_in_all_rows(blocks)

    def gather(self) -> Step:
        """Return a step whose last axes are the inner ones."""
        step, inner = self.tensor.step, self.positions.shape[1:]
        lead = step.shape[: len(step.shape) - len(inner)]
        if math.prod(lead) != self.count or self.count == 1:
            lead = (self.count,) if self.count > 1 or not inner else ()
        return arrange(step, self.positions.reshape(*lead, *inner))

    def result(self, step: Step, inner: Sequence[int]) -> Tensor:
        """View a step that holds one block of the shape `inner` for each slot."""
        shape, size = bounded((*self.outer, *inner)), math.prod(inner)
        if self._axes is not None and step.size == self.count * size:
            index = counting([*(self.outer[axis] for axis in self._axes), *inner])
            return Tensor(step, np.moveaxis(index, range(len(self._axes)), self._axes), self.tensor.dtype)
        starts = np.empty(self._order.size, np.int64)
        starts[self._order] = (self.rows[:, None] * step.size + np.arange(self.count) * size).ravel()
        return Tensor(step, (starts[:, None] + np.arange(size)).reshape(shape), self.tensor.dtype)


def _block_order(tensor: Tensor, outer: int) -> list[int] | None:
    """Return the first axes, slowest first, if the strides prove that all rows are whole and alike."""
    index, size = tensor.index, tensor.step.size
    axes = slowest_first(index)
    if axes is None or index.size % size:
        return None
    # The pattern repeats after the slowest inner axis.
    slowest = next((i for i, axis in enumerate(axes) if axis >= outer and index.shape[axis] > 1), index.ndim)
    period = math.prod(index.shape[axis] for axis in axes[slowest:])
    return None if size % period else [axis for axis in axes if axis < outer]


def block_rows(tensor: Tensor) -> Array:
    """Return `tensor.rows`, cut to size 1 on the last axes if those are known to stay within a row."""
    rank = len(tensor.shape)
    outer = next((n for n in range(rank) if _block_order(tensor, n) is not None), rank)
    return tensor.view(tensor.index[(slice(None),) * outer + (slice(1),) * (rank - outer)]).rows


def same_in_all_rows(blocks: Array) -> Array:
    if not np.array_equal(blocks, np.broadcast_to(blocks[0], blocks.shape), equal_nan=True):
        raise RowError("it treats the rows of a batch, or the steps of a sequence, differently")
    return np.asarray(blocks[0])


def compacted(tensor: Tensor) -> Tensor:
    """Return an equal tensor whose step holds each of a row's elements exactly once, and nothing else."""
    step = tensor.step
    if _block_order(tensor, len(tensor.shape)) is not None:
        return tensor
    uses = np.bincount(tensor.index.ravel())
    if uses.size and uses.size % step.size == 0 and (uses == 1).all():
        return tensor
    slots = Slots(tensor, 0)
    if in_order(slots.positions, step.size):
        return tensor
    shape = tuple(np.unique(c).size for c in np.unravel_index(slots.positions, step.shape))
    if math.prod(shape) != slots.count:
        shape = (slots.count,)
    return slots.result(arrange(step, slots.positions.reshape(shape)), ())


def features_last(tensor: Tensor, *constants: Array) -> tuple[Tensor, list[Array]]:
    """Lay a tensor out so that constants which broadcast to it become one number for each feature."""
    shape = bounded(np.broadcast_shapes(tensor.shape, *(c.shape for c in constants)))
    tensor = compacted(tensor.view(np.broadcast_to(tensor.index, shape)))
    step = tensor.step
    if all(c.size == 1 for c in constants):
        return tensor, [np.full(step.shape[-1], c.item(), np.float64) for c in constants]
    axes = slowest_first(tensor.index)
    if axes and shape[axes[-1]] == step.shape[-1]:
        # The constants may already follow the step's last axis, as a convolution's biases do.
        along = [size if axis == axes[-1] else 1 for axis, size in enumerate(shape)]
        if all(np.broadcast_shapes(c.shape, along) == tuple(along) for c in constants):
            return tensor, [np.broadcast_to(c, along).ravel().astype(np.float64) for c in constants]
    slots = Slots(tensor, 0)
    held = [same_in_all_rows(slots.grouped(np.broadcast_to(c, shape))).reshape(step.shape) for c in constants]
    moving = [a for a in range(len(step.shape)) if any((c != c.take([0], a)).any() for c in held)]
    if len(moving) > 1:
        return tensor.held_by(reshape(step, (step.size,))), [c.ravel().astype(np.float64) for c in held]
    axis = moving[0] if moving else -1
    order = np.moveaxis(np.arange(step.size).reshape(step.shape), axis, -1)
    index = tensor.rows * step.size + np.argsort(order.ravel())[tensor.positions]
    values = [c.ravel()[order.reshape(-1, order.shape[-1])[0]].astype(np.float64) for c in held]
    return Tensor(arrange(step, order), index, tensor.dtype), values
