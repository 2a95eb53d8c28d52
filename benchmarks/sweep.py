"""MLPs of many widths and batches beside torch: python -m benchmarks.sweep [--quick] [--cores N]."""

import argparse
import sys
from typing import Literal

from . import machine
from .command import PAUSE_SECONDS, conclude, prepare

# Powers of two crowd the caches' sets, and their neighbours leave a tile nearly empty.
WIDTHS = (8, 17, 32, 64, 65, 100, 129, 256, 257, 512, 777, 1024)
BATCHES = (1, 2, 5, 16, 33, 100, 256, 1024, 4096)
QUICK_WIDTHS, QUICK_BATCHES = (8, 65, 256, 1024), (1, 16, 256)

Task = Literal["evaluate", "train"]
TASKS: tuple[Task, ...] = ("evaluate", "train")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.sweep", description="Time MLPs 13-W-W-4 of many shapes beside torch."
    )
    parser.add_argument("--quick", action="store_true", help="a few shapes, one round each")
    parser.add_argument("--cores", type=int, default=1, metavar="N", help="cores for both (default 1)")
    parser.add_argument("--widths", type=int, nargs="+", metavar="W", help="in place of the usual ones")
    parser.add_argument("--batches", type=int, nargs="+", metavar="B", help="in place of the usual ones")
    args = parser.parse_args()
    widths = args.widths or (QUICK_WIDTHS if args.quick else WIDTHS)
    batches = args.batches or (QUICK_BATCHES if args.quick else BATCHES)
    if min(args.cores, *widths, *batches) < 1:
        parser.error("--cores, --widths and --batches must be positive")
    prepare(parser, args.cores, ["torch"])

    print(f"{machine.processor()}, {args.cores} core(s). Each figure is torch's time over hyperdrone's.")
    points = []
    for task in TASKS:
        print(f"\n{task:<11}" + "".join(f"{f'batch {batch}':>11}" for batch in batches))
        for width in widths:
            ratios = [ratio(task, width, batch, args.cores, 1 if args.quick else 3) for batch in batches]
            print(f"{f'width {width}':<11}" + "".join(f"{r:>11.2f}" for r in ratios), flush=True)
            points += [(r, f"{task}, width {width}, batch {b}") for r, b in zip(ratios, batches, strict=True)]
    worst, where = min(points)
    print(f"\nWorst: {worst:.2f} ({where})")
    slower = sum(r < 1 for r, _ in points)
    conclude({f"torch is faster at {slower} of {len(points)} points; target 0": slower == 0})


def ratio(task: Task, width: int, batch: int, cores: int, rounds: int) -> float:
    # Imported only now, so that both libraries load into a process that is already confined.
    from . import harness, ours
    from .peers import with_torch
    from .workloads import Workload, mlp

    title = f"{task}, width {width}, batch {batch}"
    workload = Workload(title=title, task=task, layers=mlp(width), input_shape=(13,), batch_shape=(batch,))
    contestants = [*ours.contestants(workload, cores), *with_torch.contestants(workload, cores)]
    try:
        harness.check(contestants)
    except harness.DisagreementError as error:
        sys.exit(f"error: {title}: {error}")
    hyperdrone, *torch = harness.measure(contestants, rounds, PAUSE_SECONDS if cores > 1 else 0)
    return min(timing.seconds for timing in torch) / hyperdrone.seconds


if __name__ == "__main__":
    main()
