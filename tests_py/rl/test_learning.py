"""With default settings, the exported C of each agent solves Gymnasium's tasks."""

import gymnasium as gym
import numpy as np
import pytest
from exported import Exported

from hyperdrone import rl

EPISODES = 20


def episode_return(env, firmware, seed):
    observation, _ = env.reset(seed=seed)
    total, ended = 0.0, False
    while not ended:
        status, action = firmware.step(observation)
        assert status == 0
        action = action.astype(env.action_space.dtype).reshape(env.action_space.shape)
        assert action in env.action_space
        observation, reward, terminated, truncated, _ = env.step(action[()])
        total, ended = total + reward, terminated or truncated
    return total


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("algorithm", "task", "steps", "least"),
    [
        (rl.SAC, "Pendulum-v1", 20_000, -200),
        (rl.TD3, "Pendulum-v1", 20_000, -200),
        (rl.PPO, "Pendulum-v1", 400_000, -250),
        (rl.PPO, "CartPole-v1", 100_000, 475),
        (rl.PPO, "Acrobot-v1", 200_000, -110),
    ],
)
def test_the_exported_policy_reaches_its_return(tmp_path, algorithm, task, steps, least, seed):
    agent = algorithm(task, seed=seed).learn(steps, progress=False)
    env, firmware = gym.make(task), Exported(agent.policy, tmp_path, quiet=True)
    mean = np.mean([episode_return(env, firmware, 1000 + episode) for episode in range(EPISODES)])
    print(f"{algorithm.__name__} on {task}, seed {seed}: {mean:.1f}")
    assert mean >= least
