"""Runs the examples as a user does, but briefly."""

import os
import subprocess
import sys
from pathlib import Path

import hyperdrone as hd

PENDULUM = Path(__file__).parents[1] / "examples" / "pendulum_sac.py"


def run_pendulum(out: Path, *options: str, **environment: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(PENDULUM), "--out", str(out), "--steps", "300", *options]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)


def test_pendulum_trains_saves_and_agrees_with_its_c(tmp_path: Path) -> None:
    result = run_pendulum(tmp_path, "--min-return", "-3000")
    assert result.returncode == 0, result.stderr
    assert "The C agrees with Python" in result.stdout
    assert (tmp_path / "src" / "policy.h").is_file()
    policy = hd.load(tmp_path / "policy.safetensors")
    assert policy.evaluate([1.0, 0.0, 0.0]).shape == (1,)


def test_pendulum_fails_on_a_poor_return(tmp_path: Path) -> None:
    result = run_pendulum(tmp_path)
    assert result.returncode == 1
    assert "is not above -200" in result.stderr


def test_pendulum_explains_a_missing_compiler_in_one_line(tmp_path: Path) -> None:
    result = run_pendulum(tmp_path, PATH=str(tmp_path))
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "no C compiler" in line
