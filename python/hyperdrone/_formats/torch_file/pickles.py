"""Reads a pickle as inert data: it imports nothing and calls nothing.

A global becomes a `Global` and a call a `Call`. The other modules give meaning to the few that they
list, and only on demand. The standard unpickler would not do even with `find_class` replaced: it
allocates what a pickle declares, and hashes keys that can be nested to take forever.
"""

import io
import pickletools
from dataclasses import dataclass, field
from typing import Any

from .checks import RefusalError, expect, fields, shown

# Bounds time and memory. A state dict needs about 30 for each tensor.
MAX_OPERATIONS = 500_000

_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "LONG4", "BINFLOAT", "NONE"),
    *("SHORT_BINBYTES", "BINBYTES", "BINBYTES8"),
}
_TEXTS = {"SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"}
_CONSTANTS = {"NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


@dataclass(frozen=True)
class Global:
    module: str
    name: str


@dataclass(eq=False, repr=False)
class Call:
    """The call that would have created an object, and the state and items that it would have been given."""

    callee: object
    arguments: tuple[Any, ...]
    state: object = None
    items: dict[object, Any] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Reference:
    """A persistent ID, by which torch points to a storage outside the pickle."""

    target: object


class Reader:
    """Reads the pickles that follow one another in some bytes."""

    def __init__(self, data: bytes, what: str) -> None:
        self.stream = io.BytesIO(data)
        self.references: list[Reference] = []
        self._what = what
        self._stack: list[Any] = []
        self._outer: list[list[Any]] = []
        self._memo: dict[int, object] = {}
        self._texts: dict[str, str] = {}

    def load(self) -> object:
        self._stack, self._outer, self._memo = [], [], {}
        try:
            for count, (opcode, argument, _) in enumerate(pickletools.genops(self.stream)):
                if count == MAX_OPERATIONS:
                    raise RefusalError(f"{self._what} is a pickle of more than {count} operations")
                self._step(opcode.name, argument)
            return self._stack.pop()
        # The decoder warns of bad escapes, which raises where warnings are errors.
        except (ValueError, LookupError, OverflowError, DeprecationWarning):
            raise RefusalError(f"{self._what} is truncated, damaged or not a binary pickle") from None

    def _step(self, name: str, argument: Any) -> None:
        stack = self._stack
        match name:
            case _ if name in _TEXTS:  # One object for equal texts, so that long keys compare at once.
                stack.append(self._texts.setdefault(argument, argument))
            case _ if name in _LITERALS:
                stack.append(argument)
            case _ if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case "BYTEARRAY8":
                stack.append(bytes(argument))
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            case "BINPUT" | "LONG_BINPUT" if argument < MAX_OPERATIONS:
                self._memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "MARK":
                self._outer.append(stack)
                self._stack = []
            case "POP" if stack:
                stack.pop()
            case "POP" | "POP_MARK":
                self._marked()
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._last(int(name[-1]))))
            case "TUPLE" | "FROZENSET":
                items = self._marked()
                self._stack.append(tuple(items))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._last(1) if name == "APPEND" else self._marked()
                if not isinstance(self._stack[-1], Call):  # No such object, a deque say, is ever needed.
                    expect(self._stack[-1], list, self._what).extend(items)
            case "SETITEM" | "SETITEMS":
                self._set(self._last(2) if name == "SETITEM" else self._marked())
            case "GLOBAL":
                module, _, member = argument.partition(" ")
                stack.append(Global(module, member))
            case "STACK_GLOBAL":
                stack.append(Global(*(expect(part, str, self._what) for part in self._last(2))))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                callee, arguments, *_ = self._last(3 if name == "NEWOBJ_EX" else 2)
                stack.append(Call(callee, expect(arguments, tuple, self._what)))
            case "BUILD":
                state = stack.pop()
                expect(stack[-1], Call, self._what).state = state
            case "BINPERSID":
                self.references.append(Reference(stack.pop()))
                stack.append(self.references[-1])
            case _:
                raise ValueError(name)

    def _last(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _marked(self) -> list[Any]:
        items, self._stack = self._stack, self._outer.pop()
        return items

    def _set(self, items: list[Any]) -> None:
        top = self._stack[-1]
        target = top.items if isinstance(top, Call) else expect(top, dict, self._what)
        for key, value in zip(items[::2], items[1::2], strict=True):
            target[key if isinstance(key, str) else object()] = value  # Only text is safe to hash.


def is_call(value: object, *callees: Global) -> bool:
    return isinstance(value, Call) and value.callee in callees


def mapping(value: Any, what: str) -> dict[str, Any]:
    """A dict or an OrderedDict whose keys are text."""
    items = value.items if is_call(value, Global("collections", "OrderedDict")) else value
    return {expect(key, str, what): item for key, item in expect(items, dict, what).items()}


def class_of(value: object, what: str) -> object:
    return expect(value, Call, what).callee


def attributes(value: object, what: str) -> dict[str, Any]:
    return mapping(expect(value, Call, what).state, what)


def name_of(value: object) -> str:
    """Name a class or function for a message."""
    if isinstance(value, Global):
        return shown(f"{value.module}.{value.name}")
    if not isinstance(value, Call) or not isinstance(value.callee, Global):
        return "(a function or object without a name)"
    # cloudpickle stores whole what a script defines.
    if value.callee.name == "_make_skeleton_class":
        return shown(expect(fields(value.arguments, 2, "a class")[1], str, "a class"))
    if value.callee.module.startswith("cloudpickle"):
        return "(a function defined in the training script)"
    inner = [name_of(item) for item in value.arguments[:1] if isinstance(item, Global)]
    return f"{name_of(value.callee)}({', '.join([*inner, '...'])})"
