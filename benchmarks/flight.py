"""Times the training of the flight policy `any` beside the same method in JAX.

python -m benchmarks.flight [--seed N]. Our whole time includes the closing flight test. The peer's leaves out
its compilation. Each job has its own process, and they take turns, so that a drift in speed hits all alike.
"""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from typing import TypeAlias

from . import machine
from .command import PAUSE_SECONDS, conclude, describe_cores, prepare

PACKAGES = ("gymnasium", "jax")
SPEED_TARGET, TIME_TARGET, TWO_CORE_TARGET = 2.5, 2 / 3, 1.6
AIRFRAME = "crazyflie"
TURNS = 16
SIMULATED_DRONES, SIMULATED_STEPS = 1024, 100  # in a turn


@dataclass
class Tally:
    samples: int = 0
    stepping: float = 0  # the seconds that the samples took
    other: float = 0  # those before and after
    passed: bool = True

    @property
    def speed(self) -> float:
        return self.samples / self.stepping

    @property
    def seconds(self) -> float:
        return self.stepping + self.other


# A job yields its tally so far after each of its turns. It imports its library itself, once it is confined.
Job: TypeAlias = Callable[[int], Iterator[Tally]]


def train_any(seed: int, airframe: str = "any") -> Iterator[Tally]:
    from hyperdrone import flight

    tally, start = Tally(), time.perf_counter()
    trainer = flight.Trainer(airframe, seed=seed)
    tally.other = time.perf_counter() - start
    for turn in range(1, TURNS + 1):
        start = time.perf_counter()
        while not trainer.done:
            now = trainer.step()
            tally.samples = now.samples
            if now.iteration * TURNS >= now.iterations * turn:
                break
        tally.stepping += time.perf_counter() - start
        if turn == TURNS:
            start = time.perf_counter()
            tally.passed = flight.evaluate(trainer.policy, airframe, seed=seed).passed
            tally.other += time.perf_counter() - start
        yield tally


def train_one(seed: int) -> Iterator[Tally]:
    return train_any(seed, AIRFRAME)


def train_peer(seed: int) -> Iterator[Tally]:
    from .peers import flight_jax as peer

    tally, trainer, windows = Tally(), peer.Trainer(seed), peer.WINDOWS // TURNS
    errors = []
    for _ in range(TURNS):
        start = time.perf_counter()
        errors.append(statistics.median(trainer.step() for _ in range(windows)))
        tally.stepping += time.perf_counter() - start
        tally.samples += windows * peer.DRONES * peer.STEPS
        tally.passed = errors[-1] < errors[0] / 2
        yield tally


def simulate(seed: int) -> Iterator[Tally]:
    import numpy as np

    from hyperdrone import flight

    tally, drones = Tally(), flight.Quadrotors(AIRFRAME, SIMULATED_DRONES)
    drones.reset(seed=seed)
    noise = np.random.default_rng(seed).normal(0, 0.05, (SIMULATED_STEPS, SIMULATED_DRONES, 4))
    actions = (2 * drones.airframe.hover_command - 1 + noise).astype(np.float32)
    for _ in range(TURNS):
        start = time.perf_counter()
        for action in actions:
            drones.step(action)
        tally.stepping += time.perf_counter() - start
        tally.samples += SIMULATED_STEPS * SIMULATED_DRONES
        yield tally


# By name and cores.
JOBS: dict[tuple[str, int], Job] = {
    ("JAX, any", 1): train_peer,
    ("hyperdrone, any", 1): train_any,
    ("hyperdrone, any", 2): train_any,
    (f"hyperdrone, {AIRFRAME}", 1): train_one,
    (f"hyperdrone, {AIRFRAME}", 2): train_one,
    ("flight.Quadrotors alone", 1): simulate,
}

_turns: Iterator[Tally]  # a worker process's job


def _begin(job: Job, cores: int, seed: int) -> None:
    global _turns
    machine.confine(cores)
    _turns = job(seed)


def _take_turn() -> Tally:
    return next(_turns)


def measure(seed: int) -> dict[tuple[str, int], Tally]:
    spawn, tallies = multiprocessing.get_context("spawn"), {}
    with ExitStack() as stack:
        workers = {
            key: stack.enter_context(ProcessPoolExecutor(1, spawn, _begin, (job, key[1], seed)))
            for key, job in JOBS.items()
        }
        for _ in range(TURNS):
            for key, worker in workers.items():
                tallies[key] = worker.submit(_take_turn).result()
                time.sleep(PAUSE_SECONDS)
    return tallies


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.flight", description="Time the flight trainer beside JAX."
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for both (default 0)")
    args = parser.parse_args()
    if not 0 <= args.seed < 2**32:
        parser.error("--seed must be from 0 to 2³² - 1")
    cpus = prepare(parser, 2, PACKAGES)

    import hyperdrone as hd

    print(f"Processor: {machine.processor()}")
    print(f"Cores:     up to {describe_cores(2, cpus)}")
    print(f"Kernels:   {hd.cpu_level()}")
    print(f"Versions:  {', '.join(f'{package} {version(package)}' for package in PACKAGES)}\n", flush=True)
    judge(measure(args.seed))


def judge(tallies: dict[tuple[str, int], Tally]) -> None:
    """Print the comparison, and exit with 1 if a target was missed."""
    from . import report

    rows = [["job", "cores", "samples", "samples a second", "whole time"]]
    for (name, cores), tally in tallies.items():
        rows.append([name, str(cores), f"{tally.samples:,}", f"{tally.speed:,.0f}", f"{tally.seconds:.1f} s"])
    print(report.markdown(rows), end="\n\n")

    peer, one, two = tallies["JAX, any", 1], tallies["hyperdrone, any", 1], tallies["hyperdrone, any", 2]
    speed, share, gain = one.speed / peer.speed, one.seconds / peer.seconds, one.seconds / two.seconds
    failed = "; ".join(dict.fromkeys(name for (name, _), tally in tallies.items() if not tally.passed))
    conclude(
        {
            f"{speed:.2f}× JAX's samples a second; target {SPEED_TARGET}×": speed >= SPEED_TARGET,
            f"{share:.2f} of JAX's whole time; target {TIME_TARGET:.2f}": share <= TIME_TARGET,
            f"two cores are {gain:.2f}× as fast as one; target {TWO_CORE_TARGET}×": gain >= TWO_CORE_TARGET,
            "every policy learned to fly" + (f"; these did not: {failed}" if failed else ""): not failed,
        }
    )


if __name__ == "__main__":
    main()
