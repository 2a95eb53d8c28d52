"""Reads back auto_reset_after, which `export_onnx` writes as a counter among the state.

Each part of the state, and the counter's own steps + 1, leaves through Where(steps + 1 < limit, part, 0).
"""

from collections import Counter
from dataclasses import replace

from ..lowering import Lowered
from ..program import Node, Program

# The largest auto_reset_after that a layer accepts.
_MAX_STEPS = 1 << 28


def without_counters(program: Program) -> tuple[Program, list[str]]:
    """Remove the counters, and record their limits on the state inputs. Also return the counters' names."""
    producers = {name: node for node in program.nodes for name in node.outputs if not node.problem}
    readers = Counter(name for node in program.nodes for name in node.inputs)

    def operands(name: str, op: str, count: int) -> list[str]:
        node = producers.get(name)
        return node.inputs if node and node.op == op and len(node.inputs) == count else [""] * count

    def number(name: str) -> float | None:
        value = program.constants.get(name)
        return float(value) if value is not None and not value.ndim else None

    # For each state input: the value that the Where gives, its counter, and the limit.
    found: dict[str, tuple[str, str, int]] = {}
    limits: dict[str, int] = {}
    for x in program.inputs:
        name, seen = next_of(x.name), set()
        while name not in seen and readers[before := operands(name, "Identity", 1)[0]] == 1 and before:
            seen.add(name)
            name = before
        running, part, fresh = operands(name, "Where", 3)
        steps, limit = operands(running, "Less", 2)
        counter, one = operands(steps, "Add", 2)
        most = number(limit) or 0
        if (number(one), number(fresh)) == (1, 0) and 1 <= most <= _MAX_STEPS and most % 1 == 0:
            found[x.name] = name, counter, int(most)
            if (counter, part) == (x.name, steps) and next_of(counter) in program.outputs:
                limits[counter] = int(most)
    found = {x: each for x, each in found.items() if limits.get(each[1]) == each[2]}
    resets, dropped = {name for name, _, _ in found.values()}, set(map(next_of, limits))

    def kept(node: Node) -> Node:
        return (
            replace(node, op="Identity", inputs=node.inputs[1:2])
            if resets.intersection(node.outputs)
            else node
        )

    inputs = [replace(x, reset_after=found[x.name][2]) if x.name in found else x for x in program.inputs]
    return replace(
        program,
        inputs=[x for x in inputs if x.name not in limits],
        outputs=[name for name in program.outputs if name not in dropped],
        results=[result for result in program.results if result.value not in dropped],
        nodes=list(map(kept, program.nodes)),
    ), list(limits)


def next_of(name: str) -> str:
    return f"next_{name}"


def with_counters(lowered: Lowered, counters: list[str]) -> Lowered:
    """Add the counters back as state, which running the file's own graph needs."""
    rows = next((lowered.shapes[name][0] for name, _ in lowered.state), 1)
    state = [*lowered.state, *((name, next_of(name)) for name in counters)]
    return replace(lowered, state=state, shapes=lowered.shapes | dict.fromkeys(counters, (rows, 1)))
