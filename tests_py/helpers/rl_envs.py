"""Small environments whose right answers are known, and comparisons of agents."""

import functools

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from support import assert_all_same

from hyperdrone import rl

MODES = list(gym.vector.AutoresetMode)
# Agents that update early and cheaply.
SMALL = {
    "ppo": functools.partial(rl.PPO, hidden=(8,), rollout=50, epochs=2, batch_size=50),
    "sac": functools.partial(rl.SAC, hidden=(8,), warmup=50, batch_size=16, buffer_size=900),
    "td3": functools.partial(rl.TD3, hidden=(8,), warmup=50, batch_size=16, buffer_size=900),
}


def learn(agent, steps, **options):
    return agent.learn(steps, progress=False, **options)


def assert_same_policy(a, b):
    assert_all_same(a.state_dict(), b.state_dict())


def timeless(history):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in history]


def vector(make, n, mode):
    return gym.vector.SyncVectorEnv([make] * n, autoreset_mode=mode)


class Walk(gym.Env):
    """Random observations and rewards. `change(env, result)` may replace what a step returns."""

    def __init__(self, observations=None, actions=None, change=None, length=7):
        self.observation_space = Box(-1, 1, (3,)) if observations is None else observations
        self.action_space = Box(-1, 1, (2,)) if actions is None else actions
        self.change, self.length = change, length
        self.steps, self.actions, self.seeds = 0, [], []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.seeds.append(seed)
            self.observation_space.seed(seed)
        self.age = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps, self.age = self.steps + 1, self.age + 1
        self.actions.append(action)
        result = self.observation_space.sample(), self.np_random.normal(), False, self.age == self.length, {}
        return result if self.change is None else self.change(self, result)


class Fork(gym.Env):
    """Episodes start at a fork, in a pit, or at a spring, which pays 1 a step until a time limit.

    At the fork, a negative action takes 1 and terminates. A positive one pays nothing and ends the episode at
    the spring, which is worth more than 1 only if that end bootstraps from the observation that it reached.
    Because of the pit, an agent that bootstraps from the next episode's start chooses the 1 too.
    """

    observation_space, action_space = Box(0, 1, (3,)), Box(-1, 1, (1,))
    FORK, SPRING, PIT = np.eye(3, dtype=np.float32)

    def __init__(self, terminates):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.age = self.np_random.choice([0, 0, 0, 1, 2]), 0
        return np.eye(3, dtype=np.float32)[self.place], {}

    def step(self, action):
        self.age += 1
        if self.place == 1:
            return self.SPRING, 1.0, False, self.age == 10, {}
        if self.place == 2:
            return self.PIT, -10.0, True, False, {}
        if action[0] < 0:
            return self.SPRING, 1.0, True, False, {}
        return self.SPRING, 0.0, self.terminates, not self.terminates, {}


class Cue(gym.Env):
    """Shows a side at first, and pays 1 for naming it at the last step. With one step, it needs no memory."""

    action_space = Discrete(2, start=5)

    def __init__(self, steps=1, image=False):
        self.steps, self.image = steps, image
        parts = {"cue": Box(0, 255, (12, 12, 1), np.uint8) if image else Box(-1, 1, (1,))}
        self.observation_space = Dict(parts | {"secret": Dict(side=Box(0, 1, ()), age=Box(0, 99, (1,)))})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.age = int(self.np_random.integers(2)), 0
        return self.observe(), {}

    def observe(self):
        if self.image:
            cue = np.zeros((12, 12, 1), np.uint8)
            cue[:, 6 * self.side :][:, :6] = 255
        else:
            cue = np.float32([(2 * self.side - 1) * (self.age == 0)])
        return {"cue": cue, "secret": {"side": np.array(self.side, "f"), "age": np.float32([self.age])}}

    def step(self, action):
        assert self.action_space.contains(action)
        self.age += 1
        last = self.age == self.steps
        return self.observe(), float(last and action == 5 + self.side), last, False, {}
