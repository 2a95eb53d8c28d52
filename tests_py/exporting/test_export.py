"""The exported C, compiled and run."""

import re
from dataclasses import replace

import numpy as np
import pytest
from cases import CASES, POLICY
from exported import FLAGS, Exported
from reference import Reference
from support import assert_close, assert_same, normal, run, tool

import hyperdrone as hd

TARGETS = [
    "esp32",
    "esp32s2",
    "esp32s3",
    "esp32c3",
    "esp32c6",
    "esp32p4",
    "cortex-m4f",
    "cortex-m7",
    "generic",
]


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("name", [name for name in CASES if not name.endswith("_hidden")])
def test_c_agrees_with_python_and_torch(name, tmp_path):
    case = CASES[name]
    model = case.build()
    policy = Exported(model, tmp_path, allow_oversize=True)  # It runs on this machine, not in a chip's RAM.
    assert policy.self_test() == 0
    for seed in range(2):
        x = replace(case, leading=(17, 1)).inputs(model, seed)
        y = policy.episode(np.hstack([part.reshape(17, -1) for part in x]))
        assert_close(y, model(x).reshape(17, -1), "float32")
        assert_close(y, Reference(model)(x).reshape(17, -1), "float32")


@pytest.mark.parametrize("target", TARGETS)
def test_every_target_runs_on_a_pc_and_reports_its_cost(target, tmp_path):
    policy = Exported(CASES["policy"].build("float64", capability="forward"), tmp_path, target=target)
    report = policy.report
    assert policy.self_test() == 0
    assert (report.name, report.target, report.precision) == ("policy", target, "float32")
    assert (policy.input_size, policy.output_size, policy.state_size) == (22, 4, report.state_bytes)
    assert (report.weight_bytes, report.multiply_adds) == (4 * 2084, 22 * 16 + 2 * 48 * 16 + 16 * 4)
    assert all((tmp_path / file).is_file() for file in report.files)


def test_the_c_uses_no_heap(tmp_path):
    symbols = run(tool("nm"), Exported(CASES["recurrent_actor"].build(), tmp_path).path)
    assert "policy_step" in symbols and not re.search("alloc|free|print", symbols)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_input_is_refused_and_leaves_the_state(value, tmp_path):
    policy, x = Exported(CASES["gru_stacked"].build(), tmp_path), normal(8, 5)
    expected = policy.episode(x)
    policy.episode(x[:2])
    status, y = policy.step([0, 0, 0, 0, value])
    assert status != 0 and np.isnan(y).all()
    assert_same(np.stack([policy.step(step)[1] for step in x[2:]]), expected[2:])


def test_two_policies_link_into_one_program(tmp_path):
    for name in ("gru", "actor"):
        hd.export_esp32(CASES[name].build(), tmp_path, name=name)
    (tmp_path / "main.c").write_text("""
        #include "src/actor.h"
        #include "src/gru.h"
        int main(void) {
            static actor_state_t actor;
            static gru_state_t gru;
            return actor_self_test(&actor) || gru_self_test(&gru);
        }\n""")
    run(tool("cc"), *FLAGS, *tmp_path.rglob("*.c"), "-lm", "-o", tmp_path / "main")
    assert run(tmp_path / "main") == ""


def test_an_export_is_reproducible_and_replaces_only_its_own_files(tmp_path):
    model, first, second = CASES["policy"].build(), tmp_path / "first", tmp_path / "second ü"
    hd.export_esp32(model, first)
    hd.export_esp32(CASES["actor"].build(), second)
    (second / "src" / "main.c").write_text("mine")
    hd.export_esp32(model, second)
    assert contents(second) == contents(first) | {"src/main.c": b"mine"}


@pytest.mark.parametrize(
    ("option", "value"),
    [("name", "my-policy"), ("name", "int"), ("name", "math"), ("target", "z80"), ("precision", "int3")],
)
def test_a_bad_option_is_refused_before_anything_is_written(option, value, tmp_path):
    with pytest.raises(hd.ArgumentError, match=f"{option}.*{value}"):
        hd.export_esp32(hd.Model(POLICY, (22,)), tmp_path / "out", **{option: value})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("value", [np.nan, 1e300])
def test_a_parameter_that_float32_cannot_hold_is_refused(value, tmp_path):
    model = hd.Model(POLICY, (22,), dtype="float64")
    model.parameters["2.biases"][1] = value
    with pytest.raises(hd.NotFiniteError, match=r"2\.biases"):
        hd.export_esp32(model, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []
