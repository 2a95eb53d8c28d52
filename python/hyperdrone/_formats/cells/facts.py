"""Infers shapes and constants of a program's values without running it. Anything uncertain stays unknown."""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._arrays import Array, Shape
from ..program import INDEX_TYPES, TO_THE_END, Node, Program

FREE = -1
"""A size that is free or unknown. Reshape reads it the same way."""

_SMALL = 64
_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
_RESHAPES = {"Identity", "Flatten", "Reshape", "Squeeze", "Unsqueeze"}
_SAME_SHAPE = {
    *("Abs", "BatchNormalization", "Cast", "CastLike", "Clip", "Elu", "Gelu", "LayerNormalization"),
    *("LeakyRelu", "Mish", "Relu", "Sigmoid", "Softmax", "Softplus", "Tanh"),
}


class Part(NamedTuple):
    """whole[start:stop] along one axis."""

    whole: str
    axis: int
    start: int
    stop: int


class Facts:
    def __init__(self, program: Program) -> None:
        self.inputs = [each.name for each in program.inputs]
        self.shapes: dict[str, Shape] = {
            each.name: tuple(FREE if isinstance(size, str) else size for size in each.shape)
            for each in program.inputs
        }
        self.producers: dict[str, Node] = {}
        self.parts: dict[str, Part] = {}
        self.zeros: set[str] = set()
        self.values: dict[str, Array] = {}
        """Constants. Small integer ones are kept as floats, so that NaN can stand for a free size."""
        self._integers: set[str] = set()
        self._origins: dict[str, str] = {}
        for name, value in program.constants.items():
            self._constant(name, np.asarray(value))
        for node in program.nodes:
            if not node.problem and node.outputs:
                self.producers.update(dict.fromkeys(node.outputs, node))
                # A node that needs something unknown, or is malformed, only leaves its outputs unknown.
                with contextlib.suppress(LookupError, ValueError, TypeError, ArithmeticError):
                    self._learn(node)

    def origin(self, name: str) -> str:
        """The earliest value with the same rows, a row being a vector along the last axis."""
        return self._origins.get(name, name)

    def width(self, name: str) -> int:
        return (self.shapes.get(name) or (FREE,))[-1]

    def operands(self, name: str, op: str) -> list[str]:
        """The inputs of the node that made a value, if it is of the given kind."""
        node = self.producers.get(self.origin(name))
        return node.inputs if node and node.op == op else []

    def pairs(self, name: str, op: str) -> Iterator[tuple[str, str]]:
        """The operands of an Add or a Mul in both orders, unless broadcasting pairs up unlike rows."""
        operands, shape = self.operands(name, op), self.shapes.get(self.origin(name))
        if len(operands) == 2 and shape and sum(size != 1 for size in shape[:-1]) <= 1:
            yield operands[0], operands[1]
            yield operands[1], operands[0]

    def _constant(self, name: str, value: Array) -> None:
        self.shapes[name] = value.shape
        if value.dtype.kind == "f":
            self.values[name] = value
            if not value.any():
                self.zeros.add(name)
        elif value.dtype.kind == "i" and value.size <= _SMALL:
            self._count(name, value)

    def _count(self, name: str, value: Array) -> None:
        self.values[name], self.shapes[name] = np.asarray(value, np.float64), np.shape(value)
        self._integers.add(name)

    def _numbers(self, node: Node, position: int) -> list[int]:
        """An optional list of integers, none of them free."""
        name = node.inputs[position] if position < len(node.inputs) else ""
        return [int(each) for each in self.values[name].flat] if name else []

    def _sizes(self, name: str) -> Shape:
        return tuple(FREE if math.isnan(each) else int(each) for each in self.values[name].flat)

    def _learn(self, node: Node) -> None:
        if node.op == "Constant":
            return self._constant(node.outputs[0], np.asarray(node.attributes["value"]))
        op, first, out = node.op, node.inputs[0], node.outputs[0]
        if op in ("Gather", "Slice", "Split"):
            return self._select(node)
        if op == "Shape":
            sizes = np.array([np.nan if size == FREE else size for size in self.shapes[first]])
            return self._count(out, sizes[node.attributes.get("start") : node.attributes.get("end")])
        self.shapes[out] = shape = self._shape(node)
        if op == "ConstantOfShape" and not np.any(node.attributes.get("value", 0)):
            self.zeros.add(out)
        elif op in _RESHAPES:
            self._derive(first, out, self.values[first].reshape(shape) if first in self.values else None)
            if self.width(first) == self.width(out) != FREE:
                self._origins[out] = self.origin(first)
        elif op == "Transpose" and first in self.values:
            self._derive(first, out, self.values[first].transpose(node.attributes.get("perm")))
        elif op in ("Expand", "Transpose") or (op in ("Cast", "CastLike") and first in self.zeros):
            self._derive(first, out, None)
        elif self._integers.issuperset(node.inputs) and math.prod(shape) <= _SMALL:
            operands = [self.values[name] for name in node.inputs]
            if op == "Concat":
                self._count(out, np.concatenate(operands, node.attributes["axis"]))
            elif op == "Cast" and node.attributes["to"] in INDEX_TYPES:
                self._count(out, operands[0])
            elif op in _ARITHMETIC:
                left, right = operands
                with np.errstate(all="raise"):
                    self._count(out, np.trunc(_ARITHMETIC[op](left, right)))

    def _derive(self, source: str, name: str, value: Array | None) -> None:
        """Record a value that only rearranges or selects elements of another."""
        if value is not None:
            self.values[name] = np.asarray(value)
        for kind in (self.zeros, self._integers):
            if source in kind:
                kind.add(name)

    def _shape(self, node: Node) -> Shape:
        op, inputs, attributes = node.op, node.inputs, node.attributes
        if op == "Gemm":
            rows = FREE if attributes.get("transA") else self.shapes.get(inputs[0], (FREE,))[0]
            return rows, self.shapes[inputs[1]][0 if attributes.get("transB") else 1]
        if op == "ConstantOfShape":
            return self._sizes(inputs[0])
        if op in ("Flatten", "Reshape") and inputs[0] not in self.shapes:
            return (FREE, FREE) if op == "Flatten" else tuple(n or FREE for n in self._sizes(inputs[1]))
        shape = self.shapes[inputs[0]]
        if op in _SAME_SHAPE or op == "Identity":
            return shape
        if op in _ARITHMETIC:
            return _broadcast(shape, self.shapes[inputs[1]])
        if op == "Expand":
            return _broadcast(shape, self._sizes(inputs[1]))
        if op == "MatMul":
            *stack, _, width = self.shapes[inputs[1]]
            return *_broadcast(shape[:-2], tuple(stack)), *shape[-2:-1], width
        if op == "Transpose":
            return tuple(shape[axis] for axis in attributes.get("perm", reversed(range(len(shape)))))
        if op == "Flatten":
            axis = attributes.get("axis", 1)
            return _product(shape[:axis]), _product(shape[axis:])
        if op == "Reshape":
            target = tuple(size or shape[axis] for axis, size in enumerate(self._sizes(inputs[1])))
            if FREE in shape or target.count(FREE) != 1:
                return target
            return tuple(math.prod(shape) // -math.prod(target) if size == FREE else size for size in target)
        if op == "Squeeze" and (axes := self._numbers(node, 1)):
            return tuple(np.delete(np.array(shape, int), axes).tolist())
        if op == "Unsqueeze":
            axes, rest = self._numbers(node, 1), list(shape)
            rank = len(shape) + len(axes)
            return tuple(1 if axis in axes or axis - rank in axes else rest.pop(0) for axis in range(rank))
        if op == "Concat":
            sizes = [self.shapes[name][attributes["axis"]] for name in inputs]
            return _resized(shape, attributes["axis"], FREE if FREE in sizes else sum(sizes))
        raise LookupError(op)

    def _select(self, node: Node) -> None:
        whole, out = node.inputs[0], node.outputs[0]
        shape = self.shapes[whole]
        axis = range(len(shape))[node.attributes.get("axis", 0)]
        if node.op == "Gather":
            (index,) = self._numbers(node, 1)
            start = range(shape[axis])[index]
            self._part(out, Part(whole, axis, start, start + 1), self.shapes[node.inputs[1]])
        elif node.op == "Split" and shape[axis] != FREE:
            start, even = 0, -(-shape[axis] // len(node.outputs))
            for name, size in zip(
                node.outputs, self._numbers(node, 1) or [even] * len(node.outputs), strict=True
            ):
                self._part(name, Part(whole, axis, start, min(start + size, shape[axis])))
                start += size
        elif node.op == "Slice" and set(self._numbers(node, 4)) <= {1}:
            starts, stops = self._numbers(node, 1), self._numbers(node, 2)
            cuts = list(zip(self._numbers(node, 3) or range(len(starts)), starts, stops, strict=True))
            ((axis, start, stop),) = [cut for cut in cuts if cut[1] or cut[2] < TO_THE_END] or cuts[-1:]
            start, stop, _ = slice(start, stop).indices(shape[axis])  # raises for a free size
            self._part(out, Part(whole, axis % len(shape), start, stop))

    def _part(self, name: str, part: Part, sizes: Shape | None = None) -> None:
        """Record a part. The sizes, if given, take the place of its axis."""
        whole, axis, start, stop = part
        if not 0 <= start < stop:
            return
        before = self.shapes[whole]
        shape = (*before[:axis], *((stop - start,) if sizes is None else sizes), *before[axis + 1 :])
        self.shapes[name], self.parts[name] = shape, part
        index = (*[slice(None)] * axis, slice(start, stop))
        self._derive(whole, name, self.values[whole][index].reshape(shape) if whole in self.values else None)
        if stop - start == before[axis] and self.width(name) == self.width(whole) != FREE:
            self._origins[name] = self.origin(whole)


def _product(shape: Shape) -> int:
    return FREE if FREE in shape else math.prod(shape)


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


def _broadcast(left: Shape, right: Shape) -> Shape:
    rank = max(len(left), len(right))
    left, right = ((1,) * (rank - len(shape)) + shape for shape in (left, right))
    return tuple(b if a == 1 else a if b == 1 else max(a, b) for a, b in zip(left, right, strict=True))
