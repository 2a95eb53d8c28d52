"""Lowers GRU and LSTM nodes, and tracks their state from the source's inputs to its outputs."""

from dataclasses import dataclass, replace

import numpy as np

from ... import nn
from ..._arrays import Array
from ..program import FAST_ACTIVATIONS, GATES, Node
from .arrange import arrange
from .axes import Axes
from .features import reorder_weights
from .refusal import NodeError, RowError
from .tensor import Slots, Tensor, Value, computed, constant, same_in_all_rows

_STATES = {"GRU": ["initial_hidden_state"], "LSTM": ["initial_hidden_state", "initial_cell_state"]}


@dataclass(frozen=True)
class State:
    """Part of a state input. Each element has a number of its own, from 1."""

    numbers: Array
    offset: Array
    """A constant added to the input, so the state that an input of zeros stands for."""
    reset_after: frozenset[int | None]
    """The `reset_after` of each input that it comes from."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape


def lower_cell(
    node: Node, axes: Axes, along_time: bool, operands: list[Value | State | None]
) -> list[Tensor]:
    """Return the outputs Y and Y_h. Without state inputs or `along_time`, each row is a window of its own."""
    *given, h, c, peepholes = operands + [None] * (8 - len(operands))
    sequence, w, r, b, lengths = (_not_state(value) for value in given)
    if sequence is None or len(sequence.shape) != 3:
        raise ValueError("its input must be [steps, batch, features]")
    flipped = bool(node.attributes.get("layout"))
    x = computed(sequence).moved([0], [1]) if flipped else computed(sequence)
    steps, batch, _ = x.shape
    if lengths is not None and (constant(lengths, "sequence_lens") != steps).any():
        raise NodeError("sequences of different lengths are not supported")
    if peepholes is not None and constant(_not_state(peepholes), "peepholes").any():
        raise NodeError("peepholes are not supported")
    parameters = _parameters(node, constant(w, "weights"), constant(r, "weights"), b)
    x, parameters["weights_input"] = reorder_weights(x, parameters["weights_input"])
    units = parameters["weights_hidden"].shape[1]

    initial = dict(zip(_STATES[node.op], (h, c), strict=False))
    carried = [isinstance(value, State) for value in initial.values()]
    for name, value in initial.items():
        if value is not None and value.shape != ((batch, 1, units) if flipped else (1, batch, units)):
            raise ValueError(f"an initial state of shape {list(value.shape)} does not fit {list(x.shape)}")
        if isinstance(value, Tensor):
            raise NodeError(
                "its initial state must be constant or an unchanged input, not computed from the input; "
                "leave a done mask out, and call state.reset(done) on the model's state instead"
            )
        if value is not None:
            start = value.offset if isinstance(value, State) else value
            parameters[name] = same_in_all_rows(start.reshape(batch, units))
    if any(carried) != all(carried):
        raise NodeError("only one of its two states is an input")

    fast = node.attributes.get("activations") is FAST_ACTIVATIONS
    limits = {n for value in initial.values() if isinstance(value, State) for n in value.reset_after}
    if len(limits) > 1:
        raise NodeError("the parts of its state are reset after different numbers of steps")
    before = not node.attributes.get("linear_before_reset")
    cell = nn.GRU(units, fast_tanh=fast, reset_before_linear=before) if node.op == "GRU" else nn.LSTM(units)
    layer = replace(cell, auto_reset_after=next(iter(limits), None))
    if all(carried) or along_time:
        slots = Slots(x, 1)
        rows = x.rows[..., 0]
        if slots.count != 1 or not np.array_equal(rows, axes.rows()):
            raise RowError("it does not run along the time axis of the inputs")
        y = slots.result(slots.gather().then(layer, (units,), **parameters), (units,))
    else:
        slots = Slots(x.moved([0], [1]), 2)
        if slots.count != 1:
            raise RowError("it runs over several sequences for each row")
        step = arrange(x.step, slots.positions[0]).then(nn.Scan(layer), (steps, units), **parameters)
        y = slots.result(step, (steps, units)).moved([0], [1])
    every, last = y.index[:, None], y.index[-1:]
    return [y.view(every.transpose(2, 0, 1, 3) if flipped else every), y.view(last.swapaxes(0, int(flipped)))]


def _not_state(value: Value | State | None) -> Value | None:
    if isinstance(value, State):
        raise NodeError("it takes recurrent state as something other than its initial state")
    return value


def _parameters(node: Node, w: Array, r: Array, b: Value | None) -> dict[str, Array]:
    gates, units = np.argsort(GATES[node.op]), r.shape[-1]
    size = len(gates) * units
    biases = np.zeros((1, 2 * size)) if b is None else constant(b, "biases")
    if w.shape[:-1] != (1, size) or r.shape != (1, size, units) or biases.shape != (1, 2 * size):
        raise ValueError(f"its weights and biases do not fit {units} units")
    order = np.arange(size).reshape(-1, units)[gates].ravel()
    weights = {"weights_input": w[0, order], "weights_hidden": r[0, order]}
    if b is None:
        return weights
    return weights | {"biases_input": biases[0, order], "biases_hidden": biases[0, size + order]}
