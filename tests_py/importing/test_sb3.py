"""Stable-Baselines3 zips against predict(deterministic=True)."""

import copy
import functools
import io
import pickle

import numpy as np
import pytest
import torch
from exported import Exported
from gymnasium import spaces
from policies import policy_path
from sb3_agents import (
    TORQUES,
    VECTOR,
    as_inputs,
    assert_acts_alike,
    box,
    image,
    load,
    make,
    members,
    normalized_env,
    sample,
    saved,
    with_entries,
    with_weights,
)
from sb3_contrib import QRDQN, TQC, TRPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import VecFrameStack
from support import assert_refused, assert_same, fit, normal, run_python

import hyperdrone as hd
from hyperdrone import nn

MIXED = spaces.Dict(
    [
        ("speed", box(3)),
        ("camera", image(36, 44, 3)),
        ("mode", spaces.Discrete(4)),
        ("gears", spaces.MultiDiscrete([2, 3])),
        ("contacts", spaces.MultiBinary(6)),
        ("history", box(2, 4)),
    ]
)
CAMERA_AND_SPEED = spaces.Dict({"camera": image(36, 44, 3), "speed": box(3)})
SMALL_CNN = {"features_extractor_kwargs": {"features_dim": 16}}
SMALL_DICT = {"features_extractor_kwargs": {"cnn_output_dim": 16}}


def assert_predicts(agent, data=None):
    model, notes = load(data or saved(agent))
    batch = sample(agent.observation_space)
    assert_acts_alike(model(as_inputs(batch)), agent.predict(batch, deterministic=True)[0])
    return model, notes


def assert_exports(model, batch, expected, folder):
    rows = np.concatenate([part.reshape(len(expected), -1) for part in batch], axis=1)
    assert_acts_alike(Exported(model, folder).episode(rows), expected)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        *((algorithm, {}) for algorithm in (PPO, A2C, TRPO, SAC, TQC, TD3, DDPG)),
        (PPO, {"use_sde": True}),
        (PPO, {"use_sde": True, "squash_output": True}),
        (PPO, {"net_arch": {"pi": [], "vf": [4]}}),
        (SAC, {"use_sde": True}),
        (SAC, {"use_sde": True, "clip_mean": 0.7}),
        (TQC, {"use_sde": True, "clip_mean": 0.0}),
        (TD3, {"net_arch": [6] * 7}),
    ],
)
def test_continuous_actions(algorithm, options):
    _, notes = assert_predicts(make(algorithm, **options))
    assert not notes


@pytest.mark.parametrize(
    ("algorithm", "actions"),
    [
        *((algorithm, spaces.Discrete(5)) for algorithm in (PPO, DQN, QRDQN)),
        (A2C, spaces.MultiDiscrete([3, 1, 4])),
        (PPO, spaces.MultiBinary(4)),
        (PPO, box(2, 3, bound=0.5)),
        (SAC, spaces.Box(np.float32([[0, 1], [2, 3]]), np.float32([[1, 3], [5, 7]]))),
    ],
)
def test_action_spaces(algorithm, actions):
    assert_predicts(make(algorithm, actions=actions))


def test_a_start_is_ignored_as_predict_ignores_it():
    assert_predicts(make(DQN, actions=spaces.Discrete(4, start=-1)))
    agent = make(PPO, spaces.Discrete(5, start=1))
    model, notes = load(saved(agent))
    assert not notes
    assert_acts_alike(
        model(as_inputs(np.arange(1, 5))), agent.predict(np.arange(1, 5), deterministic=True)[0]
    )
    with pytest.raises(RuntimeError, match="smaller than num_classes"):
        agent.predict(np.array(5))
    assert_refused(lambda: model([5]), hd.ArgumentError, ["0 to 4"])


@pytest.mark.parametrize(("low", "high"), [([-np.inf, 0, -1], [1, np.inf, 1]), ([-np.inf] * 3, [np.inf] * 3)])
def test_infinite_bounds(low, high, tmp_path):
    agent = make(PPO)
    agent.action_space = agent.policy.action_space = spaces.Box(np.float32(low), np.float32(high))
    model, _ = assert_predicts(agent)
    x = sample(VECTOR)
    assert_exports(model, [x], agent.predict(x, deterministic=True)[0], tmp_path)


@pytest.mark.parametrize(
    "activation",
    [
        *(getattr(torch.nn, name) for name in ("Identity", "ReLU", "Sigmoid", "GELU", "ELU", "LeakyReLU")),
        *(getattr(torch.nn, name) for name in ("SiLU", "Softplus", "Mish", "Softsign", "Tanh")),
        functools.partial(torch.nn.GELU, approximate="tanh"),
        functools.partial(torch.nn.ReLU, inplace=True),
    ],
)
def test_activations(activation):
    assert_predicts(make(TD3, activation_fn=activation))


@pytest.mark.parametrize(
    "observations",
    [
        *(box(1, 7), box(2, 3, 4, dtype=np.float64), image(2, 5, 4), spaces.Box(0, 9, (2, 5, 4), np.uint8)),
        *(spaces.Discrete(9), spaces.MultiDiscrete([3, 4, 2])),
        *(spaces.MultiBinary(5), spaces.MultiBinary([2, 3])),
    ],
)
def test_observation_spaces(observations):
    assert_predicts(make(PPO, observations))


@pytest.mark.parametrize(
    ("algorithm", "observations", "options"),
    [
        (PPO, image(3, 44, 52), {"share_features_extractor": False}),
        (SAC, image(44, 52, 1), {}),
        (TD3, box(2, 44, 36, bound=1), {"normalize_images": False}),
        (DQN, image(36, 44, 4), {"actions": spaces.Discrete(40), "normalize_images": False}),
    ],
)
def test_images(algorithm, observations, options):
    assert_predicts(make(algorithm, observations, policy="Cnn", **SMALL_CNN, **options))


def test_channels_last_is_announced_and_an_error():
    agent = make(PPO, image(36, 44, 3), policy="Cnn", **SMALL_CNN)
    model, notes = load(saved(agent))
    frames = sample(image(36, 44, 3), 3)
    assert "channels first, (3, 36, 44)" in notes and "np.moveaxis(image, -1, -3)" in notes
    assert_acts_alike(model(np.moveaxis(frames, -1, -3)), agent.predict(frames, deterministic=True)[0])
    assert_refused(lambda: model(frames), hd.ShapeError, [])


def test_an_image_that_is_a_cube_is_taken_as_the_environment_gives_it():
    assert not assert_predicts(make(PPO, image(4, 4, 4)))[1]


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_dict_observations(algorithm):
    model, _ = assert_predicts(make(algorithm, MIXED, policy="MultiInput", **SMALL_DICT))
    assert [signal.name for signal in model.metadata.inputs] == list(MIXED)


def test_inputs_that_could_be_swapped_are_announced():
    _, notes = assert_predicts(make(TD3, spaces.Dict({"b": box(3), "a": box(3)}), policy="MultiInput"))
    assert "in the order a, b" in notes


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_lstm_layers": 3, "shared_lstm": True, "enable_critic_lstm": False},
        {"n_lstm_layers": 2, "enable_critic_lstm": False, "lstm_kwargs": {"bias": False, "dropout": 0.5}},
        {"observations": CAMERA_AND_SPEED, "policy": "MultiInputLstm", **SMALL_DICT},
    ],
)
def test_recurrent(options):
    agent = make(RecurrentPPO, **{"policy": "MlpLstm", "lstm_hidden_size": 6} | options)
    model, _ = load(saved(agent))
    ours, theirs = model.initial_state(4), None
    for step in range(6):
        batch, starts = sample(agent.observation_space, 4 + step), np.arange(4) == step - 2
        batch = {k: v[:4] for k, v in batch.items()} if isinstance(batch, dict) else batch[:4]
        expected, theirs = agent.predict(batch, theirs, starts, deterministic=True)
        ours.reset(starts)
        assert_acts_alike(model.evaluate_step(as_inputs(batch), ours), expected)


@pytest.mark.parametrize(
    ("observations", "wrapper", "options", "protocol"),
    [
        (VECTOR, {}, {}, 4),
        (box(2, 3), {"clip_obs": 1.5, "epsilon": 0.3}, {}, 5),
        (VECTOR, {"clip_obs": np.inf}, {}, 2),
        (VECTOR, {"norm_obs": False}, {}, 4),
        (image(2, 36, 44), {}, {"policy": "Cnn", "normalize_images": False, **SMALL_CNN}, 4),
        (MIXED, {"norm_obs_keys": ["history", "speed"]}, {"policy": "MultiInput", **SMALL_DICT}, 4),
    ],
)
def test_vec_normalize(observations, wrapper, options, protocol):
    env = normalized_env(observations, **wrapper)
    agent = make(PPO, env=env, **options)
    model, _ = load(saved(agent), pickle.dumps(env, protocol))
    batch = sample(observations if observations is not MIXED else agent.observation_space)
    assert_acts_alike(model(as_inputs(batch)), agent.predict(env.normalize_obs(batch), deterministic=True)[0])


def test_old_vec_normalize_of_every_key_and_before_the_transpose():
    observations = copy.deepcopy(CAMERA_AND_SPEED)  # VecNormalize changes it.
    agent = make(PPO, observations, policy="MultiInput", **SMALL_DICT)
    batch = sample(observations)
    env = normalized_env(observations, clip_obs=200.0)
    expected = agent.predict(env.normalize_obs(batch), deterministic=True)[0]
    del env.norm_obs_keys
    model, _ = load(saved(agent), pickle.dumps(env))
    assert_acts_alike(model((np.moveaxis(batch["camera"], -1, -3), batch["speed"])), expected)


def test_frames_stacked_after_normalising_are_explained():
    env = normalized_env(VECTOR)
    data = saved(make(PPO, env=VecFrameStack(env, 3)))
    with pytest.raises(hd.FileError, match="normalise each frame before stacking"):
        load(data, pickle.dumps(env))


def test_old_squash_output_without_gsde_only_rescales():
    agent = make(PPO)
    agent.policy._squash_output = agent.policy_kwargs["squash_output"] = True
    assert_predicts(agent)


def test_old_layout():
    """Before 1.7: torch's older format, one extractor, and shared layers."""
    agent = make(PPO, image(1, 36, 36), policy="Cnn", **SMALL_CNN)
    old = {
        name.replace("policy_net.0", "shared_net.0").replace("policy_net.2", "policy_net.0"): tensor
        for name, tensor in agent.policy.state_dict().items()
        if not name.startswith(("pi_", "vf_"))
    }
    assert_predicts(agent, with_weights(saved(agent), old, legacy=True))


@pytest.mark.parametrize("legacy", [False, True])
def test_tensors_that_are_views(legacy):
    agent = make(PPO)
    views = {
        name: torch.stack([tensor.t() * 0, tensor.t()], dim=-1).double()[..., 1].t()
        for name, tensor in agent.policy.state_dict().items()
    }
    assert_predicts(agent, with_weights(saved(agent), views, legacy))


def test_bounds_in_fortran_order_and_big_endian():
    low = np.arange(6, dtype=np.float32).reshape(2, 3) / 10
    agent = make(SAC, actions=spaces.Box(low, low + 1))
    odd = spaces.Box(low, low + 1)
    odd.low, odd.high = np.asfortranarray(odd.low), odd.high.astype(">f8")
    for protocol in (4, 5):
        assert_predicts(agent, with_entries(saved(agent), action_space=pickle.dumps(odd, protocol)))


@pytest.mark.parametrize(
    ("name", "size", "stack", "activation", "head", "finish"),
    [
        ("ppo_pendulum", 3, "mlp_extractor.policy_net", torch.tanh, "action_net", lambda a: a.clamp(-2, 2)),
        ("sac_hopper", 11, "actor.latent_pi", torch.relu, "actor.mu", torch.tanh),
    ],
)
def test_real_files(name, size, stack, activation, head, finish, tmp_path):
    data = policy_path(f"sb3_{name}.zip").read_bytes()
    weights = torch.load(io.BytesIO(members(data)["policy.pth"]), "cpu", weights_only=True)

    def linear(x, name):
        return x @ weights[f"{name}.weight"].double().T + weights[f"{name}.bias"].double()

    x = 3 * normal(64, size)
    hidden = activation(linear(activation(linear(torch.tensor(x).double(), f"{stack}.0")), f"{stack}.2"))
    expected = finish(linear(hidden, head)).numpy()
    model, notes = load(data, None)
    assert not notes
    assert_acts_alike(model(x), expected)
    assert_exports(model, [x], expected, tmp_path)
    np.testing.assert_allclose(load(data, dtype="float64")[0](x), expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        (
            PPO,
            {"observations": MIXED, "actions": spaces.MultiBinary(8), "policy": "MultiInput", **SMALL_DICT},
        ),
        (QRDQN, {"actions": spaces.Discrete(5), "n_quantiles": 7}),
        (A2C, {"actions": spaces.MultiDiscrete([3, 4])}),
        (RecurrentPPO, {"policy": "MlpLstm", "lstm_hidden_size": 6, "n_lstm_layers": 2}),
    ],
)
def test_exported_c(algorithm, options, tmp_path):
    agent = make(algorithm, **options)
    batch, state, expected = sample(agent.observation_space, 12), None, []
    for step in range(12):
        row = {k: v[step] for k, v in batch.items()} if isinstance(batch, dict) else batch[step]
        action, state = agent.predict(row, state, deterministic=True)
        expected.append(action)
    parts = batch.values() if isinstance(batch, dict) else [batch]
    assert_exports(load(saved(agent))[0], parts, np.stack(expected), tmp_path)


def test_an_import_is_an_ordinary_model(tmp_path):
    env = normalized_env(VECTOR)
    model, _ = load(saved(make(SAC, env=env)), pickle.dumps(env))
    assert model.layers == nn.Sequential(
        nn.Standardize(clip=10.0),
        nn.Dense(12, "relu"),
        nn.Dense(7, "relu"),
        nn.Dense(3, "tanh"),
        nn.ScaleShift((2, 0.5, 1.75), (0, 0.5, 1.25)),
    )
    x, target = normal(32, 5), np.tile((TORQUES.low + TORQUES.high) / 2, (32, 1))
    losses = fit(model, hd.optim.Adam(model, lr=1e-2), x, target, 60)
    assert losses[-1] < losses[0] / 4
    model.save(tmp_path / "tuned.safetensors")
    assert_same(hd.load(tmp_path / "tuned.safetensors")(x), model(x))


def test_needs_none_of_the_training_packages(tmp_path):
    env = normalized_env(VECTOR)
    agent = make(PPO, env=env, activation_fn=torch.nn.ELU)
    agent.save(tmp_path / "agent.zip")
    env.save(tmp_path / "statistics.pkl")
    code = """
        import sys
        for name in ("torch", "stable_baselines3", "sb3_contrib", "gym", "gymnasium", "cloudpickle"):
            sys.modules[name] = None
        import hyperdrone as hd
        print(*hd.load(sys.argv[1], vec_normalize=sys.argv[2])([1, 0, -1, 0.5, 2]))
    """
    printed = run_python(code, tmp_path / "agent.zip", tmp_path / "statistics.pkl")
    expected = agent.predict(env.normalize_obs(np.float32([1, 0, -1, 0.5, 2])), deterministic=True)[0]
    assert_acts_alike(np.float32(printed.split())[None], expected[None])


def test_training_leaves_a_one_hot_code_alone():
    model, _ = load(saved(make(PPO, spaces.Discrete(5))))
    x, before = np.arange(5, dtype=np.float32)[:, None], model.state_dict()
    model.backward(model.forward(x) + 1)
    hd.optim.SGD(model, 0.1).step()
    moved = {name for name, values in before.items() if (model.parameters[name] != values).any()}
    assert moved == {name for name in before if name != "0.weights" and not name.endswith(("low", "high"))}
