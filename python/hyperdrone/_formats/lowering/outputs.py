"""Chooses which of a source's outputs the model gives."""

from collections.abc import Collection

from ..program import ChoiceError, Program, Result, UnsupportedError
from ..source import Choices
from .draft import Draft, StateOutputError
from .ends import after_cells
from .search import search


def select(program: Program, choices: Choices) -> Draft:
    """Draft the model of the chosen outputs, or of the only one that is not recurrent state."""
    results = program.results
    if not results:
        raise UnsupportedError(["it has no outputs"])
    if choices.outputs is not None:
        chosen = [_find(program, each) for each in choices.outputs]
        try:
            return _draft(program, chosen, choices)
        except StateOutputError as error:
            name = next(result.name for result in chosen if result.value in error.states)
            cause = f"the output {name!r} is recurrent state, which the model keeps to itself"
            raise ChoiceError([f"{cause}; choose one of {_listed(program, error.states)}"]) from None

    # Only a draft shows which outputs are state.
    try:
        draft = _first_draft(program, choices)
    except UnsupportedError as error:
        if len({result.value for result in results} - after_cells(program)) < 2:
            raise
        raise UnsupportedError([_several(program, ()), f"the first cannot be imported: {error}"]) from None
    interface = draft.interface
    if any(result.value not in (*interface.values, *interface.state_outputs) for result in results):
        raise UnsupportedError([_several(program, interface.state_outputs), *interface.notes])
    return draft


def _first_draft(program: Program, choices: Choices) -> Draft:
    try:
        return _draft(program, program.results[:1], choices)
    except StateOutputError as error:
        return _draft(program, [r for r in program.results if r.value not in error.states][:1], choices)


def _draft(program: Program, results: list[Result], choices: Choices) -> Draft:
    if causes := [
        f"the output {result.name!r} must be a tensor, such as a distribution's mean, not {result.kind}"
        for result in results
        if result.kind
    ]:
        raise UnsupportedError(causes)
    return search(program, results, choices)


def _find(program: Program, wanted: str | int) -> Result:
    """Digits are a position unless an output has that name, since a command line has only text."""
    by_position = {str(result.position): result for result in program.results}
    by_name = {result.name: result for result in reversed(program.results) if isinstance(wanted, str)}
    found = (by_position | by_name).get(str(wanted))
    if found is None:
        raise ChoiceError([f"it has no output {wanted!r}; its outputs are {_listed(program, ())}"])
    return found


def _several(program: Program, states: Collection[str]) -> str:
    return (
        f"it has several outputs: {_listed(program, states)}; "
        "choose one, or a list of them, by name or position with outputs= (--outputs on the command line)"
    )


def _listed(program: Program, states: Collection[str]) -> str:
    def described(result: Result) -> str:
        shape = "" if result.shape is None else f" [{', '.join(map(str, result.shape))}]"
        return f"{result.position}: {result.name!r}{f' ({result.kind})' if result.kind else shape}"

    return ", ".join(described(result) for result in program.results if result.value not in states)
