"""Our agents, with every setting taken from a job."""

import time
from collections.abc import Callable, Iterable

from hyperdrone import rl

from .rl_workloads import Job
from .scoring import Run, mean_return

ALGORITHMS: dict[str, Callable[..., rl.Agent]] = {"SAC": rl.SAC, "TD3": rl.TD3, "PPO": rl.PPO}


def agent(job: Job, seed: int, in_go: bool = False) -> rl.Agent:
    algorithm = ALGORITHMS[job.algorithm]
    # No peer ends an iteration's updates early.
    settings = job.settings | ({"target_kl": 0} if job.algorithm == "PPO" else {})
    if in_go:
        return algorithm(rl.Pendulum(num_envs=job.envs), seed=seed, **settings)
    return algorithm(job.environment, num_envs=job.envs, seed=seed, **settings)


def run(job: Job, seed: int, episodes: int, in_go: bool) -> Run:
    start = time.perf_counter()
    trained = agent(job, seed, in_go).learn(job.steps, progress=False, eval_every=0)
    return Run(time.perf_counter() - start, mean_return(trained.policy, job.environment, episodes))


def returns_at(job: Job, seed: int, checkpoints: Iterable[int], episodes: int) -> list[float]:
    """Train once, and evaluate at each of those steps."""
    learner, returns = agent(job, seed), []
    for steps in sorted(checkpoints):
        learner.learn(steps - learner.steps, progress=False, eval_every=0)
        returns.append(mean_return(learner.policy, job.environment, episodes))
    return returns
