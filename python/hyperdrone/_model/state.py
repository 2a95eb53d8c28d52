"""The recurrent state that a caller holds between steps."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, operands
from .._bridge import Owner, core, create, native
from .._errors import ArgumentError, ShapeError


class State(Owner):
    """The recurrent state of a model, for each sequence (row) of a batch.

    Create one with `Model.initial_state`. It works only with that model. If a step would make a row's state
    NaN or infinite, that row keeps its previous state.
    """

    __slots__ = ("_batch",)
    _batch: int

    def __init__(self) -> None:
        raise ArgumentError("make a state with model.initial_state(batch)")

    @property
    def batch(self) -> int:
        """The number of rows."""
        return self._batch

    def reset(self, mask: ArrayLike | None = None, *, rows: ArrayLike | None = None) -> None:
        """Reset rows to the initial state. Without arguments, reset all.

        Args:
            mask: a mask of shape [batch] that is true for the rows to reset.
            rows: the indices of the rows to reset, as an alternative to `mask`.
        """
        flags = None
        if mask is not None and rows is not None:
            raise ArgumentError("reset: give a mask or rows, not both")
        if mask is not None:
            flags = _from_mask(operands.on_host("reset", mask), self._batch)
        elif rows is not None:
            flags = _from_rows(operands.on_host("rows", rows), self._batch)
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


def _from_mask(mask: Array, batch: int) -> Array:
    if mask.dtype.kind in "iu" and mask.itemsize > 1 and _may_be_indices(mask, batch):
        raise (ArgumentError if mask.size == batch else ShapeError)(
            f"reset: expected a mask of shape [{batch}], got integers of shape {list(mask.shape)} that "
            "may be row indices; pass indices as rows=, or a mask as bool"
        )
    return operands.mask("reset", mask, (batch,))


def _may_be_indices(numbers: Array, batch: int) -> bool:
    """Whether integers look like row indices. A mask has only zeros and one other value."""
    if numbers.size != batch or batch == 0:
        return numbers.size != batch
    low, high = numbers.min(), numbers.max()
    if low < 0 or high >= batch:
        return False
    return bool(high - low == batch - 1 if batch <= 2 else np.any((numbers != 0) & (numbers != high)))


def _from_rows(rows: Array, batch: int) -> Array:
    flags = np.zeros(batch, bool)
    if rows.size == 0:
        return flags
    if rows.dtype.kind not in "iu":
        raise ArgumentError(f"rows: expected integers, got dtype {rows.dtype}; pass a mask as mask=")
    if rows.min() < 0 or rows.max() >= batch:
        raise ArgumentError(f"rows: expected 0 to {batch - 1}, got {rows.min()} to {rows.max()}")
    flags[rows] = True
    return flags


def adopt_state(handle: object, batch: int) -> State:
    state = object.__new__(State)
    state._handle, state._batch = handle, batch
    return state


def state_handle(state: object) -> Any:
    if not isinstance(state, State):
        raise ArgumentError(f"state: expected what model.initial_state returns, got {type(state).__name__}")
    return state._handle
