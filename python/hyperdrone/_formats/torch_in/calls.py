"""A recorded run of torch's operations, as plain data. Neither this nor its translation needs torch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..._arrays import Array
from ..source import Choices

SAMPLING = "it draws random numbers; return the deterministic action, such as a distribution's mean or mode"

Arguments = dict[str, Any]
Keys = tuple[Any, ...]
"""The path to an item through tuples, dicts, named tuples and dataclasses."""


class DType(Protocol):
    """What a translation asks of torch's dtypes, besides their names."""

    @property
    def is_floating_point(self) -> bool: ...

    @property
    def itemsize(self) -> int: ...


@dataclass(eq=False)
class Call:
    op: str
    arguments: Arguments
    """By name, with a Value for each tensor."""
    label: str
    problem: str = ""
    outputs: list["Value"] = field(default_factory=list)


@dataclass(eq=False)
class Value:
    """A call's result, a constant, or else an input."""

    shape: tuple[int, ...]
    dtype: DType
    call: Call | None = None
    constant: Array | None = None
    step: int = 0
    """The run of the module that made it."""


@dataclass(frozen=True)
class Batch:
    size: int
    """A prime that divides no other size in the trace."""
    axes: tuple[int, ...]
    """One for each input."""


@dataclass
class Kept:
    """A tensor that one run leaves for the next."""

    name: str
    before: Value
    after: Value


@dataclass
class Trace:
    inputs: dict[str, Value]
    outputs: dict[str, Value]
    results: dict[Keys, type]
    """All that the module returns, in order."""
    calls: list[Call]
    """Those that the outputs and the kept state depend on, in order."""
    problems: list[str]
    changed: list[str]
    """Attributes in which the run changed something other than a tensor."""
    settles: bool = False
    """An earlier run changed something, so the first call may be unlike the others."""
    kept: list[Kept] = field(default_factory=list)

    def leading_to(self, outputs: list[str]) -> list[Call]:
        made = [value for call in self.calls for value in call.outputs]
        return needed([self.outputs[name] for name in outputs], made)

    def values(self) -> Iterator[Value]:
        yield from self.inputs.values()
        for call in self.calls:
            yield from values_in([call.arguments, call.outputs])


def kept_problem(name: str) -> str:
    return f"{name} changes between calls, and is not the state of a GRU or an LSTM; pass it as an argument"


def values_in(item: Any) -> Iterator[Value]:
    if isinstance(item, Value):
        yield item
    elif isinstance(item, list | dict):
        for part in item.values() if isinstance(item, dict) else item:
            yield from values_in(part)


def needed(outputs: Iterable[Value], made: list[Value]) -> list[Call]:
    """The calls that the outputs depend on, from values in the order in which they were made."""
    wanted = set(outputs)
    calls: dict[Call, None] = {}
    for value in reversed(made):
        if value in wanted and value.call:
            calls[value.call] = None
            wanted.update(values_in(value.call.arguments))
    return list(reversed(calls))


def path_of(root: str, keys: Keys) -> str:
    return root + "".join(f"[{key!r}]" for key in keys)


def questions(trace: Trace, forgets: bool, choices: Choices) -> Iterator[str]:
    """Yield each way in which a checked model may surprise the user, with the argument that accepts it."""
    for name in trace.changed:
        if name not in choices.not_state:
            yield (
                f'each call changes the attribute "{name}", so later calls may give other results; '
                f"if the output never depends on it, pass not_state={name!r}"
            )
    if forgets and choices.outputs is None:
        yield (
            "it returns recurrent state that the example does not give it; pass the state in the example, "
            "or choose the action with outputs= for a model without memory"
        )
