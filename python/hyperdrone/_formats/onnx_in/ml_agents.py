"""Finds the deterministic action in the files that Unity ML-Agents writes.

Their outputs are constants that describe the agent, sampled actions and, in newer files, deterministic ones.
In the oldest a discrete action is a row of log-probabilities, from which Unity samples.
"""

import math
from dataclasses import replace

import onnx

from ..._model.metadata import Signal
from ..lowering import Lowered
from ..lowering.check import Run
from ..program import ChoiceError, Input, UnsupportedError
from ..source import Choices

_MASKS, _MEMORY = "action_masks", "recurrent_in"
_CONTINUOUS, _DISCRETE, _EITHER = "continuous_actions", "discrete_actions", "action"
_DETERMINISTIC = "deterministic_"


def is_ml_agents(proto: onnx.ModelProto) -> bool:
    # Protobuf gives a damaged name as bytes, and does not take it back. Translation refuses such a file.
    if not all(isinstance(name, str) for node in proto.graph.node for name in node.input):
        return False
    names = {value.name for value in proto.graph.output}
    return {"version_number", "memory_size"} <= names and bool(names & {_CONTINUOUS, _DISCRETE, _EITHER})


def make_deterministic(proto: onnx.ModelProto, choices: Choices) -> Choices:
    """Take the sampling out of the graph, and choose the actions unless the user has chosen outputs."""
    if any(value.name == "memories" for value in proto.graph.input) and not any(
        value.name == "recurrent_out" for value in proto.graph.output
    ):
        raise UnsupportedError(
            ["it is from an early ML-Agents, which left the next memory out; export it with a later version"]
        )
    graph = _Graph(proto.graph)
    for node in proto.graph.node:
        graph.remove_sampling(node)
    observations = tuple(value.name for value in proto.graph.input if value.name != _MEMORY)
    return replace(
        choices, outputs=choices.outputs or graph.actions(), not_state=(*choices.not_state, *observations)
    )


def with_boolean_masks(inputs: list[Input], run: Run) -> tuple[list[Input], Run]:
    """For checking a model: a mask other than 0 or 1 outweighs all that the network computes."""
    return (
        [replace(x, dtype="bool") if x.name == _MASKS else x for x in inputs],
        lambda feeds: run(
            feeds | {x.name: feeds[x.name].astype(x.dtype) for x in inputs if x.name == _MASKS}
        ),
    )


def name_inputs(lowered: Lowered) -> None:
    """The names show where the masks go, also in the exported header."""
    model, known = lowered.model, ("obs_", "vector_observation", "visual_observation_", _MASKS)
    if len(lowered.inputs) > 1 and all(name.startswith(known) and len(name) < 32 for name in lowered.inputs):
        signals = list(map(Signal, lowered.inputs, map(math.prod, model.input_shapes)))
        model.metadata = replace(model.metadata, inputs=signals)


class _Graph:
    """Changes nodes in place, so that the check of the model runs the same graph."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._inputs = {value.name for value in graph.input}
        self._outputs = {value.name for value in graph.output}
        self._producers = {name: node for node in graph.node for name in node.output if name}

    def remove_sampling(self, node: onnx.NodeProto) -> None:
        if node.op_type == "Multinomial" and node.input:
            if all(a.i == 1 for a in node.attribute if a.name == "sample_size"):
                _choose_largest(node, node.input[0])
        elif node.op_type == "Add" and len(node.input) == 2:
            factors = self._operands(node.input[1], "Mul")
            if any(self._operands(name, "RandomNormalLike") for name in factors):
                node.op_type = "Identity"
                del node.input[1]

    def actions(self) -> tuple[str, ...]:
        if "epsilon" in self._inputs:
            raise ChoiceError(
                [
                    "it is from ML-Agents' TensorFlow trainer, and takes its noise as the input 'epsilon'; "
                    f"pass outputs={_EITHER!r} (--outputs on the command line), and give that input zeros"
                ]
            )
        sampled = [name for name in (_CONTINUOUS, _DISCRETE) if name in self._outputs] or [_EITHER]
        chosen = tuple(_DETERMINISTIC + n if _DETERMINISTIC + n in self._outputs else n for n in sampled)
        unsquashed = [x for y in self._operands(_CONTINUOUS, "Tanh") for x in self._operands(y, "Identity")]
        if unsquashed == [chosen[0]]:
            squashed = [_CONTINUOUS, *chosen[1:]]
            raise ChoiceError(
                [
                    f"it is a SAC policy from ML-Agents, whose {chosen[0]!r} lacks the tanh that bounded its "
                    f"actions in training; pass outputs={_spelled(squashed)} for the trained action without "
                    f"its noise, or outputs={_spelled(list(chosen))} for the unbounded one that Unity's "
                    "deterministic inference uses (--outputs on the command line)"
                ]
            )
        if chosen[-1] == _DISCRETE or (chosen[-1] == _EITHER and _MASKS in self._inputs):
            self._choose_in_branches(chosen[-1])
        return chosen

    def _operands(self, name: str, op: str) -> list[str]:
        node = self._producers.get(name)
        return list(node.input) if node is not None and node.op_type == op else []

    def _choose_in_branches(self, output: str) -> None:
        for branch in self._operands(output, "Concat") or [output]:
            if self._operands(branch, "ArgMax"):
                continue
            if not (logits := self._logits(branch)):
                raise ChoiceError(
                    [
                        f"it is from ML-Agents, but the branches of its discrete {output!r} cannot be found; "
                        f"pass outputs={output!r} (--outputs on the command line) for the file's own "
                        "numbers, and if they are log-probabilities, choose the largest of each branch"
                    ]
                )
            # Some versions normalise twice.
            _choose_largest(self._producers[branch], self._logits(logits) or logits)

    def _logits(self, name: str) -> str:
        """Return x if the value is log(softmax(x) + a small constant), or else no name."""
        for op in ("Log", "Add", "Softmax"):
            name = next(iter(self._operands(name, op)), "")
        return name


def _choose_largest(node: onnx.NodeProto, scores: str) -> None:
    node.op_type, node.input[:] = "ArgMax", [scores]
    del node.attribute[:]
    node.attribute.extend(onnx.helper.make_attribute(name, 1) for name in ("axis", "keepdims"))


def _spelled(outputs: list[str]) -> str:
    return repr(outputs if len(outputs) > 1 else outputs[0])
