"""Runs the SAC example as a user does."""

import subprocess
import sys

from benchmarks.scoring import mean_return
from examples import pendulum_sac as example

import hyperdrone as hd


def run(*arguments):
    command = [sys.executable, example.__file__, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_the_saved_policy_swings_up_with_no_scaling_beside_it(tmp_path):
    result = run("--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert mean_return(hd.load(tmp_path / "policy.safetensors"), "Pendulum-v1", 100) > -200


def test_it_fails_on_a_poor_return_and_still_saves(tmp_path):
    result = run("--out", tmp_path, "--steps", "300")
    assert result.returncode == 1
    assert "is not above -200" in result.stderr
    assert hd.load(tmp_path / "policy.safetensors").output_shape == (1,)
