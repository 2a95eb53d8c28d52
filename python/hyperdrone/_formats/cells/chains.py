"""Joins steps that pass their state on and share their weights."""

from dataclasses import dataclass

import numpy as np

from ..._arrays import Array
from .affine import Affine, Rows
from .facts import Facts
from .steps import Step


@dataclass
class Chain:
    steps: list[Step]
    hidden: list[Rows | None]
    """Each step's old hidden state; None for zeros."""

    def inputs(self, index: int) -> list[Rows]:
        return [rows for rows in self.steps[index].sources if rows != self.hidden[index]]

    def parameters(self, index: int) -> tuple[Array, Array | None, Array, Array]:
        """One step's W, R and two biases in ONNX's layout. R is None if the state is zeros."""
        step, hidden, inputs = self.steps[index], self.hidden[index], self.inputs(index)
        outer, inner = step.gates, step.gates
        if step.op == "GRU":
            outer, inner = step.gates[:3], [*step.gates[:2], step.gates[3]]

        def total(gate: Affine) -> Array:
            return sum(gate.biases.values(), np.zeros(step.units))

        w = np.block([[gate.weights[rows].T for rows in inputs] for gate in outer])
        r = np.concatenate([gate.weights[hidden].T for gate in inner]) if hidden else None
        r_bias = [np.zeros(step.units) + gate.biases.get(hidden, 0) for gate in inner]
        w_bias = [total(gate) - bias for gate, bias in zip(outer, r_bias, strict=True)]
        if step.op == "GRU":
            w_bias[2], r_bias[2] = total(outer[2]), total(inner[2])
        return w, r, np.concatenate(w_bias), np.concatenate(r_bias)

    def shares_weights(self) -> bool:
        w, r, w_bias, r_bias = self.parameters(-1)
        # Only in a GRU's last gate do the two biases act differently. Elsewhere only their sum matters.
        apart = slice(2 * self.steps[0].units, None) if self.steps[0].op == "GRU" else slice(0)
        for index in range(len(self.steps) - 1):
            if not self.inputs(index):
                return False
            other_w, other_r, other_w_bias, other_r_bias = self.parameters(index)
            pairs = [
                (w, other_w),
                (w_bias + r_bias, other_w_bias + other_r_bias),
                (r_bias[apart], other_r_bias[apart]),
            ]
            if not all(np.array_equal(a, b) for a, b in pairs):
                return False
            if other_r is not None and (r is None or not np.array_equal(r, other_r)):
                return False
        return True


def join(facts: Facts, steps: list[Step]) -> list[Chain]:
    """The chains that start from the program's inputs, or that run several steps from zeros."""
    chains: list[Chain] = []
    ends: dict[str, Chain] = {}
    for step in steps:
        chain = ends.pop(step.carried, None)
        if chain and _follows(chain.steps[-1], step):
            chain.hidden.append(Rows(chain.steps[-1].outputs[0]))
            chain.steps.append(step)
        elif step.carried in facts.zeros:
            chains.append(chain := Chain([step], [None]))
        elif hidden := _given_state(facts, step):
            chains.append(chain := Chain([step], [hidden]))
        else:
            continue
        ends[step.outputs[-1]] = chain
    return [chain for chain in chains if chain.hidden[-1] and chain.inputs(-1) and chain.shares_weights()]


def _follows(last: Step, step: Step) -> bool:
    kinds = {(each.op, each.units, each.fast, each.reset_before) for each in (last, step)}
    return len(kinds) == 1 and Rows(last.outputs[0]) in step.sources


def _input_position(facts: Facts, name: str) -> int | None:
    """Which of the program's inputs a value is, or is a part of, perhaps plus a constant."""
    if (terms := facts.operands(name, "Add")) and terms[-1] in facts.values:
        name = terms[0]
    while (name := facts.origin(name)) in facts.parts:
        name = facts.parts[name].whole
    return facts.inputs.index(name) if name in facts.inputs else None


def _given_state(facts: Facts, step: Step) -> Rows | None:
    """The old hidden state, if all of the step's state comes from the program's inputs."""
    carried = _input_position(facts, step.carried)
    if carried is None:
        return None
    if step.op == "GRU":
        return Rows(step.carried) if Rows(step.carried) in step.sources else None
    # An LSTM's equations treat input and hidden state alike. The state is the one declared beside the cell.
    distances = {
        rows: abs(position - carried)
        for rows, matrix in step.gates[0].weights.items()
        if len(matrix) == step.units
        and not rows.layout
        and (position := _input_position(facts, rows.name)) is not None
    }
    nearest = [rows for rows, distance in distances.items() if distance == min(distances.values())]
    return nearest[0] if len(nearest) == 1 else None
