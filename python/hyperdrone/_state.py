"""The recurrent state that a caller holds between steps."""

from typing import Any, NoReturn

from numpy.typing import ArrayLike

from . import _operands
from ._bridge import Owner, core, create, native
from ._errors import ArgumentError


class State(Owner):
    """What a model remembers between steps, for each row of a batch.

    `Model.initial_state` makes one, and it works only with that model.
    """

    __slots__ = ("_batch",)
    _batch: int

    def __init__(self) -> None:
        raise ArgumentError("make a state with model.initial_state(batch)")

    @property
    def batch(self) -> int:
        """The number of rows."""
        return self._batch

    def reset(self, mask: ArrayLike | None = None) -> None:
        """Return every row, or those where mask [batch] is set, to the initial state."""
        flags = None if mask is None else _operands.mask("reset", mask, (self._batch,))
        native.call(native.RESET_STATE, False, self._handle, (), None, 0.0, 0, flags)

    def copy(self) -> "State":
        """Return an independent copy."""
        return adopt_state(create(core.CloneState, self._handle, parent=self._handle)[0], self._batch)

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> "State":
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("a State cannot be pickled, because it belongs to one model; use copy()")

    def __repr__(self) -> str:
        return f"State(batch={self._batch})"


def adopt_state(handle: object, batch: int) -> State:
    state = object.__new__(State)
    state._handle, state._batch = handle, batch
    return state


def state_handle(state: object) -> Any:
    if not isinstance(state, State):
        raise ArgumentError(f"state: expected what model.initial_state returns, got {type(state).__name__}")
    return state._handle
