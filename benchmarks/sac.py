"""Times examples/pendulum_sac.py beside Stable-Baselines3's SAC with the same settings.

python -m benchmarks.sac [--cores N] [--seed N] [--steps N]. A time covers building the agent and training it,
the environment included, but neither imports nor the evaluation that follows.
"""

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import TypeVar

from . import machine
from .command import PAUSE_SECONDS, describe_cores, prepare

T = TypeVar("T")

PACKAGES = ("gymnasium", "tqdm", "torch", "stable_baselines3")
TARGET = 15
TRIAL_STEPS = 300  # in each short run that chooses the peer's threads
TRIALS = 3
TURNS = 5


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.sac", description="Time SAC on Pendulum beside Stable-Baselines3."
    )
    parser.add_argument("--cores", type=int, default=1, metavar="N", help="cores for both (default 1)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for both (default 0)")
    parser.add_argument("--steps", type=int, metavar="N", help="steps of the environment (default 20,000)")
    args = parser.parse_args()
    if args.cores < 1 or (args.steps is not None and args.steps < 1) or not 0 <= args.seed < 2**32:
        parser.error("--cores and --steps must be positive, and --seed from 0 to 2³² - 1")
    cpus = prepare(parser, args.cores, PACKAGES)
    if not run(args, cpus):
        sys.exit(1)


def run(args: argparse.Namespace, cpus: list[int] | None) -> bool:
    """Print the comparison, and say whether both targets are met."""
    # Imported only now, so that every library loads into a process that is already confined.
    import hyperdrone as hd

    from . import ours, report
    from .peers import with_sb3

    example = with_sb3.example
    steps = args.steps or example.STEPS
    print(f"Processor: {machine.processor()}")
    print(f"Cores:     {describe_cores(args.cores, cpus)}")
    print(f"Kernels:   {hd.cpu_level()}")
    print(f"Versions:  {', '.join(f'{package} {version(package)}' for package in PACKAGES)}")
    print(f"Job:       {steps:,} steps, then {example.EPISODES} episodes; seed {args.seed}\n", flush=True)

    def trial(threads: int) -> float:
        with_sb3.configure(threads)
        return timed(lambda: with_sb3.agent(steps, args.seed).learn(min(steps, TRIAL_STEPS)))[0]

    # The trials also let torch finish its lazy imports before the timing.
    _, threads = min((trial(count), count) for _ in range(TRIALS) for count in range(1, args.cores + 1))
    with_sb3.configure(threads)
    # Our job is short, so it runs several times across the peer's, and a drift in speed hits both alike.
    runs: list[tuple[float, hd.Model]] = []
    calls, paused = itertools.count(), 0.0

    def take_turn(*_: object) -> bool:
        nonlocal paused
        if next(calls) % max(steps // TURNS, 1) == steps // TURNS // 2:
            start = time.perf_counter()
            runs.append(timed(lambda: example.train(steps, args.seed)))
            time.sleep(PAUSE_SECONDS)
            paused += time.perf_counter() - start
        return True

    elapsed, agent = timed(lambda: with_sb3.agent(steps, args.seed).learn(steps, take_turn))
    peer, own, actor = elapsed - paused, statistics.mean(seconds for seconds, _ in runs), runs[0][1]
    own_return, peer_return = example.evaluate(actor), with_sb3.mean_return(agent)

    rows = [
        ["library", "threads", "time", "mean return"],
        [ours.LIBRARY, str(hd.get_num_threads()), f"{own:.1f} s", f"{own_return:.1f}"],
        [with_sb3.LIBRARY, str(threads), f"{peer:.1f} s", f"{peer_return:.1f}"],
    ]
    fast, good = peer / own >= TARGET, own_return > example.MIN_RETURN
    print(report.markdown(rows), end="\n\n")
    if steps != example.STEPS or not peer_return > example.MIN_RETURN:
        print(f"Ratio:  {peer / own:.1f}×; no verdict, which takes the whole job and a peer that learns it")
        return False
    print(f"Ratio:  {peer / own:.1f}×; target {TARGET}× {'met' if fast else 'missed'}")
    print(f"Return: {own_return:.1f}; target above {example.MIN_RETURN:g} {'met' if good else 'missed'}")
    return fast and good


def timed(job: Callable[[], T]) -> tuple[float, T]:
    time.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


if __name__ == "__main__":
    main()
