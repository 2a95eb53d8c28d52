"""Peak memory beside torch, growth with size, idle and crowded cores, and import time. Linux only.

python -m benchmarks.footprint. Each figure comes from a new process.
"""

import dataclasses
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from timeit import repeat
from typing import Any

from . import machine
from .command import conclude

# Each workload at its own size first, then at ten times the batch or the sequence length.
SIZES: dict[str, list[tuple[int, ...]]] = {
    "train_gru": [(64, 64), (64, 640), (640, 64)],
    "train_resnet_block": [(32,), (320,)],
}
CROWD_SECONDS = 2.0
IMPORT_TARGET_MS = 50
_IMPORT = "import numpy, time; t = time.perf_counter(); import hyperdrone; print(time.perf_counter() - t)"

_PROCESSES = multiprocessing.get_context("spawn")


def training(library: str, name: str, batch_shape: tuple[int, ...]) -> tuple[float, float]:
    """Return how many MiB the steps add to the process at their peak, and the seconds of one."""
    machine.confine(1)
    from . import ours
    from .peers import with_torch
    from .workloads import WORKLOADS

    build = ours.contestants if library == ours.LIBRARY else with_torch.contestants
    workload = dataclasses.replace(WORKLOADS[name], batch_shape=batch_shape)
    # A tiny run first, so that code and pools that a library loads on first use do not count.
    build(dataclasses.replace(workload, batch_shape=(2,) * len(batch_shape)), 1)[0].call()
    (contestant,) = build(workload, 1)
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before = _status("VmRSS")
    seconds = min(repeat(contestant.call, number=1, repeat=4))
    return _status("VmHWM") - before, seconds


def _status(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) / 1024 if found else float("nan")


def crowd_member(threads: int, start: Any) -> tuple[int, float]:
    """Return the training steps done in CROWD_SECONDS, and the share of a core used in a pause after."""
    from . import ours
    from .workloads import WORKLOADS

    (contestant,) = ours.contestants(WORKLOADS["train_mlp_256"], threads)
    start.wait()
    steps, end = 0, time.perf_counter() + CROWD_SECONDS
    while time.perf_counter() < end:
        contestant.call()
        steps += 1
    used = time.process_time()
    time.sleep(1)
    return steps, time.process_time() - used


def _apart(function: Callable[..., Any], *arguments: object, copies: int = 1) -> list[Any]:
    with _PROCESSES.Pool(copies) as pool:
        return pool.starmap(function, [arguments] * copies, chunksize=1)


def main() -> None:
    from .report import markdown

    rows = [["workload", "rows", "hyperdrone", "torch", "memory growth", "time growth"]]
    targets = {}
    for name, shapes in SIZES.items():
        own = [_apart(training, "hyperdrone", name, shape)[0] for shape in shapes]
        for shape, (memory, seconds) in zip(shapes, own, strict=True):
            peer, _ = _apart(training, "torch", name, shape)[0]
            growth = [f"{memory / own[0][0]:.1f}×", f"{seconds / own[0][1]:.1f}×"]
            rows.append([name, " × ".join(map(str, shape)), f"{memory:.0f} MiB", f"{peer:.0f} MiB", *growth])
            targets[f"{name} at {rows[-1][1]} needs no more memory than torch"] = memory <= peer
    print(f"Peak memory of training, beyond the data and the model:\n\n{markdown(rows)}\n")

    cores = len(os.sched_getaffinity(0))
    with _PROCESSES.Manager() as manager:
        single, full = (
            _apart(crowd_member, threads, manager.Barrier(3 * cores), copies=3 * cores)
            for threads in (1, cores)
        )
    share = sum(steps for steps, _ in full) / sum(steps for steps, _ in single)
    print(
        f"Crowded: {3 * cores} processes of {cores} threads do {share:.0%} of the steps that they do with one"
    )
    print(f"Idle:    {max(used for _, used in full):.2%} of a core in the second after training")
    imports = [float(subprocess.check_output([sys.executable, "-c", _IMPORT])) for _ in range(9)]
    added = statistics.median(imports) * 1e3
    print(f"Import:  {added:.0f} ms after numpy's\n")
    conclude(targets | {f"the import adds under {IMPORT_TARGET_MS} ms": added < IMPORT_TARGET_MS})


if __name__ == "__main__":
    main()
