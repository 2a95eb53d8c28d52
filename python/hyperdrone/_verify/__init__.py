"""Compiles an exported folder with a driver, and runs it on the PC or on an emulated core.

result = run_export("firmware", inputs, core="rv32imc", optimize="3")
"""

from .build import BuildError, build
from .check import Check
from .cores import CHIP_CORES, CORES, TARGET_CORES, Core, ToolchainError
from .folder import Export, find_export
from .run import TIMEOUT, Result, RunError, run, run_export

__all__ = [
    "CHIP_CORES",
    "CORES",
    "TARGET_CORES",
    "TIMEOUT",
    "BuildError",
    "Check",
    "Core",
    "Export",
    "Result",
    "RunError",
    "ToolchainError",
    "build",
    "find_export",
    "run",
    "run_export",
]
