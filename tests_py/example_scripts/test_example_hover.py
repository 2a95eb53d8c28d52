"""hover.py as a user runs it. CI runs its training as `make demo`."""

import os
import re
import subprocess
import sys

import pytest
from policies import RAPTOR, policy_path
from support import ROOT

import hyperdrone as hd
from hyperdrone import nn


def hover(*options, **environment):
    command = [sys.executable, ROOT / "examples" / "hover.py", *options]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_raptor_hovers_as_int16_firmware(tmp_path):
    result = hover("--policy", policy_path(RAPTOR), "--precision", "int16", "--out", "out", "--seed", "3")
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"^ *hover +(\d+) of \1 ", result.stdout, re.M), result.stdout
    assert "int16_t" in (tmp_path / "out/firmware/src/policy.c").read_text()
    assert (tmp_path / "out/hover.png").read_bytes().startswith(b"\x89PNG")


def test_an_untrained_policy_is_drawn_and_fails(tmp_path):
    hd.Model(nn.Dense(4), 22).save("untrained")
    result = hover("--policy", "untrained")
    assert (result.returncode, result.stderr.splitlines()[-1]) == (1, "error: the compiled C does not hover")
    assert (tmp_path / "build/flight/hover.png").is_file()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--seed", "-1"], "seed: expected an integer from 0"),
        (["--out", "file/below"], "cannot write to the folder file/below"),
        (["--policy", "file"], "22"),
        (["--airframe", "crazyfly"], 'did you mean the preset "crazyflie"'),
        ([], "no C compiler"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, options, words):
    hd.Model(nn.Dense(1), 3).save("file")
    result = hover(*options, **({} if options else {"PATH": str(tmp_path)}))
    assert result.returncode == 1 and words in result.stderr and result.stderr.count("\n") == 1, result.stderr
