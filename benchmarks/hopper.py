"""Compares PPO's and SAC's returns on MuJoCo's Hopper with Stable-Baselines3's, at equal steps and settings.

python -m benchmarks.hopper [ppo] [sac] [--seeds N] [--library NAME] [--out FOLDER]. Each run's result is kept
in the folder, so an interrupted comparison resumes. Delete a library's files after changing its code.
"""

import argparse
import json
import statistics
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from .command import require
from .report import markdown
from .rl_workloads import Job

TARGET = 0.9
CHECKPOINTS = 5  # evenly spaced in a run's last fifth, since one policy's return on Hopper is mostly luck
EPISODES = 10
LIBRARIES = {"hyperdrone": ".our_agents", "sb3": ".peers.with_sb3"}

JOBS = {
    # Stable-Baselines3's defaults, with VecNormalize.
    "ppo": Job("PPO", "Hopper-v5", 200_000, dict(
        hidden=[64, 64], activation="tanh", lr=3e-4, gamma=0.99, batch_size=64, normalize=True,
        rollout=2048, epochs=10, gae_lambda=0.95, clip=0.2, entropy=0.0, max_grad_norm=0.5, log_std=0.0,
        scale_rewards=True,
    )),
    "sac": Job("SAC", "Hopper-v5", 50_000, dict(
        hidden=[64, 64], activation="relu", lr=1e-3, gamma=0.99, batch_size=256, normalize=False,
        buffer_size=50_000, warmup=1000, tau=0.005, updates=1, alpha=1.0, learn_alpha=True,
    )),
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.hopper", description="Compare returns on Hopper with Stable-Baselines3."
    )
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"from {', '.join(JOBS)} (default both)")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="runs of each library (default 3)")
    parser.add_argument("--library", choices=LIBRARIES, help="train with this one only")
    parser.add_argument(
        "--out", type=Path, default=Path("build/hopper"), help="folder of results (default build/hopper)"
    )
    args = parser.parse_args()
    if unknown := [name for name in args.jobs if name not in JOBS]:
        parser.error(f"no job is named {unknown[0]}; choose from {', '.join(JOBS)}")
    if args.seeds < 1:
        parser.error("--seeds must be positive")
    libraries = [args.library] if args.library else list(LIBRARIES)
    require(["mujoco", "imageio", *["stable_baselines3"] * ("sb3" in libraries)])
    if not run({name: JOBS[name] for name in args.jobs or JOBS}, libraries, args.out, args.seeds):
        sys.exit(1)


def run(jobs: dict[str, Job], libraries: list[str], out: Path, seeds: int = 3) -> bool:
    """Train what the folder lacks and print the comparison. Return False if a target is missed."""
    out.mkdir(parents=True, exist_ok=True)
    rows, met = [["job", "steps", *LIBRARIES, "ratio", "target"]], True
    for name, job in jobs.items():
        cells, means = [], []
        for library in LIBRARIES:
            results = [
                result(job, library, seed, out / f"{name}-{library}-{seed}.json", library in libraries)
                for seed in range(seeds)
            ]
            returns = [value for value in results if value is not None]
            if len(returns) < seeds:
                cells.append(f"{len(returns)} of {seeds} runs")
                continue
            means.append(statistics.mean(returns))
            cells.append(f"{means[-1]:.0f} ({', '.join(f'{value:.0f}' for value in returns)})")
        verdict = ["-", "no verdict yet"]
        if len(means) == len(LIBRARIES):
            own, peer = means
            reached = own >= TARGET * peer
            met &= reached
            verdict = [f"{own / peer:.0%}", f"{TARGET:.0%} {'met' if reached else 'missed'}"]
        rows.append([name, f"{job.steps:,}", *cells, *verdict])
    print(markdown(rows))
    return met


def result(job: Job, library: str, seed: int, path: Path, train: bool) -> float | None:
    """Return a run's mean return, from its file if that holds this very job."""
    checkpoints = [job.steps - job.steps * i // (5 * CHECKPOINTS) for i in reversed(range(CHECKPOINTS))]
    asked = {"job": asdict(job), "seed": seed, "checkpoints": checkpoints, "episodes": EPISODES}
    kept = json.loads(path.read_text()) if path.exists() else {}
    if kept.get("asked") != asked:
        if not train:
            return None
        module = import_module(LIBRARIES[library], __package__)
        kept = {"asked": asked, "returns": module.returns_at(job, seed, checkpoints, EPISODES)}
        partial = path.with_suffix(".part")
        partial.write_text(json.dumps(kept, indent=1))
        partial.replace(path)
        print(f"{path}: {', '.join(f'{value:.0f}' for value in kept['returns'])}", flush=True)
    return float(statistics.mean(kept["returns"]))


if __name__ == "__main__":
    main()
