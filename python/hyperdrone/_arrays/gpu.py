"""The GPUs, and blocks of memory on them."""

import functools
import json
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._bridge import control, core, native
from .._errors import Error
from . import Array, empty

# DLPack's numbers for kinds of device.
DL_CPU, DL_CUDA, DL_CUDA_MANAGED = 1, 2, 13

if TYPE_CHECKING:

    class GpuTensor:
        """Memory on a GPU as the shim passes it to the core. See dlpack.c."""

        shape: tuple[int, ...]
        ndim: int
        size: int
        gpu: int
        plain: bool
        writable: bool
        source: Any

        def reshape(self, shape: tuple[int, ...]) -> Self: ...
        def part(self, offset: int, length: int) -> Self: ...
        def to_capsule(self, *arguments: object) -> Any: ...

else:
    GpuTensor = native.GpuTensor


def devices() -> list[str]:
    """Return the devices of this machine, by the names that `device=` accepts.

    Returns:
        "cpu", then "cuda:0" and so on for each GPU. If a GPU is missing, `hyperdrone doctor` says why.
    """
    try:
        return ["cpu", *(gpu["name"] for gpu in gpus())]
    except Error:
        return ["cpu"]


def gpus() -> list[dict[str, Any]]:
    """Describe each GPU. If there is none, raise an error that says why."""
    return list(json.loads(control(core.GPUs)))


@functools.cache
def our_stream(gpu: int) -> int:
    return int(control(core.Stream, gpu))


def transfer(destination: object, source: object) -> None:
    """Copy between a `GpuTensor` and a plain float32 array of its shape."""
    native.call(native.COPY, True, None, (destination, source))


def download(tensor: GpuTensor) -> Array:
    array = empty(tensor.shape, np.dtype(np.float32))
    transfer(array, tensor)
    return array
