"""What the MPI ranks of one agent tell each other."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._arrays import Array
from .._errors import ArgumentError, CallOrderError, Error
from .._training import mpi

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


class Ranks:
    """The MPI ranks of one agent. Without a communicator there is one rank.

    Every exchange begins with the same collective call. So a rank that has failed can report its error in
    whichever exchange comes next, and no rank waits forever.
    """

    def __init__(self, comm: "Intracomm | None") -> None:
        self._comm: Any = None if comm is None else mpi.communicator(comm)
        self.rank, self.size = (0, 1) if comm is None else (comm.rank, comm.size)
        self._all_know = False

    def agree(self, call: str, facts: Mapping[str, object], own: Any = None) -> list[Any]:
        """Raise on all ranks unless they are in the same call with equal `facts`. Gather `own`."""
        if self.size == 1:
            return [own]
        texts = {"their call": call} | {name: repr(value) for name, value in facts.items()}
        messages = self._comm.allgather((texts, own))
        self._all_know = True
        for rank, (theirs, failure) in enumerate(messages):
            if theirs is None:
                kind, text = failure
                raise kind(f"on rank {rank}, {text}")
        if cause := mpi.difference(
            [{name: theirs.get(name, "none") for name in texts} for theirs, _ in messages]
        ):
            raise ArgumentError(f"{call}: {cause}")
        self._all_know = False
        return [theirs for _, theirs in messages]

    def add_up(self, values: Array, updates: int) -> None:
        self.agree("an update", {"updates": updates, "sizes": values.size})
        self._comm.Allreduce(mpi.mpi().IN_PLACE, values)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Pass on an error to the other ranks. The block must end with `agree`."""
        self._all_know = False
        try:
            yield
        except Exception as error:
            if self.size > 1 and not self._all_know:
                ours = isinstance(error, Error)
                self._comm.allgather(
                    (None, (type(error), str(error)) if ours else (CallOrderError, repr(error)))
                )
            raise
