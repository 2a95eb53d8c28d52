"""A program's inputs and outputs: which are recurrent state, and how the others map to the model's."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ... import nn
from ..._arrays import Array
from ..program import Input, Program, needed
from .arrange import arrange
from .axes import Axes
from .counting import counting
from .moving import MOVES
from .refusal import NodeError, RowError, bounded
from .steps import Step
from .tensor import Slots, Tensor, block_rows, same_in_all_rows
from .walk import CELLS, Walk


def state_inputs(program: Program) -> list[Input]:
    """Find the inputs that become an initial state through changes of layout and added constants."""
    names: set[str] = set()
    for node in reversed(program.nodes):
        if node.op in CELLS:
            names.update(filter(None, node.inputs[5:7]))
        elif names.intersection(node.outputs) and node.op in (*MOVES, "Concat", "Cast"):
            names.update(node.inputs if node.op == "Concat" else node.inputs[:1])
        elif names.intersection(node.outputs) and node.op == "Add" and node.inputs[-1] in program.constants:
            names.add(node.inputs[0])
    return [x for x in program.inputs if x.name in names]


def after_cells(program: Program) -> set[str]:
    """Find the values that may be a cell's state: its outputs, perhaps rearranged or plus a constant."""
    names: set[str] = set()
    for node in program.nodes:
        data = node.inputs if node.op == "Concat" else node.inputs[:1]
        shifts = node.op in ("Add", "Sub") and not program.constants.keys().isdisjoint(node.inputs[1:])
        if node.op in CELLS or ((shifts or node.op in (*MOVES, "Concat", "Cast")) and names.issuperset(data)):
            names.update(node.outputs)
    return names


def input_tensor(source: Input, shape: tuple[int, ...], axes: Axes) -> Tensor:
    step = Step(None, [], bounded(shape)[axes.leading :] or (1,))
    index = counting(shape).reshape(axes.steps, axes.size, -1)
    return Tensor(step, (index.swapaxes(0, 1) if axes.batch_first else index).reshape(shape), source.dtype)


def repeated(y: Array, x: Tensor, axes: Axes) -> Tensor:
    """Make a tensor of a constant that the source repeats for each row of the input x, such as a log_std."""
    lead = x.shape[: axes.leading]
    if y.shape[: axes.leading] != lead or y.ndim <= axes.leading or not y.size or y.dtype.kind != "f":
        raise NodeError("it does not depend on the inputs, and is not a vector for each of their rows")
    values = same_in_all_rows(y.reshape(math.prod(lead), -1))
    step = x.step.then(nn.LearnedVector(values.size), values.shape, values=values)
    rows = x.rows.reshape(*lead, -1)[..., :1]
    return Tensor(step, (rows * step.size + np.arange(step.size)).reshape(y.shape), y.dtype.name)


def next_state(walk: Walk, numbers: Array, outputs: list[str]) -> str:
    """Name the output that continues a state input, element for element."""
    found = [
        n for n in outputs if n in walk.state and np.array_equal(walk.state[n].ravel(), -numbers.ravel())
    ]
    found = [name for name in found if not walk.offset(name).any()]
    return max(reversed(found), key=lambda name: walk.state[name].shape == numbers.shape, default="")


def state_outputs(program: Program, walk: Walk, following: Iterable[str]) -> set[str]:
    """Name the outputs that are recurrent state, given those that continue a state input."""
    results = [result.value for result in program.results]
    # In a single step, a cell's output cannot be told from its state, and may be the action.
    last = {n for n in results if n in walk.state and (walk.axes.steps > 1 or (walk.state[n] >= 0).all())}
    if walk.windows:
        last.discard(results[0])  # The state after a window may be what the source computes.
    states = last.union(following)
    return states - {results[0]} if states.issuperset(results) else states


def fed_back(program: Program, walk: Walk, inputs: list[str], outputs: list[str]) -> list[tuple[str, str]]:
    """Pair ordinary inputs with the other outputs that look like their next values."""

    def sizes(shape: Iterable[int | str] | None) -> list[int] | None:
        numbers = (walk.axes.size if isinstance(n, str) else n for n in shape or ())
        return None if shape is None else [n for n in numbers if n != 1]

    def shape_of(name: str) -> tuple[int, ...] | None:
        return getattr(walk.values.get(name), "shape", None)

    used, pairs = needed(program.nodes, outputs)[1], []
    chosen = [sizes(shape_of(output)) for output in outputs]
    for result in program.results if len(inputs) > 1 else ():
        if result.value in outputs or result.value in walk.state:
            continue
        nodes, sources = needed(program.nodes, [result.value])
        computing = [node for node in nodes if node.op not in (*MOVES, "Cast")]
        read = not computing or not used.isdisjoint(computing[-1].outputs)
        shape = sizes(shape_of(result.value) or result.shape)
        # An output beside the chosen ones is more likely another head if it has the shape of one of those,
        # or of the first input, which is the observation.
        suspects = inputs if read else [] if shape in chosen else inputs[1:]
        pairs += [(x, result.name) for x in suspects if x in sources and sizes(shape_of(x)) == shape]
    return pairs


@dataclass(frozen=True)
class ModelOutput:
    step: Step
    last_step: bool
    batch_first: bool
    in_front: bool
    """The source's output starts with the same batch and time axes as its inputs."""


def model_output(y: Tensor, axes: Axes, stateful: bool) -> ModelOutput:
    rows = block_rows(y)
    moving = [axis for axis in range(rows.ndim) if np.diff(rows, axis=axis).any()]
    outer = moving[-1] + 1 if moving else 0
    every = axes.rows()
    last_step = axes.steps > 1 and rows.min(initial=every.size) == every[-1, 0]
    # Batch and time axes of size 1 cannot be detected, so assume that they are where the inputs have them.
    # A single step's output may also have a time axis that its input lacks.
    leading = max(axes.leading - last_step, min(2, rows.ndim - 1) if stateful and axes.size == 1 else 0)
    while outer < leading and y.shape[outer : outer + 1] == (1,):
        outer += 1
    slots = Slots(y, rows.ndim - outer, keep_order=True)
    order = rows.reshape(math.prod(slots.outer), -1)[:: slots.count, 0]
    time_first = np.array_equal(order, every[-1] if last_step else every.ravel())
    grouped = np.array_equal(rows.ravel(), np.repeat(order, rows.size // order.size))
    if not grouped or not (time_first or np.array_equal(order, every.T.ravel())):
        raise RowError("it does not have one row for each row of the input, in order")
    positions = slots.positions if slots.count > 1 or not slots.positions[0].ndim else slots.positions[0]
    if positions.ndim > 8:
        raise NodeError("it has more than 8 axes")
    lead = [
        size
        for _, size in sorted(
            (a, n) for a, n in ((axes.time, axes.steps), (axes.batch, axes.size)) if a is not None
        )
    ]
    in_front = list(slots.outer) == lead and slots.count == 1
    return ModelOutput(arrange(y.step, positions), bool(last_step), not time_first, in_front)
