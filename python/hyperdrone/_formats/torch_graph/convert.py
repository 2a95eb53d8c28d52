"""Lowers a run of a graph, and checks the model against further runs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..._arrays import Array
from ..lowering import Draft, Lowered, Marks, UntrainableError, as_trained, built, drafted, frozen, mismatch
from ..outputs import name_outputs
from ..program import Program, UnsupportedError
from ..source import Choices, Imported, Placement
from ..torch_file.checks import RefusalError
from ..torch_in.calls import Trace, kept_problem, questions
from ..torch_in.operators.recurrent import extent
from ..torch_in.translate import translate
from . import inputs
from .graph import Example, Graph
from .runs import Run, Runner, name_of
from .tensors import FLOAT64, Computed, RunError

_EXACT = Placement("float64", "cpu", "forward")
# Of the largest output. Both sides compute in float64.
_TOLERANCE = 1e-7
_ROWS = 3


def convert(graph: Graph, placement: Placement, choices: Choices) -> Imported:
    examples = inputs.given(graph, choices.input_shapes) if choices.input_shapes else graph.examples
    runner = Runner(graph, examples or inputs.inferred(graph))
    try:
        run = runner.settled()
    except RunError as error:
        shapes = " and ".join(str(list(x.shape)) for x in runner.examples)
        raise RefusalError(f"on {shapes}, {error}") from None
    notes = list(_first_state(runner))
    run = runner.run() if notes else run
    if examples or runner.state or not (several := _with_rows(runner, _ROWS)):
        return _imported(runner, run, notes, placement, choices)
    # With a single row, a graph that mixes the rows of a batch would pass for one that does not.
    try:
        return _imported(*several, notes, placement, choices)
    except UnsupportedError as error:
        with suppress(UnsupportedError):
            drafted(_program(runner, run.trace), choices)
            shape = runner.examples[0].shape
            error.problems.append(f"if it is meant for one row at a time, pass input_shape={shape}")
        raise


def _imported(runner: Runner, run: Run, notes: list[str], placement: Placement, choices: Choices) -> Imported:
    program = _program(runner, run.trace)
    draft = drafted(program, choices)
    uncarried = draft.interface.used.difference(name for name, _ in draft.interface.state)
    if problems := [kept_problem(kept.name) for kept in run.trace.kept if kept.name in uncarried]:
        raise UnsupportedError(problems)
    lowered = built(_trainable(runner, run, program, draft, choices, placement.capability), _EXACT)
    if problems := list(questions(run.trace, lowered.forgets, choices)):
        raise UnsupportedError(problems)
    if cause := mismatch(lowered, program.inputs, lambda feeds: _results(runner, feeds), _TOLERANCE):
        raise RefusalError(f"the model does not reproduce its graph: {cause}")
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
    """A cell may run along the first axis, where that has size 1 and so does not show it."""
    hidden = any(map(extent, trace.calls)) and all(x.shape[:1] == (1,) for x in runner.examples)
    longer = _with_rows(runner, 2) if hidden else None
    any_length = bool(longer and any(sizes and sizes[0] == 2 for sizes in map(extent, longer[1].trace.calls)))
    return translate(trace, None, any_length)


def _results(runner: Runner, feeds: dict[str, Array]) -> dict[str, Array]:
    trace = runner.run(feeds).trace
    values = trace.outputs | {f"the next {kept.name}": kept.after for kept in trace.kept}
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
        return frozen(draft, UntrainableError("its graph holds only for these very weights"), capability)
    except UntrainableError as error:
        return frozen(draft, error, capability)
