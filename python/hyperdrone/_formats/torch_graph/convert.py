"""Lowers a run of a graph, and checks the model against further runs."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..._arrays import Array
from ..lowering import Draft, Lowered, Marks, UntrainableError, as_trained, built, drafted, frozen, mismatch
from ..outputs import name_outputs
from ..program import Program, UnsupportedError
from ..source import Choices, Imported, Placement
from ..torch_file.checks import RefusalError, listed
from ..torch_in.calls import Trace, Value, kept_problem, questions
from ..torch_in.operators.recurrent import extent
from ..torch_in.translate import translate
from . import inputs
from .graph import Example, Graph
from .runs import Run, Runner, name_of
from .tensors import FLOAT64, Computed, RunError

_EXACT = Placement("float64", "cpu", "forward")
# The tolerance, relative to the largest output. Both sides compute in float64.
_TOLERANCE = 1e-7
_ROWS = 3


def convert(graph: Graph, placement: Placement, choices: Choices) -> Imported:
    examples = inputs.given(graph, choices.input_shapes) if choices.input_shapes else graph.examples
    runner = Runner(graph, examples or inputs.inferred(graph))
    try:
        run = runner.find_state()
    except RunError as error:
        shapes = " and ".join(str(list(x.shape)) for x in runner.examples)
        raise RefusalError(f"on {shapes}, {error}") from None
    notes = list(_first_state(runner))
    run = runner.run() if notes else run
    # With a single row, a graph that mixes the rows of a batch would look like one that does not.
    if not examples and not runner.state and (several := _with_rows(runner, _ROWS)):
        runner, run = several
    program = _program(runner, run.trace)
    try:
        draft = drafted(program, choices)
    except UnsupportedError as error:
        with suppress(UnsupportedError):
            if not examples and (single := _with_rows(runner, 1)):
                drafted(_program(single[0], single[1].trace), choices)
                error.problems.append(_one_row(single[0]))
        raise
    uncarried = draft.interface.used.difference(name for name, _ in draft.interface.state)
    if problems := [kept_problem(kept.name) for kept in run.trace.kept if kept.name in uncarried]:
        raise UnsupportedError(problems)
    lowered = built(_trainable(runner, run, program, draft, choices, placement.capability), _EXACT)
    _check(runner, run.trace, program, lowered)
    if problems := list(questions(run.trace, lowered.forgets, choices)):
        raise UnsupportedError(problems)
    dtype = placement.dtype or ("float64" if _is_wide(run.trace, lowered) else "float32")
    model = lowered.model.to(placement.device, dtype=dtype, capability=placement.capability)
    name_outputs(model, [output.name for output in lowered.outputs])
    return Imported(model, [*lowered.notes, *(notes if lowered.state else ())])


def _first_state(runner: Runner) -> Iterator[str]:
    """Choose where the state starts, if the file was saved in the middle of an episode."""
    if not runner.state:
        return
    saved = {keys: np.asarray(x.data) for keys, x in runner.state.items()}
    runner.start_from_reset()
    if moved := [k for k, x in runner.state.items() if not np.array_equal(np.asarray(x.data), saved[k])]:
        yield (
            f"the file was saved with leftover state in {', '.join(map(name_of, moved))}; "
            f"the model starts as the module does after {runner.reset}()"
        )
    elif not runner.reset and (used := [keys for keys, x in saved.items() if x.any()]):
        yield (
            f"the file was saved with state other than zero in {', '.join(map(name_of, used))}, and has no "
            "reset method; the model starts from that state, as the file does when torch loads it"
        )


def _with_rows(runner: Runner, count: int) -> tuple[Runner, Run] | None:
    """Run with another size for the first axis, if the graph takes it."""
    other = replace(runner, examples=[Example((count, *x.shape[1:]), x.element) for x in runner.examples])
    with suppress(RunError):
        return other, other.run()
    return None


def _program(runner: Runner, trace: Trace) -> Program:
    """Translate a trace. If the first axis has size 1, run again to see whether it is a cell's time axis."""
    hidden = any(map(extent, trace.calls)) and all(x.shape[:1] == (1,) for x in runner.examples)
    longer = _with_rows(runner, 2) if hidden else None
    any_length = bool(longer and any(sizes and sizes[0] == 2 for sizes in map(extent, longer[1].trace.calls)))
    return translate(trace, None, any_length)


def _check(runner: Runner, trace: Trace, program: Program, lowered: Lowered) -> None:
    def differs(model: Lowered, run: Callable[[dict[str, Array]], Mapping[str, Value]]) -> str | None:
        return mismatch(model, program.inputs, lambda feeds: _numbers(run(feeds)), _TOLERANCE)

    def call(feeds: dict[str, Array]) -> dict[str, Value]:
        again = runner.run(feeds).trace
        return again.outputs | {f"the next {kept.name}": kept.after for kept in again.kept}

    if cause := differs(lowered, call):
        raise RefusalError(f"the model does not reproduce its graph: {cause}")
    if lowered.state:
        return
    if trace.changed and differs(lowered, runner.second_call):
        raise RefusalError(
            f"its second call differs from its first, as each changes {listed(trace.changed)}; a model "
            "carries only the state of a GRU or an LSTM, in a buffer that holds a tensor from the start"
        )
    # A controller passes one row, which the code may treat as a special case.
    rows = math.prod(runner.examples[0].shape[:1])
    if lowered.batch_axis == 0 and rows > 1 and (single := _with_rows(runner, 1)):
        sizes = [
            [math.prod(t.outputs[name].shape) for name in lowered.values] for t in (trace, single[1].trace)
        ]
        one = replace(lowered, shapes={name: x.shape for name, x in single[1].trace.inputs.items()})
        if sizes[0] == [rows * size for size in sizes[1]] and differs(one, call):
            raise RefusalError(f"what it computes depends on the size of the batch; {_one_row(single[0])}")


def _one_row(runner: Runner) -> str:
    shapes = [x.shape for x in runner.examples]
    return (
        f"if it is meant for one row at a time, pass input_shape={shapes if len(shapes) > 1 else shapes[0]}"
    )


def _numbers(values: Mapping[str, Value]) -> dict[str, Array]:
    return {name: x.data for name, x in values.items() if isinstance(x, Computed) and x.data is not None}


def _is_wide(trace: Trace, lowered: Lowered) -> bool:
    return any(value.dtype == FLOAT64 for call in trace.leading_to(lowered.values) for value in call.outputs)


def _trainable(
    runner: Runner, run: Run, program: Program, draft: Draft, choices: Choices, capability: str
) -> Draft:
    """Let the model train the parameters that would get a gradient in torch."""
    trains = detached = 0
    for name in draft.interface.values:
        if isinstance(value := run.trace.outputs[name], Computed):
            trains, detached = trains | value.trains, detached | value.detached
    marks, bits = Marks(), run.machine.bits
    values = {x: marks.add(x.name, x.shape) for x, bit in bits.items() if trains & bit}
    try:
        if both := [x.name for x, bit in bits.items() if trains & detached & bit]:
            raise UntrainableError(f"the gradient of {both[0]!r} is changed by detach")
        marked = drafted(translate(runner.run(None, values).trace, None, program.any_length), choices)
        return as_trained(draft, marked, marks, complete=True)[0]
    except (UnsupportedError, RefusalError):
        return frozen(draft, UntrainableError("its graph is valid only for these exact weights"), capability)
    except UntrainableError as error:
        return frozen(draft, error, capability)
