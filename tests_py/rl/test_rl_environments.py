"""What agents take as an environment, and what they make of its spaces and of its episodes' ends."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from exported import Exported
from gymnasium.spaces import Box, Dict, Discrete
from rl_envs import MODES, SMALL, Cue, Fork, Walk, assert_same_policy, learn, vector
from support import assert_close, assert_same

import hyperdrone as hd
from hyperdrone import flight, nn, rl


@pytest.mark.parametrize("terminates", [False, True])
@pytest.mark.parametrize("mode", [None, *MODES])
@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_time_limits_bootstrap_and_terminations_do_not(name, mode, terminates):
    make = functools.partial(Fork, terminates)
    settings = {"hidden": (16,), "gamma": 0.8, "lr": 0.01, "num_envs": 4}
    settings |= {"sac": {"tau": 0.1, "alpha": 0.05, "batch_size": 64}, "ppo": {"epochs": 4}}[name]
    agent = SMALL[name](make if mode is None else vector(make, 4, mode), **settings)
    action = learn(agent, 3000 if name == "ppo" else 1200, eval_every=0).policy(Fork.FORK)[0]
    assert action < -0.2 if terminates else action > 0.2


@pytest.mark.parametrize("name", SMALL)
def test_single_environments_train_as_gymnasiums_vector_of_them_does(name):
    """That checks our own loop, with its time limit, against SyncVectorEnv and TimeLimit."""
    make = functools.partial(gym.make, "Pendulum-v1", max_episode_steps=13)
    ours = learn(SMALL[name](make, num_envs=2), 200).policy
    for mode in (gym.vector.AutoresetMode.SAME_STEP, gym.vector.AutoresetMode.DISABLED):
        assert_same_policy(learn(SMALL[name](vector(make, 2, mode)), 200).policy, ours)


@pytest.mark.parametrize("mode", MODES)
def test_episodes_are_counted_alike_in_every_mode_and_through_wrappers(mode):
    def make():
        return Walk(Dict(a=Box(0, 1, (2,))), change=lambda _, result: (result[0], 2.0, *result[2:]))

    env = gym.wrappers.vector.DictInfoToList(vector(make, 2, mode))
    for row in learn(SMALL["ppo"](env), 200).history:
        assert (row["length"], row["return"]) == (7, 14)


def test_an_id_is_gymnasiums_environment_and_a_seed_decides_the_run():
    first, again, other = (learn(SMALL["ppo"]("Pendulum-v1", seed=seed), 200).policy for seed in (1, 1, 2))
    assert_same_policy(first, again)
    assert_same_policy(first, learn(SMALL["ppo"](lambda: gym.make("Pendulum-v1"), seed=1), 200).policy)
    assert first.abs_diff(other) > 0


def test_environments_in_other_processes_work():
    same = gym.vector.AutoresetMode.SAME_STEP
    env = gym.vector.AsyncVectorEnv([Walk] * 2, context="fork", autoreset_mode=same)
    try:
        policy = learn(SMALL["ppo"](env), 100).policy
    finally:
        env.close()
    assert_same_policy(policy, learn(SMALL["ppo"](Walk, num_envs=2), 100).policy)


@pytest.mark.parametrize(
    "space",
    [Box(0.1, 0.3, (2, 2), np.float64), Box(-np.inf, 1, (1,)), Box(2, 3, ()), Discrete(3, start=-1)],
    ids=str,
)
def test_environments_get_actions_of_their_space_which_they_may_keep(space):
    copies = []

    def spoil(env, result):
        copies.append(np.array(env.actions[-1]))
        return result

    env = Walk(actions=space, change=spoil)
    learn(SMALL["ppo"](env), 50)
    assert all(space.contains(np.asarray(a)) and a.dtype == space.dtype for a in env.actions)
    assert_same(np.array(env.actions), np.array(copies))
    assert len(np.unique(copies)) > 2


def test_an_environment_may_overwrite_its_action_and_return_other_types():
    def loosely(env, result):
        env.actions[-1][:] = np.nan
        seen, reward, _, truncated, info = result
        seen = seen.tolist() if env.steps % 2 else np.float64(seen)
        return seen, np.array([reward]), 0, np.array([truncated]), info

    plain, loose = (learn(SMALL["sac"](Walk(change=change)), 100).policy for change in (None, loosely))
    assert_same_policy(plain, loose)


def test_an_image_in_a_dict_is_learned_and_exported(tmp_path):
    agent = rl.PPO(lambda: Cue(image=True), actor_keys="cue", rollout=32, epochs=4, hidden=(16,), lr=3e-3)
    assert learn(agent, 1024).evaluate(20).mean() == 1
    assert agent.policy.input_shapes == ((12, 12, 1),)
    compiled, env = Exported(agent.policy, tmp_path, quiet=True), Cue(image=True)
    for seed in range(6):
        assert compiled.episode([env.reset(seed=seed)[0]["cue"]])[0] == 5 + env.side


@pytest.mark.parametrize("cell", [nn.GRU, nn.LSTM, None])
def test_only_a_recurrent_actor_remembers_what_just_its_critic_still_sees(cell, tmp_path):
    actor = (cell or nn.Dense)(8)
    keys = {"actor_keys": ["cue"], "critic_keys": ["secret.side", "secret.age"]}
    agent = rl.PPO(lambda: Cue(4), actor=actor, **keys, rollout=64, sequence=16, epochs=4, lr=0.01)
    score = learn(agent, 4096).evaluate(50).mean()
    assert score == 1 if cell else score < 0.75
    assert [signal.name for signal in agent.policy.metadata.inputs] == ["cue"]
    if cell:
        compiled = Exported(agent.policy, tmp_path, quiet=True)
        assert [compiled.episode([[cue], [0], [0], [0]])[-1, 0] for cue in (-1, 1)] == [5, 6]


def test_a_policy_has_an_input_for_each_key_in_the_given_order():
    agent = SMALL["ppo"](Cue, actor_keys=["secret.side", "cue"], lr=0.01)
    assert [signal.name for signal in agent.policy.metadata.inputs] == ["secret.side", "cue"]
    assert learn(agent, 2000).evaluate().mean() == 1


@pytest.mark.parametrize("name", SMALL)
def test_the_exported_c_takes_raw_observations_and_gives_the_policys_actions(name, tmp_path):
    env = Walk(Box(90, 110, (3,)), Box(np.float32([0, -5]), np.float32([1, 3])))
    policy = learn(SMALL[name](env), 200).policy
    x = np.random.default_rng(0).uniform(80, 120, (50, 3)).astype(np.float32)
    actions = Exported(policy, tmp_path, quiet=True).episode(x)
    assert_close(actions, policy(x), "float32")
    assert all(map(env.action_space.contains, actions)) and actions.std(0).min() > 0


def test_the_pendulum_follows_gymnasiums_step_for_step():
    ours, random = rl.Pendulum(3), np.random.default_rng(0)
    seen, _ = ours.reset(seed=0)
    theirs = [gym.make("Pendulum-v1") for _ in range(3)]
    assert ours.single_observation_space == theirs[0].observation_space
    assert ours.single_action_space == theirs[0].action_space
    for env in theirs:
        env.reset()
    for _ in range(200):
        actions, before = random.uniform(-3, 3, (3, 1)).astype(np.float32), ours.state
        seen, rewards, terminated, truncated, _ = ours.step(actions)
        for i, env in enumerate(theirs):
            env.unwrapped.state = before[i].copy()
            expected = env.step(actions[i])
            assert_close(seen[i], expected[0], "float32")
            assert_close(rewards[i], expected[1], "float32")
            assert (terminated[i], truncated[i]) == expected[2:4]
    assert truncated.all()
    seen, rewards, _, truncated, _ = ours.step(actions)
    assert not rewards.any() and not truncated.any() and np.abs(seen[:, 2]).max() <= 1
    assert ours.step(actions)[1].all()


def test_the_pendulum_resets_by_seed_mask_and_state():
    env = rl.Pendulum(2)
    first = env.reset(seed=3)[0]
    second = env.reset(options={"reset_mask": np.array([False, True])})[0]
    assert (first == second).all(1).tolist() == [True, False]
    assert_same(env.reset(seed=3)[0], first)
    assert_close(env.reset(options={"state": [[0, 2], [np.pi, 0]]})[0], [[1, 0, 2], [-1, 0, 0]], "float32")


@pytest.mark.parametrize("make", [lambda: rl.Pendulum(2), lambda: flight.Quadrotors("crazyflie", 2)])
def test_go_environments_skip_python_unless_they_are_wrapped(make, monkeypatch):
    calls, kind = [], type(make())
    step = kind.step
    monkeypatch.setattr(kind, "step", lambda *arguments: calls.append(1) or step(*arguments))
    assert "eval_return" in learn(SMALL["ppo"](make()), 100).history[-1]
    assert not calls
    learn(SMALL["ppo"](gym.wrappers.vector.ClipReward(make(), -1, 1)), 100)
    assert len(calls) == 50


def test_a_subclass_of_a_go_environment_keeps_its_own_step():
    class Generous(rl.Pendulum):
        def step(self, actions):
            seen, rewards, *rest = super().step(actions)
            return seen, np.ones_like(rewards), *rest

    agent = learn(SMALL["ppo"](Generous), 200)
    assert agent.history[-1]["return"] == agent.evaluate(2).mean() == 200


def test_a_policy_for_quadrotors_has_the_flight_interface():
    policy = learn(SMALL["ppo"](flight.Quadrotors("crazyflie", 4)), 200).policy
    assert isinstance(policy, hd.Model) and policy.metadata.control_rate == 100
    assert (policy.input_shapes, policy.output_shape) == (((22,),), (4,))


@pytest.mark.parametrize("sign", [1, -1])
def test_an_action_with_one_bound_far_from_zero_is_learned(sign):
    def reward(env, result):
        return result[0], -abs(env.actions[-1][0] - 21 * sign), *result[2:]

    space = Box(*sorted([20 * sign, np.inf * sign]), (1,))
    policy = learn(SMALL["ppo"](Walk(actions=space, change=reward), lr=0.01, gamma=0), 2000).policy
    assert abs(policy(np.zeros(3))[0] - 21 * sign) < 0.3


def test_an_action_may_be_fixed_at_a_number_that_float32_lacks():
    env = Walk(actions=Box(np.array([0.1, 0]), np.array([0.1, 1]), dtype=np.float64))
    learn(SMALL["sac"](env), 60)
    assert_close(np.array(env.actions)[:, 0], np.full(60, 0.1), "float32")
