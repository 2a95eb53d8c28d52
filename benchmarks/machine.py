"""Confines the process to some cores, and describes them. Imports no numerical library."""

import os
import platform
from pathlib import Path


def confine(cores: int) -> list[int] | None:
    """Limit affinity and thread counts, and return the CPUs used, or None if the system cannot pin.

    Call it before importing numpy or any contestant: they size their thread pools as they load.
    """
    # These would force OpenBLAS onto kernels meant for another processor.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = str(cores)
    os.environ["JAX_PLATFORMS"] = "cpu"
    if cores == 1:
        os.environ["XLA_FLAGS"] = f"--xla_cpu_multi_thread_eigen=false {os.environ.get('XLA_FLAGS', '')}"

    if not hasattr(os, "sched_setaffinity"):
        return None
    # One CPU for each physical core, since hyperthreads share its arithmetic units.
    available = sorted({_siblings(cpu): cpu for cpu in sorted(os.sched_getaffinity(0))}.values())
    if cores > len(available):
        raise ValueError(f"asked for {cores} cores, but this process may use {len(available)}")
    # The last ones, since CPU 0 tends to serve the interrupts.
    chosen = available[-cores:]
    os.sched_setaffinity(0, chosen)
    return chosen


def force_avx2() -> None:
    """Call it as early as `confine`. onnxruntime has no such switch."""
    os.environ["HYPERDRONE_CPU"] = os.environ["ATEN_CPU_CAPABILITY"] = "avx2"
    os.environ["ONEDNN_MAX_CPU_ISA"] = os.environ["MKL_ENABLE_INSTRUCTIONS"] = "AVX2"
    os.environ["XLA_FLAGS"] = f"--xla_cpu_max_isa=AVX2 {os.environ.get('XLA_FLAGS', '')}"


def processor() -> str:
    """Name the processor, with its family and model because virtual machines hide the rest."""
    lines = (line.partition(":") for line in _read("/proc/cpuinfo").splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    name = facts.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in facts and "model" in facts:
        name += f" (family {facts['cpu family']}, model {facts['model']})"
    return name


def _siblings(cpu: int) -> str:
    return _read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or str(cpu)


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
