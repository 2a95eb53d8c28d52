"""Matches the equations of one step of a GRU or an LSTM."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..program import FAST_ACTIVATIONS
from .affine import Affine, Reader, Rows, fits
from .facts import Facts


@dataclass
class Step:
    op: str
    units: int
    gates: list[Affine]
    """In ONNX's order: i, o, f, c, or z, r, h and then the part of h that the reset gate scales."""
    carried: str
    """The old state that enters without weights: a GRU's hidden state, or an LSTM's cell."""
    outputs: list[str]
    """The new hidden state, and an LSTM's new cell."""
    fast: bool
    """A GRU with fast_tanh."""
    reset_before: bool
    """A GRU whose reset gate scales the state before its product."""

    @property
    def sources(self) -> list[Rows]:
        return list(self.gates[0].weights)


def match(reader: Reader, name: str) -> Step | None:
    """The step whose new hidden state is the named value."""
    units = reader.facts.width(name)
    exact = [*_gru(reader, name, "Sigmoid", "Tanh"), *_lstm(reader, name)]
    kinds = [
        (exact, False, False),
        (list(_gru(reader, name, *FAST_ACTIVATIONS)), True, False),
        (list(_reset_before_gru(reader, name)), False, True),
    ]
    for candidates, fast, before in kinds:
        for op, gates, carried, outputs in candidates:
            found = [gate for gate in gates if gate and fits(gate, units)]
            if len(found) == len(gates) and reader.facts.width(carried) == units > 0:
                step = Step(op, units, found, reader.facts.origin(carried), outputs, fast, before)
                if _wired(step):
                    return step
    return None


_Candidate = tuple[str, list[Affine | None], str, list[str]]


def _wired(step: Step) -> bool:
    """Whether every gate reads what it should."""
    sources = {rows: len(matrix) for rows, matrix in step.gates[0].weights.items()}
    wanted = [sources] * 4
    if step.op == "GRU":
        state = {rows: size for rows, size in sources.items() if rows == Rows(step.carried)}
        wanted[2:] = {rows: size for rows, size in sources.items() if rows not in state}, state
    return wanted == [{rows: len(matrix) for rows, matrix in gate.weights.items()} for gate in step.gates]


def _argument(facts: Facts, name: str, op: str) -> str:
    if op in FAST_ACTIVATIONS:
        return (fast_tanh_of if op == "FastTanh" else fast_sigmoid_of)(facts, name)
    return next(iter(facts.operands(name, op)), "")


def _gated(facts: Facts, name: str, sigmoid: str = "Sigmoid") -> Iterator[tuple[str, str]]:
    """Ways to read a value as sigmoid(argument) * other."""
    for gate, other in facts.pairs(name, "Mul"):
        if argument := _argument(facts, gate, sigmoid):
            yield argument, other


def _lstm(reader: Reader, name: str) -> Iterator[_Candidate]:
    facts = reader.facts
    for output, squashed in _gated(facts, name):
        cell = facts.origin(_argument(facts, squashed, "Tanh"))
        for kept, added in facts.pairs(cell, "Add"):
            for forget, old in _gated(facts, kept):
                for admit, new in _gated(facts, added):
                    if candidate := _argument(facts, new, "Tanh"):
                        gates = [reader.read(each) for each in (admit, output, forget, candidate)]
                        yield "LSTM", gates, old, [name, cell]


def _gru(reader: Reader, name: str, sigmoid: str, tanh: str) -> Iterator[_Candidate]:
    facts = reader.facts
    for gate, old, new in _updates(reader, name, sigmoid):
        for scaled, rest in _summands(reader, _argument(facts, new, tanh)):
            for reset, recurrent in _gated(facts, scaled, sigmoid):
                yield "GRU", [gate, reader.read(reset), rest, reader.read(recurrent)], old, [name]


def _reset_before_gru(reader: Reader, name: str) -> Iterator[_Candidate]:
    facts = reader.facts
    for gate, old, new in _updates(reader, name, "Sigmoid"):
        if not (total := reader.read(_argument(facts, new, "Tanh"))):
            continue
        state = Rows(facts.origin(old))
        for gated, matrix in total.weights.items():
            for reset, other in _gated(facts, gated.name):
                fresh = {other, old} <= facts.zeros
                if not gated.layout and (fresh or facts.origin(other) == state.name):
                    rest = {rows: each for rows, each in total.weights.items() if rows != gated}
                    biases = dict(total.biases)
                    inner = Affine(
                        {} if fresh else {state: matrix},
                        {state: biases.pop(gated)} if gated in biases else {},
                    )
                    yield "GRU", [gate, reader.read(reset), Affine(rest, biases), inner], old, [name]


def _updates(reader: Reader, name: str, sigmoid: str) -> Iterator[tuple[Affine | None, str, str]]:
    """Ways to read a value as a GRU's last line: the update gate's argument, the old state and the new."""
    for argument, first, second in _blends(reader.facts, name, sigmoid):
        update = reader.read(argument)
        yield update, first, second
        # In some formulations the gate multiplies the new state instead, and 1 - sigmoid(a) is sigmoid(-a).
        yield update and -update, second, first


def _blends(facts: Facts, name: str, sigmoid: str) -> Iterator[tuple[str, str, str]]:
    """Ways to read a value as z * first + (1 - z) * second, where z is sigmoid(argument)."""
    for left, right in facts.pairs(name, "Add"):
        for argument, other in _gated(facts, left, sigmoid):
            difference = facts.operands(other, "Sub")
            if len(difference) == 2 and facts.origin(difference[1]) == facts.origin(right):
                yield argument, difference[0], right
            for complement, second in facts.pairs(right, "Mul"):
                one, gate, *_ = *facts.operands(complement, "Sub"), "", ""
                same = _argument(facts, gate, sigmoid) == argument
                if same and one in facts.values and (facts.values[one] == 1).all():
                    yield argument, other, second


def _summands(reader: Reader, name: str) -> Iterator[tuple[str, Affine]]:
    """Ways to read a sum of two or three terms as one term plus an affine rest."""
    width = reader.facts.width(name)
    for term, other in reader.facts.pairs(name, "Add"):
        if (rest := reader.read(other)) and fits(rest, width):
            yield term, rest
            for inner, third in reader.facts.pairs(term, "Add"):
                if (more := reader.read(third)) and fits(more, width):
                    yield inner, rest + more


def fast_tanh_of(facts: Facts, name: str) -> str:
    """If a value is fast_tanh as `export_onnx` writes it, return the argument, and otherwise "".

    That form is c·(c² + 27)/(c²·9 + 27), where c is the argument clipped to ±3.
    """
    above, below, *_ = *facts.operands(name, "Div"), "", ""
    clipped, factor, *_ = *facts.operands(above, "Mul"), "", ""
    squares = _before(facts, factor, "Add", 27), _before(facts, _before(facts, below, "Add", 27), "Mul", 9)
    squared = all(facts.operands(square, "Mul") == [clipped, clipped] for square in squares)
    return _before(facts, clipped, "Clip", -3, 3) if squared else ""


def fast_sigmoid_of(facts: Facts, name: str) -> str:
    """The same for fast_sigmoid, which is fast_tanh(x·½)·½ + ½."""
    curve = _before(facts, _before(facts, name, "Add", 0.5), "Mul", 0.5)
    return _before(facts, fast_tanh_of(facts, curve), "Mul", 0.5)


def _before(facts: Facts, name: str, op: str, *numbers: float) -> str:
    """The first operand, if the others are these scalars."""
    first, *rest = facts.operands(name, op) or [""]
    found = [
        facts.values[each].item() if facts.shapes[each] == () else None
        for each in rest
        if each in facts.values
    ]
    return first if len(rest) == len(numbers) and found == list(numbers) else ""
