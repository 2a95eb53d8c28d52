"""Runs torch's operations in numpy, and records those that depend on the inputs."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ..._arrays import Array
from ..lowering.refusal import MAX_ELEMENTS, bounded
from ..torch_file.checks import RefusalError, shown
from ..torch_in.calls import Arguments, Call, Value, values_in
from .kernels import ELEMENTWISE, KERNELS, effort
from .tensors import (
    ELEMENTS,
    FLOAT32,
    MAX_STEPS,
    Computed,
    Element,
    RunError,
    Stored,
    Tensor,
    View,
    within_limit,
)

_MAX_TOTAL = 4 * MAX_ELEMENTS
# An operation on tensors takes as long as this many of the interpreter's steps.
_STEPS_PER_OPERATION = 20

_RESHAPES = {"view", "squeeze", "unsqueeze", "detach"}
_VIEWS = {*_RESHAPES, "reshape", "slice", "select", "permute", "transpose", "expand"}
_JUMPS = {"gt", "ge", "lt", "le", "eq", "ne", "floor", "round", "remainder"}
_MAY_SHARE = "a write in place may or may not reach it, depending on torch's memory layout; clone it first"

_signature = cache(inspect.signature)


class UnknownValueError(RefusalError):
    """The run cannot go on without the numbers or the shape of a value that we cannot compute."""


class Machine:
    def __init__(self, stored: Iterable[Stored], substitutes: Mapping[Stored, Array]) -> None:
        self.made: list[Value] = []
        """The values that depend on the inputs, in order."""
        self.bits = {each: 1 << i for i, each in enumerate(each for each in stored if each.trains)}
        self.place = ""
        """The module that is running, for messages."""
        self.gradients = True
        self.old_division = False
        """The file is from a torch in which dividing integers may have rounded."""
        self.steps = 0
        self._elements = 0
        self._substitutes = substitutes

    def count(self, steps: int = 1) -> None:
        self.steps += steps
        within_limit(self.steps)

    @property
    def spent(self) -> float:
        """The share of a run's limits that this one has used."""
        return max(self.steps / MAX_STEPS, self._elements / _MAX_TOTAL)

    def tensor(self, data: Any, element: Element, constant: bool = True) -> Tensor:
        array = element.rounded(data) if constant else np.asarray(data, element.computed)
        self._spend([array])
        return Tensor(Computed(array.shape, element, constant=array if constant else None, data=array))

    def read(self, x: Tensor) -> Computed:
        self.count(bool(x.view))
        if x.value is None:
            assert x.stored
            data = self._substitutes.get(x.stored, x.stored.data)
            trains = self.bits.get(x.stored, 0)
            x.value = Computed(data.shape, x.stored.element, constant=data, data=data, trains=trains)
        if (view := x.view) and (parent := self.read(view.parent)) is not view.seen:
            if view.op == "reshape":
                x.value = self.unknown("reshape", _MAY_SHARE, [parent])
            elif not self._only_other_slices_changed(view, parent):
                x.value = self._compute(view.op, {**view.arguments, "self": parent})[0]
            view.seen = parent
        return x.value

    def known(self, x: Tensor) -> Computed:
        """Read a tensor whose shape or type the run needs."""
        value = self.read(x)
        if value.data is None:
            assert value.call
            raise UnknownValueError(f"{value.call.label}: {value.call.problem}")
        return value

    def numbers(self, x: Tensor) -> Array:
        if (data := self.known(x).constant) is None:
            raise RefusalError(
                f"{self.label('a condition or a number')} depends on the values of the input or the state, "
                "and a model has no such control flow"
            )
        return data

    def write(self, x: Tensor, value: Computed) -> None:
        """Give the tensor a value, and with it all those that it is a view of."""
        self.known(x)  # The result of an unsupported operation may be a view too.
        x.value, x.written = value, True
        if not (view := x.view):
            return
        if view.op in _RESHAPES:
            whole = self._compute("view", {"self": value, "size": list(view.seen.shape)})[0]
        elif view.op in ("slice", "select"):
            arguments = {**view.arguments, "self": view.seen, "src": value}
            whole = self._compute(f"{view.op}_scatter", arguments)[0]
        else:
            cause = _MAY_SHARE if view.op == "reshape" else "writing into its result is not supported"
            whole = self.unknown(view.op, cause, [value])
        self.write(view.parent, whole)
        view.seen = whole

    def __call__(self, op: str, /, *args: Any, **kwargs: Any) -> Any:
        """Run one of KERNELS, or detach."""
        given = self.bind(op, KERNELS["clone" if op == "detach" else op], *args, **kwargs)
        arguments = {name: _mapped(item, Tensor, self.read) for name, item in given.items()}
        values = self._compute(op, arguments)
        if op in _VIEWS:
            return Tensor(values[0], View(given["self"], op, arguments, arguments["self"]))
        return Tensor(values[0]) if len(values) == 1 else tuple(map(Tensor, values))

    def bind(self, op: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Arguments:
        """Return all the arguments of a function that carries out `op`, by name."""
        try:
            bound = _signature(function).bind(*args, **kwargs)
        except TypeError:
            raise RefusalError(f"{self.label(op)}: this form of the operation is not supported") from None
        bound.apply_defaults()
        return bound.arguments

    def unknown(self, op: str, cause: str, operands: list[Computed]) -> Computed:
        """Return a placeholder for an unsupported result. It is an error only if an output needs it."""
        return self._failed(Call(op, {"operands": operands}, self.label(op), cause))

    def label(self, op: str) -> str:
        return shown(f"{op} in {self.place}" if self.place else op)

    def _only_other_slices_changed(self, view: View, parent: Value) -> bool:
        """Whether only other slices have changed, as in a traced cell, whose gates must stay recognisable."""

        def span(a: Arguments) -> range:
            return range(view.seen.shape[a["dim"]])[a["start"] : a["end"]]

        while view.op == "slice" and parent.call and parent.call.op == "slice_scatter":
            self.count()
            a = parent.call.arguments
            if parent.call.problem or (a["dim"] - view.arguments["dim"]) % len(parent.shape):
                break
            if span(a).start < span(view.arguments).stop and span(view.arguments).start < span(a).stop:
                break
            if (parent := a["self"]) is view.seen:
                return True
        return False

    def _failed(self, call: Call) -> Computed:
        value = Computed((), FLOAT32, call)
        call.outputs.append(value)
        self.made.append(value)
        return value

    def _compute(self, op: str, arguments: Arguments) -> list[Computed]:
        operands = [value for value in values_in(arguments) if isinstance(value, Computed)]
        self.count(_STEPS_PER_OPERATION + len(operands))
        if failed := next((value.call for value in operands if value.data is None), None):
            return [self._failed(replace(failed, arguments={"operands": operands}, outputs=[]))]
        if not operands:
            raise RunError(f"{self.label(op)} gets no tensor")
        self._spend([value.data for value in operands if op not in _VIEWS])
        numbers = {key: _mapped(item, Computed, lambda x: x.data) for key, item in arguments.items()}
        if op == "div" and self.old_division and _divides_integers(numbers):
            raise RefusalError(
                f"{self.label(op)}: dividing integers, as torch did before 1.6, is not supported"
            )
        if op in ELEMENTWISE:
            bounded(np.broadcast_shapes(*(value.shape for value in operands)))
        elif op in ("cat", "stack"):
            bounded([sum(math.prod(value.shape) for value in operands)])
        name = "clone" if op == "detach" else op
        varies = any(value.constant is None for value in operands)
        if not varies and (op in _JUMPS or arguments.get("rounding_mode")):
            # A deviation that was clamped to 0.001 in float32 is not above 0.001.
            common = _common_float(operands)
            numbers = {key: common.rounded(x) if _is_float(x) else x for key, x in numbers.items()}
        result = KERNELS[name](**numbers)
        arrays = [np.asarray(each) for each in (result if isinstance(result, tuple) else [result])]
        self._spend(arrays)
        self.count(effort(op, numbers, arrays[0]))
        trains = detached = 0
        for value in operands:
            trains, detached = trains | value.trains, detached | value.detached
        if op == "detach" or not self.gradients:
            trains, detached = 0, detached | trains
        call = Call(name, arguments, self.label(op)) if varies else None
        values = []
        for array in arrays:
            element = _element(array, arguments, operands)
            # Constants are rounded as in torch. Parameters keep the digits by which `Marks` finds them.
            rounds = not (trains or detached) or (op == "_to_copy" and element.itemsize == 2)
            data = array.astype(element.computed, copy=False)
            data = element.rounded(data) if rounds and not varies and op not in _VIEWS else data
            values.append(
                Computed(data.shape, element, call, None if varies else data, 0, data, trains, detached)
            )
        if call:
            call.outputs += values
            self.made += values
        return values

    def _spend(self, arrays: list[Any]) -> None:
        self._elements += sum(bounded([array.size])[0] for array in arrays)
        if self._elements > _MAX_TOTAL:
            raise RefusalError(f"one call reads and writes more than the limit of {_MAX_TOTAL} elements")


def _mapped(item: Any, kind: type, convert: Callable[[Any], Any], nested: bool = False) -> Any:
    """Convert the tensors in an argument, which may be a flat list."""
    if isinstance(item, list | tuple) and not nested:
        return [_mapped(part, kind, convert, nested=True) for part in item]
    if isinstance(item, kind):
        return convert(item)
    if not isinstance(item, int | float | str | None):
        raise RunError(f"an operation gets an argument of type {type(item).__name__}")
    return item


def _is_float(item: Any) -> bool:
    return isinstance(item, float) or (isinstance(item, np.ndarray) and item.dtype.kind == "f")


def _divides_integers(numbers: Arguments) -> bool:
    return not any(map(_is_float, numbers.values())) and numbers["rounding_mode"] is None


def _element(result: Array, arguments: Arguments, operands: list[Computed]) -> Element:
    if arguments.get("dtype") is not None:
        return ELEMENTS[arguments["dtype"]]
    if result.dtype.kind != "f":
        return Element("int64" if result.dtype == np.uint64 else result.dtype.name)
    return _common_float(operands)


def _common_float(operands: list[Computed]) -> Element:
    """As in torch, tensors without axes count only if the others hold no floats."""
    floats = [value for value in operands if value.dtype.is_floating_point]
    widest = max(floats, key=lambda value: (bool(value.shape), value.dtype.itemsize), default=None)
    return Element(str(widest.dtype)) if widest else FLOAT32
