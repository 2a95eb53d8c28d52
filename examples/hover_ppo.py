"""Proximal Policy Optimization, for hover.py.

The actor gives the action itself. Exploration is Gaussian noise around it that shrinks on a schedule, so
the model that trains is the one that flies.
"""

import math

import gymnasium as gym
import numpy as np
from quadrotor import Array
from tqdm import tqdm

import hyperdrone as hd

HORIZON = 32  # steps of each environment between updates
EPOCHS = 3
BATCH = 1024  # must divide HORIZON times the number of environments
LEARNING_RATE = 2e-3  # falls linearly to zero
FIRST_NOISE, LAST_NOISE = 0.5, 0.1
DISCOUNT = 0.99
TRACE_DECAY = 0.95  # the λ of generalised advantage estimation
CLIP = 0.2
REWARD_SCALE = 0.05  # keeps the values within a few units


class Learner:
    """Improves an actor and its critic from one stretch of experience at a time."""

    def __init__(self, actor: hd.Model, critic: hd.Model, rng: np.random.Generator) -> None:
        self.actor, self.critic, self.rng = actor, critic, rng
        self.optimizers = [hd.optim.Adam(model, clip_norm=1.0) for model in (actor, critic)]
        self.anneal(0.0)

    def anneal(self, progress: float) -> None:
        self.noise: float = FIRST_NOISE * (LAST_NOISE / FIRST_NOISE) ** progress
        for optimizer in self.optimizers:
            optimizer.lr = LEARNING_RATE * (1 - progress)

    def act(self, observation: Array) -> tuple[Array, Array]:
        """Return noisy actions and their log-probabilities, up to a constant."""
        mean = self.actor.evaluate(observation)
        z = self.rng.standard_normal(mean.shape, np.float32)
        return mean + self.noise * z, log_density(z)

    def estimate(
        self, observations: Array, rewards: Array, alive: Array, acted: Array
    ) -> tuple[Array, Array]:
        """Return the advantages and the critic's targets, [time, envs], given one more observation."""
        values = self.critic.evaluate(observations)[..., 0]
        advantages = REWARD_SCALE * rewards + DISCOUNT * alive * values[1:] - values[:-1]
        following = 0.0
        for t in reversed(range(len(rewards))):
            # The step that restarts an environment has no advantage, which also ends the episode's sum.
            advantages[t] = following = acted[t] * (advantages[t] + DISCOUNT * TRACE_DECAY * following)
        return acted * (advantages - advantages.mean()) / advantages.std(), advantages + values[:-1]

    def learn(self, *experience: Array) -> None:
        """Go through arrays [time, envs, ...], in the order that `update` takes them, in random batches."""
        columns = [array.reshape(-1, *array.shape[2:]) for array in experience]
        for _ in range(EPOCHS):
            for rows in self.rng.permutation(len(columns[0])).reshape(-1, BATCH):
                self.update(*(column.take(rows, axis=0) for column in columns))

    def update(self, x: Array, actions: Array, log_probs: Array, advantages: Array, targets: Array) -> None:
        """Take one step up the clipped objective, mean(min(ratio·A, clip(ratio)·A)), and fit the critic."""
        z = (actions - self.actor.forward(x)) / self.noise
        ratio = np.exp(log_density(z) - log_probs)
        unclipped = np.sign(advantages) * (ratio - 1) < CLIP
        d_log_prob = -(unclipped * ratio * advantages) / BATCH
        self.actor.zero_gradient()
        self.actor.backward(d_log_prob[:, None] * z / self.noise)

        _, d_value = hd.losses.mse(self.critic.forward(x), targets[:, None])
        self.critic.zero_gradient()
        self.critic.backward(d_value)
        for optimizer in self.optimizers:
            optimizer.step()


def log_density(z: Array) -> Array:
    squares: Array = np.einsum("ij,ij->i", z, z)
    return -0.5 * squares


def train(
    actor: hd.Model, critic: hd.Model, envs: gym.vector.VectorEnv[Array, Array, Array], steps: int, seed: int
) -> Array:
    """Train for at least `steps`, and return the learning curve as rows of (steps, recent mean return)."""
    learner = Learner(actor, critic, np.random.default_rng([seed, 1]))  # not the environments' stream
    episodes = gym.wrappers.vector.RecordEpisodeStatistics(envs, buffer_length=envs.num_envs)
    observation, _ = episodes.reset(seed=seed)
    ended = np.zeros(envs.num_envs, bool)
    stride, curve = HORIZON * envs.num_envs, []

    with tqdm(total=math.ceil(steps / stride) * stride, desc="Training", unit="step", unit_scale=True) as bar:
        for done in range(0, steps, stride):
            learner.anneal(done / steps)
            seen, rows = [observation], []
            for _ in range(HORIZON):
                action, log_prob = learner.act(observation)
                observation, reward, terminated, truncated, _ = episodes.step(action)
                seen.append(observation)
                rows.append((action, log_prob, reward, ~terminated, ~ended))
                ended = terminated | truncated

            observations = np.array(seen)
            actions, log_probs, rewards, alive, acted = map(np.array, zip(*rows, strict=True))
            advantages, targets = learner.estimate(observations, rewards, alive, acted)
            learner.learn(observations[:-1], actions, log_probs, advantages, targets)

            if episodes.return_queue:
                curve.append((done + stride, np.mean(episodes.return_queue)))
                bar.set_postfix_str(f"return {curve[-1][1]:3.0f}", refresh=False)
            bar.update(stride)
    return np.array(curve).reshape(-1, 2)
