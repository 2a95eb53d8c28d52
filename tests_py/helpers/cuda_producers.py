"""A DLPack library on the bare driver, and stand-ins for torch, CuPy and JAX built on it.

They queue all copies on streams of their own. The emulator runs queued work only when something
waits for it, so a missing wait in either direction gives NaN or stale numbers.
"""

import contextlib
import ctypes as c
from types import SimpleNamespace

import numpy as np
from cuda_support import call, make, on, order, stream

DELETER = c.CFUNCTYPE(None, c.c_void_p)


class DLTensor(c.Structure):
    _fields_ = (
        *(("data", c.c_uint64), ("device_type", c.c_int32), ("device", c.c_int32), ("ndim", c.c_int32)),
        *(("code", c.c_uint8), ("bits", c.c_uint8), ("lanes", c.c_uint16)),
        *(("shape", c.POINTER(c.c_int64)), ("strides", c.POINTER(c.c_int64)), ("byte_offset", c.c_uint64)),
    )


class Legacy(c.Structure):
    NAME, USED = b"dltensor", b"used_dltensor"
    _fields_ = (("tensor", DLTensor), ("context", c.c_void_p), ("deleter", DELETER))


class Versioned(c.Structure):
    NAME, USED = b"dltensor_versioned", b"used_dltensor_versioned"
    _fields_ = (
        *(("major", c.c_uint32), ("minor", c.c_uint32), ("context", c.c_void_p), ("deleter", DELETER)),
        *(("flags", c.c_uint64), ("tensor", DLTensor)),
    )


_new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
_rename = c.PYFUNCTYPE(c.c_int, c.py_object, c.c_char_p)(("PyCapsule_SetName", c.pythonapi))

exports = {}
"""What has been exported and not yet deleted, by address. A second deletion is a KeyError."""
_delete = DELETER(lambda address: exports.pop(address) and None)
# Never freed, in case a deleter is called as the interpreter ends.
c.pythonapi.Py_IncRef(c.py_object(_delete))

current = SimpleNamespace(stream=0, gpu=0)


@contextlib.contextmanager
def using(**settings):
    before = dict(vars(current))
    vars(current).update(settings)
    try:
        yield
    finally:
        vars(current).update(before)


def current_stream(gpu):
    return stream(gpu, current.stream)


def consume(array, layout=Versioned, **options):
    """Take over an array's capsule, and return its struct. Call `release` on that once."""
    if layout is Versioned:
        options["max_version"] = (1, 0)
    capsule = array.__dlpack__(stream=current_stream(array.__dlpack_device__()[1]), **options)
    managed = layout.from_address(_pointer(capsule, layout.NAME))
    _rename(capsule, layout.USED)
    return managed


def release(managed):
    managed.deleter(c.addressof(managed))  # ctypes calls it without the GIL


class Array:
    """Its memory is never freed, as in a caching allocator. It starts OFFSET bytes in."""

    OFFSET = 4
    flags, major = 0, 1

    def __init__(self, values, gpu=0):
        self.allocate(values.shape, values.dtype, gpu)
        if values.flags.f_contiguous and not values.flags.c_contiguous:
            self.strides = tuple(s // values.itemsize for s in values.strides)
        self.fill(values)

    def allocate(self, shape, dtype, gpu):
        self.shape, self.dtype, self.gpu = tuple(shape), np.dtype(dtype), gpu
        self.ndim, self.size = len(shape), int(np.prod(shape))
        # An axis of size 1 may have any stride.
        self.strides = tuple(77 if n == 1 else int(np.prod(shape[i + 1 :])) for i, n in enumerate(shape))
        with on(gpu):
            self.address = make("cuMemAlloc_v2", self.nbytes + self.OFFSET) + self.OFFSET if self.size else 0
        return self

    @classmethod
    def empty(cls, shape, gpu):
        return object.__new__(cls).allocate(shape, np.float32, gpu)

    @classmethod
    def viewing(cls, managed):
        self, t = object.__new__(cls), managed.tensor
        assert (t.device_type, t.code, t.bits, t.lanes) == (2, 2, 32, 1)
        self.shape, self.strides = tuple(t.shape[: t.ndim]), tuple(t.strides[: t.ndim])
        self.dtype, self.gpu, self.address = np.dtype(np.float32), t.device, t.data + t.byte_offset
        self.ndim, self.size = t.ndim, int(np.prod(self.shape))
        return self

    @property
    def nbytes(self):
        last = sum((n - 1) * s for n, s in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.itemsize if self.size else 0

    def _staging(self):
        """Return pinned memory, since a copy with any other may wait for the stream."""
        with on(self.gpu):
            pointer = make("cuMemHostAlloc", self.nbytes, 0)
        strides = [s * self.dtype.itemsize for s in self.strides]
        return pointer, np.ndarray(
            self.shape, self.dtype, (c.c_char * self.nbytes).from_address(pointer), 0, strides
        )

    def fill(self, values):
        if self.size:
            pointer, staged = self._staging()
            staged[...] = values
            with on(self.gpu):
                call("cuMemcpyHtoDAsync_v2", self.address, pointer, self.nbytes, current_stream(self.gpu))

    def wait(self):
        with on(self.gpu):
            call("cuStreamSynchronize", current_stream(self.gpu))

    def read(self):
        if not self.size:
            return np.empty(self.shape, self.dtype)
        pointer, staged = self._staging()
        with on(self.gpu):
            call("cuMemcpyDtoHAsync_v2", pointer, self.address, self.nbytes, current_stream(self.gpu))
        self.wait()
        return staged.copy()

    def capsule(self, layout):
        shape, strides = ((c.c_int64 * self.ndim)(*sizes) for sizes in (self.shape, self.strides))
        offset = self.OFFSET if self.size else 0
        code = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}[self.dtype.kind]
        kind = (code, 8 * self.dtype.itemsize, 1)
        tensor = DLTensor(self.address - offset, 2, self.gpu, self.ndim, *kind, shape, strides, offset)
        managed = layout(tensor=tensor, deleter=_delete)
        if layout is Versioned:
            managed.major, managed.flags = self.major, self.flags
        exports[c.addressof(managed)] = (managed, shape, strides, self)
        return _new_capsule(c.addressof(managed), layout.NAME, None)

    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, *, stream, max_version=None):
        order(self.gpu, current_stream(self.gpu), stream)
        return self.capsule(Legacy if max_version is None else Versioned)


class LegacyArray(Array):
    def __dlpack__(self, *, stream):
        return super().__dlpack__(stream=stream)


def read(array):
    """Read any DLPack array on the current stream."""
    if isinstance(array, Array):
        return array.read()
    managed = consume(array)
    values = Array.viewing(managed).read()
    release(managed)
    return values


class Convertible(Array):
    def converted(self, dtype):
        return type(self)(np.array(self.read(), dtype, order="C"), self.gpu)


FLOAT32 = np.dtype(np.float32)


class TorchTensor(Convertible):
    is_cuda, requires_grad = True, False

    def detach(self):
        detached = object.__new__(TorchTensor)
        vars(detached).update(vars(self), requires_grad=False)
        return detached

    def get_device(self):
        return self.gpu

    def is_contiguous(self):
        return self.nbytes == 0 or all(
            n == 1 or s == np.prod(self.shape[i + 1 :])
            for i, (n, s) in enumerate(zip(self.shape, self.strides, strict=True))
        )

    def is_complex(self):
        return self.dtype.kind == "c"

    def is_neg(self):
        return False

    def resolve_neg(self):
        return self

    def float(self):
        return self if self.dtype is FLOAT32 else TorchTensor(self.read().astype(FLOAT32), self.gpu)

    def contiguous(self):
        return self.converted(self.dtype)

    cpu = Array.read


class TorchEvent:
    def record(self, stream):
        self.stream = stream

    def wait(self, stream):
        assert stream[0] == self.stream[0]
        order(*self.stream, stream[1])


class CuPyArray(Convertible):
    def __dlpack__(self, **options):
        assert current.gpu == self.gpu  # CuPy orders the current device's stream
        return super().__dlpack__(**options)

    def astype(self, dtype, order):
        assert current.gpu == self.gpu and order == "C"
        return self.converted(dtype)

    get = Array.read


class JaxArray(Convertible):
    def __dlpack__(self, *, stream, max_version=None):
        return super().__dlpack__(stream=stream)

    def __array__(self, dtype=None, copy=None):
        return self.read()

    def astype(self, dtype):
        return JaxArray(self.read().astype(dtype), self.gpu)

    def reshape(self, shape):
        return JaxArray(np.array(self.read().reshape(shape), order="C"), self.gpu)

    def ravel(self):
        return self.reshape(self.size)

    @classmethod
    def from_dlpack(cls, array):
        managed = consume(array, Legacy)
        values = cls.viewing(managed).read()
        release(managed)
        return cls(values, array.__dlpack_device__()[1])


STAND_INS = {
    "torch": SimpleNamespace(
        Tensor=TorchTensor,
        float32=FLOAT32,
        device=lambda kind, gpu: gpu,
        empty=lambda shape, dtype, device: TorchTensor.empty(shape, device),
        utils=SimpleNamespace(dlpack=SimpleNamespace(to_dlpack=lambda tensor: tensor.capsule(Legacy))),
        cuda=SimpleNamespace(
            Event=TorchEvent,
            ExternalStream=lambda pointer, device: (device, pointer),
            current_stream=lambda gpu: (gpu, current_stream(gpu)),
        ),
        _C=SimpleNamespace(_cuda_getCurrentRawStream=current_stream),
    ),
    "cupy": SimpleNamespace(
        ndarray=CuPyArray,
        empty=lambda shape, dtype: CuPyArray.empty(shape, current.gpu),
        cuda=SimpleNamespace(
            Device=lambda gpu: using(gpu=gpu),
            get_current_stream=lambda: SimpleNamespace(ptr=current_stream(current.gpu)),
        ),
    ),
    "jax": SimpleNamespace(Array=JaxArray, numpy=SimpleNamespace(from_dlpack=JaxArray.from_dlpack)),
}
