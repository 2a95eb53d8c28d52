"""The quadrotor simulator against known flights of the real RAPTOR policy, and hover.py as a user runs it."""

import os
import re
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from policies import RAPTOR, policy_path
from support import ROOT, assert_close, assert_same, normal

import hyperdrone as hd
from hyperdrone import nn

sys.path.append(str(ROOT / "examples"))  # its modules import each other as a script's do

import hover_ppo
from hover_firmware import Firmware, FirmwareError
from hover_flights import Flights, fly, in_python
from quadrotor import CRAZYFLIE, POSITION, ROTORS, SPIN, Airframe, Quadrotors, Starts

X500 = Airframe(2.0, 0.176777, (0.021705, 0.021304, 0.039396), (0, 0, 15.92612), 0.10847, 0.054, 0.054)

# From an independent simulator: the position after a step, and the policy's output at it.
REFERENCE_FLIGHT = {
    1: (0.20000, -0.10000, 0.10000, 0.20300, -0.11520, -0.23697, 0.02402),
    10: (0.19970, -0.09981, 0.09551, -0.26505, -0.04837, 0.10562, -0.13485),
    100: (0.02751, 0.00024, -0.04701, 0.64621, 0.63352, 0.63483, 0.63874),
    500: (0.00865, -0.00102, -0.05200, 0.61225, 0.61225, 0.61225, 0.61225),
    1000: (0.00865, -0.00102, -0.05200, 0.61225, 0.61225, 0.61225, 0.61225),
}


def hover(out, *options, **environment):
    command = [sys.executable, ROOT / "examples" / "hover.py", "--out", out, *options]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)


def test_raptor_repeats_the_reference_flight():
    controller = in_python(hd.load(policy_path(RAPTOR), dtype="float64"), 1)
    envs = Quadrotors(1, starts=Starts(0, 0, 0, 0), dtype=np.float64)
    envs.reset(seed=0)
    envs.state[POSITION, 0] = 0.2, -0.1, 0.1
    observation = envs.observe()
    for step in range(1, 1001):
        action = controller(observation)
        observation = envs.step(action)[0]
        if step in REFERENCE_FLIGHT:
            actual = [*observation[0, :3], *action[0]]
            np.testing.assert_allclose(actual, REFERENCE_FLIGHT[step], rtol=0, atol=1e-5)


@pytest.mark.parametrize(("frame", "speed", "error"), [(CRAZYFLIE, 0.80612, 0.053), (X500, 0.55496, 0.022)])
def test_raptor_hovers_from_every_base_case_start(frame, speed, error):
    assert frame.hover_speed == pytest.approx(speed, abs=1e-5)
    flights = fly(in_python(hd.load(policy_path(RAPTOR)), 100), Quadrotors(100, frame=frame), seed=0)
    assert flights.hovering.all()
    assert flights.remaining_error == pytest.approx(error, abs=1e-3)


def test_raptor_hovers_as_int16_firmware(tmp_path):
    result = hover(tmp_path, "--policy", policy_path(RAPTOR), "--precision", "int16")
    assert result.returncode == 0, result.stderr
    assert "hovers in 100 of 100" in result.stdout
    assert float(re.search(r"end (\S+) m", result.stdout)[1]) == pytest.approx(0.053, abs=2e-3)
    assert "int16_t" in (tmp_path / "firmware" / "src" / "policy.c").read_text()


def test_starts_fill_the_base_case():
    observations, _ = Quadrotors(2000).reset(seed=0)
    bounds = np.abs(observations[:, [0, 1, 2, *range(12, 22)]]).max(axis=0)
    np.testing.assert_allclose(bounds, [0.3] * 3 + [0.5] * 6 + [0] * 4, rtol=0.01)
    angles = np.degrees(np.arccos(((observations[:, [3, 7, 11]].sum(axis=1) - 1) / 2).clip(max=1)))
    assert angles.max() == pytest.approx(30, abs=0.1)


def test_spaces_and_seeding(dtype):
    envs = Quadrotors(3, dtype=dtype)
    assert (envs.single_observation_space.shape, envs.single_action_space.shape) == ((22,), (4,))
    first, following = envs.reset(seed=1)[0], envs.reset()[0]
    observation, reward, terminated, truncated, info = envs.step(np.full((3, 4), 7.0))
    assert observation in envs.observation_space and observation.dtype == reward.dtype == dtype
    assert (observation[:, 18:] == 1).all() and info == {}
    assert reward.shape == terminated.shape == truncated.shape == (3,)
    assert terminated.dtype == truncated.dtype == bool
    assert (first[:, :3] != following[:, :3]).all()
    assert_same(envs.reset(seed=1)[0], first)
    assert_same(envs.reset()[0], following)
    with pytest.raises(ValueError, match=r"shape \(3, 4\), got \(4,\)"):
        envs.step(np.zeros(4))


def test_the_step_after_an_end_restarts_that_drone_alone():
    envs = Quadrotors(4, seconds=0.03)
    assert envs.metadata["autoreset_mode"] is gym.vector.AutoresetMode.NEXT_STEP
    envs.reset(seed=0)
    envs.state[POSITION, 0], envs.state[SPIN, 1] = 2, 40
    actions = np.full((4, 4), 0.5)
    actions[2] = np.nan
    observation, _, terminated, truncated, _ = envs.step(actions)
    assert terminated.tolist() == [True, True, True, False] and not truncated.any()
    assert observation[0, 0] > 1.9  # the episode's last observation

    observation, reward, terminated, truncated, _ = envs.step(actions)
    assert not (terminated | truncated).any() and (reward != 0).tolist() == [False, False, False, True]
    assert (np.abs(observation[:3, :3]) <= 0.3).all() and observation[:, 18].tolist() == [0, 0, 0, 0.5]
    assert (envs.state[ROTORS, :3] == np.float32(CRAZYFLIE.hover_speed)).all()
    assert envs.step(np.zeros((4, 4)))[3].tolist() == [False, False, False, True]


def test_hovering_takes_the_last_two_seconds_and_a_drone_never_lost():
    observations, lost = np.zeros((1001, 3, 22)), np.zeros((1001, 3), bool)
    observations[800, 0, 0] = observations[801, 1, 0] = 0.26
    lost[5:, 2] = True
    assert Flights(observations, lost).hovering.tolist() == [True, False, False]


def test_the_ppo_gradient_is_torchs():
    import torch

    actor, critic = (hd.Model(nn.Dense(units), 3, dtype="float64") for units in (4, 1))
    learner = hover_ppo.Learner(actor, critic, np.random.default_rng(0))
    x, advantages = normal(hover_ppo.BATCH, 3, dtype="float64"), normal(hover_ppo.BATCH, dtype="float64")
    actions, log_probs = learner.act(x)
    before = torch.distributions.Normal(torch.tensor(actor(x)), learner.noise)
    actor.parameters["biases"] += 0.1  # far enough for the clip to act
    mean = torch.tensor(actor(x), requires_grad=True)
    learner.update(x, actions, log_probs, advantages, advantages)

    a, gain = torch.tensor(actions), torch.tensor(advantages)
    ratio = (torch.distributions.Normal(mean, learner.noise).log_prob(a) - before.log_prob(a)).sum(1).exp()
    (-torch.minimum(ratio * gain, ratio.clamp(0.8, 1.2) * gain).mean()).backward()
    assert_close(actor.gradients["weights"], mean.grad.numpy().T @ x, "float32")  # the noise is float32


def test_a_time_limit_bootstraps_and_a_crash_does_not(monkeypatch):
    monkeypatch.setattr(hover_ppo, "TRACE_DECAY", 1.0)  # a target is then the discounted return
    actor, critic = (hd.Model(nn.Dense(units), 3) for units in (4, 1))
    observations, rewards = normal(9, 2, 3), normal(8, 2)
    alive, acted = np.ones((2, 8, 2), bool)
    alive[4, 1] = acted[5] = False  # both episodes end at step 4, the second in a crash
    learner = hover_ppo.Learner(actor, critic, np.random.default_rng(0))
    advantages, targets = learner.estimate(observations, rewards, alive, acted)
    values, rewards = critic(observations)[..., 0], hover_ppo.REWARD_SCALE * rewards

    def discounted(*terms):
        return np.polynomial.polynomial.polyval(hover_ppo.DISCOUNT, np.array(terms))

    assert_close(targets[0], discounted(*rewards[:5], values[5] * [1, 0]), "float32")
    assert_close(targets[6], discounted(*rewards[6:], values[-1]), "float32")
    assert not advantages[5].any()


def test_a_short_run_writes_everything_and_admits_that_it_cannot_hover(tmp_path):
    result = hover(tmp_path, "--steps", "30000")
    assert result.returncode == 1
    assert re.fullmatch(r"error: only \d+ of 100 flights hover, and 95 must", result.stderr.splitlines()[-1])
    assert (tmp_path / "hover.png").read_bytes().startswith(b"\x89PNG")
    assert "POLICY_IN_ANGULAR_VELOCITY" in (tmp_path / "firmware" / "src" / "policy.h").read_text()

    policy, x = hd.load(tmp_path / "policy.safetensors"), normal(5, 22)
    assert policy.metadata.control_rate == 100
    firmware = Firmware(tmp_path / "firmware", hd.export_esp32(policy, tmp_path / "again"), 5)
    assert_close(firmware(x), policy.to(dtype="float64")(x), "float32")
    with pytest.raises(FirmwareError, match="policy_step returned the error 2"):
        firmware(x * np.nan)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--seed", "x"], "--seed: invalid int"),
        (["--steps", "0"], "--steps must be positive"),
        (["--out", "file/below"], "cannot write to the folder file/below"),
        (["--policy", "file"], "must map 22 observations to 4 actions, not [3] to [1]"),
        (["--policy", "slow"], "is for 50 Hz"),
        ([], "no C compiler"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, monkeypatch, options, words):
    import hover as script

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["hover.py", *options])
    if not options:
        monkeypatch.setenv("PATH", str(tmp_path))
    hd.Model(nn.Dense(1), 3).save("file")
    slow = hd.Model(nn.Dense(4), 22)
    slow.metadata = hd.Metadata(control_rate=50)
    slow.save("slow")
    with pytest.raises(SystemExit) as caught:
        script.main()
    assert words in caught.value.code and "\n" not in caught.value.code
