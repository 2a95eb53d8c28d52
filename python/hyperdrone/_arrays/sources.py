"""Adapters for libraries whose arrays are on a GPU. The user imports those libraries, and we never do."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .._bridge import native
from .._errors import ArgumentError, Error, OutOfMemoryError
from . import Shape
from .gpu import DL_CUDA, DL_CUDA_MANAGED, GpuTensor, download, our_stream
from .gpu_array import GpuArray

_PER_THREAD_STREAM = 2


class Source:
    """The library that a GPU array comes from, on one GPU.

    This base class uses only DLPack, so a call with such arrays blocks until the GPU has finished.
    """

    def __init__(self, module: Any, gpu: int) -> None:
        self.module, self.gpu = module, gpu

    @classmethod
    def locate(cls, value: Any) -> int | None:
        """Return the GPU that an array is on, if any."""
        try:
            kind, index = value.__dlpack_device__()
        except (AttributeError, BufferError, RuntimeError, TypeError, ValueError):
            return None  # numpy will convert it, or raise a better error
        return int(index) if kind in (DL_CUDA, DL_CUDA_MANAGED) else None

    def view(self, value: Any) -> GpuTensor:
        """Share an array's memory without converting it, and make our stream wait until it is ready."""
        return native.from_capsule(self._capsule(value), self, native.UNKNOWN_STREAM)  # type: ignore[no-any-return]

    def _capsule(self, value: Any) -> Any:
        try:
            return value.__dlpack__(stream=our_stream(self.gpu), max_version=(1, 0))
        except TypeError:  # from before DLPack 1.0
            return value.__dlpack__(stream=our_stream(self.gpu))

    def read(self, value: Any) -> GpuTensor:
        """Share an array's memory, after converting it to row-major float32 if necessary."""
        tensor = self.view(value)
        return tensor if tensor.plain else self.view(self.convert(value))

    def write(self, value: Any) -> GpuTensor:
        """Share the memory of an array that the core will write to."""
        return self.view(value)

    def convert(self, value: Any) -> Any:
        if isinstance(value, GpuArray):  # such as a layer's weights, which are stored transposed
            return value._row_major()
        raise TypeError("expected float32 and C-contiguous; convert it with its own library first")

    def to_host(self, value: Any) -> Any:
        """Return something that numpy can read."""
        return value.copy() if isinstance(value, GpuArray) else download(self.read(value))

    def empty(self, shape: Shape) -> tuple[Any, GpuTensor]:
        """Allocate a result. Pass it to `deliver` once the core has written it."""
        array = GpuArray._zeros(self.gpu, shape)
        return array, array._memory.part(0, array.size).reshape(shape)

    def deliver(self, result: Any) -> Any:
        return result


class _Jax(Source):
    def write(self, value: Any) -> GpuTensor:
        raise TypeError("a JAX array cannot be written to")

    def convert(self, value: Any) -> Any:
        _check_real(value.dtype.kind != "c", value)
        # Flattening and reshaping makes any layout row-major.
        return value.astype(np.float32).ravel().reshape(value.shape)

    def to_host(self, value: Any) -> Any:
        return value if value.dtype.kind in "biufc" else value.astype(np.float32)

    def deliver(self, result: Any) -> Any:
        return self.module.numpy.from_dlpack(result)


class _Torch(Source):
    def __init__(self, module: Any, gpu: int) -> None:
        super().__init__(module, gpu)
        self._device = module.device("cuda", gpu)
        self._to_capsule = module.utils.dlpack.to_dlpack
        # The public API builds a Stream object, which takes microseconds.
        self._current_stream = getattr(module._C, "_cuda_getCurrentRawStream", None) or (
            lambda gpu: module.cuda.current_stream(gpu).cuda_stream
        )
        self._links: dict[int, tuple[Any, Any, Any]] = {}

    @classmethod
    def locate(cls, value: Any) -> int | None:
        return value.get_device() if value.is_cuda else None

    def view(self, value: Any) -> GpuTensor:
        # This is what Tensor.__dlpack__ does, but that refuses a tensor that is not on the current
        # device, and makes two stream objects and an event every time.
        stream = self._current_stream(self.gpu)
        event, theirs, ours = self._links.get(stream) or self._link(stream)
        event.record(theirs)
        event.wait(ours)
        return native.from_capsule(self._to_capsule(value), self, stream)  # type: ignore[no-any-return]

    def _link(self, stream: int) -> tuple[Any, Any, Any]:
        """Give the current stream an event of its own, so that threads cannot undo each other's records."""
        cuda = self.module.cuda
        ours = cuda.ExternalStream(our_stream(self.gpu), device=self._device)
        return self._links.setdefault(stream, (cuda.Event(), cuda.current_stream(self.gpu), ours))

    def read(self, value: Any) -> GpuTensor:
        if value.requires_grad:
            value = value.detach()
        if value.dtype is not self.module.float32 or not value.is_contiguous() or value.is_neg():
            value = self.convert(value)
        return self.view(value)

    def write(self, value: Any) -> GpuTensor:
        if value.requires_grad or value.is_neg():
            raise TypeError("cannot write to a tensor that requires a gradient or is a negated view")
        return self.view(value)

    def convert(self, value: Any) -> Any:
        _check_real(not value.is_complex(), value)
        return value.resolve_neg().float().contiguous()

    def to_host(self, value: Any) -> Any:
        return value.detach().cpu()

    def empty(self, shape: Shape) -> tuple[Any, GpuTensor]:
        result = self.module.empty(shape, dtype=self.module.float32, device=self._device)
        return result, self.view(result)


class _CuPy(Source):
    def view(self, value: Any) -> GpuTensor:
        with self.module.cuda.Device(self.gpu):
            capsule, stream = self._capsule(value), self.module.cuda.get_current_stream()
        # The tensor keeps the stream, which a later backward pass will signal. That may run on another
        # thread, where the per-thread stream's number means another stream.
        number = native.UNKNOWN_STREAM if stream.ptr == _PER_THREAD_STREAM else stream.ptr
        return native.from_capsule(capsule, self, number, stream)  # type: ignore[no-any-return]

    def convert(self, value: Any) -> Any:
        _check_real(value.dtype.kind != "c", value)
        with self.module.cuda.Device(self.gpu):
            return value.astype(np.float32, order="C")

    def to_host(self, value: Any) -> Any:
        with self.module.cuda.Device(self.gpu):
            return value.get()

    def empty(self, shape: Shape) -> tuple[Any, GpuTensor]:
        with self.module.cuda.Device(self.gpu):
            result = self.module.empty(shape, np.float32)
        return result, self.view(result)


def _check_real(is_real: bool, value: Any) -> None:
    if not is_real:
        raise TypeError(f"expected an array of real numbers, got dtype {value.dtype}")


def source_of(value: Any) -> Source | None:
    """Return the library and the GPU of an array that is on one."""
    library = _library(value.__class__)
    if library is None:
        return None
    gpu = library[0](value)
    return None if gpu is None else library[1](gpu)


@functools.lru_cache(256)
def _library(kind: type) -> tuple[Callable[[Any], int | None], Callable[[int], Source]] | None:
    if issubclass(kind, np.ndarray) or not hasattr(kind, "__dlpack_device__"):
        return None
    for name, base, source in (
        ("torch", "Tensor", _Torch),
        ("cupy", "ndarray", _CuPy),
        ("jax", "Array", _Jax),
    ):
        module = sys.modules.get(name)
        if issubclass(kind, getattr(module, base, ())):
            return source.locate, functools.cache(functools.partial(source, module))
    return Source.locate, functools.cache(functools.partial(Source, None))


# What the libraries raise for an array that they cannot export, convert or make.
LIBRARY_ERRORS = (BufferError, MemoryError, RuntimeError, TypeError, ValueError)


def explain(name: str, error: Exception) -> Exception:
    """Turn one of `LIBRARY_ERRORS` into a hyperdrone error."""
    if isinstance(error, Error):
        return error
    text = f"{name}: {' '.join(str(error).split())}"
    # torch and JAX report it as a RuntimeError.
    is_memory = isinstance(error, MemoryError) or "out of memory" in text.lower()
    return OutOfMemoryError(text) if is_memory else ArgumentError(text)
