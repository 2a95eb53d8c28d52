"""Agents that an earlier release saved."""

import json
import zipfile

import numpy as np
import pytest
from rl_envs import learn
from support import ROOT, assert_close

import hyperdrone as hd
from hyperdrone import rl

FOLDER = ROOT / "testdata" / "agents-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("kind", [rl.PPO, rl.SAC, rl.TD3])
def test_an_old_run_keeps_all_its_state_and_goes_on(kind, tmp_path):
    name = kind.__name__.lower()
    path, expected = FOLDER / f"{name}.zip", EXPECTED[name]
    agent = kind.load(path)
    assert (agent.steps, agent.updates, agent.history[-1]["steps"]) == (130, expected["updates"], 130)
    for policy in (agent.policy, hd.load(path)):
        assert_close(policy(np.array(EXPECTED["observations"])), expected["actions"], "float32")

    agent.save(tmp_path / "again.zip")
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "again.zip") as new:
        for member in old.namelist():
            if member.startswith("arrays/") or member in ("random", "environment"):
                assert new.read(member) == old.read(member), member

    assert agent.best_policy.input_shapes == ((3,),)
    assert learn(agent, 1000).updates > expected["updates"] and not agent.policy.is_nan()
    assert agent.settings["lr"] == 0.001
