"""Recurrent layers, as one step with state for the caller to carry, and Scan, which keeps its own.

Zeros always mean a fresh state, since that is what every caller starts with. So a layer whose initial
state is not zero exchanges the difference from it.
"""

import numpy as np

from ..._arrays import Shape
from ..._errors import ArgumentError
from ..._model.graph import Op
from .builder import Builder, Value
from .cells import has_operator, operator, state_parts, step
from .guards import require_finite
from .rules import rule


@rule("Recurrent")
def _one_step(g: Builder, cell: Op, shape: Shape, x: Value) -> str:
    names = [f"{part}_{g.states}" for part in state_parts(cell)]
    initial = [f"initial_{part}_state" for part in state_parts(cell)]

    def offset(kind: str, state: list[str]) -> list[str]:
        pairs = zip(state, initial, strict=True)
        return [g.op(kind, part, g.parameter(name)) if _matters(g, name) else part for part, name in pairs]

    state = step(g, cell, x.name, offset("Add", [_state_input(g, name, shape) for name in names]))
    carried = {name: (part, shape) for name, part in zip(names, offset("Sub", state), strict=True)}
    if cell.auto_reset_after:
        counter = f"steps_{g.states}"
        steps = g.op("Add", _state_input(g, counter, (1,)), 1)
        running = g.op("Less", steps, _countable(g, cell.auto_reset_after))
        carried[counter] = steps, (1,)
        carried = {name: (g.op("Where", running, part, 0), size) for name, (part, size) in carried.items()}
    g.carried |= {name: Value(part, size) for name, (part, size) in carried.items()}
    require_finite(g, x)
    g.states += 1
    return state[0]


def _matters(g: Builder, initial: str) -> bool:
    return bool(g[initial].any()) or g.trains(initial)


def _state_input(g: Builder, name: str, shape: Shape) -> str:
    return g.input(name, shape, f"Zeros at the start of an episode, then the last step's next_{name}.")


def _countable(g: Builder, steps: int) -> int:
    if g.dtype == np.float32 and steps > 1 << 24:
        layer = f"layer {g.path}" if g.path else "the layer"
        raise ArgumentError(
            f"cannot export to ONNX: {layer} has auto_reset_after={steps}, "
            f"but float32 counts only to {1 << 24}"
        )
    return steps


@rule("Scan")
def _scan(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    cell, steps = op.cell, op.steps
    require_finite(g, x)
    initial = [f"initial_{part}_state" for part in state_parts(cell)]

    def fresh() -> list[str]:
        return [g.repeat(g.parameter(name), cell.units, like=x.name) for name in initial]

    if has_operator(g, cell):
        state = fresh() if any(_matters(g, name) for name in initial) else []
        y = operator(g, cell, g.op("Transpose", x.name, perm=[1, 0, 2]), state)[0]
        return g.op("Transpose", g.op("Squeeze", y, g.integers(1)), perm=[1, 0, 2])
    state, outputs = fresh(), []
    for t in range(steps):
        row = g.op("Gather", x.name, g.literal(t, np.int64), axis=1)
        state = step(g, cell, row, state)
        outputs.append(g.op("Unsqueeze", state[0], g.integers(1)))
    return g.op("Concat", *outputs, axis=1)
