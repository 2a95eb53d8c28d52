"""Runs a job in turns with its peer, and judges the outcome."""

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import our_agents, ours
from .command import PAUSE_SECONDS
from .peers import with_rltools
from .report import markdown
from .rl_workloads import Contest, Job
from .scoring import Run, mean_return

EPISODES = 20
LEARNED = -400.0  # a random policy gets about -1,200, and a good one -150
TRIAL_STEPS = 300  # in each short run that chooses torch's threads


@dataclass(frozen=True)
class Outcome:
    name: str
    target: float
    peer: str
    own_runs: list[Run]
    peer_runs: list[Run]

    @property
    def ratio(self) -> float:
        return middle(self.peer_runs).seconds / middle(self.own_runs).seconds

    @property
    def verdict(self) -> str:
        if not middle(self.own_runs).mean_return > LEARNED:
            return "missed: we did not learn"
        if not middle(self.peer_runs).mean_return > LEARNED:
            return "not judged: the peer did not learn"
        return "met" if self.ratio >= self.target else "missed"

    def details(self) -> str:
        """Show every run's time and return."""
        lines = [
            f"  {library}: {', '.join(f'{run.seconds:.2f} s ({run.mean_return:.0f})' for run in runs)}"
            for library, runs in ((ours.LIBRARY, self.own_runs), (self.peer, self.peer_runs))
        ]
        return "\n".join([self.name, *lines])


def middle(runs: Sequence[Run]) -> Run:
    return Run(median(run.seconds for run in runs), median(run.mean_return for run in runs))


def table(outcomes: Sequence[Outcome]) -> str:
    rows = [["job", "our time", "our return", "peer", "its time", "its return", "ratio", "target"]]
    for outcome in outcomes:
        own, peer = (
            [f"{run.seconds:.2f} s", f"{run.mean_return:.0f}"]
            for run in (middle(outcome.own_runs), middle(outcome.peer_runs))
        )
        verdict = f"{outcome.target:g}× {outcome.verdict}"
        rows.append([outcome.name, *own, outcome.peer, *peer, f"{outcome.ratio:.2f}×", verdict])
    return markdown(rows)


def measure(name: str, contest: Contest, seeds: Sequence[int], cores: int) -> Outcome:
    own: list[Run] = []

    def our_turn(seed: int) -> None:
        time.sleep(PAUSE_SECONDS)
        own.append(our_agents.run(contest.job, seed, EPISODES, in_go=contest.peer == "rltools"))
        time.sleep(PAUSE_SECONDS)

    beside = beside_rltools if contest.peer == "rltools" else beside_sb3
    library, runs = beside(contest.job, seeds, cores, our_turn)
    return Outcome(name, contest.target, library, own, runs)


def beside_rltools(
    job: Job, seeds: Sequence[int], cores: int, our_turn: Callable[[int], None]
) -> tuple[str, list[Run]]:
    """Alternate whole runs, and return those with OpenBLAS's best number of threads."""
    runs: dict[int, list[Run]] = {threads: [] for threads in sorted({1, cores})}
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "agent")
        with_rltools.build(job, program)
        for seed in seeds:
            our_turn(seed)
            for threads, results in runs.items():
                results.append(with_rltools.run(program, job, seed, EPISODES, threads))
    return with_rltools.LIBRARY, min(runs.values(), key=lambda results: middle(results).seconds)


def beside_sb3(
    job: Job, seeds: Sequence[int], cores: int, our_turn: Callable[[int], None]
) -> tuple[str, list[Run]]:
    """Spread our runs over the peer's one long run, so that a drift in speed hits both alike."""
    from .peers import with_sb3  # here, since the other jobs need no torch

    def trial(threads: int) -> float:
        with_sb3.configure(threads)
        start = time.perf_counter()
        with_sb3.agent(job, seeds[0]).learn(TRIAL_STEPS)
        return time.perf_counter() - start

    # The first trials also let torch finish its lazy imports.
    with_sb3.configure(min([*sorted({1, cores})] * 3, key=trial))
    due = [(job.steps * (i + 0.5) / len(seeds), seed) for i, seed in enumerate(seeds)]
    paused = 0.0

    def pause(*_: object) -> bool:
        nonlocal paused
        while due and agent.num_timesteps >= due[0][0]:
            since = time.perf_counter()
            our_turn(due.pop(0)[1])
            paused += time.perf_counter() - since
        return True

    start = time.perf_counter()
    agent = with_sb3.agent(job, seeds[0])
    agent.learn(job.steps, pause)
    seconds = time.perf_counter() - start - paused
    return with_sb3.LIBRARY, [Run(seconds, mean_return(with_sb3.policy(agent), job.environment, EPISODES))]
