"""An array in GPU memory that hyperdrone owns."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from .._bridge import control, core, native
from .._checks import integer
from .._errors import CapabilityError
from . import Array, Shape, readable
from .gpu import DL_CPU, DL_CUDA, GpuTensor, download, transfer


class GpuArray(NDArrayOperatorsMixin):
    """A float32 array on a GPU, such as a parameter of a model there. It keeps its memory alive.

    `torch.from_dlpack(array)` and the like view it without copying. Everything else goes through the
    host: `np.asarray(array)` and indexing give read-only copies, `copy()` and arithmetic give numpy
    arrays, and `array[index] = value` and in-place operators write to the GPU.
    """

    __slots__ = ("_memory", "_shape", "_strides", "_writable")

    dtype = np.dtype(np.float32)

    def __init__(self, memory: GpuTensor, offset: int, shape: Shape, strides: Shape, writable: bool) -> None:
        last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        self._memory = memory.part(offset, last + 1 if all(shape) else 0)
        self._shape, self._strides, self._writable = shape, strides, writable

    @classmethod
    def _zeros(cls, gpu: int, shape: Shape) -> Self:
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        # Even an empty array gets an address, since a consumer may ask the driver about it.
        return cls(native.allocate(gpu, max(1, math.prod(shape))), 0, shape, strides, True)

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def device(self) -> str:
        return f"cuda:{self._memory.gpu}"

    def _download(self) -> tuple[Array, Array]:
        """Return a copy of the memory from the first element to the last, and the array within it."""
        block = download(self._memory)
        return block, np.ndarray(self._shape, self.dtype, block, 0, [4 * stride for stride in self._strides])

    def _row_major(self) -> Self:
        """Return a C-contiguous copy on the same GPU."""
        array = self._zeros(self._memory.gpu, self._shape)
        array[...] = self
        return array

    def copy(self) -> Array:
        """Return a writable, C-contiguous numpy copy."""
        return self._download()[1].copy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"an array on {self.device} cannot become a numpy array without a copy")
        array = self.copy() if dtype is None else self.copy().astype(dtype, copy=False)
        # Read-only unless a copy was requested, since the caller may expect writes to reach the GPU.
        array.flags.writeable = bool(copy)
        return array

    def __getitem__(self, index: Any) -> Any:
        return self.__array__()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        from .operands import on_host  # here, to avoid a circular import

        self._check_writable()
        block, array = self._download()
        array[index] = readable("value", on_host("value", value), self.dtype)
        transfer(self._memory, block)

    def _check_writable(self) -> None:
        if not self._writable:
            raise CapabilityError(
                'the array is read-only under capability "forward"; use load_state_dict or copy_from'
            )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out", ())
        targets = [a for a in (inputs[:1] if method == "at" else outputs) if isinstance(a, GpuArray)]
        for target in targets:
            target._check_writable()
        arguments = (*inputs, *outputs, options.get("where"))
        copies = {id(a): a.copy() for a in arguments if isinstance(a, GpuArray)}
        options = {name: copies.get(id(value), value) for name, value in options.items()}
        if outputs:
            options["out"] = tuple(copies.get(id(a), a) for a in outputs)
        result = getattr(ufunc, method)(*(copies.get(id(a), a) for a in inputs), **options)
        for target in targets:
            target[...] = copies[id(target)]
        if len(outputs) > 1:
            return tuple(new if given is None else given for given, new in zip(outputs, result, strict=True))
        return outputs[0] if outputs else result

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array without axes has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__array__())

    def __bool__(self) -> bool:
        return bool(self.copy())

    def __reduce__(self) -> Any:
        """Pickles and copies are numpy arrays, as those of a CPU model's parameters are."""
        return np.array, (self.copy(),)

    def __repr__(self) -> str:
        return f"GpuArray({np.array2string(self.copy(), separator=', ', prefix='GpuArray(')}, {self.device})"

    def __dlpack_device__(self) -> tuple[int, int]:
        return DL_CUDA, self._memory.gpu

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Export the array, and make `stream` wait for the work that models have queued on this GPU."""
        gpu, versioned = self._memory.gpu, max_version is not None and max_version[0] >= 1
        if dl_device is not None and tuple(dl_device) != (DL_CUDA, gpu):
            if tuple(dl_device) != (DL_CPU, 0) or copy is False:
                raise BufferError(f"an array on {self.device} can only be viewed there or copied to the CPU")
            host = self.copy() if copy or not versioned else self.__array__()
            return host.__dlpack__(max_version=max_version)
        array = self
        if copy or not (self._writable or versioned):
            if copy is False:
                raise BufferError("a read-only array needs DLPack 1.0 to be exported without a copy")
            array = self._row_major()
        if stream != -1:
            control(core.Signal, gpu, 1 if stream is None else integer("stream", stream, 0))
        memory = array._memory
        return memory.to_capsule(
            self._shape, array._strides, versioned, not array._writable, array is not self
        )
