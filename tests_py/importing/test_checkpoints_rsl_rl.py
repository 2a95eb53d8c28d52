"""Checkpoints that rsl_rl's runners save, against their inference policies."""

import copy
import pickle
from types import SimpleNamespace

import pytest
import torch
from frameworks import (
    ACTIONS,
    BATCH,
    OBSERVATIONS,
    assert_acts_alike,
    framework,
    refused,
    saved,
    scramble,
    write,
)
from tensordict import TensorDict

import hyperdrone as hd

WIDTHS = (12, 9)
MEMORY = {"rnn_hidden_dim": 8, "rnn_num_layers": 2}


def train(version, config, path):
    """Save a checkpoint, and return the policy."""
    grouped = version != "2.3.3"

    def wrap(x):
        return TensorDict({"policy": x}, [BATCH]) if grouped else x

    x = torch.zeros(BATCH, OBSERVATIONS)
    first = wrap(x) if grouped else (x, {"observations": {}})
    env = SimpleNamespace(num_envs=BATCH, num_actions=ACTIONS, cfg={}, get_observations=lambda: first)
    distills = config["algorithm"]["class_name"] == "Distillation"
    groups = ("policy", "teacher" if distills else "critic")
    if version == "6.1.0":
        groups = ("student", "teacher") if distills else ("actor", "critic")
    common = {"num_steps_per_env": 2, "save_interval": 1, "obs_groups": {g: ["policy"] for g in groups}}
    with framework(f"rsl-rl-lib@{version}", "rsl_rl") as module:
        kind = "DistillationRunner" if distills and grouped else "OnPolicyRunner"
        runner = getattr(module("runners"), kind)(env, copy.deepcopy(config) | common)
        runner.logger_type = "none"
        policy = runner.alg.get_policy() if version == "6.1.0" else runner.alg.policy
        scramble(policy, getattr(runner, "obs_normalizer", torch.nn.Identity()))
        runner.save(path)
        act = runner.get_inference_policy()
    return lambda x: act(wrap(x))


def old(name="ActorCritic", normalize=True, **settings):
    role, other, algorithm = (
        ("student", "teacher", "Distillation") if "Student" in name else ("actor", "critic", "PPO")
    )
    policy = {
        "class_name": name,
        "activation": "elu",
        f"{role}_hidden_dims": WIDTHS,
        f"{other}_hidden_dims": [4],
    }
    policy |= {f"{role}_obs_normalization": normalize, **settings}
    return {"policy": policy, "algorithm": {"class_name": algorithm}, "empirical_normalization": normalize}


def new(distribution="GaussianDistribution", options=(), roles=("actor", "critic"), **settings):
    actor = {"class_name": "MLPModel", "hidden_dims": WIDTHS, "activation": "elu", "obs_normalization": True}
    actor |= {"distribution_cfg": distribution and {"class_name": distribution, **dict(options)}, **settings}
    algorithm = {"class_name": "PPO" if "actor" in roles else "Distillation"}
    return {roles[0]: actor, roles[1]: {"class_name": "MLPModel", "hidden_dims": [4]}, "algorithm": algorithm}


CASES = [
    *((version, old(normalize=False, activation="tanh")) for version in ("2.3.3", "3.3.0")),
    ("2.3.3", old(activation="selu", noise_std_type="log")),
    ("2.3.3", old("ActorCriticRecurrent", rnn_type="lstm", **MEMORY)),
    ("2.3.3", old("StudentTeacherRecurrent", rnn_type="gru", **MEMORY)),
    ("3.3.0", old("ActorCriticRecurrent", rnn_type="gru", activation="lrelu", **MEMORY)),
    ("3.3.0", old(state_dependent_std=True, activation="swish")),
    ("3.3.0", old("StudentTeacher", teacher_obs_normalization=True)),
    *(("6.1.0", new(activation=name)) for name in ("relu", "sigmoid", "softplus", "gelu", "mish")),
    ("6.1.0", new(class_name="RNNModel", rnn_type="lstm", **MEMORY)),
    ("6.1.0", new("SquashedGaussianDistribution", {"action_range": ([-1, 0, 2], [1, 5, 3])})),
    ("6.1.0", new("SquashedGaussianDistribution", {"action_range": (-2, 3)})),
    ("6.1.0", new(None, roles=("student", "teacher"))),
]


@pytest.mark.parametrize(("version", "config"), CASES)
def test_it_acts_like_the_inference_policy(version, config, tmp_path):
    path = tmp_path / "model_0.pt"
    act = train(version, config, path)
    refused(path, "rsl_rl", "activation=", "(12 -> 9)")
    settings = next(config[key] for key in ("policy", "actor", "student") if key in config)
    told = hd.load(path, activation=settings["activation"])
    write(tmp_path / "params/agent.yaml", config)
    model = hd.load(path)
    assert_acts_alike(model, act)
    assert all((told.state_dict()[name] == value).all() for name, value in model.state_dict().items())


@pytest.mark.parametrize(
    "config", [new("HeteroscedasticGaussianDistribution"), new("BetaDistribution", {"action_range": (-2, 3)})]
)
def test_distributions_that_look_alike_need_the_configuration(config, tmp_path):
    path = tmp_path / "model_0.pt"
    act = train("6.1.0", config, path)
    refused(path, "beta distribution", "config=", activation="elu")
    assert_acts_alike(hd.load(path, config=config), act)


def test_the_configuration(tmp_path):
    path, config = tmp_path / "model_0.pt", new(activation="crelu")
    act = train("6.1.0", config, path)
    file = write(
        tmp_path / "params/agent.yaml", config | {"clip_actions": 0.7, "empirical_normalization": {}}
    )
    assert "!!python/tuple" in file.read_text()
    assert_acts_alike(hd.load(path, activation="elu"), lambda x: act(x).clamp(-0.7, 0.7))
    refused(path, 'activation="tanh" contradicts actor.activation in', "agent.yaml", activation="tanh")
    refused(path, "contradicts rsl_rl", output_activation="tanh")
    refused(path, "hidden_dims", "12, 9", "another run", config=new(hidden_dims=[12, 8]))
    refused(path, "has a normaliser", "another run", config=new(obs_normalization=False))
    refused(path, "no recurrent layer", "another run", config=new(class_name="RNNModel"))
    refused(path, "network_cfg", config=new(network_cfg={"class_name": "MLP", "activation": "tanh"}))
    refused(path, "output_activation=", "class_name", config=new(class_name="my.Model"))
    refused(path, "not a configuration", config={"nonlinearity": "elu"})
    (tmp_path / "cfgs.pkl").write_bytes(pickle.dumps([{}, {}, config]))
    refused(path, "several configurations")
    file.unlink()
    assert_acts_alike(hd.load(path), act)
    (tmp_path / "cfgs.pkl").write_bytes(pickle.dumps([{"clip_actions": 0.4}, {}, config]))
    assert_acts_alike(hd.load(path), lambda x: act(x).clamp(-0.4, 0.4))


def test_what_forks_add_is_not_dropped(tmp_path):
    train("2.3.3", old(), tmp_path / "model.pt")
    checkpoint = torch.load(tmp_path / "model.pt")
    estimator = {"estimator_state_dict": torch.nn.Linear(2, 2).state_dict()}
    refused(saved(checkpoint | estimator), "estimator_state_dict.weight", activation="elu")
    refused(saved(checkpoint), "has a normaliser", config=old(normalize=False, actor_obs_normalization=True))
    del checkpoint["obs_norm_state_dict"]
    refused(saved(checkpoint), "no normaliser", config=old())
    checkpoint["model_state_dict"]._metadata["actor.5"] = {}
    refused(saved(checkpoint), "output_activation=", "follows model_state_dict.actor.4", activation="elu")
