"""Reads a gate's argument as a sum of matrix products and biases, however it was split and sliced."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._arrays import Array, Shape
from ..program import Node
from .facts import FREE, Facts

_DEPTH = 12
"""The most nodes to search between a matrix product and its gate."""


class Rows(NamedTuple):
    """The rows of a value. With a layout, only those at `position` on `axis` when reshaped to that layout."""

    name: str
    layout: Shape = ()
    axis: int = 0
    position: int = 0


@dataclass(frozen=True)
class Affine:
    weights: dict[Rows, Array]
    """[inputs, width] each."""
    biases: dict[Rows | None, Array]
    """[width] or [1] each, under the rows whose product it was added to, if any."""

    def __add__(self, other: "Affine") -> "Affine":
        weights = dict(self.weights)
        for rows, matrix in other.weights.items():
            weights[rows] = weights[rows].astype(np.float64) + matrix if rows in weights else matrix
        biases: dict[Rows | None, Array] = {}
        for key, bias in [*self.biases.items(), *other.biases.items()]:
            owner = next(iter(weights)) if len(weights) == 1 else key
            biases[owner] = biases.get(owner, 0) + bias
        return Affine(weights, biases)

    def __neg__(self) -> "Affine":
        return Affine(
            {rows: -matrix for rows, matrix in self.weights.items()},
            {rows: -bias for rows, bias in self.biases.items()},
        )

    def columns(self, start: int, stop: int) -> "Affine":
        return Affine(
            {rows: matrix[:, start:stop] for rows, matrix in self.weights.items()},
            {rows: bias[start:stop] if len(bias) > 1 else bias for rows, bias in self.biases.items()},
        )


class Reader:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._known: dict[tuple[str, int], Affine | None] = {}

    def read(self, name: str, depth: int = _DEPTH) -> Affine | None:
        key = self.facts.origin(name), depth
        if key not in self._known:
            self._known[key] = self._read(key[0], depth - 1) if depth else None
        return self._known[key]

    def step(self, name: str) -> Rows | None:
        """If a value is one time step of a sequence (time first or batch first), return which."""
        part = self.facts.parts.get(name)
        if not part or part.stop - part.start != 1:
            return None
        layout = self.facts.shapes[part.whole][:-1]
        if len(layout) != 2 or part.axis > 1:
            return None
        return Rows(self.facts.origin(part.whole), layout, part.axis, part.start)

    def _read(self, name: str, depth: int) -> Affine | None:
        facts = self.facts
        if name in facts.zeros:
            return Affine({}, {})
        if name in facts.values:
            value = np.atleast_1d(facts.values[name])
            row = _repeated(value, 1)
            return None if row is None else Affine({}, {None: row.astype(np.float64)})
        node = facts.producers.get(name)
        if not node or facts.width(name) < 1:
            return None
        if node.op in ("Gemm", "MatMul"):
            product = self._product(node)
            if product and node.op == "Gemm" and any(node.inputs[2:]):
                return self._sum(name, product, self.read(node.inputs[2], depth))
            return product
        if node.op == "Add" and len(node.inputs) == 2:
            left, right = (self.read(each, depth) for each in node.inputs)
            # Only a constant may be broadcast.
            if left and right and left.weights and right.weights and not any(facts.pairs(name, "Add")):
                return None
            for operand, affine in zip(node.inputs, (left, right), strict=True):
                if affine and affine.weights and _repeats_rows(facts.shapes[operand], facts.shapes[name]):
                    return None
            return self._sum(name, left, right)
        part = facts.parts.get(name)
        whole = self.read(part.whole, depth) if part else None
        if not part or not whole:
            return None
        if part.axis == len(facts.shapes[part.whole]) - 1:
            return (
                whole.columns(part.start, part.stop) if part.stop - part.start == facts.width(name) else None
            )
        step = self.step(name)
        if not step or any(rows.layout for rows in whole.weights):
            return None
        # The product was taken for all steps at once.
        moved = {rows: step._replace(name=rows.name) for rows in whole.weights}
        return Affine(
            {moved[rows]: matrix for rows, matrix in whole.weights.items()},
            {rows and moved[rows]: bias for rows, bias in whole.biases.items()},
        )

    def _sum(self, name: str, left: Affine | None, right: Affine | None) -> Affine | None:
        width = self.facts.width(name)
        return left + right if left and right and fits(left, width) and fits(right, width) else None

    def _product(self, node: Node) -> Affine | None:
        facts, attributes = self.facts, node.attributes
        plain = attributes.get("alpha", 1) == attributes.get("beta", 1) == 1 and not attributes.get("transA")
        value = facts.values.get(node.inputs[1])
        matrix = _repeated(value, 2) if plain and value is not None else None
        if matrix is None or _repeats_rows(
            facts.shapes.get(node.inputs[0], (FREE, FREE)), facts.shapes[node.outputs[0]]
        ):
            return None
        matrix = matrix.T if attributes.get("transB") else matrix
        source = facts.origin(node.inputs[0])
        if facts.width(source) not in (FREE, len(matrix)):
            return None
        # Hand-written cells often multiply the input and the state side by side.
        pieces = facts.operands(source, "Concat")
        widths = [facts.width(piece) for piece in pieces]
        if len(pieces) < 2 or FREE in widths or sum(widths) != len(matrix):
            pieces, widths = [source], [len(matrix)]
        total = Affine({}, {})
        for piece, block in zip(pieces, np.split(matrix, np.cumsum(widths)[:-1]), strict=True):
            if piece not in facts.zeros:
                total += Affine({Rows(facts.origin(piece)): block}, {})
        return total


def fits(affine: Affine, width: int) -> bool:
    return all(matrix.shape[1] == width for matrix in affine.weights.values()) and all(
        len(bias) in (1, width) for bias in affine.biases.values()
    )


def _repeats_rows(operand: Shape, result: Shape) -> bool:
    """Whether broadcasting repeats an operand's rows."""
    return sum(size != 1 for size in operand[:-1]) < sum(size != 1 for size in result[:-1]) > 1


def _repeated(value: Array, rank: int) -> Array | None:
    """The block of the last axes, if the value only repeats it."""
    if value.ndim < rank or not value.size:
        return None
    block: Array = value[(0,) * (value.ndim - rank)]
    return block if value.ndim == rank or (value == block).all() else None
