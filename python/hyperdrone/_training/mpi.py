"""Finds MPI, and compares what its ranks hold."""

import functools
import os
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from .._bridge.imports import importing
from .._bridge.optional import need
from .._errors import ArgumentError, CallOrderError, DeviceError, MissingPackageError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

# Where the launchers of MPICH, Open MPI and Slurm say how many ranks they started.
_LAUNCHED = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


@functools.cache
def mpi() -> Any:
    """Import mpi4py's MPI, which starts it."""
    need("mpi4py", "to train on several ranks")
    try:
        with importing():
            from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise MissingPackageError(
            "mpi4py cannot load an MPI library: install Open MPI or MPICH (apt install openmpi-bin), "
            f"or see docs/distributed.md ({'; '.join(str(error).splitlines())})"
        ) from None
    return MPI


def communicator(comm: "Intracomm | None") -> "Intracomm":
    """Return `comm`, or the world for None. Raise for mistakes on which MPI would end the process."""
    api = mpi()
    if not api.Is_initialized() or api.Is_finalized():
        raise CallOrderError("MPI is not running: call this between MPI.Init() and MPI.Finalize()")
    if comm is None:
        world: Intracomm = api.COMM_WORLD
        if world.size == 1:
            _refuse_lone_ranks()
        return world
    given: object = comm  # keeps mypy from narrowing the type of comm
    if isinstance(given, api.Comm) and not given:
        raise ArgumentError("comm: this rank is not in the communicator, or it has been freed")
    if not isinstance(given, api.Intracomm):
        raise ArgumentError(f"comm: expected an mpi4py Intracomm, got {type(comm).__name__}")
    return comm


def _refuse_lone_ranks() -> None:
    """Detect a launcher from another MPI, under which each process would silently train alone."""
    for name in _LAUNCHED:
        if (count := os.environ.get(name, "1")) != "1":
            raise DeviceError(
                f"{name} is {count}, but MPI sees one rank: use the launcher of the MPI that mpi4py loads, "
                "or pass comm=MPI.COMM_SELF to train alone"
            )


@functools.cache
def _key() -> int:
    return int(mpi().Comm.Create_keyval())


def notes(comm: "Intracomm") -> WeakKeyDictionary[Any, Any]:
    """Return a table that is attached to `comm`. A new communicator that reuses a handle gets a new one."""
    table: Any = comm.Get_attr(_key())
    if table is None:
        comm.Set_attr(_key(), table := WeakKeyDictionary())
    return table  # type: ignore[no-any-return]


def difference(ranks: Sequence[Mapping[str, str]]) -> str | None:
    """Describe the first entry in which a rank differs from rank 0."""
    for rank, facts in enumerate(ranks):
        for name, first in ranks[0].items():
            if facts[name] != first:
                at = next(i for i, (a, b) in enumerate(zip_longest(first, facts[name])) if a != b)
                start = max(0, at - 60)
                ours, theirs = (_excerpt(text, start) for text in (first, facts[name]))
                return f"the ranks differ in {name}: rank 0 has {ours}, but rank {rank} has {theirs}"
    return None


def _excerpt(text: str, start: int) -> str:
    return "..." * (start > 0) + text[start : start + 120] + "..." * (len(text) > start + 120)
