"""Writes a chain of steps as one GRU or LSTM node."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._arrays import Array, Shape
from ..program import FAST_ACTIVATIONS, Node, Program, unique_name
from .affine import Reader, Rows
from .chains import Chain
from .facts import FREE


class Rewriter:
    def __init__(self, program: Program, reader: Reader) -> None:
        self._program, self._reader, self._facts = program, reader, reader.facts
        self._constants = dict(program.constants)
        self._taken = {
            *self._facts.inputs,
            *self._constants,
            *(n for node in program.nodes for n in node.outputs),
        }
        self._replacements: dict[str, list[Node]] = {}
        """New nodes, by the value after whose node they go. They may also replace that value."""
        self._steps: dict[str, Rows] = {}
        """Where the hidden states of fused chains now are, for the cells stacked on them."""
        self._nodes: list[Node] = []
        self._label = ""

    def fuse(self, chain: Chain) -> None:
        first, last, count = chain.steps[0], chain.steps[-1], len(chain.steps)
        sequences = self._sequences(chain)
        w, r, w_bias, r_bias = chain.parameters(-1)
        if sequences is None or r is None or first.outputs[-1] in self._replacements:
            return
        producer = self._facts.producers[last.outputs[0]]
        self._label = f"the {last.op} cell that ends at {producer.label or last.outputs[0]}"
        # Everything that the chain reads has been computed before its first result.
        self._write_at(first.outputs[-1])
        widths = [len(last.gates[0].weights[rows]) for rows in chain.inputs(-1)]
        pieces = [self._time_first(*each, count) for each in zip(sequences, widths, strict=True)]
        x = pieces[0] if len(pieces) == 1 else self._add("Concat", pieces, axis=2)
        hidden = chain.hidden[0]
        given = [hidden.name, first.carried][: len(first.outputs)] if hidden else []
        state = [self._reshape(name, (1, FREE, last.units)) for name in given]
        dtype = np.result_type(*(matrix.dtype for matrix in last.gates[0].weights.values()))
        weights = [
            self._constant(each[None].astype(dtype)) for each in (w, r, np.concatenate([w_bias, r_bias]))
        ]
        y, *final = (self._name() for _ in range(1 + len(last.outputs)))
        attributes: dict[str, Any] = {"hidden_size": last.units}
        if last.op == "GRU":
            attributes["linear_before_reset"] = int(not last.reset_before)
        if last.fast:
            attributes["activations"] = FAST_ACTIVATIONS
        self._nodes.append(Node(last.op, [x, *weights, "", *state], [y, *final], attributes, self._label))
        y = self._add("Squeeze", [y, self._constant(np.array([1]))])
        if count == 1:
            # The layers that follow read the sequence, as they do after any GRU node.
            final[0] = y
        for name, source in zip(last.outputs, final, strict=True):
            self._write_at(name)
            self._reshape(source, self._facts.shapes[name], name)
        if count > 1:
            self._share(chain, y)

    def program(self) -> Program:
        """The rewritten program, without the nodes that nothing reads any more."""
        program = self._program
        needed, nodes = set(program.outputs), []
        for old in reversed(program.nodes):
            for node in reversed([old, *self._replacements.get(next(iter(old.outputs), ""), [])]):
                if needed.intersection(node.outputs):
                    needed.difference_update(node.outputs)
                    needed.update(filter(None, node.inputs))
                    nodes.append(node)
        constants = {name: value for name, value in self._constants.items() if name in needed}
        return replace(program, nodes=nodes[::-1], constants=constants)

    def _sequences(self, chain: Chain) -> list[Rows] | None:
        """The first step of each input, if the chain reads those sequences whole and in order."""
        count = len(chain.steps)
        if count == 1:
            return None if any(rows.layout for rows in chain.inputs(0)) else chain.inputs(0)
        steps = [
            [
                rows if rows.layout else self._steps.get(rows.name) or self._reader.step(rows.name)
                for rows in each
            ]
            for each in map(chain.inputs, range(count))
        ]
        starts = [rows for rows in steps[0] if rows and rows.layout[rows.axis] == count]
        ordered = steps == [[rows._replace(position=index) for rows in starts] for index in range(count)]
        return starts if ordered else None

    def _time_first(self, rows: Rows, width: int, count: int) -> str:
        name = self._reshape(rows.name, (*(rows.layout or (count, FREE)), width))
        return self._add("Transpose", [name], perm=[1, 0, 2]) if rows.axis else name

    def _share(self, chain: Chain, y: str) -> None:
        """Let whatever read the hidden state of earlier steps, or stacked all of them, read the sequence."""
        facts, names = self._facts, [step.outputs[0] for step in chain.steps]
        for index, name in enumerate(names):
            self._steps[name] = Rows(y, (len(names), FREE), 0, index)
        for index, name in enumerate(names[:-1]):
            self._write_at(name)
            self._reshape(
                self._add("Gather", [y, self._constant(np.array(index))], axis=0), facts.shapes[name], name
            )
        for node in self._program.nodes:
            if node.op != "Concat" or node.problem or [facts.origin(each) for each in node.inputs] != names:
                continue
            shape = facts.shapes.get(node.outputs[0], ())
            axis = node.attributes["axis"] % 3 if len(shape) == 3 else 2
            if axis < 2 and shape[axis] == len(names):
                self._write_at(node.outputs[0])
                self._add("Transpose", [y], node.outputs[0], perm=[axis, 1 - axis, 2])

    def _write_at(self, name: str) -> None:
        self._nodes = self._replacements.setdefault(name, [])

    def _name(self) -> str:
        return unique_name(f"cell:{len(self._taken)}", self._taken)

    def _constant(self, value: Array) -> str:
        name = self._name()
        self._constants[name] = value
        return name

    def _add(self, op: str, inputs: list[str], output: str = "", **attributes: Any) -> str:
        output = output or self._name()
        self._nodes.append(Node(op, inputs, [output], attributes, self._label))
        return output

    def _reshape(self, name: str, shape: Shape, output: str = "") -> str:
        return self._add("Reshape", [name, self._constant(np.array(shape, np.int64))], output)
