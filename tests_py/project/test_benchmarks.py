"""The speed benchmark's exit code tells the verdict. Nothing here is timed."""

import argparse
import contextlib

import pytest
from benchmarks import __main__ as benchmark
from benchmarks import command, flight, harness, ours, peak
from benchmarks.peers import with_jax, with_onnxruntime, with_torch


@pytest.mark.parametrize(
    ("ratio", "cores", "passes"), [(1.2, 1, False), (1.5, 1, True), (1.5, 2, False), (1.7, 2, True)]
)
def test_resnet18_is_judged_by_the_target_for_its_cores(monkeypatch, capsys, ratio, cores, passes):
    for library in (ours, with_torch, with_jax, with_onnxruntime):
        monkeypatch.setattr(library, "contestants", lambda *_, **__: [harness.Contestant("", "", lambda: 1)])
    timings = [harness.Timing(ours.LIBRARY, "", [1.0]), harness.Timing("torch", "", [ratio])]
    monkeypatch.setattr(harness, "measure", lambda *_: timings)
    monkeypatch.setattr(peak, "measure", lambda *_: 1e11)
    args = argparse.Namespace(names=["resnet18"], cores=cores, rounds=1, compile=False, json=None)
    with contextlib.nullcontext() if passes else pytest.raises(SystemExit, match="1"):
        benchmark.run(args, None)
    assert ("missed" not in capsys.readouterr().out) == passes


@pytest.mark.parametrize(
    ("seconds", "flies", "missed"), [(2, True, 0), (5, True, 1), (8, True, 2), (2, False, 1)]
)
def test_flight_training_must_be_fast_and_succeed(capsys, seconds, flies, missed):
    tallies = {
        ("JAX, any", 1): flight.Tally(100, 10),
        ("hyperdrone, any", 1): flight.Tally(100, seconds),
        ("hyperdrone, any", 2): flight.Tally(100, seconds / 2, passed=flies),
    }
    with pytest.raises(SystemExit, match="1") if missed else contextlib.nullcontext():
        flight.judge(tallies)
    assert capsys.readouterr().out.count("missed:") == missed


def test_every_verdict_is_shown_before_a_miss_ends_the_run(capsys):
    with pytest.raises(SystemExit, match="1"):
        command.conclude({"memory": False, "import": True})
    assert capsys.readouterr().out.split() == ["missed:", "memory", "met:", "import"]
