"""Calls a graph once, and finds the state that it keeps between calls."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._arrays import Array
from ..lowering.refusal import NodeError, bounded
from ..torch_file.checks import RefusalError
from ..torch_in.calls import Kept, Keys, Trace, Value, kept_problem, needed, path_of
from .graph import Example, Graph
from .machine import Machine
from .tensors import INVALID, Computed, Element, RunError, Stored, Tensor, leaves

# Each run can find more state, such as the next frame of a history.
_MAX_RUNS = 8


@dataclass
class Run:
    trace: Trace
    machine: Machine
    written: list[Keys]
    """The attributes whose tensors the call changed."""


@dataclass
class Runner:
    graph: Graph
    examples: Sequence[Example]
    state: dict[Keys, Computed] = field(default_factory=dict)
    """The attributes that hold state, with their values before the first call."""
    reset: str | None = None
    """The method that gave these values."""
    spent: float = 0
    """Of all runs so far, as a share of the limits for one."""

    def find_state(self) -> Run:
        """Run repeatedly, until every tensor that a call changes has been identified as state."""
        for _ in range(_MAX_RUNS):
            run = self.run()
            if self.state.keys() >= set(run.written):
                return run
            m, held = self._start({})
            found = dict(leaves(held))
            self.state |= {keys: m.known(found[keys]) for keys in run.written}
        raise RefusalError(kept_problem(name_of(run.written[-1])))

    def start_from_reset(self) -> None:
        """Take the first state from the module's own method for that, if it has one."""
        m, held = self._start({})
        try:
            self.reset = self.graph.reset(m, held)
            found = dict(leaves(held))
            self.state = {keys: m.known(found[keys]) for keys in self.state}
        except (RefusalError, *INVALID) as error:
            raise RefusalError(f"its method for resetting the state cannot be followed: {error}") from None

    def run(
        self, feeds: Mapping[str, Array] | None = None, substitutes: Mapping[Stored, Array] | None = None
    ) -> Run:
        """`feeds` has the numbers of the inputs and of the state, which are otherwise zeros."""
        m, held = self._start(substitutes or {})
        try:
            with np.errstate(all="ignore"):
                return self._call(m, held, feeds or {})
        except NodeError as error:
            raise RefusalError(f"{m.place or 'its graph'}: {error}") from None
        except INVALID as error:
            raise RunError(f"{m.place or 'its graph'} fails with {type(error).__name__}: {error}") from None
        finally:
            self.spent += m.spent

    def second_call(self, feeds: Mapping[str, Array]) -> dict[str, Value]:
        """Call the module twice without resetting it, and return the outputs of the second call."""
        m, held = self._start({})
        pairs = list(zip(self.graph.names, self.examples, strict=False))
        with np.errstate(all="ignore"):
            for _ in range(2):
                inputs = [m.tensor(feeds[name], x.element, constant=False) for name, x in pairs]
                results = dict(leaves(self.graph.forward(m, held, inputs)))
            return _outputs(m, results)

    def _start(self, substitutes: Mapping[Stored, Array]) -> tuple[Machine, dict[str, Any]]:
        return Machine(self.graph.stored, substitutes), self.graph.fresh()

    def _call(self, m: Machine, held: dict[str, Any], feeds: Mapping[str, Array]) -> Run:
        def given(name: str, shape: tuple[int, ...], element: Element) -> Tensor:
            return m.tensor(
                feeds[name] if name in feeds else np.zeros(bounded(shape)), element, constant=False
            )

        def shifted(op: str, x: Tensor, start: Computed) -> Computed:
            """A model's state starts at zero, so it holds the difference from the file's."""
            return m.read(m(op, x, Tensor(start)) if np.any(start.data) else x)

        inputs = {
            n: given(n, x.shape, x.element) for n, x in zip(self.graph.names, self.examples, strict=False)
        }
        values: dict[str, Value] = {name: m.read(x) for name, x in inputs.items()}
        before, entering = dict(leaves(held)), {}
        # Two attributes that hold one tensor are one state, under the first name.
        first = {x: keys for keys, x in reversed(before.items()) if isinstance(x, Tensor)}
        for keys, start in self.state.items():
            if first[before[keys]] == keys:
                x = given(name_of(keys), start.shape, Element(str(start.dtype)))
                entering[keys], before[keys].value = m.read(x), shifted("add", x, start)

        results = dict(leaves(self.graph.forward(m, held, list(inputs.values()))))
        outputs = _outputs(m, results)
        after = dict(leaves(held))
        written, changed = _changes(before, after)
        _require_separate(self.graph, before, after, written, first)
        kept = []
        for keys, value in entering.items():
            following = m.read(after[keys])
            if following.data is not None and following.shape != value.shape:
                raise RunError(
                    f"{name_of(keys)} has the shape {list(value.shape)}, and gets {list(following.shape)}"
                )
            kept.append(Kept(name_of(keys), value, shifted("sub", after[keys], self.state[keys])))
        calls = needed([*outputs.values(), *(each.after for each in kept)], m.made)
        for call in calls:
            if call.problem:  # So that the refusal names it, even if it has no operands.
                call.arguments["inputs"] = list(values.values())
        kinds = {keys: type(item) for keys, item in results.items()}
        return Run(Trace(values, outputs, kinds, calls, [], changed, kept=kept), m, written)


def _outputs(m: Machine, results: dict[Keys, Any]) -> dict[str, Value]:
    return {path_of("result", keys): m.read(x) for keys, x in results.items() if isinstance(x, Tensor)}


def name_of(keys: Keys) -> str:
    return f'"{_dotted(keys)}"'


def _dotted(keys: Keys) -> str:
    return ".".join(map(str, keys)).removeprefix("self.")


def _changes(before: dict[Keys, Any], after: dict[Keys, Any]) -> tuple[list[Keys], list[str]]:
    """Return the attributes whose tensors have changed, and the names of the others that have."""
    written, changed = [], []
    for keys in before | after:
        old, new = before.get(keys, ...), after.get(keys, ...)
        if isinstance(old, Tensor) and isinstance(new, Tensor):
            written += [keys] * (old.written or new is not old)
        elif isinstance(old, Tensor) or isinstance(new, Tensor) or not (old is new or old == new):
            changed.append(_dotted(tuple(key for key in keys if isinstance(key, str))))
    return written, list(dict.fromkeys(changed))


def _require_separate(
    graph: Graph,
    before: dict[Keys, Any],
    after: dict[Keys, Any],
    written: list[Keys],
    first: dict[Tensor, Keys],
) -> None:
    """Refuse state that shares memory with other attributes in a way that a run does not follow."""
    storages = Counter(each.storage for each in graph.stored)
    holders = Counter(x.base for x in after.values() if isinstance(x, Tensor))
    names = Counter(x for x in before.values() if isinstance(x, Tensor))
    for keys in written:
        old, new = before[keys], after[keys]
        if keys[0] != "self":  # What torch then does depends on how it optimises the graph.
            raise RefusalError(
                "it writes to a constant of its trace; keep state in a buffer, with register_buffer"
            )
        split = new is not after.get(first[old]) or (names[old] > 1 and new is not old)
        if split or (old.written and (storages[old.stored.storage] > 1 or holders[new.base] > names[old])):
            raise RefusalError(
                f"{name_of(keys)} changes on each call, and shares its memory with another tensor"
            )
