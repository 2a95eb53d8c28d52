"""Makes the description and parameters of a model from one walk through a program."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.ma  # np.unique would import it later, outside importing().

from ... import nn
from ..._arrays import Array
from ..program import Input, Program
from .axes import Axes
from .ends import Exit, entering, leaving, needed, next_state
from .fuse import fuse
from .lowered import Interface
from .refusal import RefusalError, RowError, bounded
from .steps import describe, leading_to
from .tensor import Tensor
from .walk import Failed, Problem, Walk


@dataclass(frozen=True)
class Draft:
    layers: nn.Layer
    input_shapes: list[tuple[int, ...]]
    parameters: dict[str, Array]
    dtype: str
    interface: Interface

    def same_model(self, other: "Draft") -> bool:
        return (self.layers, self.interface.last_step) == (other.layers, other.interface.last_step) and all(
            np.array_equal(a, other.parameters[name], equal_nan=True) for name, a in self.parameters.items()
        )


def draft(program: Program, state: list[Input], axes: Axes, strict: bool) -> Draft | list[Problem]:
    """With `strict`, the output must start with the inputs' time and batch axes."""
    shapes, numbers, values = _inputs(program, state, axes)
    taken = {name: value for name, value in values.items() if isinstance(value, Tensor)}
    walk = Walk(program, axes, values, numbers)
    pairs = [(name, next_state(walk, array, program.outputs)) for name, array in numbers.items()]
    results = [name for name in program.outputs if name not in dict(pairs).values()] or program.outputs[:1]
    output, y = results[0], walk.values.get(results[0])
    if isinstance(y, Failed):
        return y.problems()
    if not isinstance(y, Tensor):
        return [Problem(f"the output {output!r} does not depend on the inputs")]
    try:
        end = leaving(y, axes, bool(state))
    except (RefusalError, ValueError) as error:
        return [Problem(f"the output {output!r}: {error}", rows=isinstance(error, RowError))]
    layers = [step.layer for step in leading_to(end.step)]
    recurrent = any(isinstance(layer, nn.GRU | nn.LSTM) for layer in layers)
    if (strict and (end.batch_first or not end.in_front)) or (end.last_step and not recurrent):
        return [Problem(f"the output {output!r} does not have one row for each row of the input", rows=True)]
    if problems := _state_problems(walk, numbers, pairs):
        return problems

    notes = _array_notes(axes, end, y, recurrent, bool(state))
    if others := [name for name in results[1:] if not (recurrent and name in walk.state)]:
        notes.append(f"the model gives the output {output!r} and leaves out {', '.join(map(repr, others))}")
        notes += _uncarried(program, walk, taken, output, others)
    if dropped := [name for name in values if name not in taken and name not in numbers]:
        notes.append(
            f"the model does not take {', '.join(map(repr, dropped))}, which its output does not use"
        )
    if "float16" in walk.dtypes:
        notes.append("the source computes in float16 and the model does not, so their rounding differs")
    interface = Interface(
        notes=notes,
        inputs=list(taken),
        output=output,
        state=pairs,
        shapes=shapes,
        time_axis=axes.time,
        batch_axis=axes.batch,
        recurrent=recurrent,
        last_step=end.last_step,
        output_batch_first=end.batch_first,
        classes=min((layer.classes for layer in layers if isinstance(layer, nn.Embedding)), default=None),
        discrete=any(isinstance(layer, nn.ArgMax) for layer in layers),
    )
    fuse(end.step)
    steps = [x.step for x in taken.values()]
    description, parameters = describe(steps, end.step)
    dtype = "float64" if "float64" in (*walk.dtypes, y.dtype) else "float32"
    return Draft(description, [step.shape for step in steps], parameters, dtype, interface)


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
            values[x.name] = entering(x, shape, axes)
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


def _uncarried(
    program: Program, walk: Walk, taken: dict[str, Tensor], first: str, others: list[str]
) -> list[str]:
    """Warn of what goes in beside the observation and comes out in the same shape, as state does."""
    alike, used = set(), needed(program.nodes, [first])[1]
    for output in others:
        sources = used & needed(program.nodes, [output])[1]
        shape = getattr(walk.values.get(output), "shape", None)
        alike |= {name for name, x in taken.items() if name in sources and shape == x.shape}
    if not alike or len(used.intersection(taken)) < 2:
        return []
    return [
        f"if {' or '.join(repr(name) for name in taken if name in alike)} is recurrent state, the model does "
        "not carry it: it is an ordinary input, and its next value is not given. Only the state of a "
        "standard GRU or LSTM, passed in unchanged, is carried"
    ]


def _array_notes(axes: Axes, end: Exit, y: Tensor, recurrent: bool, stateful: bool) -> list[str]:
    """Say how the model's arrays differ from the source's."""
    if not recurrent:
        if end.in_front or axes.size == 1:
            return []
        shape = ", ".join(map(str, end.step.shape))
        return [
            f"the model gives [batch, {shape}]; for a batch of {axes.size} the source gives {list(y.shape)}"
        ]
    if stateful and axes.steps == 1:
        return []
    differences = []
    if axes.batch_first:
        differences.append("takes [batch, time, ...]")
    elif axes.batch is None:
        differences.append("takes [time, ...]")
    if end.last_step:
        differences.append("gives only the last step, which is the model's y[-1]")
    elif end.batch_first or (axes.batch_first and end.in_front):
        differences.append("gives [batch, time, ...]")
    elif not end.in_front and not axes.batch_first:
        differences.append(f"gives {list(y.shape)} for {axes.steps} steps and a batch of {axes.size}")
    start = "the model is recurrent, and its evaluate takes and gives [time, batch, ...]; the source "
    return [start + " and ".join(differences)] if differences else []
