"""Tries the readings of a program's axes until one gives a model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..program import Input, Program, Result, UnsupportedError, needed
from ..source import Choices
from .axes import Axes, readings, sized
from .draft import Draft, draft
from .ends import state_inputs
from .refusal import NodeError, without_repeated_advice
from .walk import CELLS, Problem

# Trial values (steps, batch size) for sizes that the program leaves free.
_FIRST, _SECOND, _SINGLE_ROW, _SINGLE = (3, 2), (5, 3), (3, 1), (1, 1)


def search(program: Program, results: list[Result], choices: Choices) -> Draft:
    program = replace(program, nodes=needed(program.nodes, program.outputs)[0])
    state = state_inputs(program)
    nodes, names = needed(program.nodes, [result.value for result in results])
    used = [x for x in program.inputs if x.name in names and x not in state]
    if not used:
        raise UnsupportedError([f"the output {results[0].value!r} does not depend on the inputs"])
    operators = {node.op for node in nodes}
    failures, shrunk = [], []
    free = any(isinstance(size, str) for x in used for size in x.shape)
    for time, batch, strict in readings(
        used,
        cells=not operators.isdisjoint(CELLS),
        stateful=any(x.name in names for x in state),
        images="Conv" in operators,
        attends="Attention" in operators or {"MatMul", "Softmax"} <= operators,
        windows=not choices.time_major,
    ):
        try:
            result = _attempt(partial(draft, program, results, choices, strict), used, time, batch)
        except (NodeError, ValueError) as error:
            raise UnsupportedError([f"its inputs: {error}"]) from None
        if isinstance(result, Draft):
            shape = result.interface.shapes[used[0].name]
            if not free or any(shape[axis] > 1 for axis in (time, batch) if axis is not None):
                return _accepted(result)
            # With sizes of 1 any reading fits, so one that also fits larger sizes comes first.
            shrunk.append(result)
        elif result:
            failures.append(result)
    if shrunk:
        return _accepted(shrunk[0])
    if not failures:
        shapes = ", ".join(f"{x.name!r} {list(x.shape)}" for x in used)
        raise UnsupportedError(
            [f"inputs must share their batch size and have fixed sizes otherwise: {shapes}"]
        )
    best = min(failures, key=lambda problems: any(p.rows or p.invalid for p in problems))
    raise UnsupportedError(without_repeated_advice([problem.text for problem in best]))


def _accepted(result: Draft) -> Draft:
    """Raise the draft's questions only now. Raising them earlier would make the search try other axes."""
    if result.questions:
        raise UnsupportedError(result.questions)
    return result


def _attempt(
    drafted: Callable[[Axes], Draft | list[Problem]], used: list[Input], time: int | None, batch: int | None
) -> Draft | list[Problem]:
    def with_sizes(free: tuple[int, int]) -> Draft | list[Problem]:
        axes = sized(time, batch, used, free)
        return drafted(axes) if axes else []

    axes, result = sized(time, batch, used, _FIRST), with_sizes(_FIRST)
    if axes is None or not axes.free:
        return result
    if isinstance(result, Draft):
        again = with_sizes(_SECOND)
        if isinstance(again, Draft) and not result.same_model(again):
            return [Problem("what it computes depends on the size of the batch or the number of steps")]
        return result if isinstance(again, Draft) else again
    # An exporter may declare a size free although the graph only works if it is 1.
    if any(problem.invalid for problem in result):
        for free in (_SINGLE_ROW, _SINGLE):
            single = with_sizes(free)
            if isinstance(single, Draft) or not any(p.invalid or p.rows for p in single):
                return single
    return result
