"""flight.evaluate and `hyperdrone fly`, on the real RAPTOR policy, which hovers well but not when late."""

import dataclasses
import functools
import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from policies import RAPTOR, policy_path
from support import assert_refused, assert_same

import hyperdrone as hd
from hyperdrone import flight, nn

CIRCLE = [[t, 0.3 * np.sin(t), 0.3 * np.cos(t), 1] for t in np.linspace(0, 2 * np.pi, 30)]


def fly(policy, **options):
    return flight.evaluate(policy, "x500", flights=3, **options)


@functools.cache
def raptors_report():
    return fly(policy_path(RAPTOR))


@pytest.fixture
def raptor():
    return hd.load(policy_path(RAPTOR))


@pytest.fixture
def firmware(raptor, tmp_path):
    hd.export_esp32(raptor, tmp_path / "firmware", quiet=True)
    return tmp_path / "firmware"


def edit(firmware, pattern, replacement):
    source = firmware / "src" / "policy.c"
    text, count = re.subn(pattern, replacement, source.read_text(), count=1)
    assert count == 1
    source.write_text(text)


def test_a_report_has_figures_tracks_and_a_table():
    report = pickle.loads(pickle.dumps(raptors_report()))
    hover = report["hover"]
    assert (hover.survived, hover.flights, hover.positions.shape) == (3, 3, (600, 3, 3))
    distances = np.linalg.norm(hover.positions - hover.targets, axis=2)[300:]
    assert hover.error == pytest.approx(np.sqrt(np.mean(distances**2)), rel=1e-3)
    assert report.passed == all(case.passed for case in report.cases if case.required)
    assert 0 < report.failing_delay <= report.longest_delay_tried
    assert all(case.name in str(report) for case in report.cases)
    assert_refused(lambda: report["hoover"], hd.ArgumentError, ["hoover", "'eight, late'"])


def test_the_seed_decides_the_flights(raptor):
    assert fly(raptor) == raptors_report() != fly(raptor, seed=1)


def test_every_form_of_a_policy_flies_alike(raptor, firmware, tmp_path):
    hd.export_onnx(raptor, tmp_path / "policy.onnx")
    hd.export_esp32(hd.Model(nn.Dense(4), 22), firmware, name="other", quiet=True)
    for report in (
        fly(raptor.to(dtype="float64")),
        fly(tmp_path / "policy.onnx"),
        fly(raptor, compiled=True),
        fly(firmware, name="policy"),
    ):
        for name in ("hover", "eight"):
            np.testing.assert_allclose(report[name].positions, raptors_report()[name].positions, atol=1e-4)
    assert_refused(lambda: fly(firmware), hd.FileError, ["several", "other, policy"])


def test_a_path_adds_a_case(raptor):
    case = fly(raptor, path=CIRCLE)["path"]
    assert case.survived == 3 and np.ptp(case.targets[:, 0], axis=0) == pytest.approx([0.6, 0.6, 0], abs=0.01)


def test_a_path_stays_between_rows_that_are_unevenly_spaced(raptor):
    x = fly(raptor, path=[[0, 0, 0, 0], [1, 0, 0, 0], [1.5, 1, 0, 0], [10, 1, 0, 0]])["path"].targets[:, 0, 0]
    assert (x[0], x[-1]) == (0, 1) and (np.diff(x) >= 0).all()


def test_a_policy_that_cannot_hover_has_no_margins(raptor):
    x500 = flight.Airframe.load("x500")
    report = flight.evaluate(raptor, dataclasses.replace(x500, rotors=x500.rotors[::-1]), flights=3)
    assert (report.failing_delay, report.failing_mass) == (0, 1)
    assert "rotors in this order" in str(report) and "rotors" not in str(raptors_report())


def test_a_policy_that_gives_nan_has_no_error_figure():
    policy = hd.Model(nn.Dense(4), 22)
    policy.parameters["biases"][0] = np.nan
    report = fly(policy)
    assert not report.passed
    assert {(case.survived, case.error, case.motor_activity) for case in report.cases} == {(0, None, None)}


def test_the_recorded_observations_are_those_flown(raptor):
    seen = flight.record_observations(raptor, "x500")
    assert seen.dtype == np.float32 and np.isfinite(seen).all()
    assert_same(seen[0, :, 18:], np.zeros_like(seen[0, :, 18:]))
    np.testing.assert_allclose(seen[1:20, :, 18:], raptor(seen[:19]).clip(-1, 1), atol=1e-5)


@pytest.mark.parametrize("compiled", [False, True])
def test_another_interface_is_refused(compiled, tmp_path):
    slow = hd.Model(nn.Dense(4), 22)
    slow.metadata = hd.Metadata(control_rate=50)
    for policy, words in ((hd.Model(nn.Dense(4), 13), r"22.*13"), (slow, r"100.*50|50.*100")):
        hd.export_esp32(policy, tmp_path, quiet=True)
        with pytest.raises(hd.Error, match=words):
            fly(tmp_path if compiled else policy)


STEP = r"(int policy_step\([^)]*\)\s*\{)"


def test_c_that_fails_its_self_test_does_not_fly(firmware):
    edit(firmware, r"(int policy_self_test\([^)]*\)\s*\{)", r"\1 return POLICY_ERROR_WEIGHTS;")
    with pytest.raises(hd.Error, match=r"self-test.*POLICY_ERROR_WEIGHTS"):
        fly(firmware)


def test_c_that_crashes_is_an_error(firmware):
    edit(firmware, STEP, r"\1 static int calls; if (++calls > 5000) __builtin_trap();")
    with pytest.raises(hd.Error, match="stopped with status"):
        fly(firmware)


def test_a_step_that_fails_loses_its_drone(firmware):
    edit(firmware, STEP, r"\1 static int calls; if (++calls > 5000) return POLICY_ERROR_RESULT;")
    assert not any(case.survived for case in fly(firmware).cases)


def test_the_command_reports_and_draws(cli, cli_text, firmware):
    expected = raptors_report()
    code = 0 if expected.passed else 1
    fields = cli("fly", policy_path(RAPTOR), "x500", "--flights", 3, code=code)
    assert [case["error"] for case in fields["cases"]] == [case.error for case in expected.cases]
    assert (fields["failing_delay"], fields["compiled"]) == (expected.failing_delay, False)

    np.savetxt("circle.csv", CIRCLE, delimiter=",", header="t,x,y,z")
    out, _ = cli_text("fly", firmware, "crazyflie", "--path", "circle.csv", "--plot", "flights.svg", code=1)
    assert re.search("^ *path ", out, re.M) and out.endswith("Wrote flights.svg\n")
    assert "eight, late" in Path("flights.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["policy", "x500", "--plot", "flights"], ".png"),
        (["policy", "x500", "--plot", "absent/flights.png"], "create its folder"),
        (["policy", "x500", "--flights", "0"], "flights"),
        (["policy", "x500", "--flights", "2000000000"], "flights"),
        (["policy", "x500", "--name", "policy"], "not a folder"),
        (["policy", "x5000"], "x500"),
        (["x500", "policy"], "cannot load x500"),
        ([".", "x500"], "holds no export"),
        ([".", "x500", "--outputs", "action"], "--outputs"),
    ],
)
def test_the_command_names_a_mistake(cli, arguments, words):
    hd.Model(nn.Dense(4), 22).save("policy")
    assert words in cli("fly", *arguments, code=2)["error"]["message"]
    assert os.listdir() == ["policy"]
