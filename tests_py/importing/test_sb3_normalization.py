"""A Stable-Baselines3 zip acts as its agent did under VecNormalize, or is refused."""

import io
import pickle

import numpy as np
import pytest
from gymnasium import spaces
from sb3_agents import (
    TORQUES,
    VECTOR,
    Env,
    as_inputs,
    assert_acts_alike,
    box,
    image,
    load,
    make,
    normalized_env,
    sample,
    saved,
)
from sb3_contrib import QRDQN, TQC, TRPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from support import assert_refused

import hyperdrone as hd

DOUBLES, CHOICE = box(5, dtype=np.float64), spaces.Discrete(4)
ON_POLICY = {A2C: {}, PPO: {}, TRPO: {}, RecurrentPPO: {"policy": "MlpLstm", "lstm_hidden_size": 4}}
OFF_POLICY = {SAC: {}, TD3: {}, TQC: {}, DQN: {}, QRDQN: {"n_quantiles": 3}}


def environment(observations=VECTOR, algorithm=PPO):
    return DummyVecEnv([lambda: Env(observations, CHOICE if algorithm in (DQN, QRDQN) else TORQUES)])


def trained(algorithm, env, **options):
    return make(algorithm, env=env, **(ON_POLICY | OFF_POLICY)[algorithm] | options).learn(2)


def assert_acts_as(agent, model, x=None, normalize=lambda x: x):
    x = sample(agent.observation_space) if x is None else x
    expected, _ = agent.predict(normalize(x), deterministic=True)
    assert_acts_alike(model.evaluate_step(as_inputs(x), model.initial_state(len(expected))), expected)


def assert_asks(data, finding="does not show whether"):
    words = [finding, "vec_normalize=False", "--vec-normalize", "--no-vec-normalize"]
    assert_refused(lambda: load(data, None), hd.FileError, words)


def resaved(agent, env=None):
    return saved(type(agent).load(io.BytesIO(saved(agent)), env, device="cpu"))


@pytest.mark.parametrize("observations", [VECTOR, DOUBLES], ids=["float32", "float64"])
@pytest.mark.parametrize("algorithm", ON_POLICY | OFF_POLICY)
def test_a_normalized_agent_needs_its_statistics(algorithm, observations):
    env = VecNormalize(environment(observations, algorithm))
    agent = trained(algorithm, env)
    for data in (saved(agent), resaved(agent), resaved(agent, environment(observations, algorithm))):
        assert_asks(
            data, "does not show" if algorithm in OFF_POLICY else ": it was trained with VecNormalize"
        )
        assert_acts_as(agent, load(data, pickle.dumps(env))[0], normalize=env.normalize_obs)


@pytest.mark.parametrize("algorithm", ON_POLICY)
def test_an_on_policy_zip_shows_that_there_were_none(algorithm):
    agent = trained(algorithm, environment())
    for data in (saved(agent), resaved(agent), resaved(agent, environment())):
        assert_acts_as(agent, load(data, None)[0])


@pytest.mark.parametrize("algorithm", OFF_POLICY)
def test_an_off_policy_zip_of_float32_observations_does_not(algorithm):
    agent = trained(algorithm, environment(VECTOR, algorithm))
    assert_asks(saved(agent))
    assert_acts_as(agent, load(saved(agent), False)[0])


@pytest.mark.parametrize(
    "observations", [DOUBLES, image(2, 4, 5), CHOICE, spaces.Dict({"a": DOUBLES, "b": CHOICE})], ids=repr
)
def test_observations_that_vec_normalize_cannot_have_given_show_it(observations):
    policy = "MultiInput" if isinstance(observations, spaces.Dict) else "Mlp"
    agent = trained(SAC, environment(observations), policy=policy)
    assert_acts_as(agent, load(saved(agent), None)[0])


def test_one_raw_part_or_a_cast_hides_no_statistics():
    both = environment(spaces.Dict({"a": DOUBLES, "b": DOUBLES}))
    assert_asks(saved(trained(SAC, VecNormalize(both, norm_obs_keys=["b"]), policy="MultiInput")))
    assert_asks(saved(trained(SAC, VecFrameStack(VecNormalize(environment(DOUBLES)), 1))))


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_a_zip_without_a_trace_of_training_shows_nothing(algorithm):
    assert_asks(saved(make(algorithm, env=normalized_env(VECTOR))))
    file = io.BytesIO()
    trained(algorithm, normalized_env(DOUBLES)).save(file, exclude=["_last_original_obs"])
    assert_asks(file.getvalue())


def far_from_zero(mean, dtype):
    """Return the agent, its environment, the two files and typical observations."""
    env = normalized_env(box(5, dtype=dtype))
    env.obs_rms.mean[3], env.obs_rms.var[:] = mean, 4
    agent = make(SAC, env=env)
    x = np.random.default_rng(0).normal(env.obs_rms.mean, 2, (300, 5)).astype(dtype)
    return agent, env, (saved(agent), pickle.dumps(env)), x


@pytest.mark.parametrize(
    ("mean", "observed", "dtype"),
    [
        (5.25e6, np.float64, "float64"),
        (-4880.1, np.float64, "float64"),
        (5.25e6 + 0.2, np.float32, "float64"),  # The observations fit, but their mean does not.
        (5.25e6, np.float32, "float32"),
        (30.1, np.float64, "float32"),
    ],
)
def test_observations_far_from_zero_get_the_dtype_that_they_need(mean, observed, dtype):
    agent, env, files, x = far_from_zero(mean, observed)
    model, notes = load(*files)
    assert model.dtype == dtype and not notes
    assert_acts_as(agent, model, x, env.normalize_obs)


def test_float32_is_refused_only_where_it_would_round_the_observations_coarsely():
    agent, env, files, x = far_from_zero(5.25e6, np.float64)
    words = ["element 3 of the observation", "5.25e+06", 'dtype="float64"']
    assert_refused(lambda: load(*files, dtype="float32"), hd.FileError, words)
    assert_acts_as(agent, load(*files, dtype="float64")[0], x, env.normalize_obs)
    assert load(*far_from_zero(488.1, np.float64)[2], dtype="float32")[0].dtype == "float32"
