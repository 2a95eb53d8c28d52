"""Train Soft Actor-Critic on Gymnasium's Pendulum, export the actor as C, and check the C.

python examples/pendulum_sac.py [--out DIR] [--seed N] [--steps N]
"""

import argparse
import math
import shutil
import subprocess
import sys
import time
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
HIDDEN = (64, 64)
BATCH = 100
LEARNING_RATE = 1e-3
DISCOUNT = 0.99
POLYAK = 0.995
TARGET_ENTROPY = -ACTIONS
EPISODES = 100
TOLERANCE = 1e-4  # C and Python round their float32 sums in different orders

# Calls the export as firmware would, with standard input and output for sensors and motors.
C_MAIN = """\
#include <stdio.h>
#include "policy.h"

int main(void)
{
    static policy_state_t state;
    float observation[POLICY_INPUT_SIZE], action[POLICY_OUTPUT_SIZE];

    int error = policy_self_test(&state);
    policy_reset(&state);
    while (!error && fread(observation, sizeof observation, 1, stdin) == 1) {
        error = policy_step(&state, observation, action);
        if (!error) fwrite(action, sizeof action, 1, stdout);
    }
    return error;
}
"""


class Critic:
    """Estimates the value of [observation | action], and keeps a slowly following copy of itself."""

    def __init__(self, seed: int) -> None:
        self.model = hd.Model(nn.MLP(1, HIDDEN), (OBSERVATIONS + ACTIONS,), seed=seed)
        self.target = self.model.to(capability="forward")
        self.optimizer = hd.optim.Adam(self.model, lr=LEARNING_RATE)

    def update(self, inputs: Array, values: Array) -> None:
        self.model.zero_gradient()
        _, gradient = hd.losses.mse(self.model.forward(inputs), values)
        self.model.backward(gradient)
        self.optimizer.step()
        self.target.polyak_update(self.model, POLYAK)


class Agent:
    """An actor π, twin critics Q₁ and Q₂, and a temperature α that prices the actor's entropy."""

    def __init__(self, rng: np.random.Generator) -> None:
        seeds = rng.integers(2**32, size=3).tolist()
        layers = nn.Sequential(nn.MLP(2 * ACTIONS, HIDDEN), nn.SampleAndSquash())
        self.actor = hd.Model(layers, (OBSERVATIONS,), seed=seeds[0])
        self.optimizer = hd.optim.Adam(self.actor, lr=LEARNING_RATE)
        self.q1, self.q2 = Critic(seeds[1]), Critic(seeds[2])
        self.alpha = 0.5

    def update_critics(self, inputs: Array, reward: Array, next_observation: Array) -> None:
        """Move both critics towards r + γ·(min Q(s', a') - α·log π(a' | s'))."""
        next_inputs = np.concatenate((next_observation, self.actor.forward(next_observation)), axis=1)
        value = np.minimum(self.q1.target(next_inputs), self.q2.target(next_inputs))
        value -= self.alpha * self.actor.log_prob()[:, None]
        # Pendulum's episodes only time out, so no state is terminal.
        value = reward + DISCOUNT * value
        self.q1.update(inputs, value)
        self.q2.update(inputs, value)

    def update_actor(self, observation: Array) -> None:
        """Lower the mean of α·log π(a | s) - min Q(s, a), then steer α towards the target entropy."""
        inputs = np.concatenate((observation, self.actor.forward(observation)), axis=1)
        entropy = -float(self.actor.log_prob().sum()) / BATCH

        # In each row, the gradient flows through the lower critic only.
        d_q = np.float32(-1 / BATCH)
        d_q1 = d_q * (self.q1.model.forward(inputs) < self.q2.model.forward(inputs))
        d_inputs = self.q1.model.backward_input(d_q1) + self.q2.model.backward_input(d_q - d_q1)

        self.actor.zero_gradient()
        d_log_prob = np.full(BATCH, self.alpha / BATCH, np.float32)
        self.actor.backward(d_inputs[:, OBSERVATIONS:], d_log_prob=d_log_prob)
        self.optimizer.step()

        # A gradient step on log α, which keeps α positive.
        self.alpha *= math.exp(LEARNING_RATE * (TARGET_ENTROPY - entropy))


def train(steps: int, seed: int) -> hd.Model:
    """Run SAC with one update for each step of the environment, and return the actor."""
    rng = np.random.default_rng(seed)
    agent = Agent(rng)
    # The replay buffer holds the whole run, already in the layout that the critics take.
    inputs = np.empty((steps, OBSERVATIONS + ACTIONS), np.float32)
    rewards = np.empty((steps, 1), np.float32)
    next_observations = np.empty((steps, OBSERVATIONS), np.float32)

    env = gym.make("Pendulum-v1")
    observation, _ = env.reset(seed=seed)
    episode_return = 0.0
    progress = trange(steps, desc="Training", unit="step")
    for step in progress:
        action = agent.actor.evaluate(observation, mode="rollout")
        inputs[step, :OBSERVATIONS], inputs[step, OBSERVATIONS:] = observation, action
        observation, reward, _, timed_out, _ = env.step(MAX_TORQUE * action)
        rewards[step], next_observations[step] = reward, observation

        episode_return += float(reward)
        if timed_out:
            progress.set_postfix_str(f"return {episode_return:5.0f}", refresh=False)
            observation, _ = env.reset()
            episode_return = 0.0

        if step >= BATCH:
            rows = rng.integers(step + 1, size=BATCH)
            batch = inputs.take(rows, axis=0)
            agent.update_critics(batch, rewards.take(rows, axis=0), next_observations.take(rows, axis=0))
            agent.update_actor(batch[:, :OBSERVATIONS])
    return agent.actor


def evaluate(actor: hd.Model) -> tuple[float, Array]:
    """Return the deterministic actor's mean return, and every observation that it met."""
    envs = gym.make_vec("Pendulum-v1", EPISODES, vectorization_mode="sync")
    observation, _ = envs.reset(seed=1_000_000)  # the same episodes for every training seed
    observations, total = [], 0.0
    while True:
        observations.append(observation)
        observation, reward, _, timed_out, _ = envs.step(MAX_TORQUE * actor.evaluate(observation))
        total += reward.sum()
        if timed_out.all():
            return total / EPISODES, np.concatenate(observations)


def run_c(folder: Path, observations: Array) -> Array:
    """Compile the export in `folder`, run its self-test, and return its actions."""
    source, program = folder / "check.c", folder / "check"
    source.write_text(C_MAIN)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-O2", f"-I{folder / 'src'}"]
    if subprocess.run(["cc", *flags, source, *folder.glob("src/*.c"), "-lm", "-o", program]).returncode:
        sys.exit("error: the exported C did not compile")
    result = subprocess.run([program], input=observations.tobytes(), stdout=subprocess.PIPE)
    if result.returncode:
        sys.exit(f"error: the exported C failed with code {result.returncode}; see {folder}/src/policy.h")
    return np.frombuffer(result.stdout, np.float32).reshape(len(observations), ACTIONS)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Train SAC on Pendulum, export the actor as C, and check the C.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--out", type=Path, default="build/pendulum", metavar="DIR", help="where to write")
    parser.add_argument("--seed", type=int, default=0, help="decides the whole run")
    parser.add_argument("--steps", type=int, default=20_000, help="steps of the environment")
    parser.add_argument("--min-return", type=float, default=-200.0, help="the mean return to exceed")
    args = parser.parse_args()
    if args.steps < 1 or args.seed < 0:
        parser.error("--steps must be positive, and --seed must not be negative")
    if shutil.which("cc") is None:
        sys.exit("error: no C compiler named cc is on the PATH; install gcc or clang")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"error: cannot make the folder {args.out}: {error.strerror}")

    start = time.perf_counter()
    actor = train(args.steps, args.seed)
    print(f"Trained for {args.steps:,} steps in {time.perf_counter() - start:.1f} s")

    mean_return, observations = evaluate(actor)
    print(f"Mean return over {EPISODES} episodes: {mean_return:.1f}")

    actor.save(args.out / "policy.safetensors")
    print(f"Saved {args.out / 'policy.safetensors'}")
    hd.export_esp32(actor, args.out, name="policy", target="esp32")

    difference = np.abs(run_c(args.out.resolve(), observations) - actor.evaluate(observations)).max()
    if not difference <= TOLERANCE:
        sys.exit(f"error: the C differs from Python by {difference:.1e}, more than {TOLERANCE:.0e}")
    print("The C passes its self-test")
    print(f"The C agrees with Python within {difference:.1e} on {len(observations):,} observations")
    if not mean_return > args.min_return:
        sys.exit(f"error: the mean return, {mean_return:.1f}, is not above {args.min_return:g}")


if __name__ == "__main__":
    main()
