"""GRU and LSTM, as layers and as cells."""

from functools import partial
from typing import Any

import numpy as np

from ...lowering.refusal import NodeError
from ...program import GATES, in_onnx_order
from ..builder import Builder, integers, require
from ..calls import Arguments, Call, Value
from .table import OPERATORS, translates


def extent(call: Call) -> tuple[int, int] | None:
    """The steps and the rows that a recurrent operation sees; None for any other."""
    a = call.arguments
    if call.op in ("gru_cell", "lstm_cell"):
        return 1, a["input"].shape[0]
    if call.op in ("gru", "lstm", "rnn_tanh", "rnn_relu") and "input" in a:
        first, second = a["input"].shape[:2]
        return (second, first) if a["batch_first"] else (first, second)
    return None


def _states(a: Arguments) -> list[Value | None]:
    """None stands for zeros."""
    states = a["hx"] if isinstance(a["hx"], list) else [a["hx"]]
    return [None if x.constant is not None and not x.constant.any() else x for x in states]


def _layer(op: str, b: Builder, x: Any, states: list[Any], parameters: list[Value | None]) -> list[str]:
    """x is [time, batch, n]. Gives y [time, 1, batch, units] and the states [1, batch, units]."""
    w, r, *biases = (in_onnx_order(op, b.array(value)) for value in parameters if value is not None)
    options = {"linear_before_reset": 1} if op == "GRU" else {}
    inputs = [x, w, r, np.concatenate(biases, 1) if biases else None, None, *states]
    return b.node(op, inputs, 1 + len(states), hidden_size=r.shape[-1], **options)


def _stack(op: str, b: Builder, a: Arguments, out: Value) -> list[str]:
    require("input" in a, "a packed sequence")
    require(not a["bidirectional"], "a bidirectional layer")
    count, each = a["num_layers"], 4 if a["has_biases"] else 2
    require(len(a["params"]) == count * each, "proj_size")
    x = b("Transpose", a["input"], perm=[1, 0, 2]) if a["batch_first"] else a["input"]
    finals = []
    for i in range(count):
        states = [h if h is None or count == 1 else b.slice(h, 0, i, i + 1) for h in _states(a)]
        y, *final = _layer(op, b, x, states, a["params"][i * each : (i + 1) * each])
        x = b("Squeeze", y, integers([1]))
        finals.append(final)
    x = b("Transpose", x, perm=[1, 0, 2]) if a["batch_first"] else x
    return [x, *(b.concat(parts, 0) for parts in zip(*finals, strict=True))]


def _cell(op: str, b: Builder, a: Arguments, out: Value) -> list[str]:
    if _in_loop(b, out):
        return _spelled_out(op, b, a)
    first = integers([0])
    x, *states = (value and b("Unsqueeze", value, first) for value in [a["input"], *_states(a)])
    _, *finals = _layer(op, b, x, states, [a[name] for name in ("w_ih", "w_hh", "b_ih", "b_hh")])
    return [b("Squeeze", final, first) for final in finals]


def _in_loop(b: Builder, out: Value) -> bool:
    """Whether a cell passes its state to another one, or gets it from one."""
    cells = [call for call in b.calls if call.op in ("gru_cell", "lstm_cell")]
    links = [(call, state.call) for call in cells for state in _states(call.arguments) if state]
    return any(out.call in link and link[1] in cells for link in links)


def _spelled_out(op: str, b: Builder, a: Arguments) -> list[str]:
    """Lowering joins the steps of a loop only in this form."""
    h, *c = a["hx"] if op == "LSTM" else [a["hx"]]

    def gates(x: Value, side: str) -> Any:
        return b("Gemm", x, b.array(a[f"w_{side}"]), a[f"b_{side}"] and b.array(a[f"b_{side}"]), transB=1)

    def split(x: str) -> list[str]:
        return b.node("Split", [x, integers([h.shape[1]] * len(GATES[op]))], len(GATES[op]), axis=1)

    outer, inner = gates(a["input"], "ih"), gates(h, "hh")
    if op == "LSTM":
        i, f, g, o = split(b("Add", outer, inner))
        cell = b("Add", b("Mul", b("Sigmoid", f), *c), b("Mul", b("Sigmoid", i), b("Tanh", g)))
        return [b("Mul", b("Sigmoid", o), b("Tanh", cell)), cell]
    xs, hs = split(outer), split(inner)
    r, z = (b("Sigmoid", b("Add", hs[k], xs[k])) for k in range(2))
    n = b("Tanh", b("Add", xs[2], b("Mul", hs[2], r)))
    return [b("Add", b("Mul", b("Sub", h, n), z), n)]


@translates("rnn_tanh", "rnn_relu")
def _plain_rnn(b: Builder, a: Arguments, out: Value) -> str:
    raise NodeError("of recurrent layers, only GRU and LSTM are supported")


for _op in GATES:
    OPERATORS[_op.lower()] = partial(_stack, _op)
    OPERATORS[f"{_op.lower()}_cell"] = partial(_cell, _op)
