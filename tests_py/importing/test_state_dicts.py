"""State dicts of any origin, pickled modules, and checkpoints that are damaged or crafted."""

import argparse
import io
import itertools
import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from frameworks import assert_acts_alike, observations, refused, saved, scramble, tensors
from policies import policy_path
from sb3_agents import members, zipped
from support import assert_refused, run_python
from torch import nn

import hyperdrone as hd

pytestmark = pytest.mark.filterwarnings("ignore:.*(CleanRL does not|no configuration was found|lie within)")
TOLD = {"activation": "tanh", "output_activation": "identity"}


def mlp(*widths, last=()):
    layers = [m for a, b in itertools.pairwise(widths) for m in (nn.Linear(a, b), nn.Tanh())]
    scramble(module := nn.Sequential(*layers[:-1], *last))
    return module


def holder(**parts):
    module = nn.Module()
    for name, part in parts.items():
        setattr(module, name, part)
    scramble(module)
    return module


def rsl_rl():
    weights = holder(actor=mlp(7, 5, 3), std=nn.Parameter(torch.ones(3))).state_dict()
    return {"model_state_dict": weights, "iter": 0, "infos": None}


@pytest.mark.parametrize("legacy", [False, True])
def test_wrapped_state_dicts(legacy):
    actor = mlp(7, 6, 6, 3)
    state, optimizer = actor.state_dict(), torch.optim.Adam(actor.parameters())
    actor(torch.ones(7)).sum().backward()
    optimizer.step()
    for checkpoint in (
        state,
        dict(reversed(state.items())),
        dict(actor.named_parameters()),
        {"state_dict": nn.DataParallel(actor).state_dict(), "epoch": 3},
        {"model": state, "optimizer": optimizer.state_dict(), "rewards": np.ones(4)},
        {"actor": state, "actor_target": mlp(7, 3).state_dict(), "critic": mlp(7, 1).state_dict()},
        {"actor_critic": holder(pi=actor, v=mlp(7, 1), log_std=nn.Parameter(torch.ones(3))).state_dict()},
    ):
        assert_acts_alike(hd.load(saved(checkpoint, legacy), **TOLD), actor)


def test_it_asks_and_shows_the_layers():
    state = holder(critic=mlp(7, 1), actor=mlp(7, 6, 4, last=[nn.Tanh()])).state_dict()
    refused(saved(state), " activation=", "output_activation=", "found: actor.0 (7 -> 6), actor.2 (6 -> 4)")
    refused(saved(state), "output_activation=", "follows actor.2", activation="tanh")
    refused(saved(state), "config= is for", config={}, **TOLD)


def test_discrete_actions_and_bounds():
    actor = mlp(7, 6, 4)
    model = hd.load(saved(actor.state_dict()), activation="tanh", output_activation="argmax")
    assert_acts_alike(model, lambda x: actor(x).argmax(1))
    model = hd.load(saved(actor.state_dict()), action_bounds=(-0.1, [1, 2, 0.3, np.inf]), **TOLD)
    assert_acts_alike(model, lambda x: actor(x).clamp(torch.tensor(-0.1), torch.tensor([1, 2, 0.3, np.inf])))
    refused(saved(actor.state_dict()), "2 values", "4 actions", action_bounds=(0, [1, 2]), **TOLD)


def test_cleanrl_sac_and_td3():
    a = holder(
        fc_mean=nn.Linear(6, 3), fc_logstd=nn.Linear(6, 3), fc2=nn.Linear(6, 6), fc1=nn.Linear(7, 6, False)
    )
    a.register_buffer("action_scale", torch.tensor([1.0, 2, 3]))
    a.register_buffer("action_bias", torch.tensor([0.5, 0, -1]))
    for checkpoint in (a.state_dict(), (a.state_dict(), mlp(10, 1).state_dict(), mlp(10, 1).state_dict())):
        model = hd.load(saved(checkpoint), activation="relu", output_activation="tanh")
        assert_acts_alike(
            model, lambda x: a.fc_mean(a.fc2(a.fc1(x).relu()).relu()).tanh() * a.action_scale + a.action_bias
        )


def test_a_shared_trunk_and_a_list_of_layers():
    a = holder(mu=nn.Linear(6, 7), value=nn.Linear(6, 1), trunk=mlp(7, 6, last=[nn.Tanh()]))
    assert_acts_alike(hd.load(saved(a.state_dict()), **TOLD), lambda x: a.mu(a.trunk(x)))
    actor = mlp(7, 6, 6, 3)
    assert_acts_alike(hd.load(saved(nn.ModuleList(actor[::2]).state_dict()), **TOLD), actor)


@pytest.mark.parametrize("name", ["actor_and_critic", "actor_value_net", "shared_value_trunk"])
def test_a_trunk_that_is_named_after_the_critic_too(name):
    trunk = mlp(7, 7, last=[nn.Tanh()])
    a = holder(mu=nn.Linear(7, 3), value=nn.Linear(7, 1), **{name: trunk})
    assert_acts_alike(hd.load(saved(a.state_dict()), **TOLD), lambda x: a.mu(trunk(x)))


def test_statistics_that_stayed_in_a_wrapper(cli):
    agent = holder(critic=mlp(7, 1), actor_mean=mlp(7, 6, 3), actor_logstd=nn.Parameter(torch.ones(1, 3)))
    state = agent.state_dict()
    for name, checkpoint, sign in (
        ("ppo.cleanrl_model", state, "NormalizeObservation"),
        ("a.pt", {"model": state, "args": {"exp_name": "ppo_continuous_action"}}, "NormalizeObservation"),
        ("b.pt", {"model": state, "args": argparse.Namespace(norm_obs=True)}, "args.norm_obs"),
    ):
        torch.save(checkpoint, name)
        refused(name, sign, "vec_normalize=False", **TOLD)
        assert_acts_alike(hd.load(name, vec_normalize=False, **TOLD), agent.actor_mean)
    cli("inspect", "b.pt", "--activation", "tanh", "--output-activation", "identity", "--no-vec-normalize")
    args = {"normalize_obs": False, "normalize_reward": True, "action_scale": 0.25}
    torch.save({"model": state, "args": args, "max_action": 1.0}, "raw.cleanrl_model")
    assert_acts_alike(hd.load("raw.cleanrl_model", **TOLD), agent.actor_mean)
    refused(saved(samples()[1][0]), "has a normaliser", vec_normalize=False, **TOLD)


def test_an_activation_in_the_file_rules_others_out():
    actor = mlp(7, 6, 3)
    checkpoint = {"model": actor.state_dict(), "cfg": {"activation": "Tanh", "critic": {"activation": "elu"}}}
    refused(saved(checkpoint), "contradicts its entry cfg.activation", **TOLD | {"activation": "elu"})
    assert_acts_alike(hd.load(saved(checkpoint), **TOLD), actor)


@pytest.mark.parametrize(
    ("module", "words"),
    [
        (
            holder(a=nn.Linear(7, 6), b=nn.Linear(6, 6), c=nn.Linear(6, 6), d=nn.Linear(6, 3)),
            "several orders",
        ),
        (holder(a=nn.Linear(7, 6), b=nn.Linear(7, 3)), "one chain"),
        (holder(trunk=mlp(7, 6, 5), mu=nn.Linear(5, 3)), "do not alternate"),
        (nn.Sequential(nn.Linear(7, 6), nn.Tanh(), nn.Dropout(), nn.Linear(6, 3)), "do not alternate"),
        (nn.Sequential(nn.Tanh(), nn.Linear(7, 3)), "do not alternate"),
        (mlp(7, 3, last=[nn.Tanh(), nn.Softmax(1)]), "do not alternate"),
        (mlp(7, 3, last=[nn.LayerNorm(3)]), "not linear layers"),
        (holder(rnn=nn.GRU(7, 6), mu=nn.Linear(6, 3)), "rnn.weight_ih_l0"),
        (holder(fc1=nn.Linear(7, 6), ln1=nn.LayerNorm(6, 0.1, False), fc2=nn.Linear(6, 3)), "settings: ln1"),
        (nn.Tanh(), "no tensors"),
    ],
)
def test_structures_that_names_do_not_settle(module, words):
    refused(saved(module.state_dict()), words, "hd.from_torch", **TOLD)


class Statistics:
    def __init__(self):
        self.mean = np.zeros(7)


@pytest.mark.parametrize(
    "extra",
    [
        {"obs_mean": torch.zeros(7)},
        {"max_value": torch.ones(7)},
        {"v_scale": torch.ones(7)},
        {"std": torch.ones(7)},
        {"target_offset": torch.zeros(7)},
        {"obs_scale": [1.0] * 7},
        {"obs_scale": [1] + [0.5] * 6},
        {"action_scale": 0.25},
        {"max_action": 2},
        {"infos": {"obs_norm": {"mean": torch.zeros(7)}}},
        {"obs_rms": Statistics()},
        {"scaler": {"var": np.ones(7)}},
        {"actor": {"value_gain": torch.ones(1)}},
    ],
)
def test_an_unused_tensor_is_an_error(extra):
    for checkpoint in (mlp(7, 6, 3).state_dict(), rsl_rl()):
        refused(saved(dict(checkpoint) | extra), "normaliser", next(iter(extra)), **TOLD)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_other_precisions(dtype):
    actor = mlp(7, 6, 3).to(dtype)
    model = hd.load(saved(actor.state_dict()), **TOLD)
    assert model.dtype == (np.float64 if dtype is torch.float64 else np.float32)
    assert_acts_alike(model, actor.float())


@pytest.mark.parametrize("legacy", [False, True])
def test_pickled_modules(legacy):
    actor = nn.Sequential(mlp(7, 6, 5), nn.SELU(), nn.Dropout(), nn.Linear(5, 3, False), nn.Tanh(), nn.ReLU())
    scramble(actor.eval())
    assert_acts_alike(hd.load(saved({"actor": actor, "critic": mlp(7, 1)}, legacy)), actor)
    for module, words in (
        (holder(actor=actor), "Module"),
        (mlp(7, 3, last=[nn.LeakyReLU(0.2)]), "LeakyReLU"),
        (mlp(7, 3, last=[nn.Softmax(1)]), "Softmax"),
    ):
        refused(saved(module, legacy), words, "torch.load", "hd.from_torch")


def test_real_files():
    path = policy_path("cleanrl_drone_racing.ckpt")
    agent = holder(actor_mean=mlp(73, 64, 64, 4, last=[nn.Tanh()]))
    assert not agent.load_state_dict(tensors(path), strict=False).missing_keys
    refused(path, "output_activation=", activation="tanh")
    with pytest.warns(UserWarning, match="NormalizeObservation"):
        model = hd.load(path, activation="tanh", output_activation="tanh")
    assert_acts_alike(model, agent.actor_mean, observations(73))

    path, agent = policy_path("rsl_rl_auv.pt"), holder(actor=mlp(17, 64, 64, 6))
    agent.actor[1] = agent.actor[3] = nn.ELU()
    assert not agent.load_state_dict(tensors(path)["model_state_dict"], strict=False).missing_keys
    assert_acts_alike(hd.load(path, activation="elu"), agent.actor, observations(17))


def test_bad_arguments(tmp_path):
    for name, value in (("activation", "argmax"), ("output_activation", nn.Tanh), ("action_bounds", (1, 0))):
        assert_refused(lambda: hd.load(saved(rsl_rl()), **{name: value}), hd.ArgumentError, [name])  # noqa: B023
    hd.Model(hd.nn.Dense(1), 1).save(path := tmp_path / "own.safetensors")
    assert_refused(lambda: hd.load(path, activation="elu"), hd.ArgumentError, ["training checkpoints"])


def test_the_command_line(cli, tmp_path):
    actor = mlp(7, 6, 3)
    torch.save(actor.state_dict(), "actor.pt")
    assert "--output-activation" in cli("inspect", "actor.pt", code=2)["error"]["message"]
    flags = "--activation", "tanh", "--output-activation", "identity", "--action-bounds", "-0.5", "1"
    cli("convert", "actor.pt", "actor.safetensors", *flags)
    assert_acts_alike(hd.load("actor.safetensors"), lambda x: actor(x).clamp(-0.5, 1))
    torch.save(rsl_rl(), "model.pt")
    Path("mine.yaml").write_text("policy: {activation: elu}")
    cli("inspect", "model.pt", "--config", "mine.yaml")


def test_nothing_is_executed_and_torch_is_not_needed(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    torch.save(rsl_rl() | {"infos": Payload()}, tmp_path / "model.pt")
    command = f"!!python/object/apply:os.mkdir [{tmp_path / 'executed'}]"
    (tmp_path / "agent.yaml").write_text(f"policy: {{activation: elu}}\nseed: {command}")
    code = "import sys, hyperdrone; hyperdrone.load(sys.argv[1]); print('torch' in sys.modules)"
    assert run_python(code, tmp_path / "model.pt").strip() == "False"
    assert not (tmp_path / "executed").exists()


def test_limits(tmp_path):
    deep, wide = [], []
    for _ in range(70):
        deep = [deep]
    for _ in range(12):
        wide = [wide] * 8
    refused(saved({"a": deep}), "nested deeper")
    refused(saved({"a": wide}), "limit of 4000000 characters")
    refused(saved({"a" * 2000: []}), "longer than")
    refused(saved({"0.weight": torch.zeros(1).expand(1 << 14, 1 << 14)}), "larger than their file", **TOLD)
    refused(saved({"0.weight": torch.full((2, 2), torch.nan)}), "NaN", **TOLD)
    for text, words in (("[" * 5000, "nested"), ("#" * 300_000, "limit"), ("a: [", "damaged")):
        (path := tmp_path / "mine.yaml").write_text(text)
        refused(saved(rsl_rl()), "mine.yaml", words, config=path)
    path.write_text("a: " + "[" * 40 + "]" * 40)
    refused(saved(rsl_rl()), "limit of 32", config=path)
    part = f"&p {{name: STATES, input: STATES, layers: [{'1,' * 500}]}}"
    path.write_text(f"models: {{policy: {{network: [{part}{', *p' * 500}]}}}}")
    refused(saved(samples()[3][0]), "limit of 100 items", config=path)


def samples():
    """Small checkpoints of each kind, with their configurations."""

    def statistics(variance="running_var"):
        return {"running_mean": torch.zeros(7), variance: torch.full((7,), 2.0)}

    def weights(**parts):
        return holder(**parts).state_dict()

    trunk = mlp(7, 5, last=[nn.Tanh()])
    network = weights(actor_mlp=trunk, rnn=holder(rnn=nn.GRU(5, 4)), mu=nn.Linear(4, 3))
    head = {"distribution_linear": weights(weight=nn.Parameter(torch.ones(4, 5)))}
    factory = {"encoder.encoders.obs.mlp_head": trunk.state_dict(), "action_parameterization": head}
    part = {"name": "net", "input": "STATES", "layers": [5], "activations": "tanh"}
    return [
        (rsl_rl(), {"policy": {"activation": "tanh", "actor_hidden_dims": [5]}, "clip_actions": 1}),
        (
            {"model": {"a2c_network": network, "running_mean_std": statistics()}},
            {"params": {"network": {"mlp": {"units": [5]}, "rnn": {"units": 4}}, "env": {"clip_actions": 2}}},
        ),
        ({"model": factory}, {"nonlinearity": "tanh", "obs_scale": 2, "encoder_mlp_layers": [5]}),
        (
            {
                "policy": weights(net_container=mlp(7, 5, 3)),
                "state_preprocessor": statistics("running_variance"),
            },
            {"models": {"policy": {"network": [part], "output": "ACTIONS"}}},
        ),
        (mlp(7, 5, 3).state_dict(), None),
        (mlp(7, 5, 3), None),
    ]


@pytest.mark.parametrize("legacy", [False, True])
def test_truncation(legacy):
    data = saved(rsl_rl(), legacy).read()
    for length in [*range(4, len(data), len(data) // 40), len(data) - 1]:
        refused(io.BytesIO(data[:length]), **TOLD)


def fuzz(seed, rounds):
    rng, failures = random.Random(seed), 0

    def damage(raw):
        raw = bytearray(raw)
        for _ in range(rng.choice((1, 1, 2, 4))):
            at, other = rng.randrange(len(raw)), rng.randrange(len(raw))
            raw[at : at + 1] = rng.choice(
                (rng.randbytes(1), bytes([raw[at] ^ 1]), raw[other : other + 3], b"")
            )
        return bytes(raw)

    def load(data, config):
        hd.load(io.BytesIO(data), config=config and io.BytesIO(config), **TOLD)

    for checkpoint, settings in samples():
        config = settings and json.dumps(settings).encode()
        archive, old = saved(checkpoint).read(), saved(checkpoint, True).read()
        load(archive, config)
        load(old, config)
        for _ in range(rounds):
            inner = {k: damage(v) if k.endswith(".pkl") else v for k, v in members(archive).items()}
            cases = [
                (damage(archive), config),
                (zipped(inner), config),
                (old[:20] + damage(old[20:]), config),
            ]
            if config:
                cases += [(archive, damage(config)), (archive, b"\x80" + damage(pickle.dumps(settings)[1:]))]
            for case in cases:
                try:
                    load(*case)
                except hd.FileError:
                    failures += 1
    return failures


def test_fuzz():
    assert 200 < fuzz(0, 20) < 520
