"""Writes GRU and LSTM layers as one time step whose state the caller carries, and Scan as a whole window.

Callers start with a state of zeros. So if a layer's initial state is not zero, the file's state is the
difference from it. In the code, a state is a list: the hidden state, then an LSTM's cell state.
"""

import numpy as np

from ..._arrays import Shape
from ..._errors import ArgumentError
from ..._model.graph import Op
from ..program import in_onnx_order
from .activations import activate
from .builder import Builder, Value, rule
from .guards import require_finite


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


def state_parts(cell: Op) -> tuple[str, ...]:
    return ("hidden", "cell") if cell.cell == "lstm" else ("hidden",)


def has_operator(g: Builder, cell: Op) -> bool:
    """ONNX's operators lack fast_tanh, and onnxruntime runs them in float32 only."""
    return g.dtype == np.float32 and cell.cell != "fast_gru"


def operator(g: Builder, cell: Op, sequence: str, state: list[str]) -> list[str]:
    """Run over [steps, batch, n] from a state, or from zeros if it is empty.

    Returns the outputs [steps, 1, batch, units], then each part of the last state [1, batch, units].
    """
    kind = "LSTM" if cell.cell == "lstm" else "GRU"
    weights = [g.parameter(n, in_onnx_order(kind, g[n])) for n in ("weights_input", "weights_hidden")]
    sides = {n: in_onnx_order(kind, g[n]) for n in ("biases_input", "biases_hidden")}
    if g.trains("biases_input") == g.trains("biases_hidden"):
        biases = g.parameter("biases", np.hstack(list(sides.values())), like="biases_input")
    else:
        biases = g.op("Concat", *(g.parameter(n, side) for n, side in sides.items()), axis=1)
    first = ["", *(g.op("Unsqueeze", part, g.integers(0)) for part in state)] if state else []
    options = {"linear_before_reset": int(cell.cell == "gru")} if kind == "GRU" else {}
    count = 1 + len(state_parts(cell))
    return g.ops(kind, count, sequence, *weights, biases, *first, hidden_size=cell.units, **options)


def step(g: Builder, cell: Op, x: str, state: list[str]) -> list[str]:
    """Return the state after x [batch, n]."""
    if has_operator(g, cell):
        _, *last = operator(g, cell, g.op("Unsqueeze", x, g.integers(0)), state)
        return [g.op("Squeeze", part, g.integers(0)) for part in last]
    a = g.op("Gemm", x, g.parameter("weights_input"), g.parameter("biases_input"), transB=1)
    recurrent = g.parameter("weights_hidden"), g.parameter("biases_hidden")
    c = g.op("Gemm", state[0], *recurrent, transB=1)
    return _lstm(g, a, c, state[1]) if cell.cell == "lstm" else [_gru(g, cell, a, c, state[0], recurrent)]


def _gru(g: Builder, cell: Op, a: str, c: str, hidden: str, recurrent: tuple[str, str]) -> str:
    sigmoid, tanh = ("fast_sigmoid", "fast_tanh") if cell.cell == "fast_gru" else ("sigmoid", "tanh")
    (a_r, a_z, a_n), (c_r, c_z, c_n) = (g.ops("Split", 3, part, axis=1) for part in (a, c))
    r = activate(g, sigmoid, g.op("Add", a_r, c_r))
    z = activate(g, sigmoid, g.op("Add", a_z, c_z))
    if cell.cell == "reset_before_gru":
        *_, recalled = g.ops("Split", 3, g.op("Gemm", g.op("Mul", r, hidden), *recurrent, transB=1), axis=1)
    else:
        recalled = g.op("Mul", r, c_n)
    n = activate(g, tanh, g.op("Add", a_n, recalled))
    return g.op("Add", g.op("Mul", g.op("Sub", 1, z), n), g.op("Mul", z, hidden))


def _lstm(g: Builder, a: str, c: str, memory: str) -> list[str]:
    i, f, candidate, o = g.ops("Split", 4, g.op("Add", a, c), axis=1)
    kept = g.op("Mul", g.op("Sigmoid", f), memory)
    memory = g.op("Add", kept, g.op("Mul", g.op("Sigmoid", i), g.op("Tanh", candidate)))
    return [g.op("Mul", g.op("Sigmoid", o), g.op("Tanh", memory)), memory]
