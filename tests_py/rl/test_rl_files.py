"""Saving a run, resuming it, and reading its policy."""

import json
import sys
import zipfile

import pytest
from rl_envs import SMALL, Walk, assert_same_policy, learn, timeless
from support import assert_refused

import hyperdrone as hd
from hyperdrone import flight, nn, rl


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.zip"


def drones():
    return flight.Quadrotors("crazyflie", 2)


@pytest.mark.parametrize("drone", [False, True])
@pytest.mark.parametrize("name", [*SMALL, "recurrent"])
def test_a_run_on_a_go_environment_resumes_bit_for_bit(name, drone, path):
    make, extra = (SMALL[name], {}) if name in SMALL else (SMALL["ppo"], {"actor": nn.LSTM(4)})
    agent = make(drones() if drone else rl.Pendulum(2), lr=rl.linear(0.01, 0.001, 1200), **extra)
    learn(agent, 970, eval_every=300).save(path)
    resumed = rl.Agent.load(path, drones() if drone else None)
    assert type(resumed) is type(agent) and resumed.history == agent.history
    assert resumed.settings == agent.settings
    for each in (agent, resumed):
        learn(each, 330, eval_every=300)
    assert_same_policy(resumed.policy, agent.policy)
    assert_same_policy(resumed.best_policy, agent.best_policy)
    assert timeless(resumed.history) == timeless(agent.history)


def test_a_gymnasium_run_resumes_with_its_buffer_and_new_episodes(path):
    agent = learn(SMALL["td3"]("Pendulum-v1", num_envs=2), 100)
    agent.save(path)
    resumed = rl.TD3.load(path)
    assert_same_policy(resumed.policy, agent.policy)
    assert learn(resumed, 10).updates == agent.updates + 10

    first, second = Walk(), Walk()
    learn(SMALL["sac"](first), 100).save(path)
    assert_refused(lambda: rl.SAC.load(path), hd.ArgumentError, ["pass env="])
    learn(rl.SAC.load(path, second), 10)
    assert first.seeds != second.seeds


def test_a_function_as_schedule_must_be_given_again(path):
    agent = learn(SMALL["ppo"](rl.Pendulum(), lr=(schedule := lambda steps: 1 / (100 + steps))), 70)
    agent.save(path)
    assert_refused(lambda: rl.PPO.load(path), hd.ArgumentError, ["pass lr="])
    assert_same_policy(learn(rl.PPO.load(path, lr=schedule), 100).policy, learn(agent, 100).policy)


def test_a_save_from_the_callback_resumes_too(path):
    agent = learn(SMALL["ppo"](rl.Pendulum()), 200, callback=lambda a: a.steps != 100 or a.save(path))
    assert_same_policy(learn(rl.PPO.load(path), 100).policy, agent.policy)


def test_load_and_the_command_line_read_the_policy(path, cli):
    agent = learn(SMALL["sac"](rl.Pendulum()), 100)
    agent.save(path)
    assert_same_policy(hd.load(path), agent.policy)
    agent.policy.save("policy.safetensors")
    cli("export", path, "firmware")
    cli("verify", "policy.safetensors", "firmware")


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members[member])
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            if data is not None:
                archive.writestr(name, data)


def with_fields(**fields):
    return lambda data: json.dumps(json.loads(data) | fields)


def test_a_file_cannot_import_a_module(path, monkeypatch):
    monkeypatch.syspath_prepend(path.parent)
    (path.parent / "planted.py").write_text("")
    SMALL["ppo"]("Pendulum-v1").save(path)
    rewrite(path, "extras/run.json", with_fields(recipe={"id": "planted:Pendulum-v1"}))
    assert_refused(lambda: rl.PPO.load(path), hd.ArgumentError, ["pass env="])
    assert "planted" not in sys.modules


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("extras/run.json", with_fields(name="../elsewhere")),
        ("extras/run.json", with_fields(version=2)),
        ("extras/run.json", with_fields(history=[{"steps": "many"}])),
        ("extras/run.json", with_fields(schedules={"lr": [1]})),
        ("extras/run.json", lambda data: data[:-5]),
        ("extras/best.safetensors", lambda data: data[:-5]),
        ("agent.json", with_fields(spec=None)),
        ("agent.json", with_fields(version=2)),
        ("arrays/observations", lambda data: None),
    ],
)
def test_a_damaged_file_is_refused(member, change, path):
    learn(SMALL["ppo"](rl.Pendulum()), 50).save(path)
    rewrite(path, member, change)
    assert_refused(lambda: rl.PPO.load(path), hd.FileError, ["agent.zip"])


@pytest.mark.parametrize("member", [b"extras/run.json", b"extras/best.safetensors", b"environment"])
def test_a_damaged_name_does_not_pass_for_a_member_left_out(member, path):
    learn(SMALL["ppo"](rl.Pendulum()), 50, eval_every=50).save(path)
    before, _, after = path.read_bytes().rpartition(member)
    path.write_bytes(before + member.upper() + after)
    assert_refused(lambda: rl.PPO.load(path, rl.Pendulum()), hd.FileError, ["agent.zip", "damaged"])


def test_another_kind_of_file_or_environment_is_refused(path):
    assert_refused(lambda: rl.SAC.load(path), hd.FileError, ["no such file"])
    agent = SMALL["ppo"](rl.Pendulum())
    agent.policy.save(path)
    assert_refused(lambda: rl.PPO.load(path), hd.FileError, ["not a saved agent", "hd.load"])
    agent.save(path)
    assert_refused(lambda: rl.SAC.load(path), hd.FileError, ["holds PPO"])
    assert_refused(lambda: rl.PPO.load(path, rl.Pendulum(2)), hd.ArgumentError, ["number of copies"])
    assert_refused(lambda: rl.PPO.load(path, Walk), hd.ArgumentError, ["another environment"])
    assert_refused(lambda: agent.save(path.parent / "no" / "folder"), hd.FileError, ["cannot save"])


def test_a_file_from_go_resumes_without_a_history(path):
    agent = learn(SMALL["sac"](rl.Pendulum()), 100, eval_every=0)
    agent.save(path)
    rewrite(path, "extras/run.json", lambda data: None)
    resumed = rl.SAC.load(path, rl.Pendulum)
    assert resumed.history == []
    assert_same_policy(learn(resumed, 50).policy, learn(agent, 50).policy)
