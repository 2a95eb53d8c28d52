"""Stable-Baselines3 zips that are unsupported, damaged or crafted."""

import base64
import functools
import io
import json
import pickle
import random
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_agents import (
    TORQUES,
    VECTOR,
    box,
    load,
    make,
    members,
    normalized_env,
    saved,
    with_entries,
    with_weights,
    zipped,
)
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from support import assert_refused

import hyperdrone as hd


@pytest.fixture(scope="module")
def agent():
    return make(PPO, activation_fn=torch.nn.ELU)


@pytest.fixture(scope="module")
def data(agent):
    return saved(agent)


def refused(data, *words, statistics=False):
    assert_refused(lambda: load(data, statistics), hd.FileError, ["cannot load the file object", *words])


def with_pth(data, pth):
    return zipped(members(data) | {"policy.pth": pth})


def test_custom_classes_are_named_together():
    class MyPolicy(ActorCriticPolicy):
        pass

    class MyExtractor(FlattenExtractor):
        pass

    agent = make(PPO, policy=MyPolicy, features_extractor_class=MyExtractor, activation_fn=torch.nn.Hardswish)
    data = with_entries(saved(agent), action_space=spaces.Tuple([TORQUES]))
    refused(data, "MyPolicy", "MyExtractor", "Hardswish", "Tuple", "hd.from_torch")


def test_weights_that_no_layer_takes_are_named_with_the_rest():
    agent = make(PPO, activation_fn=torch.nn.PReLU)
    agent.policy.features_extractor.norm = torch.nn.BatchNorm1d(5)
    data = with_weights(saved(agent), agent.policy.state_dict(), legacy=True)
    refused(data, "PReLU", "policy_net.1.weight", "policy_net.3.weight", "pi_features_extractor.norm.bias")


def test_activations_that_only_look_familiar(data):
    class ReLU(torch.nn.Tanh):
        pass

    refused(saved(make(PPO, activation_fn=ReLU)), "the activation ReLU")
    refused(saved(make(PPO, activation_fn=lambda: torch.nn.ReLU())), "defined in the training script")
    for partial in (functools.partial(torch.nn.LeakyReLU, 0.2), functools.partial(torch.nn.ELU, alpha=2.0)):
        refused(with_entries(data, policy_kwargs={"activation_fn": partial}), partial.func.__name__)


def test_unknown_arguments(data):
    refused(with_entries(data, policy_kwargs={"action_gain": 2}), "action_gain")
    agent = make(RecurrentPPO, policy="MlpLstm", lstm_hidden_size=4, lstm_kwargs={"batch_first": True})
    refused(saved(agent), "batch_first")


def test_spaces_that_do_not_fit(data):
    refused(with_entries(data, observation_space=box(6)), "policy_net.0.weight", "[12, 5]", "[any, 6]")
    refused(with_entries(data, action_space=box(4)), "action_net.weight")
    refused(with_entries(data, observation_space=spaces.Discrete(10**9)), "more than 8192")
    refused(with_entries(saved(make(SAC)), action_space=box(3)), "infinite bounds")
    objects = box(5)
    objects.low = objects.low.astype(object)
    refused(with_entries(data, observation_space=objects), "not of a numeric type")


def test_statistics_that_do_not_fit(data):
    refused(data, "(6,)", "(5,)", statistics=pickle.dumps(normalized_env(box(6))))
    refused(data, "Dict", statistics=pickle.dumps(normalized_env(spaces.Dict({"a": VECTOR}))))
    refused(data, "VecNormalize", statistics=pickle.dumps(VECTOR))
    refused(data, "vec_normalize", "not a binary pickle", statistics=data)
    env = normalized_env(VECTOR)
    # float32 would make the last one's precision 0, which to Standardize means 1.
    for mean, variance in ((0, np.nan), (0, -1), (1e300, 1), (0, 1e300)):
        env.obs_rms.mean[2], env.obs_rms.var[2] = mean, variance
        refused(data, "not finite", statistics=pickle.dumps(env))


def test_other_zips(data):
    arrays = io.BytesIO()
    np.savez(arrays, x=[1])
    refused(arrays.getvalue(), ".npz")
    refused(zipped({"data": "{}", "parameters": "", "parameter_list": "[]"}), "Stable-Baselines 2")
    refused(zipped({f"run/{name}": part for name, part in members(data).items()}), "run/data", "top level")
    refused(zipped({}), "empty")


def test_no_pickle_is_executed(agent, data, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    payload = pickle.dumps(Payload())
    for entry in ("policy_class", "policy_kwargs", "observation_space", "action_space"):
        refused(with_entries(data, **{entry: payload}))
    refused(data, statistics=payload)
    refused(with_pth(data, payload))
    for legacy in (False, True):
        refused(with_weights(data, agent.policy.state_dict() | {"action_net.bias": Payload()}, legacy))
    load(with_entries(data, lr_schedule=payload, _last_original_obs=payload))
    assert not list(tmp_path.iterdir())
    pickle.loads(payload)
    assert (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    "crafted",
    [
        pytest.param(b"\x8e" + struct.pack("<Q", 1 << 45), id="bytes beyond the file"),
        pytest.param(b"\x96" + struct.pack("<Q", 1 << 62), id="bytearray beyond the file"),
        pytest.param(b"Nr\xff\xff\xff\xff.", id="huge memo"),
        pytest.param(b"})" + b"q\0h\0\x86" * 200 + b"Ns.", id="key that takes forever to hash"),
        pytest.param(b"})" + b"\x85" * 100_000 + b"Ns.", id="deep key"),
        pytest.param(b"N" * 500_001 + b".", id="too long"),
    ],
)
def test_crafted_pickles(data, crafted):
    refused(with_entries(data, policy_kwargs=b"\x80\x04" + crafted), "policy_kwargs")


def test_crafted_tensors(agent, data):
    def with_bias(*view):
        class View:
            def __reduce__(self):
                storage = torch.zeros(3)._typed_storage()
                return torch._utils._rebuild_tensor_v2, (storage, *view, False, {})

        return with_weights(data, agent.policy.state_dict() | {"action_net.bias": View()})

    load(with_bias(0, (3,), (1,)))
    refused(with_bias(1, (3,), (1,)), "action_net.bias", "beyond its storage")
    refused(with_bias(0, (3,), (2,)), "beyond its storage")
    refused(with_bias(2, (3,), (-1,)), "impossible sizes")
    refused(with_bias(0, (1 << 36,), (0,)), "larger than their file")
    refused(
        with_weights(data, agent.policy.state_dict() | {"action_net.bias": torch.ones(3) / 0}), "infinity"
    )


def test_bombs(data):
    contents = {name: members(data)[name] for name in ("data", "policy.pth")}
    small = zipped(contents, zipfile.ZIP_DEFLATED)
    load(small)
    for entry in (small.rindex(b"PK\1\2"), small.index(b"PK\1\2", small.rindex(b"PK\1\2") - 60)):
        refused(small[: entry + 24] + struct.pack("<I", 3 << 30) + small[entry + 28 :], "beyond the limit")
    inner = members(contents["policy.pth"])
    inner[next(name for name in inner if name.endswith("data/0"))] = bytes(1 << 20)
    refused(with_pth(data, zipped(inner, zipfile.ZIP_DEFLATED)), "in policy.pth expands beyond")
    refused(zipped(contents, zipfile.ZIP_BZIP2), "another method")


def test_truncation(agent, data):
    for length in range(4, len(data), len(data) // 40):
        refused(data[:length])
    for legacy in (False, True):
        pth = members(with_weights(data, agent.policy.state_dict(), legacy))["policy.pth"]
        for length in [*range(0, len(pth), len(pth) // 40), len(pth) - 1]:
            refused(with_pth(data, pth[:length]), "policy.pth")


def mutations(data, statistics, rng):
    """Damage each layer of the format beneath its checksums and encodings."""

    def damage(raw):
        raw = bytearray(raw)
        for _ in range(rng.choice((1, 1, 2, 4))):
            at, other = rng.randrange(len(raw)), rng.randrange(len(raw))
            options = (rng.randbytes(1), bytes([raw[at] ^ 1]), raw[other : other + rng.randrange(6)])
            raw[at : at + 1] = rng.choice(options)
        return bytes(raw)

    contents = members(data)
    pth, entries = contents["policy.pth"], json.loads(contents["data"])
    names = ("policy_class", "policy_kwargs", "observation_space", "action_space")
    while True:
        name = rng.choice([name for name in names if ":serialized:" in entries[name]])
        yield with_entries(data, **{name: damage(base64.b64decode(entries[name][":serialized:"]))}), None
        yield data, damage(statistics)
        yield damage(data), None
        yield zipped(contents | {"data": damage(contents["data"])}), None
        yield with_pth(data, damage(pth)), None
        if pth.startswith(b"PK"):
            inner = {k: damage(v) if k.endswith(".pkl") else v for k, v in members(pth).items()}
            yield with_pth(data, zipped(inner)), None


@pytest.mark.parametrize("legacy", [False, True])
def test_fuzz(agent, data, legacy):
    data = with_weights(data, agent.policy.state_dict(), legacy)
    cases, failures = mutations(data, pickle.dumps(normalized_env(VECTOR)), random.Random(0)), 0
    for _ in range(300):
        try:
            load(*next(cases))
        except hd.FileError:
            failures += 1
    assert 100 < failures < 300
