"""Compares the C from examples/sb3_to_firmware.py with Stable-Baselines3's own `predict`."""

import io
import runpy
import shlex
import sys

import numpy as np
import pytest
import torch
from exported import Exported
from policies import policy_path
from sb3_agents import VECTOR, assert_acts_alike, box, make, members, normalized_env, sample
from stable_baselines3 import PPO, SAC
from support import ROOT

import hyperdrone as hd
from hyperdrone._cli import main as command_line

SCRIPT = str(ROOT / "examples" / "sb3_to_firmware.py")


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Runs the script in this process, which has already paid for importing torch."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", [SCRIPT, *map(str, arguments)])
        runpy.run_path(SCRIPT, run_name="__main__")
        return tmp_path / "build" / "sb3_to_firmware"

    threads = torch.get_num_threads()
    yield call
    torch.set_num_threads(threads)


def assert_firmware_acts(out, observations, actions):
    again = out.with_name("again")
    firmware = Exported(hd.load(out / "policy.safetensors"), again)
    for name in ("policy.c", "policy.h"):
        assert (out / "src" / name).read_bytes() == (again / "src" / name).read_bytes()
    assert firmware.self_test() == 0
    assert_acts_alike(firmware.episode(observations), actions)


def test_without_a_zip_it_trains_one(example):
    out, observations = example("--steps", 1), sample(box(4))
    agent = PPO.load(out / "ppo_cartpole.zip", device="cpu")
    assert agent.num_timesteps > 0
    assert_firmware_acts(out, observations, agent.predict(observations, deterministic=True)[0])


def test_a_normalized_agent_takes_raw_observations(example, tmp_path):
    env, observations = normalized_env(VECTOR), sample(VECTOR)
    agent = make(SAC, env=env)
    agent.save(tmp_path / "sac.zip")
    env.save(tmp_path / "statistics.pkl")
    out = example("sac.zip", "--vec-normalize", "statistics.pkl")
    actions, _ = agent.predict(env.normalize_obs(observations), deterministic=True)
    assert_firmware_acts(out, observations, actions)


def test_the_real_pendulum_agent_needs_no_sb3(example, monkeypatch):
    path = policy_path("sb3_ppo_pendulum.zip")
    # PPO.load would run the file's pickles, which need the old gym, so only the weights are read.
    agent = PPO("MlpPolicy", "Pendulum-v1", use_sde=True, device="cpu")
    weights = io.BytesIO(members(path.read_bytes())["policy.pth"])
    agent.policy.load_state_dict(torch.load(weights, "cpu", weights_only=True))
    observations = sample(agent.observation_space, 200)
    actions, _ = agent.predict(observations, deterministic=True)
    assert (np.abs(actions) == 2).any() and (np.abs(actions) < 2).any()

    for name in ("stable_baselines3", "torch"):
        monkeypatch.setitem(sys.modules, name, None)
    assert_firmware_acts(example(path), observations, actions)


def test_the_command_that_it_suggests_passes(example, capsys, tmp_path):
    make(SAC).learn(2).save(tmp_path / "sac.zip")
    with pytest.raises(SystemExit, match="--no-vec-normalize"):
        example("sac.zip")
    example("sac.zip", "--no-vec-normalize", "--out", "my firmware")
    _, command = capsys.readouterr().out.splitlines()[-1].split(": hyperdrone ")
    assert command_line(shlex.split(command)) == 0


def test_what_is_missing_is_named(example, monkeypatch, tmp_path):
    with pytest.raises(SystemExit, match=r"error: .*absent\.zip"):
        example("absent.zip")
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    with pytest.raises(SystemExit, match="pip install stable-baselines3"):
        example()
    assert not list(tmp_path.iterdir())
