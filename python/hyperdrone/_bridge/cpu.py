"""Process-wide settings of the CPU device."""

from .._checks import integer
from . import control, core


def set_num_threads(n: int) -> None:
    """Set how many threads large operations use.

    The default is the number of cores that the process may use. Results are reproducible bit for bit with
    the same number of threads, and may round differently with another.

    Args:
        n: the number of threads.
    """
    control(core.SetThreads, integer("n", n))


def get_num_threads() -> int:
    """Return how many threads large operations use. See `set_num_threads`."""
    return int(control(core.Threads))


def cpu_level() -> str:
    """Return the instruction set that the CPU kernels use.

    To force one, set the environment variable HYPERDRONE_CPU before Python starts.

    Returns:
        "avx512" or "avx2" on x86-64, "neon" on arm64, or "generic".
    """
    return str(control(core.CPULevel))
