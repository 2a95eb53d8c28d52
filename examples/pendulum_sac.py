"""Train Soft Actor-Critic on Gymnasium's Pendulum, evaluate the policy, and save it.

python examples/pendulum_sac.py [--out DIR] [--seed N] [--steps N]
"""

import argparse
import sys
import time
from pathlib import Path

from hyperdrone import rl

EPISODES = 100


def run(steps: int, seed: int, path: Path) -> float:
    start = time.perf_counter()
    agent = rl.SAC("Pendulum-v1", seed=seed).learn(steps)
    print(f"Trained for {steps:,} steps in {time.perf_counter() - start:.1f} s")
    mean_return = float(agent.evaluate(EPISODES).mean())
    print(f"Mean return over {EPISODES} episodes: {mean_return:.1f}")
    agent.policy.save(path)
    print(f"Saved {path}, whose output is the torque")
    return mean_return


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Train SAC on Pendulum.", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--out", type=Path, default="build/pendulum_sac", metavar="DIR", help="where to save")
    parser.add_argument("--seed", type=int, default=0, help="the random seed")
    parser.add_argument("--steps", type=int, default=20_000, help="steps of the environment")
    parser.add_argument("--min-return", type=float, default=-200, help="the mean return to exceed")
    args = parser.parse_args()
    if args.steps < 1 or not 0 <= args.seed < 2**64:
        parser.error("--steps must be positive, and --seed from 0 to 2⁶⁴ - 1")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"error: cannot make the folder {args.out}: {error.strerror}")

    mean_return = run(args.steps, args.seed, args.out / "policy.safetensors")
    if not mean_return > args.min_return:
        sys.exit(f"error: the mean return, {mean_return:.1f}, is not above {args.min_return:g}")


if __name__ == "__main__":
    main()
