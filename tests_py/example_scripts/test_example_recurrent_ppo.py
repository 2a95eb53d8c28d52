"""Runs the recurrent PPO example briefly, and checks how it treats the ends of episodes and rollouts."""

import re
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
from examples import recurrent_ppo as example
from support import assert_close, normal

import hyperdrone as hd


def test_memory_wins_clearly(tmp_path):
    command = [sys.executable, example.__file__, "--out", tmp_path, "--steps", "50000"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    with_memory, without = map(float, re.search(r"(\S+) with memory, (\S+) without", result.stdout).groups())
    assert with_memory > without + 400
    assert hd.load(tmp_path / "agent.safetensors").recurrent


@pytest.mark.parametrize("memory", [True, False])
def test_only_the_agent_with_memory_depends_on_the_past(memory):
    agent, x = example.make_agent(memory, seed=0), normal(3, 5, example.VISIBLE)
    assert np.allclose(agent(x)[-1], agent(x[-1:])[0], atol=1e-6) != memory
    assert np.ptp(agent(x)[-1, :, 0]) > 1e-4


@pytest.mark.parametrize("memory", [True, False])
def test_a_replay_repeats_the_rollout_across_episodes(memory):
    agent = example.make_agent(memory, seed=0)
    agent.parameters["2.1.values"] = -100  # no noise, so an action is the mean
    rollouts = list(islice(example.rollouts(agent, example.make_envs(example.ENVS), seed=0), 7))
    for rollout in rollouts:
        outputs = agent.evaluate(rollout.observations, reset=rollout.first, state=rollout.start)
        assert_close(outputs[:-1, :, 0], rollout.actions, "float32")

    # Pendulum times out after 200 actions, and only Gymnasium's ignored step has no reward.
    first = np.concatenate([rollout.first[:-1] for rollout in rollouts])
    last = np.concatenate([rollout.last[:-1] for rollout in rollouts])
    assert np.flatnonzero(first[:, 0]).tolist() == [0, 201]
    assert np.flatnonzero(last[:, 0]).tolist() == [200]
    np.testing.assert_array_equal(np.concatenate([rollout.rewards for rollout in rollouts]) == 0, last)


def test_a_time_limit_bootstraps_and_a_termination_does_not(monkeypatch):
    # An advantage is then the discounted return less the value.
    monkeypatch.setattr(example, "GAE_LAMBDA", 1.0)
    rewards, values = normal(example.HORIZON, 2), normal(example.HORIZON + 1, 2)
    last, terminated = np.zeros(values.shape, bool), np.zeros(rewards.shape, bool)
    last[5], terminated[4, 1] = True, True
    rollout = example.Rollout(None, None, None, last, None, rewards, terminated)
    returns = example.advantages(rollout, values) + values[:-1]

    def discounted(*terms):
        return np.polynomial.polynomial.polyval(example.DISCOUNT, np.array(terms))

    assert_close(returns[0], discounted(*rewards[:5], values[5] * [1, 0]), "float32")
    assert_close(returns[6], discounted(*rewards[6:], values[-1]), "float32")
