"""An agent begins new episodes if something else has moved its environment, and only then."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from rl_envs import MODES, SMALL, Walk, assert_same_policy, learn, vector

from hyperdrone import rl

# Each with the length of its episodes.
KINDS = {
    "bare": (lambda: Walk(length=40), 40),
    "made": (lambda: gym.make("Pendulum-v1", max_episode_steps=40), 40),
    "vector": (lambda: vector(lambda: Walk(length=40), 1, MODES[0]), 40),
    "go": (rl.Pendulum, 200),
    "wrapped": (lambda: gym.wrappers.vector.ClipReward(rl.Pendulum(), -9, 9), 200),
}
MOVES = {
    "step": lambda env: env.step(np.zeros(env.action_space.shape, "f")),
    "reset": lambda env: env.reset(seed=0),
    "learn": lambda env: learn(SMALL["ppo"](env), 55, eval_every=0),
    "evaluate": lambda env: SMALL["ppo"](env.make()).evaluate(1, env=env),
}


def episodes(agent):
    return [(row["steps"], row["length"]) for row in agent.history if row["episodes"]]


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_move_between_two_calls_begins_a_new_episode(kind, move):
    make, length = KINDS[kind]
    env = make()
    env.make = make
    env.reset(seed=0)
    agent = learn(SMALL["ppo"](env, rollout=10), 30, eval_every=0)
    MOVES[move](env)
    assert episodes(learn(agent, length, eval_every=0)) == [(30 + length, length)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_move_in_the_callback_does_too(kind):
    make, length = KINDS[kind]
    agent = SMALL["ppo"](env := make(), rollout=10)
    learn(agent, 30 + length, eval_every=0, callback=lambda a: a.steps != 30 or env.reset())
    assert episodes(agent) == [(30 + length, length)]


def test_a_save_after_a_move_resumes_as_the_agent_goes_on(tmp_path):
    agent = learn(SMALL["sac"](env := rl.Pendulum()), 60)
    env.reset(seed=0)
    agent.save(tmp_path / "agent.zip")
    resumed = learn(rl.SAC.load(tmp_path / "agent.zip"), 200)
    assert episodes(resumed) == [(260, 200)]
    assert_same_policy(resumed.policy, learn(agent, 200).policy)


def test_the_same_seed_from_outside_does_not_repeat_the_agents_episodes():
    agent = SMALL["ppo"](env := Walk(), rollout=5)
    learn(agent, 15, callback=lambda _: env.reset(seed=0))
    assert len(set(env.seeds) - {0}) == 3


@pytest.mark.parametrize("kind", ["bare", "made", "vector"])
def test_copies_and_new_attributes_leave_the_run_alone(kind):
    make = KINDS[kind][0]
    agent = learn(SMALL["ppo"](env := make()), 60)
    env.unwrapped.difficulty = 2
    assert "step" not in vars(copy.copy(env.unwrapped))
    MOVES["step"](copy.deepcopy(env))
    if kind != "vector":
        assert b"hyperdrone" not in pickle.dumps(env)
    assert_same_policy(learn(agent, 140).policy, learn(SMALL["ppo"](make()), 200).policy)


def test_a_move_of_an_environment_inside_a_vector_is_noticed_after_a_copy():
    agent = learn(SMALL["ppo"](env := KINDS["vector"][0](), rollout=10), 30)
    copy.deepcopy(env)
    MOVES["step"](env.envs[0])
    assert episodes(learn(agent, 40)) == [(70, 40)]
