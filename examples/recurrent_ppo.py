"""Train PPO with a GRU on a Pendulum whose velocity is hidden, and compare it with an agent that forgets.

python examples/recurrent_ppo.py [--out DIR] [--seed N] [--steps N]
"""

import argparse
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from tqdm import trange

import hyperdrone as hd
from hyperdrone import nn

Array = NDArray[Any]
Envs = gym.vector.VectorEnv[Array, Array, Array]

VISIBLE = 2  # cos θ and sin θ; the third observation is the velocity
MAX_TORQUE = 2.0
UNITS, HIDDEN = 32, (64,)
ENVS, HORIZON = 32, 32  # a rollout is [HORIZON, ENVS], and episodes run on from one into the next
EPOCHS = 10
LEARNING_RATE = 5e-3
DISCOUNT, GAE_LAMBDA = 0.95, 0.9
CLIP = 0.2
REWARD_SCALE = 0.02  # keeps the values near 1
EPISODES = 50


def make_envs(count: int) -> Envs:
    # Next-step autoreset returns an episode's last observation like any other. The step after it
    # ignores its action and returns the first observation of a new episode.
    mode = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
    return gym.make_vec("Pendulum-v1", count, vectorization_mode="sync", vector_kwargs=mode)


def make_agent(memory: bool, seed: int) -> hd.Model:
    """Return a model from observations to [mean | log-std | value]."""
    layers = nn.Sequential(
        nn.ScaleShift(3.0),  # the velocity shows only in small changes between steps
        nn.GRU(UNITS, auto_reset_after=None if memory else 1),  # forgets after every step
        nn.Parallel(nn.MLP(1, HIDDEN, output_gain=0.1), nn.LearnedVector(1), nn.MLP(1, HIDDEN)),
    )
    return hd.Model(layers, (VISIBLE,), seed=seed)


@dataclass
class Rollout:
    """Arrays are [HORIZON, ENVS, ...]. The first three also hold the step that begins the next rollout."""

    start: hd.State  # the memory before the first step
    observations: Array
    first: Array  # the observation begins an episode: the reset mask
    last: Array  # the observation ends an episode, so its action is ignored
    actions: Array
    rewards: Array
    terminated: Array  # the action ended the episode, and not through the time limit


def rollouts(agent: hd.Model, envs: Envs, seed: int) -> Iterator[Rollout]:
    """Act with the agent's current weights, and yield a rollout every HORIZON steps."""
    rng = np.random.default_rng(seed)
    state = agent.initial_state(ENVS)
    observation, _ = envs.reset(seed=seed * ENVS)
    first, last = np.ones(ENVS, bool), np.zeros(ENVS, bool)
    while True:
        start, seen, acted = state.copy(), [(observation[:, :VISIBLE], first, last)], []
        for _ in range(HORIZON):
            state.reset(first)
            mean, log_std, _ = agent.evaluate_step(observation[:, :VISIBLE], state).T
            action = mean + np.exp(log_std) * rng.standard_normal(ENVS, np.float32)
            observation, reward, terminated, timed_out, _ = envs.step(MAX_TORQUE * action[:, None])
            first, last = last, terminated | timed_out
            seen.append((observation[:, :VISIBLE], first, last))
            acted.append((action, REWARD_SCALE * reward, terminated))
        yield Rollout(
            start, *map(np.stack, zip(*seen, strict=True)), *map(np.stack, zip(*acted, strict=True))
        )


def advantages(rollout: Rollout, values: Array) -> Array:
    """Return the generalised advantage estimates, given the values of all HORIZON + 1 observations."""
    # A time limit is no end of the task, so the value of the episode's last observation still counts.
    errors = rollout.rewards + DISCOUNT * ~rollout.terminated * values[1:] - values[:-1]
    result = np.zeros_like(values)
    for t in reversed(range(HORIZON)):
        # The zero at an ignored step also keeps the next episode out of this one's sum.
        result[t] = ~rollout.last[t] * (errors[t] + DISCOUNT * GAE_LAMBDA * result[t + 1])
    return result[:-1]


def log_prob(actions: Array, outputs: Array) -> tuple[Array, Array]:
    """Return the Gaussian's log-density up to a constant, and its gradient for [mean | log-std]."""
    mean, log_std = outputs[..., 0], outputs[..., 1]
    precision = np.exp(-log_std)
    z = (actions - mean) * precision
    return -0.5 * z**2 - log_std, np.stack((z * precision, z**2 - 1), axis=-1)


def update(agent: hd.Model, optimizer: hd.optim.Adam, rollout: Rollout) -> None:
    """Take EPOCHS steps on PPO's clipped objective and the value's squared error."""
    # Each pass replays the rollout from a copy of the memory that it began with, since a pass advances it.
    old = agent.evaluate(rollout.observations, reset=rollout.first, state=rollout.start.copy())
    old_log_prob, _ = log_prob(rollout.actions, old[:-1])
    advantage = advantages(rollout, old[..., 2])
    returns = advantage[..., None] + old[:-1, :, 2:]
    valid = ~rollout.last[:-1]
    advantage = valid * (advantage - advantage[valid].mean()) / (advantage[valid].std() + 1e-8)

    observations, first = rollout.observations[:-1], rollout.first[:-1]
    for _ in range(EPOCHS):
        outputs = agent.forward(observations, reset=first, state=rollout.start.copy())
        new_log_prob, d_log_prob = log_prob(rollout.actions, outputs)
        ratio = np.exp(new_log_prob - old_log_prob)
        unclipped = np.where(advantage > 0, ratio < 1 + CLIP, ratio > 1 - CLIP)
        d_policy = (unclipped * ratio * advantage / -float(valid.sum()))[..., None] * d_log_prob
        _, d_value = hd.losses.mse(outputs[..., 2:], returns, weights=valid)
        agent.zero_gradient()
        agent.backward(np.concatenate((d_policy, d_value), axis=-1))
        optimizer.step()


def train(memory: bool, steps: int, seed: int) -> hd.Model:
    """Run PPO with a learning rate that falls to zero, and return the agent."""
    agent = make_agent(memory, seed)
    optimizer = hd.optim.Adam(agent, clip_norm=0.5)
    source = rollouts(agent, make_envs(ENVS), seed)
    count = math.ceil(steps / (HORIZON * ENVS))
    for i in trange(count, desc="With memory" if memory else "Without memory", unit="rollout"):
        optimizer.lr = LEARNING_RATE * (1 - i / count)
        update(agent, optimizer, next(source))
    return agent


def evaluate(agent: hd.Model) -> float:
    """Return the mean return without noise."""
    envs, state = make_envs(EPISODES), agent.initial_state(EPISODES)
    observation, _ = envs.reset(seed=1_000_000)  # the same episodes for every agent
    total = 0.0
    while True:
        mean = agent.evaluate_step(observation[:, :VISIBLE], state)[:, :1]
        observation, reward, _, timed_out, _ = envs.step(MAX_TORQUE * mean)
        total += float(reward.sum())
        if timed_out.all():  # Pendulum's episodes all have the same length
            return total / EPISODES


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Train PPO with and without memory on a Pendulum whose velocity is hidden.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--out", type=Path, default="build/recurrent_ppo", metavar="DIR", help="its folder")
    parser.add_argument("--seed", type=int, default=0, help="decides the whole run")
    parser.add_argument("--steps", type=int, default=100_000, help="steps of the environment for each agent")
    args = parser.parse_args()
    if args.steps < 1 or not 0 <= args.seed < 2**32:
        parser.error("--steps must be positive, and --seed from 0 to 2³² - 1")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"error: cannot make the folder {args.out}: {error.strerror}")

    agent = train(True, args.steps, args.seed)
    agent.save(args.out / "agent.safetensors")
    with_memory, without = evaluate(agent), evaluate(train(False, args.steps, args.seed))
    print(f"Saved {args.out / 'agent.safetensors'}, whose outputs are [mean | log-std | value]")
    print(f"Mean return over {EPISODES} episodes: {with_memory:.1f} with memory, {without:.1f} without")
    if not with_memory > without:
        sys.exit("error: the agent with memory did not win")


if __name__ == "__main__":
    main()
