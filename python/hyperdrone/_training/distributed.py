"""Broadcasts models and averages their gradients."""

import math
import os
import pickle
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._arrays.gpu import GpuTensor, download, transfer
from .._bridge import control, core, native
from .._bridge.cpu import cpu_level, get_num_threads
from .._bridge.imports import importing
from .._checks import integer
from .._errors import ArgumentError, CallOrderError, CapabilityError, Error, ShapeError
from .._model.model import Model, model_handle
from . import mpi
from .optim import Optimizer

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

# Before version 4, MPI counts in a C int.
_MOST_BYTES = 2**30
# How many elements of each parameter the ranks compare at every step, and the relative difference that is
# allowed, which is more than rounding causes.
_SAMPLED, _DRIFT = 16, 1e-3


def broadcast(
    model: Model, optimizer: Optimizer | None = None, *, root: int = 0, comm: "Intracomm | None" = None
) -> None:
    """Copy the root's parameters and running statistics to the model of every rank.

    Each rank keeps its own gradients, and needs a new `forward` before a backward pass. It also keeps its
    noise generator, unless a lower rank has an identical one.

    The models may differ in device and capability. If they differ in layers, input shapes or dtype, or if
    any rank's arguments are wrong, every rank raises the same error and nothing changes.

    Args:
        model: this rank's model.
        optimizer: the model's optimizer, which then gets the root's moments, step counts and settings. All
            ranks must have created theirs with the same arguments.
        root: the rank to copy from.
        comm: an mpi4py communicator. The default is all ranks.
    """
    comm = mpi.communicator(comm)
    with importing():
        from mpi4py.util import pkl5  # whose messages may exceed 2 GiB

    own: _Rank | Error
    try:
        own = _describe(model, optimizer, integer("root", root, 0, comm.size - 1))
        message = _pack(model, optimizer) if comm.rank == root else None
    except Error as error:
        own = error  # raising it only here would leave the other ranks waiting
    ranks = _agreed(comm.allgather(own))
    # The root unpacks too, so that a pending backward pass is refused on all ranks alike.
    source, state = pickle.loads(pkl5.Intracomm(comm).bcast(message, root))
    model.copy_from(source)
    if optimizer is not None:
        optimizer._restore(state)
    if ranks[comm.rank].noise in [rank.noise for rank in ranks[: comm.rank]]:
        model.branch_noise(comm.rank)

    untrainable = [number for number, rank in enumerate(ranks) if not rank.trainable]
    mpi.notes(comm)[model] = untrainable[0] if untrainable else _Replica(model, ranks[root].token)
    if not untrainable and (cause := mpi.difference([rank.rounding for rank in ranks])):
        warnings.warn(f"{cause}; their optimizers may round differently and drift apart", stacklevel=2)


def average_gradient(model: Model, *, comm: "Intracomm | None" = None) -> None:
    """Replace the parameter gradients with their mean over all ranks, in place.

    If any rank's gradient is not finite or is incomplete, then so is the mean, and every rank's optimizer
    refuses the step. If the ranks' parameters have drifted apart, every rank raises an error and nothing
    changes.

    Args:
        model: this rank's model. It must have been passed to `broadcast` on the same communicator.
        comm: an mpi4py communicator. The default is all ranks.
    """
    model_handle(model)
    comm = mpi.communicator(comm)
    if (replica := mpi.notes(comm).get(model)) is None:
        raise CallOrderError("average_gradient needs a broadcast of this model on this communicator first")
    if isinstance(replica, int):
        raise CapabilityError(
            f'average_gradient needs capability "gradient", which rank {replica}\'s model lacks'
        )
    partial = bool(native.call(native.READ_GRADIENTS, False, model._handle))
    tokens, samples, partials = zip(*comm.allgather((replica.token, replica.sample(), partial)), strict=True)
    replica.compare(tokens, samples)
    values = _on_host(replica.gradient)
    most = _MOST_BYTES // values.itemsize
    for start in range(0, values.size, most):
        comm.Allreduce(mpi.mpi().IN_PLACE, values[start : start + most])
    # Under np.seterr(all="raise"), a vanishing gradient would otherwise raise.
    with np.errstate(all="ignore"):
        values /= comm.size
    if isinstance(replica.gradient, GpuTensor):
        transfer(replica.gradient, values)
    if any(partials):
        native.run(native.MARK_PARTIAL, False, model._handle)


def _on_host(flat: Array | GpuTensor) -> Array:
    return download(flat) if isinstance(flat, GpuTensor) else flat


class _Replica:
    """A rank's copy of a broadcast model. It can check that its parameters still match the others'."""

    def __init__(self, model: Model, token: bytes) -> None:
        self.token = token
        self.gradient = native.flat(native.PIN_GRADIENTS, model._handle, True)
        self._parameters = native.flat(native.PIN_PARAMETERS, model._handle, False)
        # A batch norm's statistics follow each rank's data, and training does not read them.
        compared = [p for p in model._layout if not p["name"].endswith(("running_mean", "running_var"))]
        self._names = [p["name"] for p in compared]
        places = [p["offset"] + np.linspace(0, math.prod(p["shape"]) - 1, _SAMPLED) for p in compared]
        self._places = np.array(places, np.int64).reshape(-1, _SAMPLED)

    def sample(self) -> Array:
        sample: Array = _on_host(self._parameters)[self._places]
        return sample

    def compare(self, tokens: Sequence[bytes], samples: Sequence[Array]) -> None:
        for rank, token in enumerate(tokens):
            if token != tokens[0]:
                raise CallOrderError(
                    f"average_gradient: ranks 0 and {rank} passed different models; "
                    "every rank must pass the same ones in the same order"
                )
        with np.errstate(all="ignore"):
            values = np.array(samples)
            apart = np.abs(values - values[0]).max(2) > _DRIFT * np.maximum(np.abs(values[0]).max(1), _DRIFT)
        for rank, index in np.argwhere(apart)[:1]:
            raise CallOrderError(
                f"average_gradient: ranks 0 and {rank} have come apart in {self._names[index]!r}; broadcast "
                "the model with its optimizer, and give every rank the same steps and update_statistics calls"
            )


class _Rank(NamedTuple):
    """What a rank tells the others before a broadcast."""

    settings: dict[str, str]
    shapes: dict[str, str]
    rounding: dict[str, str]
    trainable: bool
    noise: int
    token: bytes


def _describe(model: Model, optimizer: Optimizer | None, root: int) -> _Rank:
    model_handle(model)
    settings = {"root": str(root), "dtype": model.dtype.name, "optimizer": "none"}
    if optimizer is not None:
        if not isinstance(optimizer, Optimizer) or optimizer._model is not model:
            raise ArgumentError(f"optimizer: expected one that trains this model, got {optimizer!r}")
        settings["optimizer"] = str(optimizer._choices())
    shapes = {
        "layers": repr(model.layers),
        "input shapes": str(model.input_shapes),
        # It may change between releases.
        "parameter layout": str([(p["name"], p["offset"], p["strides"]) for p in model._layout]),
    }
    kernels = f"{cpu_level()} on {get_num_threads()} threads" if model.device == "cpu" else "cuda"
    noise = control(core.NoiseSeed, model._handle)
    return _Rank(settings, shapes, {"kernels": kernels}, model.capability == "gradient", noise, os.urandom(8))


def _pack(model: Model, optimizer: Optimizer | None) -> bytes:
    """Serialize the whole model, since its flat buffer lacks the sample counts of `Standardize` layers."""
    state = None if optimizer is None else optimizer._saved()
    return pickle.dumps((model.to("cpu", capability="forward"), state))


def _agreed(ranks: list[Any]) -> list[_Rank]:
    for number, rank in enumerate(ranks):
        if isinstance(rank, Error):
            raise type(rank)(f"broadcast: on rank {number}, {rank}")
    if cause := mpi.difference([rank.settings for rank in ranks]):
        raise ArgumentError(f"broadcast: {cause}")
    if cause := mpi.difference([rank.shapes for rank in ranks]):
        raise ShapeError(f"broadcast: {cause}")
    return ranks
