"""Finds a GPU, and calls its driver directly."""

import contextlib
import ctypes
import functools
import os

import pytest

import hyperdrone as hd

EMULATED = os.environ.get("HYPERDRONE_TEST_CUDA") == "emulator"

only_emulated = pytest.mark.skipif(not EMULATED, reason="it needs the CUDA emulator in place of a GPU")


def require_gpu():
    """Skip without a GPU, unless the run is meant to have one."""
    if "cuda:0" not in hd.devices():
        (pytest.fail if os.environ.get("HYPERDRONE_TEST_CUDA") else pytest.skip)("there is no GPU")


def require_second_gpu():
    if "cuda:1" not in hd.devices():
        pytest.skip("there is no second GPU")


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


def counter(name):
    """Read one of the emulator's counters."""
    driver().emulatorCounter.restype = ctypes.c_longlong
    value = driver().emulatorCounter(name.encode())
    assert value >= 0, name
    return value


def call(name, *arguments):
    words = (ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments)
    status = getattr(driver(), name)(*words)
    assert status == 0, f"{name} returned {status}"


def make(name, *arguments):
    """Call a function that returns a handle through its first argument."""
    handle = ctypes.c_uint64()
    call(name, ctypes.byref(handle), *arguments)
    return handle.value


@functools.cache
def _context(gpu):
    call("cuInit", 0)
    return make("cuDevicePrimaryCtxRetain", make("cuDeviceGet", gpu))


@contextlib.contextmanager
def on(gpu):
    call("cuCtxPushCurrent_v2", _context(gpu))
    try:
        yield
    finally:
        make("cuCtxPopCurrent_v2")


@functools.cache
def stream(gpu, number):
    """Return a stream that waits for no other."""
    with on(gpu):
        return make("cuStreamCreate", 1)


def order(gpu, first, then):
    """Make the stream `then` wait for the work so far on `first`."""
    with on(gpu):
        event = make("cuEventCreate", 2)
        call("cuEventRecord", event, first)
        call("cuStreamWaitEvent", then, event, 0)
        call("cuEventDestroy_v2", event)
