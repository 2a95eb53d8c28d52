"""Train PPO with a GRU on a Pendulum whose velocity is hidden, and compare it with an agent that forgets.

python examples/recurrent_ppo.py [--out DIR] [--seed N] [--steps N]
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym

from hyperdrone import nn, rl

EPISODES = 50


def make_env() -> gym.Env[Any, Any]:
    """Return a Pendulum that shows only cos θ and sin θ."""
    visible = gym.spaces.Box(-1, 1, (2,))
    return gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda seen: seen[:2], visible)


def train(memory: bool, steps: int, seed: int) -> rl.PPO:
    network = nn.Sequential(
        nn.ScaleShift(3.0),  # the velocity shows only in small changes between steps
        nn.GRU(32, auto_reset_after=None if memory else 1),  # 1 forgets after every step
        nn.Dense(64, "relu"),
    )
    # The agent clears the memory when an episode begins, in acting and in training alike.
    agent = rl.PPO(make_env, num_envs=32, actor=network, lr=rl.linear(5e-3, 0, steps), gamma=0.95, seed=seed)
    return agent.learn(steps)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Train PPO with and without memory on a Pendulum whose velocity is hidden.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument(
        "--out", type=Path, default="build/recurrent_ppo", metavar="DIR", help="the output folder"
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed")
    parser.add_argument("--steps", type=int, default=100_000, help="steps of the environment for each agent")
    args = parser.parse_args()
    if args.steps < 1 or not 0 <= args.seed < 2**32:
        parser.error("--steps must be positive, and --seed from 0 to 2³² - 1")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"error: cannot make the folder {args.out}: {error.strerror}")

    agent = train(True, args.steps, args.seed)
    agent.policy.save(args.out / "agent.safetensors")
    forgetful = train(False, args.steps, args.seed)
    with_memory, without = (each.evaluate(EPISODES).mean() for each in (agent, forgetful))
    print(f"Saved {args.out / 'agent.safetensors'}, whose output is the torque")
    print(f"Mean return over {EPISODES} episodes: {with_memory:.1f} with memory, {without:.1f} without")
    if not with_memory > without:
        sys.exit("error: the agent with memory did not win")


if __name__ == "__main__":
    main()
