"""flight.train and `hyperdrone train`. Only one test needs a policy that flies."""

import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from forking import assert_names_spawn, in_child, isolated
from support import assert_all_same, assert_refused

import hyperdrone as hd
from hyperdrone import flight, nn

SMALL = {"drones": 16, "window": 8}


def trained(steps=3, **options):
    trainer = flight.Trainer("x500", iterations=steps, **SMALL, **options)
    while not trainer.done:
        trainer.step()
    return trainer.policy


def interrupt_at(monkeypatch, iteration):
    """Raise KeyboardInterrupt after that iteration, and return a list that then holds the policy."""
    step, policies = flight.Trainer.step, []

    def interrupted(trainer):
        progress = step(trainer)
        if progress.iteration == iteration:
            policies.append(trainer.policy)
            raise KeyboardInterrupt
        return progress

    monkeypatch.setattr(flight.Trainer, "step", interrupted)
    return policies


def test_the_command_trains_a_policy_that_flies_as_c(cli_text, cli):
    flight.Airframe.load("x500").save("drone.toml")
    out, err = cli_text("train", "drone.toml", "policy.safetensors")
    assert "100%" in err and out.endswith("Wrote policy.safetensors\n") and "eight, late" in out
    assert sorted(os.listdir()) == ["drone.toml", "policy.safetensors"]
    assert hd.load("policy.safetensors").metadata.notes["airframe"] == Path("drone.toml").read_text()

    in_python = cli("fly", "policy.safetensors", "drone.toml")
    cli("export", "policy.safetensors", "int16", "--precision", "int16")
    cli("verify", "policy.safetensors", "int16")
    for options in (["policy.safetensors", "drone.toml", "--compiled"], ["int16", "drone.toml"]):
        fields = cli("fly", *options)
        assert fields["compiled"] and fields["passed"]
        for case, expected in zip(fields["cases"], in_python["cases"], strict=True):
            assert case["error"] == pytest.approx(expected["error"], abs=2e-3)
            assert case["error"] <= 1.1 * expected["error"]

    # Going on, gently, keeps it flying.
    policy = flight.train("drone.toml", policy="policy.safetensors", iterations=2, lr=1e-6, progress=False)
    assert policy.abs_diff(hd.load("policy.safetensors")) > 0


def test_a_trainer_counts_its_iterations_and_gives_copies():
    trainer = flight.Trainer("crazyflie", iterations=2, **SMALL)
    start, first = trainer.policy, trainer.step()
    assert (first.iteration, first.iterations, first.samples, trainer.done) == (1, 2, 16 * 8, False)
    assert trainer.step().samples == 2 * 16 * 8 and trainer.done
    assert start.abs_diff(trainer.policy) > 0
    assert (start.input_shapes, start.output_shape, start.metadata.control_rate) == (((22,),), (4,), 100)
    assert_refused(trainer.step, hd.CallOrderError, ["iterations"])
    assert_refused(lambda: pickle.dumps(trainer), hd.ArgumentError, ["policy=trainer.policy"])


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"lr": 1e-5},
        {"costs": {"action_change": 10}},
        {"ranges": {"wind": (2, 3)}},
        {"tasks": {"takeoff": 0.8, "upset": 0}},
        {"path": [[0, 0, 0, 0], [1, 0.5, 0, 0], [2, 0, 0, 0]], "tasks": {"path": 100}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_each_option_counts_and_a_run_repeats(change):
    policy = trained(**change)
    assert policy.abs_diff(trained()) > 0
    assert_all_same(policy.state_dict(), trained(**change).state_dict())


def test_another_network_trains():
    policy = trained(network=nn.MLP(4, (7,)))
    assert not policy.recurrent and (7, 22) in [value.shape for value in policy.parameters.values()]


def test_going_on_starts_from_a_copy(tmp_path):
    policy = trained()
    before = policy.state_dict()
    policy.save(tmp_path / "policy")
    for source in (policy, tmp_path / "policy"):
        trainer = flight.Trainer("x500", policy=source, **SMALL)
        assert_all_same(trainer.policy.state_dict(), before)
        trainer.step()
    assert_all_same(policy.state_dict(), before)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"costs": {"postion": 1}}, ["costs", "postion", "position"]),
        ({"costs": {"position": -1}}, ["position"]),
        ({"costs": {"position": "1"}}, ["costs: position", "number"]),
        ({"costs": [1]}, ["costs", "dict"]),
        ({"tasks": {"take_off": 1}}, ["tasks", "take_off", "takeoff"]),
        ({"ranges": {"masss": (1, 1)}}, ["masss", "mass"]),
        ({"iterations": 0}, ["iterations"]),
        ({"lr": 0}, ["lr", "positive"]),
        ({"seed": -1}, ["seed"]),
        ({"network": "gru"}, ["network", "hyperdrone.nn"]),
        ({"policy": 3}, ["policy", "Model"]),
    ],
)
def test_a_wrong_option_is_named(options, words):
    assert_refused(lambda: flight.train("x500", **options), hd.ArgumentError, words)


def test_a_failure_carries_the_policy_and_the_report(capsys):
    with pytest.raises(flight.FlightTestError, match=r'(?s)"hover".*more iterations') as caught:
        flight.train("x500", iterations=3, progress=False, **SMALL)
    assert capsys.readouterr() == ("", "")
    error = pickle.loads(pickle.dumps(caught.value))  # as a worker process would send it
    assert isinstance(error, hd.Error) and not error.report.passed and str(error.report) in str(error)
    assert_all_same(error.policy.state_dict(), trained().state_dict())


def test_an_interrupt_carries_the_policy_so_far(monkeypatch):
    policies = interrupt_at(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt) as caught:
        flight.train("x500", **SMALL)
    assert_all_same(caught.value.policy.state_dict(), policies[0].state_dict())


def test_signals_never_cut_an_iteration():
    def run():
        trainer = flight.Trainer("x500", iterations=30)
        return [trainer.step() for _ in range(30)], trainer.policy.state_dict()

    def send():
        while not done.wait(0.001):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    expected, done, signals = run(), threading.Event(), []
    previous = signal.signal(signal.SIGINT, lambda *_: signals.append(1))
    sender = threading.Thread(target=send)
    sender.start()
    try:
        actual = run()
    finally:
        done.set()
        sender.join()
        signal.signal(signal.SIGINT, previous)
    assert signals and actual[0] == expected[0]
    assert_all_same(actual[1], expected[1])


def test_two_threads_take_turns():
    trainer = flight.Trainer("x500", iterations=40, **SMALL)
    with ThreadPoolExecutor(2) as pool:
        done = pool.map(lambda _: (trainer.step().iteration, trainer.policy), range(40))
        assert sorted(iteration for iteration, _ in done) == list(range(1, 41))
    assert_all_same(trainer.policy.state_dict(), trained(40).state_dict())


def forked():
    trainer, envs = flight.Trainer("x500", **SMALL), flight.Quadrotors("x500", 2)
    envs.reset(seed=0)
    expected = trained().state_dict()

    def child():
        assert_names_spawn(trainer.step, lambda: trainer.policy, lambda: envs.step(np.zeros((2, 4))))
        return trained().state_dict()

    assert_all_same(in_child(child), expected)
    assert trainer.step().iteration == 1


@pytest.mark.skipif(sys.platform != "linux", reason="forks with threads")
def test_a_forked_child_makes_its_own():
    isolated(forked)


def dropped():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    assert flight.Quadrotors("x500", 1)
    before = resident()
    envs, trainer = flight.Quadrotors("x500", 50_000), flight.Trainer("x500", drones=1024)
    envs.reset(seed=0)
    trainer.step()
    held = resident() - before
    envs.close()
    del trainer
    assert held > 40 << 20 and resident() - before < held / 4, (held, resident() - before)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_goes_back_to_the_system():
    isolated(dropped)


BRIEF = ("--iterations", 3, "--drones", 16, "--window", 8)


def test_the_command_sets_a_failed_policy_aside(cli, cli_text):
    Path("policy.safetensors").write_text("earlier")
    fields = cli("train", "x500", "policy.safetensors", *BRIEF, "--cost", "tilt=2", "--seed", 4, code=1)
    assert (fields["file"], fields["passed"]) == ("policy.failed.safetensors", False)
    out, err = cli_text("train", "x500", "policy.safetensors", *BRIEF, "--quiet", code=1)
    assert "--from policy.failed-2.safetensors" in out and not err
    assert Path("policy.safetensors").read_text() == "earlier"
    expected = trained(costs={"tilt": 2}, seed=4)
    assert_all_same(hd.load("policy.failed.safetensors").state_dict(), expected.state_dict())


def test_the_command_saves_an_interrupted_policy(cli_text, monkeypatch):
    policies = interrupt_at(monkeypatch, 2)
    out, err = cli_text("train", "x500", "my policy.safetensors", *BRIEF, code=130)
    assert not out and "--from 'my policy.interrupted.safetensors'" in err
    assert os.listdir() == ["my policy.interrupted.safetensors"]
    assert_all_same(hd.load(os.listdir()[0]).state_dict(), policies[0].state_dict())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["x500", "absent/policy.safetensors"], "create its folder"),
        (["x500", "drone/policy.safetensors"], "not a directory"),
        (["x500", "."], "not a regular file"),
        (["x500", ""], "a file's name"),
        (["x500", "policy.onnx"], "hyperdrone convert"),
        (["drone", "./drone"], "being read"),
        (["x500", "policy", "--from", "absent"], "absent"),
        (["x500", "policy", "--cost", "position"], "KEY=NUMBER"),
        (["x500", "policy", "--range", "delay=0.02"], "KEY=LEAST,MOST"),
        (["x500", "policy", "--range", "delay=0,20"], "milliseconds"),
        (["x500", "policy", "--task", "hovver=1"], "hovver"),
    ],
)
def test_the_command_refuses_before_it_trains(cli, monkeypatch, arguments, words):
    flight.Airframe.load("x500").save("drone")
    monkeypatch.setattr(flight.Trainer, "step", lambda _: pytest.fail("it trained"))
    assert words in cli("train", *arguments, code=2)["error"]["message"]
    assert os.listdir() == ["drone"]
