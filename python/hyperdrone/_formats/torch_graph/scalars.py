"""The operations of a graph on numbers, text and containers, and its queries of tensors' properties."""

import math
import operator
from collections.abc import Callable
from typing import Any

from ..torch_file.checks import RefusalError, shown
from . import operations
from .machine import Machine
from .operations import code, shape
from .tensors import RunError, Tensor

_MAX_TEXT = 1000
_NUMBERS = (int, float)

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv,
    "truediv": operator.truediv, "floordiv": operator.floordiv, "remainder": operator.mod,
    "mod": operator.mod, "neg": operator.neg, "abs": abs,
    "pow": math.pow, "sqrt": math.sqrt, "exp": math.exp, "log": math.log,
    "floor": math.floor, "ceil": math.ceil, "min": min, "max": max, "sym_min": min, "sym_max": max,
    "lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge,
    "__and__": operator.and_, "__or__": operator.or_, "__xor__": operator.xor, "__not__": operator.not_,
    "__range_length": lambda start, stop, step: len(range(start, stop, step)),
    "__derive_index": lambda index, start, step: start + index * step,
}  # fmt: skip


def call(m: Machine, op: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Run any operation, by its name without a namespace."""
    m.count(sum(len(item) for item in args if isinstance(item, list | tuple | dict)))
    given = [*args, *kwargs.values()]
    if op in _IGNORED:
        return None
    if op in _QUERIES:
        return _QUERIES[op](m, *given)
    if op in _ARITHMETIC and all(isinstance(item, _NUMBERS) for item in given):
        return _bounded(_ARITHMETIC[op](*given))
    if op in ("eq", "ne") and not any(isinstance(item, Tensor) for item in given):
        return (_plain(given[0]) == _plain(given[1])) == (op == "eq")
    if op in _CONTAINERS and given and isinstance(given[0], list | tuple | dict | str):
        if op == "mul":
            m.count(len(given[0]) * max(given[1], 0))
        return _CONTAINERS[op](*given)
    return operations.call(m, op, args, kwargs)


def key(item: Any) -> Any:
    """Only these are safe to hash and to compare."""
    if not isinstance(item, int | float | str | None):
        raise RunError(f"it compares or looks up a value of type {type(item).__name__}")
    return item


def _plain(item: Any) -> Any:
    return [key(part) for part in item] if isinstance(item, list | tuple) else key(item)


def _bounded(number: Any) -> Any:
    if isinstance(number, int) and abs(number) > 1 << 63:
        raise RunError("an integer overflows")
    return number


def _number(m: Machine, item: Any) -> Any:
    return m.numbers(item).item() if isinstance(item, Tensor) else key(item)


def _text(item: Any) -> str:
    """Text goes into error messages."""
    if isinstance(item, list | tuple):
        return str([part if isinstance(part, _NUMBERS) else "..." for part in item[:8]])
    return str(item)[:_MAX_TEXT] if isinstance(item, int | float | str | None) else "..."


def _format(text: str, *items: Any) -> str:
    for item in items:
        text = text.replace("{}", _text(item), 1)[:_MAX_TEXT]
    return text


def _raise(m: Machine, message: Any = "", kind: Any = None) -> None:
    raise RunError(f"{m.place or 'it'} raises {shown(_text(message).strip())!r}")


def _set_gradients(m: Machine, enabled: bool) -> None:
    m.gradients = enabled


def _size(m: Machine, x: Tensor, dim: int | None = None) -> Any:
    return shape(m, x) if dim is None else shape(m, x)[dim]


def _add(first: Any, second: Any) -> Any:
    return (first + second)[:_MAX_TEXT] if isinstance(first, str) else first + second


def _python(m: Machine, *_: Any) -> None:
    raise RefusalError(f"{m.place or 'it'} calls Python code, which is not in the file")


_IGNORED = {
    "warn", "print", "_assert_tensor_metadata", "_assert_scalar", "sym_constrain_range_for_size",
}  # fmt: skip

_QUERIES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("size", "sym_size", "shape"), _size),
    **dict.fromkeys(("numel", "sym_numel"), lambda m, x: math.prod(shape(m, x))),
    **dict.fromkeys(("int", "Int", "IntImplicit"), lambda m, x: _bounded(int(_number(m, x)))),
    **dict.fromkeys(("float", "Float", "FloatImplicit", "sym_float"), lambda m, x: float(_number(m, x))),
    **dict.fromkeys(("bool", "Bool"), lambda m, x: bool(_number(m, x))),
    **dict.fromkeys(("item", "ScalarImplicit"), _number),
    **dict.fromkeys(("is_nested", "is_cuda", "is_sparse", "is_autocast_enabled"), lambda m, *_: False),
    "dim": lambda m, x: len(shape(m, x)),
    "len": lambda m, x: shape(m, x)[0] if isinstance(x, Tensor) else len(x),
    "dtype": code,
    "is_floating_point": lambda m, x: m.known(x).dtype.is_floating_point,
    "device": lambda m, x: "cpu",
    "type": lambda m, device: "cpu",
    "requires_grad": lambda m, x: bool(m.known(x).trains),
    "layout": lambda m, x: 0,
    "is_scripting": lambda m: True,
    "is_grad_enabled": lambda m: m.gradients,
    "set_grad_enabled": _set_gradients,
    "str": lambda m, x: _text(x),
    "__is__": lambda m, first, second: first is second,
    "__isnot__": lambda m, first, second: first is not second,
    "unchecked_unwrap_optional": lambda m, x: x,
    "_unwrap_optional": lambda m, x: x,
    "RaiseException": _raise,
    "PythonOp": _python,
}

_CONTAINERS: dict[str, Callable[..., Any]] = {
    "add": _add,
    "add_": lambda items, more: items.extend(more) or items,
    "mul": operator.mul,
    "append": lambda items, item: items.append(item) or items,
    "extend": lambda items, more: items.extend(more),
    "insert": lambda items, index, item: items.insert(index, item),
    "pop": lambda items, index=-1: items.pop(key(index)),
    "list": list,
    "dict": lambda pairs: {key(name): item for name, item in pairs},
    "slice": lambda items, start=None, end=None, step=1: items[start:end:step],
    "min": lambda items: min(_plain(items)),
    "max": lambda items: max(_plain(items)),
    "any": any,
    "all": all,
    "keys": lambda items: list(items.keys()),
    "values": lambda items: list(items.values()),
    "items": lambda items: list(items.items()),
    "format": _format,
    "__contains__": lambda items, item: key(item) in items,
    "_set_item": lambda items, index, item: operator.setitem(items, key(index), item),
}
