"""Collects a Program's nodes, and writes sizes that depend on the batch so that any batch works."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays import Array
from ..lowering.refusal import NodeError
from ..program import Node
from .calls import Call, DType, Value


def require(condition: object, what: str) -> None:
    if not condition:
        raise NodeError(f"{what} is not supported")


def dtype_name(dtype: DType) -> str:
    """A program is all float64, so that rounding cannot hide a mistake from the check."""
    return "float64" if dtype.is_floating_point else str(dtype).removeprefix("torch.")


class Builder:
    def __init__(self, calls: Sequence[Call], batch: int | None, carrier: tuple[str, int]) -> None:
        """
        Args:
            batch: a prime that divides only the sizes which follow the batch, or None if that is fixed.
            carrier: an input, and its batch axis.
        """
        self.calls = calls
        self.nodes: list[Node] = []
        self.constants: dict[str, Array] = {}
        self.names: dict[Value, str] = {}
        self.label = ""
        self._batch, self._carrier = batch, carrier

    def node(self, op: str, inputs: Sequence[Any], count: int, **attributes: Any) -> list[str]:
        """Inputs are names, Values, numbers, arrays, or None for one that is left out."""
        names = [self.name(item) for item in inputs]
        while names and not names[-1]:
            names.pop()
        outputs = [f"{op}_{len(self.nodes)}_{i}" for i in range(count)]
        self.nodes.append(Node(op, names, outputs, attributes, self.label))
        return outputs

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.node(op, inputs, 1, **attributes)[0]

    def name(self, item: Any) -> str:
        if item is None or isinstance(item, str):
            return item or ""
        if not isinstance(item, Value):
            name = f"constant_{len(self.constants)}"
            self.constants[name] = np.asarray(item)
            return name
        if item not in self.names:
            row = self.collapsed(item)
            whole = row.shape == item.shape
            self.names[item] = self.name(row) if whole else self("Expand", row, self.shape(item.shape))
        return self.names[item]

    def array(self, value: Value) -> Array:
        """For weights and options."""
        require(value.constant is not None, "a parameter that depends on the input")
        assert value.constant is not None
        return value.constant

    def whole(self, value: Value) -> Value | Array:
        """For weights and tables. A constant is kept whole, even if a size looks like the batch's."""
        return value if value.constant is None else self.array(value)

    def collapsed(self, value: Value) -> Array:
        """A constant, with one row on the axes that follow the batch."""
        data = self.array(value)
        row = data[(*(slice(1 if self.is_free(size) else None) for size in data.shape), ...)]
        same = np.array_equal(np.broadcast_to(row, data.shape), data, equal_nan=True)
        require(same, "a constant that differs between the rows of a batch")
        return row

    def is_free(self, size: int) -> bool:
        return self._batch is not None and size > 0 and size % self._batch == 0

    def shape(self, sizes: Sequence[int]) -> str:
        if not any(map(self.is_free, sizes)):
            return self.name(integers(sizes))
        assert self._batch
        name, axis = self._carrier
        batch = self("Gather", self("Shape", name), integers([axis]), axis=0)
        parts: list[Any] = [integers([size]) for size in sizes]
        for i, size in enumerate(sizes):
            if self.is_free(size):
                parts[i] = batch if size == self._batch else self("Mul", batch, parts[i] // self._batch)
        return self("Concat", *parts, axis=0)

    def reshape(self, x: Any, sizes: Sequence[int]) -> str:
        if sum(map(self.is_free, sizes)) != 1:
            return self("Reshape", x, self.shape(sizes))
        return self("Reshape", x, integers([-1 if self.is_free(size) else size for size in sizes]))

    def concat(self, parts: Sequence[str], axis: int) -> str:
        return self("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]

    def slice(self, x: Any, axis: int, start: int, stop: int, step: int = 1) -> str:
        return self("Slice", x, *(integers([number]) for number in (start, stop, axis, step)))


def integers(numbers: Any) -> Array:
    return np.array(numbers, np.int64)
