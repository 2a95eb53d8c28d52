"""Runs the recurrent PPO example briefly."""

import re
import subprocess
import sys

import numpy as np
import pytest
from examples import recurrent_ppo as example
from support import normal

import hyperdrone as hd


def test_memory_wins_clearly(tmp_path):
    command = [sys.executable, example.__file__, "--out", tmp_path, "--steps", "50000"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    with_memory, without = map(float, re.search(r"(\S+) with memory, (\S+) without", result.stdout).groups())
    assert with_memory > without + 400
    assert hd.load(tmp_path / "agent.safetensors").recurrent


@pytest.mark.parametrize("memory", [True, False])
def test_only_the_agent_with_memory_depends_on_the_past(memory):
    policy, x = example.train(memory, steps=5000, seed=0).policy, normal(3, 5, 2)
    assert np.allclose(policy(x)[-1], policy(x[-1:])[0], atol=1e-6) != memory
    assert np.ptp(policy(x)[-1, :, 0]) > 1e-4
