"""Process-wide settings of the CPU device."""

from .._checks import integer
from . import control, core


def set_num_threads(n: int) -> None:
    """Set how many threads large operations use. The default is the cores the process may use.

    The same number gives the same bits; another may round differently.
    """
    control(core.SetThreads, integer("n", n))


def get_num_threads() -> int:
    """Return the number that `set_num_threads` sets."""
    return int(control(core.Threads))


def cpu_level() -> str:
    """Name the kernels in use: "avx512" or "avx2" on x86-64, "neon" on arm64, or "generic".

    The environment variable HYPERDRONE_CPU, set before Python starts, forces one.
    """
    return str(control(core.CPULevel))
