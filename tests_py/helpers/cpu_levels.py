"""The sets of kernels that this processor can run."""

import platform
from pathlib import Path

from support import run_python

LEVELS = {
    "generic": set(),
    "avx2": {"avx2", "fma"},
    "avx512": {"avx2", "fma", "avx512f", "avx512dq", "avx512vl", "avx512bw"},
    "neon": {"asimd"},
}


def _supported(level):
    if platform.machine() in ("aarch64", "arm64"):
        return level in ("generic", "neon")
    if platform.machine() != "x86_64":
        return level == "generic"
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists():
        return level in LEVELS and LEVELS[level] <= set(cpuinfo.read_text().split())
    return refusal(level) == ""


def refusal(level):
    code = """
        import hyperdrone as hd
        try:
            hd.Model(hd.nn.Dense(1), (1,))
        except hd.DeviceError as error:
            print(error)
    """
    return run_python(code, HYPERDRONE_CPU=level)


SUPPORTED = [level for level in LEVELS if _supported(level)]
