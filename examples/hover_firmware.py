"""Compiles an export for this computer, so that hover.py can fly the C itself."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from quadrotor import ACTIONS, Array

import hyperdrone as hd


class FirmwareError(Exception):
    """The exported C did not compile, or returned an error."""


class Firmware:
    """A controller that makes the calls of a flight computer, with one `policy_state_t` for each drone."""

    def __init__(self, folder: Path, report: hd.ExportReport, drones: int) -> None:
        self.header = folder / "src" / "policy.h"
        self.library = load_library(self.header.with_suffix(".c").resolve())
        self.states = [ctypes.create_string_buffer(report.state_bytes) for _ in range(drones)]
        for state in self.states:
            self.check("policy_self_test", self.library.policy_self_test(state))  # also resets the state

    def __call__(self, observations: Array) -> Array:
        actions = np.empty((len(self.states), ACTIONS), np.float32)
        output = (ctypes.c_float * ACTIONS)()
        for drone, (state, row) in enumerate(zip(self.states, observations.astype(np.float32), strict=True)):
            self.check("policy_step", self.library.policy_step(state, row.tobytes(), output))
            actions[drone] = output
        return actions

    def check(self, function: str, code: int) -> None:
        if code:
            raise FirmwareError(f"{function} returned the error {code}; see {self.header}")


def load_library(source: Path) -> ctypes.CDLL:
    # A new path each time, since the loader would answer an old one with the old code.
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        library = Path(scratch) / "policy.so"
        flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-shared", "-fPIC"]
        if subprocess.run(["cc", *flags, source, "-lm", "-o", library]).returncode:
            raise FirmwareError(f"cc could not compile {source}")
        return ctypes.CDLL(str(library))
