"""What each tensor holds during a trace. Views and writes in place become calls without side effects."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .calls import Arguments, Call, Value
from .shadow import Layout, Shadow, layout

_RESHAPES = {"view", "_unsafe_view", "reshape", "squeeze", "unsqueeze"}


@dataclass
class View:
    parent: Layout
    op: str
    arguments: Arguments
    label: str


@dataclass
class Block:
    """One storage. Without values, it holds constants."""

    views: dict[Layout, View | None] = field(default_factory=dict)
    values: dict[Layout, Value] = field(default_factory=dict)


class Memory:
    def __init__(self, shadow: Shadow) -> None:
        self._twin = shadow
        self._blocks: WeakKeyDictionary[Any, Block] = WeakKeyDictionary()
        self.steps: list[list[Value]] = [[]]
        """The values that each run made, in order. The first is for what precedes the runs."""

    @property
    def step(self) -> int:
        return len(self.steps) - 1

    def values(self, tensor: Tensor) -> list[Value]:
        return list(self._block(tensor).values.values())

    def varies(self, tensor: Tensor) -> bool:
        """Whether it depends on an input, on random numbers, or on what an earlier run wrote."""
        return tensor.numel() > 0 and any(map(self._varies, self.values(tensor)))

    def make(self, shape: Any, dtype: torch.dtype, call: Call | None = None) -> Value:
        value = Value(tuple(shape), dtype, call, step=self.step)
        self.steps[-1].append(value)
        if call:
            call.outputs.append(value)
        return value

    def constant(self, tensor: Tensor, where: Layout | None = None) -> Value:
        data = self._twin.exact(tensor, where).clone()
        return Value(tuple(data.shape), tensor.dtype, constant=data.numpy(), step=self.step)

    def add_view(self, tensor: Tensor, view: View) -> None:
        views = self._block(tensor).views
        views.setdefault(view.parent, None)
        views.setdefault(layout(tensor), view)

    def read(self, tensor: Tensor, where: Layout | None = None) -> Value:
        where, block = where or layout(tensor), self._block(tensor)
        if not self.varies(tensor):
            return self.constant(tensor, where)
        if where not in block.values:
            if view := block.views.get(where):
                call = Call(view.op, {**view.arguments, "self": self.read(tensor, view.parent)}, view.label)
            else:
                call = Call("alias", {}, "a tensor", "it shares memory with another that is overwritten")
            block.values[where] = self.make(where.shape, tensor.dtype, call)
        return block.values[where]

    def write(self, tensor: Tensor, value: Value, label: str) -> None:
        """Give the tensor a value, and with it all those that it is a view of."""
        where, block = layout(tensor), self._block(tensor)
        block.views.setdefault(where, None)
        values = {where: value}
        while view := block.views[where]:
            where = view.parent
            if view.op in _RESHAPES:
                call = Call("reshape", {"self": value}, label)
            elif view.op in ("slice", "select") and view.arguments.get("step", 1) == 1:
                parts = {"self": self.read(tensor, where), "src": value}
                call = Call(f"{view.op}_scatter", {**view.arguments, **parts}, label)
            else:
                call = Call("copy", {}, label, f"writing into the result of {view.op} is not supported")
            values[where] = value = self.make(where.shape, tensor.dtype, call)
        block.values = values

    def _varies(self, value: Value) -> bool:
        return value.constant is None or 0 < value.step < self.step

    def _block(self, tensor: Tensor) -> Block:
        return self._blocks.setdefault(tensor.untyped_storage(), Block())
