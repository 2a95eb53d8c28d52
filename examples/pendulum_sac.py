"""Train Soft Actor-Critic on Gymnasium's Pendulum, evaluate the actor, and save it.

python examples/pendulum_sac.py [--out DIR] [--seed N] [--steps N]
"""

import argparse
import itertools
import math
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from tqdm import trange

import hyperdrone as hd
from hyperdrone import nn

Array = NDArray[np.floating]

OBSERVATIONS, ACTIONS = 3, 1
MAX_TORQUE = 2.0  # the actor's outputs lie in ±1
STEPS = 20_000
RANDOM_STEPS = 100  # before learning starts
HIDDEN = (64, 64)
BATCH = 100
LEARNING_RATE = 1e-3
DISCOUNT = 0.99
POLYAK = 0.995
INITIAL_ALPHA = 0.5
TARGET_ENTROPY = -ACTIONS
EPISODES = 100
MIN_RETURN = -200.0

MEAN = np.full(BATCH, 1 / BATCH, np.float32)  # the weights of a mean over the batch, and so its gradient
THROUGH_LOWER = -np.eye(2, dtype=np.float32) / BATCH  # row i: the gradient of -mean(min Q) if Qᵢ is lower


class Critics:
    """Two estimates of the value of [observation | action], and a slowly following copy of both."""

    def __init__(self, seed: int) -> None:
        both = nn.Parallel(nn.MLP(1, HIDDEN), nn.MLP(1, HIDDEN))  # one model, so one call for both
        self.model = hd.Model(both, (OBSERVATIONS + ACTIONS,), seed=seed)
        self.target = self.model.to(capability="forward")
        self.optimizer = hd.optim.Adam(self.model, lr=LEARNING_RATE)

    def update(self, inputs: Array, values: Array) -> None:
        self.model.zero_gradient()
        _, gradient = hd.losses.mse(self.model.forward(inputs), values)
        self.model.backward(gradient)
        self.optimizer.step()
        self.target.polyak_update(self.model, POLYAK)


class Temperature:
    """The price α of the actor's entropy. Learning its logarithm keeps it positive."""

    def __init__(self) -> None:
        model = hd.Model(nn.LearnedVector(1, math.log(INITIAL_ALPHA)), (1,))
        self.log_alpha, self.gradient = model.parameters["values"], model.gradients["values"]  # views
        self.optimizer = hd.optim.Adam(model, lr=LEARNING_RATE)

    def update(self, entropy: float) -> None:
        self.gradient[0] = entropy - TARGET_ENTROPY
        self.optimizer.step()


class Agent:
    """An actor π, twin critics Q₁ and Q₂, and a temperature."""

    def __init__(self, rng: np.random.Generator) -> None:
        seeds = rng.integers(2**32, size=2).tolist()
        layers = nn.Sequential(nn.MLP(2 * ACTIONS, HIDDEN), nn.SampleAndSquash())
        self.actor = hd.Model(layers, (OBSERVATIONS,), seed=seeds[0])
        self.optimizer = hd.optim.Adam(self.actor, lr=LEARNING_RATE)
        self.critics = Critics(seeds[1])
        self.temperature = Temperature()

    def update(self, observation: Array, inputs: Array, reward: Array, next_observation: Array) -> None:
        """Learn from a batch, whose inputs are [observation | action]."""
        alpha = math.exp(self.temperature.log_alpha[0])

        # Move both critics towards r + γ·(min Q(s', a') - α·log π(a' | s')).
        q = self.critics.target(np.concatenate((next_observation, self.actor.forward(next_observation)), 1))
        value = np.minimum(q[:, 0], q[:, 1]) - alpha * self.actor.log_prob()
        value = reward + DISCOUNT * value  # Pendulum's episodes only time out, so no state is terminal
        self.critics.update(inputs, value.repeat(2).reshape(BATCH, 2))

        # Lower the mean of α·log π(a | s) - min Q(s, a). A row's gradient flows through its lower critic.
        q = self.critics.model.forward(np.concatenate((observation, self.actor.forward(observation)), 1))
        self.temperature.update(entropy=-float(self.actor.log_prob().dot(MEAN)))
        d_inputs = self.critics.model.backward_input(THROUGH_LOWER.take(q.argmin(1), 0))
        self.actor.zero_gradient()
        self.actor.backward(d_inputs[:, OBSERVATIONS:].copy(), d_log_prob=alpha * MEAN)
        self.optimizer.step()


def train(steps: int, seed: int) -> hd.Model:
    """Run SAC with one update for each step of the environment, and return the actor."""
    rng = np.random.default_rng(seed)
    agent = Agent(rng)
    # The replay buffer holds the whole run, already in the layouts that the models take.
    observations, next_observations = np.empty((2, steps, OBSERVATIONS), np.float32)
    inputs, rewards = np.empty((steps, OBSERVATIONS + ACTIONS), np.float32), np.empty(steps, np.float32)
    buffer = observations, inputs, rewards, next_observations

    env = gym.make("Pendulum-v1")
    observation, _ = env.reset(seed=seed)
    for step, rows in zip(trange(steps, desc="Training", unit="step"), batches(rng), strict=False):
        learning = step >= RANDOM_STEPS
        action = agent.actor(observation, mode="rollout") if learning else rng.uniform(-1, 1, ACTIONS)
        observations[step] = inputs[step, :OBSERVATIONS] = observation
        inputs[step, OBSERVATIONS:] = action
        observation, reward, _, timed_out, _ = env.step(MAX_TORQUE * action)
        rewards[step], next_observations[step] = reward, observation
        if timed_out:
            observation, _ = env.reset()
        if learning:
            agent.update(*[column.take(rows, 0) for column in buffer])
    return agent.actor


def batches(rng: np.random.Generator) -> Iterator[NDArray[np.int64]]:
    """Yield, for each step, the rows of a batch among the steps so far. Drawing many at once is quicker."""
    for first in itertools.count(1, 1000):
        yield from rng.integers(np.arange(first, first + 1000)[:, None], size=(1000, BATCH))


def evaluate(policy: Callable[[Array], Array]) -> float:
    """Return the mean return of a policy whose actions lie in ±1."""
    envs = gym.make_vec("Pendulum-v1", EPISODES, vectorization_mode="sync")
    observation, _ = envs.reset(seed=1_000_000)  # the same episodes for every training seed
    total = 0.0
    while True:
        observation, reward, _, timed_out, _ = envs.step(MAX_TORQUE * policy(observation))
        total += float(reward.sum())
        if timed_out.all():
            return total / EPISODES


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Train SAC on Pendulum.", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--out", type=Path, default="build/pendulum_sac", metavar="DIR", help="where to save")
    parser.add_argument("--seed", type=int, default=0, help="decides the whole run")
    parser.add_argument("--steps", type=int, default=STEPS, help="steps of the environment")
    parser.add_argument("--min-return", type=float, default=MIN_RETURN, help="the mean return to exceed")
    args = parser.parse_args()
    if args.steps < 1 or args.seed < 0:
        parser.error("--steps must be positive, and --seed must not be negative")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"error: cannot make the folder {args.out}: {error.strerror}")

    start = time.perf_counter()
    actor = train(args.steps, args.seed)
    print(f"Trained for {args.steps:,} steps in {time.perf_counter() - start:.1f} s")
    mean_return = evaluate(actor)
    print(f"Mean return over {EPISODES} episodes: {mean_return:.1f}")
    actor.save(args.out / "policy.safetensors")
    print(f"Saved {args.out / 'policy.safetensors'}")
    if not mean_return > args.min_return:
        sys.exit(f"error: the mean return, {mean_return:.1f}, is not above {args.min_return:g}")


if __name__ == "__main__":
    main()
