"""Makes the description and parameters of a model from one walk through a program."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.ma  # np.unique would import it later, outside importing().

from ... import nn
from ..._arrays import Array
from ..program import Input, Program, Result, needed
from ..source import Choices
from .axes import Axes
from .ends import (
    ModelOutput,
    fed_back,
    input_tensor,
    model_output,
    next_state,
    repeated,
    state_inputs,
    state_outputs,
)
from .fuse import fuse
from .lowered import Interface, Output
from .refusal import NodeError, RowError, bounded
from .steps import describe, leading_to
from .tensor import Tensor
from .walk import Failed, Problem, Walk


class StateOutputError(Exception):
    """A requested output is recurrent state. `states` names all outputs that are."""

    def __init__(self, states: set[str]) -> None:
        self.states = states


@dataclass(frozen=True)
class Draft:
    layers: nn.Layer
    input_shapes: list[tuple[int, ...]]
    parameters: dict[str, Array]
    absent: set[str]
    """The parameters that the source lacks, such as a layer's biases. Their values change nothing."""
    dtype: str
    interface: Interface
    questions: list[str]
    """Ways in which the model may surprise the user. Each names the argument that accepts it."""
    shapes: list[tuple[int, ...]]
    """The shape of each layer's output."""

    def with_layers(self, layers: list[nn.Layer], parameters: dict[str, Array]) -> "Draft":
        """Return a draft with other layers, connected in the same way."""
        old = self.layers
        graph = isinstance(old, nn.Graph) and nn.Graph(*layers, inputs=old.inputs, outputs=old.outputs)
        return replace(self, layers=graph or nn.Sequential(*layers), parameters=parameters)

    def same_model(self, other: "Draft") -> bool:
        ours, theirs = ([output.last_step for output in d.interface.outputs] for d in (self, other))
        return (self.layers, ours) == (other.layers, theirs) and all(
            np.array_equal(a, other.parameters[name], equal_nan=True) for name, a in self.parameters.items()
        )


def draft(
    program: Program, results: list[Result], choices: Choices, strict: bool, axes: Axes
) -> Draft | list[Problem]:
    """With `strict`, the outputs must start with the inputs' time and batch axes."""
    outputs = [result.value for result in results]
    shapes, numbers, values = _inputs(program, state_inputs(program), axes)
    used = needed(program.nodes, outputs)[1].intersection(values)
    idle = {x.name for x in program.inputs if x.kept and x.name not in used}
    taken = {name: value for name, value in values.items() if isinstance(value, Tensor) and name not in idle}
    stateful = not used.isdisjoint(numbers)
    # A source that takes exactly one step and no state has no memory.
    sequence = axes.time is not None and (axes.steps > 1 or program.any_length or choices.time_major)
    walk = Walk(program, axes, values, numbers, along_time=sequence and not stateful)
    following = {name: next_state(walk, array, program.outputs) for name, array in numbers.items()}
    pairs = [pair for pair in following.items() if pair[0] in used]
    states = state_outputs(program, walk, following.values())
    if not states.isdisjoint(outputs):
        raise StateOutputError(states)
    first = next((x for name, x in taken.items() if name in used), None)
    found = [_output_of(walk, output, first, stateful) for output in outputs]
    if problems := [problem for each in found if isinstance(each, list) for problem in each]:
        return list(dict.fromkeys(problems))
    ends = [end for end in found if isinstance(end, ModelOutput)]
    layers = [step.layer for step in leading_to(*(end.step for end in ends))]
    recurrent = any(isinstance(layer, nn.GRU | nn.LSTM) for layer in layers)
    for output, end in zip(outputs, ends, strict=True):
        if (strict and (end.batch_first or not end.in_front)) or (end.last_step and not recurrent):
            cause = f"the output {output!r} does not have one row for each row of the input"
            return [Problem(cause, rows=True)]
    if problems := _state_problems(walk, numbers, pairs):
        return problems

    if choices.time_major and not recurrent:
        return [Problem("time_major is for a source with a GRU or an LSTM that runs along its inputs' steps")]

    questions = [
        f"the input {name!r} looks like recurrent state that the output {other!r} continues, but the model "
        "carries only the state of a standard GRU or LSTM that is passed in unchanged; leave a done mask "
        "out, and call state.reset(done) on the model's state instead. If it is an ordinary input, "
        f"pass not_state={name!r} (--not-state on the command line)"
        for name, other in dict(fed_back(program, walk, [x for x in taken if x in used], outputs)).items()
        if name not in choices.not_state
    ]
    one_step = stateful and axes.steps == 1
    differences = _differences(axes, ends) if recurrent and not one_step else ""
    if differences and not choices.time_major:
        questions.append(
            f"it {differences}, but a recurrent model takes and gives [time, batch, ...]; "
            "pass time_major=True (--time-major on the command line) and arrange your arrays that way"
        )
    notes = []
    for output, end in zip(outputs, ends, strict=True):
        if not (end.in_front or differences or one_step) and (recurrent or axes.size > 1):
            ours = [*[axes.steps] * (axes.time is not None), axes.size, *end.step.shape]
            theirs = list(walk.values[output].shape)
            notes.append(f"where the source gives {theirs}, the model gives the same numbers as {ours}")
    if forgets := 1 in walk.windows and not states.isdisjoint(walk.state):
        notes.append(
            "it returns recurrent state but takes none, so like the source the model has no memory; "
            "for a recurrent model, pass the state in the example or make it an input of the file"
        )
    if dropped := [name for name in values if name not in (*taken, *numbers, *idle)]:
        notes.append(
            f"the model does not take {', '.join(map(repr, dropped))}, which its output does not use"
        )
    if "float16" in walk.dtypes:
        notes.append("the source computes in float16 and the model does not, so their rounding differs")
    interface = Interface(
        notes=notes,
        inputs=list(taken),
        used=used,
        outputs=[
            Output(result.value, result.name, end.last_step, end.batch_first, _is_discrete(end))
            for result, end in zip(results, ends, strict=True)
        ],
        state_outputs=states,
        state=pairs,
        shapes=shapes,
        time_axis=axes.time,
        batch_axis=axes.batch,
        recurrent=recurrent,
        classes=min((layer.classes for layer in layers if isinstance(layer, nn.Embedding)), default=None),
        has_domain=any(layer in (nn.Log(), nn.Sqrt(), nn.Power(0.5), nn.Power(-0.5)) for layer in layers),
        forgets=forgets,
        half="float16" in walk.dtypes,
    )
    fuse([end.step for end in ends])
    # An output that is an input still needs a layer.
    last = [end.step.then(nn.Activation()) if end.step.layer is None else end.step for end in ends]
    steps = [x.step for x in taken.values()]
    description, parameters, absent = describe(steps, last)
    dtypes = {*walk.dtypes, *(str(walk.values[output].dtype) for output in outputs)}
    dtype = "float64" if "float64" in dtypes else "float32"
    inner = [step.shape for step in leading_to(*last)]
    return Draft(
        description, [step.shape for step in steps], parameters, absent, dtype, interface, questions, inner
    )


def _output_of(walk: Walk, output: str, first: Tensor | None, stateful: bool) -> ModelOutput | list[Problem]:
    """`first` is an input that some output uses."""
    y = walk.values.get(output)
    if isinstance(y, Failed):
        return y.problems()
    try:
        if isinstance(y, np.ndarray) and first is not None:
            y = repeated(y, first, walk.axes)
        if not isinstance(y, Tensor):
            return [Problem(f"the output {output!r} does not depend on the inputs")]
        return model_output(y, walk.axes, stateful)
    except (NodeError, ValueError) as error:
        return [Problem(f"the output {output!r}: {error}", rows=isinstance(error, RowError))]


def _is_discrete(end: ModelOutput) -> bool:
    return any(isinstance(step.layer, nn.ArgMax) for step in leading_to(end.step))


def _inputs(
    program: Program, state: list[Input], axes: Axes
) -> tuple[dict[str, tuple[int, ...]], dict[str, Array], dict[str, Any]]:
    shapes, numbers, count = {}, {}, 1
    values: dict[str, Any] = {}
    for x in program.inputs:
        fitting = None if x in state else axes.shape_of(x)
        shape = shapes[x.name] = fitting or bounded(axes.size if isinstance(n, str) else n for n in x.shape)
        if x in state:
            numbers[x.name] = count + np.arange(math.prod(shape)).reshape(shape)
            count += math.prod(shape)
            problem = Problem(f"the state {x.name!r} is used for more than the start of a GRU or LSTM")
            values[x.name] = Failed(problem, shape=shape)
        elif fitting is None:
            problem = Problem(f"the input {x.name!r} lacks the batch axis of the others", rows=True)
            values[x.name] = Failed(problem, shape=shape)
        else:
            values[x.name] = input_tensor(x, shape, axes)
    return shapes, numbers, values


def _state_problems(walk: Walk, numbers: dict[str, Array], pairs: list[tuple[str, str]]) -> list[Problem]:
    reads = np.concatenate([np.zeros(0, np.int64), *walk.state_reads])
    if np.unique(reads).size != reads.size:
        return [Problem("several rows or layers start from the same part of the state", invalid=True)]
    # A sequence may start from a given state and not return the last one. A single step has to.
    return [
        Problem(f"no output is the next value of the state {name!r}")
        for name, following in pairs
        if not following and walk.axes.steps == 1 and np.isin(numbers[name], reads).any()
    ]


def _differences(axes: Axes, ends: list[ModelOutput]) -> str:
    """Say how the source's sequences differ from a recurrent model's, in more than their shape."""
    differences = []
    if axes.batch_first:
        differences.append("takes [batch, time, ...]")
    elif axes.batch is None:
        differences.append("takes [time, ...]")
    if any(end.last_step for end in ends):
        differences.append("gives only the last step, which is the model's y[-1]")
    if any(not end.last_step and (end.batch_first or (axes.batch_first and end.in_front)) for end in ends):
        differences.append("gives [batch, time, ...]")
    return " and ".join(differences)
