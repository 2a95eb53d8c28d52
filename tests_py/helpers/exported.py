"""Compiles exported C under strict warnings and calls it through ctypes."""

import ctypes

import numpy as np
from support import run, tool

import hyperdrone as hd

FLAGS = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic")
GUARD = b"\xa5" * 64

_SIZES = """
#include "policy.h"
const int sizes[3] = {POLICY_INPUT_SIZE, POLICY_OUTPUT_SIZE, sizeof(policy_state_t)};
"""


def pointer(array):
    return array.ctypes.data_as(ctypes.c_void_p)


class Exported:
    """One policy and one state."""

    def __init__(self, model, folder, *, optimize="-O0", **options):
        self.report = hd.export_esp32(model, folder, **options)
        source, library = folder / "src", folder / "policy.so"
        (folder / "sizes.c").write_text(_SIZES)
        files = [folder / "sizes.c", *source.glob("*.c")]
        run(tool("cc"), *FLAGS, optimize, "-shared", "-fPIC", "-I", source, *files, "-lm", "-o", library)
        self.path, self.library = library, ctypes.CDLL(str(library))
        self.input_size, self.output_size, self.state_size = (ctypes.c_int * 3).in_dll(self.library, "sizes")
        # Garbage at first, which reset and the self-test must both cope with.
        self.state = np.frombuffer(bytearray(b"\xff" * self.state_size + GUARD), np.uint8)

    def self_test(self):
        return self.library.policy_self_test(pointer(self.state))

    def reset(self):
        self.library.policy_reset(pointer(self.state))

    def step(self, x):
        """Return the status and the output, which is NaN where nothing was written."""
        x, y = np.ascontiguousarray(x, np.float32), np.full(self.output_size + 16, np.nan, np.float32)
        assert x.size == self.input_size
        status = self.library.policy_step(pointer(self.state), pointer(x), pointer(y))
        assert np.isnan(y[self.output_size :]).all() and self.state[self.state_size :].tobytes() == GUARD
        return status, y[: self.output_size]

    def episode(self, steps):
        self.reset()
        statuses, outputs = zip(*map(self.step, steps), strict=True)
        assert not any(statuses)
        return np.stack(outputs)
