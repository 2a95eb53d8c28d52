"""Makes Stable-Baselines3 agents, their files and their observations."""

import base64
import io
import json
import pickle
import warnings
import zipfile

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import hyperdrone as hd


def box(*shape, bound=np.inf, dtype=np.float32):
    return spaces.Box(-bound, bound, shape, dtype)


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


VECTOR = box(5)
TORQUES = spaces.Box(np.float32([-2, 0, -0.5]), np.float32([2, 1, 3]))


class Env(gymnasium.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def normalized_env(observations, **options):
    env = VecNormalize(DummyVecEnv([lambda: Env(observations, TORQUES)]), **options)
    rng, moments = np.random.default_rng(0), getattr(env, "obs_rms", {})
    for rms in moments.values() if isinstance(moments, dict) else [moments]:
        rms.mean, rms.var = rng.normal(size=rms.mean.shape), rng.uniform(0.01, 9, rms.mean.shape)
    return env


def make(algorithm, observations=VECTOR, actions=TORQUES, policy="Mlp", env=None, use_sde=False, **kwargs):
    """An agent with weights large enough to saturate, and critics and targets unlike its actor."""
    options = {"buffer_size": 8} if issubclass(algorithm, OffPolicyAlgorithm) else {"n_steps": 64}
    options |= {"use_sde": True} if use_sde else {}
    options["policy_kwargs"] = {"net_arch": [12, 7]} | kwargs
    if not issubclass(algorithm, OffPolicyAlgorithm):
        options["policy_kwargs"]["ortho_init"] = False  # which is slow
    policy = f"{policy}Policy" if isinstance(policy, str) else policy
    with warnings.catch_warnings(action="ignore"):
        agent = algorithm(policy, env or Env(observations, actions), seed=0, device="cpu", **options)
    with torch.no_grad():
        for parameter in agent.policy.parameters():
            parameter.normal_(std=1.6 / parameter[0].numel() ** 0.5 if parameter.ndim > 1 else 0.2)
    return agent


def saved(agent):
    file = io.BytesIO()
    agent.save(file)
    return file.getvalue()


def load(data, statistics=False, **options):
    """Return the model and its warnings, joined."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = hd.load(io.BytesIO(data), vec_normalize=statistics and io.BytesIO(statistics), **options)
    return model, "\n".join(str(warning.message) for warning in caught)


def sample(space, count=48):
    """A batch, whose unbounded rows grow from small to saturating."""
    if isinstance(space, spaces.Dict):
        return {key: sample(part, count) for key, part in space.items()}
    space.seed(count)
    batch = np.stack([space.sample() for _ in range(count)])
    if isinstance(space, spaces.Box) and not space.is_bounded():
        batch = (batch.T * np.geomspace(0.1, 30, count)).T.astype(space.dtype)
    return batch


def as_inputs(batch):
    if isinstance(batch, dict):
        return tuple(as_inputs(part) for part in batch.values())
    return batch[:, None] if batch.ndim == 1 else batch


def assert_acts_alike(actual, expected):
    """Both sides compute in float32, on inputs of up to about 100."""
    expected = as_inputs(np.asarray(expected))
    assert actual.shape == expected.shape and len(np.unique(expected)) > 1
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=3e-5)


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(contents, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return file.getvalue()


def with_entries(data, **entries):
    """Replace entries of the zip's data by pickles. Bytes are taken to be pickled already."""
    contents = members(data)
    pickles = {k: v if isinstance(v, bytes) else pickle.dumps(v) for k, v in entries.items()}
    encoded = {k: {":serialized:": base64.b64encode(v).decode()} for k, v in pickles.items()}
    return zipped(
        {"policy.pth": contents["policy.pth"], "data": json.dumps(json.loads(contents["data"]) | encoded)}
    )


def with_weights(data, state_dict, legacy=False):
    file = io.BytesIO()
    torch.save(state_dict, file, _use_new_zipfile_serialization=not legacy)
    return zipped({"data": members(data)["data"], "policy.pth": file.getvalue()})
