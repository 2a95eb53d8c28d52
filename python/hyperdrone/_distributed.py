"""Broadcasts models and averages their gradients."""

import math
import pickle
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _mpi
from ._arrays import Array
from ._bridge import native, request
from ._checks import integer
from ._cpu import cpu_level, get_num_threads
from ._errors import ArgumentError, CallOrderError, CapabilityError, Error, ShapeError
from ._gpu import GpuTensor, transfer
from ._imports import importing
from ._model import Model
from ._operations import model_handle
from ._optim import Optimizer

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

# Before version 4, MPI counts in a C int.
_MOST_BYTES = 2**30


def broadcast(
    model: Model, optimizer: Optimizer | None = None, *, root: int = 0, comm: "Intracomm | None" = None
) -> None:
    """Give every rank's model the parameters and running statistics of the root's.

    Each keeps its own gradients and noise, and needs a new `forward` before a backward pass. The models
    may differ in device and capability. If they differ in layers, input shapes or dtype, or if one rank's
    arguments are wrong, every rank raises the same error and nothing changes.

    Args:
        model: this rank's model.
        optimizer: the model's optimizer, to get the root's moments, step counts and learning rate too.
            Its other settings must already agree.
        root: the rank to copy from.
        comm: an mpi4py communicator. The default is all ranks.
    """
    comm = _mpi.communicator(comm)
    with importing():
        from mpi4py.util import pkl5  # whose messages may exceed 2 GiB

    own: _Rank | Error
    try:
        own = _describe(model, optimizer, integer("root", root, 0, comm.size - 1))
        message = _pack(model, optimizer) if comm.rank == root else None
    except Error as error:
        own = error  # raised here alone, it would leave the others waiting
    ranks = _agreed(comm.allgather(own))
    # The root unpacks too, so that a pending backward pass is refused on all ranks alike.
    source, state = pickle.loads(pkl5.Intracomm(comm).bcast(message, root))
    model.copy_from(source)
    if optimizer is not None:
        optimizer._restore(state)

    untrainable = [number for number, rank in enumerate(ranks) if not rank.trainable]
    gradient = None if untrainable else native.flat(native.PIN_GRADIENTS, model._handle, True)
    _mpi.notes(comm)[model] = gradient, untrainable
    if not untrainable and (cause := _mpi.difference([rank.rounding for rank in ranks])):
        warnings.warn(f"{cause}; their optimizers may round differently and drift apart", stacklevel=2)


def average_gradient(model: Model, *, comm: "Intracomm | None" = None) -> None:
    """Replace the parameter gradients with their mean over the ranks, in place and in one all-reduce.

    The model must have been broadcast on `comm`, which checks that the ranks' buffers match.
    A gradient that is not finite reaches every rank, so that all of them refuse the step.
    So does the mark of a partial one.
    """
    model_handle(model)
    comm = _mpi.communicator(comm)
    if (note := _mpi.notes(comm).get(model)) is None:
        raise CallOrderError("average_gradient needs a broadcast of this model on this communicator first")
    gradient, untrainable = note
    if untrainable:
        raise CapabilityError(
            f'average_gradient needs capability "gradient", which rank {untrainable[0]}\'s model lacks'
        )
    partial = bool(native.call(native.READ_GRADIENTS, False, model._handle))
    if isinstance(gradient, GpuTensor):
        host = np.empty(gradient.shape, np.float32)
        transfer(host, gradient)
        partial = _average(host, partial, comm)
        transfer(gradient, host)
    else:
        partial = _average(gradient, partial, comm)
    if partial:
        native.run(native.MARK_PARTIAL, False, model._handle)


def _average(values: Array, partial: bool, comm: "Intracomm") -> bool:
    """Return whether any rank's values were partial."""
    if partial:
        values[:1] = np.nan  # It tells all ranks to ask, which spares the usual step a second message.
    most = _MOST_BYTES // values.itemsize
    for start in range(0, values.size, most):
        comm.Allreduce(_mpi.mpi().IN_PLACE, values[start : start + most])
    # Under np.seterr(all="raise"), a vanishing gradient would otherwise raise.
    with np.errstate(all="ignore"):
        values /= comm.size
    return values.size > 0 and math.isnan(values[0]) and any(comm.allgather(partial))


class _Rank(NamedTuple):
    """What a rank tells the others before a broadcast."""

    settings: dict[str, str]
    shapes: dict[str, str]
    rounding: dict[str, str]
    trainable: bool


def _describe(model: Model, optimizer: Optimizer | None, root: int) -> _Rank:
    model_handle(model)
    settings = {"root": str(root), "dtype": model.dtype.name, "optimizer": "none"}
    if optimizer is not None:
        if not isinstance(optimizer, Optimizer) or optimizer._model is not model:
            raise ArgumentError(f"optimizer: expected one that trains this model, got {optimizer!r}")
        settings["optimizer"] = optimizer._kind + request(
            **{name: value for name, value in optimizer._settings.items() if name != "LR"},
            Update=optimizer._names(optimizer._update),
            Decay=optimizer._names(optimizer._decay),
        )
    shapes = {
        "layers": repr(model.layers),
        "input shapes": str(model.input_shapes),
        # It may change between releases.
        "parameter layout": str([(p["name"], p["offset"], p["strides"]) for p in model._layout]),
    }
    kernels = f"{cpu_level()} on {get_num_threads()} threads" if model.device == "cpu" else "cuda"
    return _Rank(settings, shapes, {"kernels": kernels}, model.capability == "gradient")


def _pack(model: Model, optimizer: Optimizer | None) -> bytes:
    """A whole model travels, as its flat buffer lacks the counts behind `Standardize`."""
    state = None if optimizer is None else optimizer._saved()
    return pickle.dumps((model.to("cpu", capability="forward"), state))


def _agreed(ranks: list[Any]) -> list[_Rank]:
    for number, rank in enumerate(ranks):
        if isinstance(rank, Error):
            raise type(rank)(f"broadcast: on rank {number}, {rank}")
    if cause := _mpi.difference([rank.settings for rank in ranks]):
        raise ArgumentError(f"broadcast: {cause}")
    if cause := _mpi.difference([rank.shapes for rank in ranks]):
        raise ShapeError(f"broadcast: {cause}")
    return ranks
