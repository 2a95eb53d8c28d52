"""The hyperdrone command."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from cases import CASES, POLICY
from support import assert_refused, assert_same, normal, require_core, run_python

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._cli.inputs import read_inputs
from hyperdrone._cli.main import _parser
from hyperdrone._verify import CORES

COMMAND = (sys.executable, "-m", "hyperdrone")
INT16 = ("--precision", "int16", "--calibration", "x.npy")


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """Every test starts in a folder that holds this model as `policy` and inputs as `x.npy`."""
    require_core("host")
    monkeypatch.chdir(tmp_path)
    model = hd.Model(POLICY, (22,))
    model.save("policy")
    np.save("x.npy", normal(50, 2, 22))
    return model


def failed(fields):
    return [check["name"] for check in fields["checks"] if not check["passed"]]


def edit(pattern, replacement, path="out/src/policy.c"):
    changed, count = re.subn(pattern, replacement, Path(path).read_text(), count=1)
    assert count == 1
    Path(path).write_text(changed)


def test_importing_the_library_leaves_the_command_out():
    loaded = run_python("import sys, hyperdrone; print(*sys.modules)").split()
    assert not [name for name in loaded if name.startswith(("hyperdrone._cli", "hyperdrone._verify"))]


@pytest.mark.parametrize("command", [(), ("inspect",), ("export",), ("verify",), ("convert",), ("doctor",)])
def test_help_has_examples_that_parse(command, cli_text):
    out = cli_text(*command, "--help").out
    assert "--json" in out and f"examples:\n  {' '.join(('hyperdrone', *command))}" in out
    for line in re.findall(r"^  hyperdrone (.*)", re.sub(r"\\\n +", "", out), re.M):
        _parser().parse_args(line.split("  ")[0].split())


def test_inspect_shows_layers_and_metadata(model, cli_text, cli):
    inputs = [hd.Signal("position", 3, "m"), hd.Signal("rest", 19)]
    model.metadata = hd.Metadata(inputs=inputs, control_rate=100)
    model.save("policy")
    out = cli_text("inspect", "policy").out
    assert all(part in out for part in ("GRU(16)", "2,084 parameters", "position (m)", "3-21", "100 Hz"))
    fields = cli("inspect", "policy")
    assert [row["layer"]["type"] for row in fields["layers"]] == ["dense", "gru", "dense"]
    assert fields["input_shapes"] == [[22]] and fields["parameters"]["1.weights_hidden"] == [48, 16]
    assert fields["metadata"]["inputs"][0] == {"name": "position", "size": 3, "unit": "m"}
    assert json.loads(cli_text("--json", "inspect", "policy").out) == fields


def test_inspect_shows_frames_ranges_and_notes(model, cli_text, cli):
    motors = hd.Signal("motors", 4, frame="body", range=(-1, 1))
    model.metadata = hd.Metadata(
        outputs=[motors], notes={"airframe": "mass = 1\nlag = 0.1\n", "odd": "\x1b[2J"}
    )
    model.save("policy")
    out = cli_text("inspect", "policy").out
    assert "motors; from -1 to 1; frame: body\nNote airframe:\n  mass = 1\n  lag = 0.1\nNote odd:\n" in out
    assert "\x1b" not in out
    fields = cli("inspect", "policy")["metadata"]
    assert fields["outputs"] == [{"name": "motors", "size": 4, "unit": "", "frame": "body", "range": [-1, 1]}]
    assert fields["notes"] == model.metadata.notes


def test_bfloat16_products_are_shown_and_need_the_flag(model, monkeypatch, cli_text, cli):
    def load(path, matmul, **options):
        return model.to(matmul=matmul or ("bfloat16" if path == "mixed" else "float32"))

    monkeypatch.setattr(import_module("hyperdrone._cli.command"), "load", load)
    assert "bfloat16" not in cli_text("inspect", "policy").out
    assert "bfloat16 matmul" in cli_text("inspect", "mixed").out
    assert cli("inspect", "mixed")["matmul"] == "bfloat16"
    for command in ("export", "verify"):
        assert "--matmul float32" in cli(command, "mixed", "out", code=2)["error"]["message"]
        cli(command, "mixed", "out", "--matmul", "float32")
    cli("verify", "policy", "out")


def test_export_writes_what_the_library_writes(model, cli_text, cli):
    fields = cli("export", "policy", "out", "--name", "Pilot", "--target", "esp32s3", "--weights-in-ram")
    report = hd.export_esp32(model, "same", name="Pilot", target="esp32s3", weights_in_ram=True, quiet=True)
    assert fields["files"] == list(report.files) and fields["ram_bytes"] == report.ram_bytes
    assert all(Path("out", file).read_bytes() == Path("same", file).read_bytes() for file in report.files)
    assert "multiply-adds" in cli_text("export", "policy", "other").out
    verified = cli("verify", "policy", "out")
    assert [verified[key] for key in ("name", "target", "core")] == ["Pilot", "esp32s3", "host"]


def test_an_oversize_model_needs_the_flag(cli):
    hd.Model(nn.Activation("relu"), (30_000,)).save("wide")
    assert "--allow-oversize" in cli("export", "wide", "out", code=2)["error"]["message"]
    assert not cli("export", "wide", "out", "--allow-oversize")["fits"]


def test_export_lists_the_conditions_of_a_fit(cli):
    assert cli("export", "policy", "out")["conditions"] == []
    (condition,) = cli("export", "policy", "out", "--target", "cortex-m7")["conditions"]
    assert "PX4" in condition


@pytest.mark.parametrize(
    ("target", "on", "core"),
    [("esp32c3", "qemu", "rv32imc"), ("cortex-m7", "qemu", "cortex-m7"), ("generic", "xtensa", "xtensa")],
)
def test_verify_runs_under_qemu(target, on, core, cli):
    require_core(core)
    cli("export", "policy", "out", "--target", target)
    fields = cli("verify", "policy", "out", "--on", on, "--steps", 5)
    assert (fields["core"], fields["steps"]) == (core, 5)
    assert fields["instructions"] > 1952 and 0 < fields["stack_bytes"] < 512 and fields["max_error"] < 1e-6


def test_verify_takes_inputs_for_each_of_several(cli):
    case = CASES["embedding_beside_dense"]
    model = case.build()
    model.save("two")
    np.savez("two.npz", *case.inputs(model))
    cli("export", "two", "out")
    assert cli("verify", "two", "out", "--inputs", "two.npz")["steps"] == 21
    assert cli("verify", "two", "out", "--inputs", "two.npz", "--steps", 2)["steps"] == 6
    cli("verify", "two", "out")


@pytest.mark.parametrize("core", ["host", "xtensa"])
def test_verify_stays_where_the_models_functions_are_defined(core, cli):
    require_core(core)
    hd.Model(nn.Sequential(nn.Log(), nn.Dense(3), nn.Sin(), nn.Normalize()), (9,)).save("positive")
    cli("export", "positive", "out")
    assert cli("verify", "positive", "out", "--on", core)["steps"] == 32
    hd.Model(nn.Sequential(nn.ScaleShift(shift=0.95), nn.Sqrt()), (1,)).save("mostly")
    cli("export", "mostly", "out")
    assert 8 < cli("verify", "mostly", "out", "--on", core)["steps"] < 32


def test_verify_gives_no_count_that_an_fpu_has_flattered(cli):
    require_core("xtensa")
    cli("export", "policy", "out", "--target", "esp32s2")
    fields = cli("verify", "policy", "out", "--on", "qemu", "--steps", 2)
    assert fields["instructions"] is None and 0 < fields["stack_bytes"] < 512


def with_signals(shapes, **sizes):
    model = hd.Model(nn.Parallel(*[nn.Sequential(nn.Flatten(), nn.Dense(4))] * len(shapes)), shapes)
    model.metadata = hd.Metadata(inputs=[hd.Signal(name, size) for name, size in sizes.items()])
    return model


A, B, IMAGE = normal(6, 3), 10 + normal(6, 3), normal(6, 2, 2)
TWO, NAMED = [(3,), (3,)], {"position": 3, "rate": 3}


@pytest.mark.parametrize(
    ("shapes", "signals", "stored", "expected"),
    [
        (TWO, NAMED, {"rate": B, "position": A}, (A, B)),
        (TWO, NAMED, {"t": A[0], "note": np.array([None]), "rate": B, "Rate": A, "position": A}, (A, B)),
        (TWO, {"v": 3, "V": 3}, {"V": B, "v": A}, (A, B)),
        (TWO, NAMED, {"arr_1": B, "arr_0": A}, (A, B)),
        (TWO, {}, {"arr_0": A, "arr_1": B}, (A, B)),
        ([(3,)], {"z": 1, "xy": 2}, {"xy": A[:, 1:], "z": A[:, 0]}, (A,)),
        (
            TWO,
            {"a": 2, "b": 3, "c": 1},
            {"c": B[:, 2:], "b": np.c_[A[:, 2], B[:, :2]], "a": A[:, :2]},
            (A, B),
        ),
        ([(2, 2), (3,)], {"image": 4, "rate": 3}, {"rate": B, "image": IMAGE}, (IMAGE, B)),
        ([(2, 2), (3,)], {"image": 4, "rate": 3}, {"rate": B, "image": IMAGE.reshape(6, 4)}, (IMAGE, B)),
        ([(2, 2), (3,)], {}, {"camera": IMAGE, "gyro": B}, (IMAGE, B)),
        ([(3,)], {"z": 1, "xy": 2}, {"observations": A}, (A,)),
    ],
)
def test_each_array_reaches_its_input(shapes, signals, stored, expected):
    np.savez("log.npz", **stored)
    for x, wanted in zip(read_inputs("log.npz", with_signals(shapes, **signals)), expected, strict=True):
        assert_same(x, wanted[:, None].astype(np.float32))


@pytest.mark.parametrize(
    ("shapes", "signals", "stored"),
    [
        (TWO, {}, {"rate": B, "position": A}),
        (TWO, NAMED, {"Rate": B, "Position": A}),
        (TWO, NAMED, {"gyro": B, "position": A}),
        (TWO, NAMED, {"rate": B, "arr_0": A}),
        (TWO, NAMED, {"arr_0": A, "arr_1": B, "arr_2": B}),
        (TWO, NAMED, {"position": A}),
        ([(3,)], {}, {"actions": B, "observations": A}),
        ([(2, 2), (3,)], {"image": 4, "rate": 3}, {"Rate": IMAGE, "Image": B}),
    ],
)
def test_arrays_that_could_be_mixed_up_are_refused(shapes, signals, stored):
    np.savez("log.npz", **stored)
    model, words = with_signals(shapes, **signals), [*map(repr, (*stored, *signals)), "np.savez"]
    assert_refused(lambda: read_inputs("log.npz", model), hd.ShapeError, words)


def test_named_arrays_keep_their_episodes_and_must_have_their_signals_shapes(model):
    model.metadata = hd.Metadata(inputs=[hd.Signal("height"), hd.Signal("rest", 21)])
    x = np.load("x.npy").astype(np.float32)
    np.savez("log.npz", rest=x[..., 1:], height=x[..., 0])
    assert_same(read_inputs("log.npz", model)[0], x)
    np.savez("log.npz", height=x[..., 1:], rest=x[..., :1])
    assert_refused(lambda: read_inputs("log.npz", model), hd.ShapeError, ["'rest' as [steps, 21]"])


def test_export_and_verify_take_arrays_by_name(cli):
    model, position, rate = with_signals(TWO, **NAMED), 0.1 * normal(200, 3), 10 * normal(200, 3)[::-1]
    model.save("two")
    np.savez("log.npz", rate=rate, position=position)
    cli("export", "two", "out", "--precision", "int16", "--calibration", "log.npz")
    hd.export_esp32(model, "same", precision="int16", calibration=(position, rate), quiet=True)
    assert Path("out/src/policy.c").read_bytes() == Path("same/src/policy.c").read_bytes()
    cli("verify", "two", "out", "--inputs", "log.npz")


@pytest.mark.parametrize("path", ["src/policy.c", "library.json"])
def test_export_never_writes_over_its_input(path, model, cli):
    Path("out/src").mkdir(parents=True)
    model.save(f"out/{path}")
    assert path in cli("export", f"out/{path}", "out", code=2)["error"]["message"]
    assert Path("out", path).read_bytes() == Path("policy").read_bytes()


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (0, 0.01), (3, 0.1)])
def test_int16_verifies_around_its_calibration(offset, scale, cli):
    np.save("x.npy", offset + scale * normal(200, 22))
    assert 0 < cli("export", "policy", "out", *INT16)["max_error"] < 5e-3
    assert cli("verify", "policy", "out")["precision"] == "int16"
    assert failed(cli("verify", "policy", "out", "--tolerance", 1e-7, code=1)) == ["outputs"]


@pytest.mark.parametrize("options", [(), INT16])
def test_verify_fails_for_another_model(options, cli_text, cli):
    cli("export", "policy", "out", *options)
    hd.Model(POLICY, (22,), seed=1).save("retrained")
    assert "outputs" in failed(cli("verify", "retrained", "out", code=1))
    hd.Model(POLICY, (21,)).save("narrower")
    assert "does NOT match" in cli_text("verify", "narrower", "out", code=1).out


@pytest.mark.parametrize("options", [(), INT16])
def test_verify_fails_for_a_difference_that_the_outputs_hide(options, model, cli):
    cli("export", "policy", "out", *options)
    model.parameters["0.weights"][0, 0] += 1e-6
    model.save("policy")
    assert failed(cli("verify", "policy", "out", code=1)) == ["model"]


@pytest.mark.parametrize("options", [(), INT16])
def test_verify_fails_for_an_edited_weight(options, cli):
    cli("export", "policy", "out", *options)
    edit(r"(weights\w*\[\d+\][\w ]*= \{\s+)[^,]+", r"\g<1>0")
    assert "self-test" in failed(cli("verify", "policy", "out", code=1))


@pytest.mark.parametrize(
    ("code", "check"), [("broken", "build"), ("__builtin_trap();", "run"), ("for (;;) {}", "run")]
)
def test_verify_fails_for_broken_c(code, check, cli):
    cli("export", "policy", "out")
    edit(r"int policy_step\(.*\n\{", rf"\g<0> {code}")
    assert failed(cli("verify", "policy", "out", "--timeout", 0.5, code=1)) == [check]


def test_a_folder_with_two_exports_needs_a_name(cli):
    for name in ("board", "linux_driver"):
        cli("export", "policy", "out", "--name", name, "--sources-only")
    assert "board, linux_driver" in cli("verify", "policy", "out", code=2)["error"]["message"]
    cli("verify", "policy", "out", "--name", "board")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "required"),
        ("swim", "invalid choice"),
        ("inspect absent", "absent"),
        ("inspect x.npy", "x.npy"),
        ("export policy new --target z80", "esp32c3"),
        ("export policy new --name 9", "name"),
        ("export policy x.npy", "x.npy"),
        ("export policy new --calibration x.npy", "--precision int16"),
        ("export policy new --tolerance 0.1", "--precision int16"),
        ("export policy new --precision int16 --tolerance nan", "tolerance"),
        ("export policy new --precision int16 --calibration absent.npy", "absent.npy"),
        ("export policy new --precision int16 --calibration pickle.npy", "pickles are never read"),
        ("export policy new --precision int16 --calibration pickle.npz", "pickles are never read"),
        ("verify policy absent", "no such folder"),
        ("verify policy .", "holds no export"),
        ("verify policy out --name other", "only policy"),
        ("verify policy out --on qemu", "generic is not a chip"),
        ("verify policy out --steps 0", "--steps"),
        ("verify policy out --tolerance nan", "--tolerance"),
        ("verify policy out --inputs policy", ".npy or .npz"),
        ("verify policy out --inputs narrow.npy", "expected [steps, 22], got [5, 21]"),
        ("verify policy out --inputs empty.npy", "got [0, 22]"),
        ("verify policy out --inputs huge.npy", "not finite"),
    ],
)
def test_a_user_error_is_one_line_or_json(arguments, words, cli_text, cli):
    cli("export", "policy", "out", "--target", "generic")
    np.save("pickle.npy", np.array([Trap()]))
    np.savez("pickle.npz", np.array([Trap()]))
    for name, x in {"narrow": normal(5, 21), "empty": normal(0, 22), "huge": np.full((1, 22), 1e99)}.items():
        np.save(name, x)
    out, err = cli_text(*arguments.split(), code=2)
    assert not out and err.startswith("hyperdrone: error: ") and err.count("\n") == 1 and words in err
    error = cli(*arguments.split(), code=2)["error"]
    assert words in error["message"] and error["kind"] in hd.__all__
    assert not Path("new").exists() and not Path("unpickled").exists()


def test_a_missing_toolchain_comes_with_its_install_command(monkeypatch, cli_text, cli):
    cli("export", "policy", "out", "--target", "cortex-m4f")
    monkeypatch.setenv("PATH", "")
    install = CORES["cortex-m4f"].install
    assert install in cli_text("verify", "policy", "out", "--on", "qemu", code=2).err
    assert install in cli_text("doctor").out
    assert not any(found["ready"] for found in cli("doctor")["toolchains"].values())


def test_doctor_describes_this_installation(cli):
    fields = cli("doctor")
    assert (fields["version"], fields["cpu_level"]) == (hd.__version__, hd.cpu_level())
    assert fields["threads"] == hd.get_num_threads() and fields["toolchains"]["host"]["ready"]
    assert "cortex-m7" in fields["toolchains"]
    assert fields["cuda"]["available"] or "CUDA" in fields["cuda"]["detail"]


def test_warnings_are_shown_plainly(model, monkeypatch, cli_text, cli):
    def load(path, **options):
        warnings.warn("the file has no example", stacklevel=2)
        return model

    monkeypatch.setattr(import_module("hyperdrone._cli.command"), "load", load)
    assert cli_text("inspect", "policy").err == "hyperdrone: warning: the file has no example\n"
    assert cli("inspect", "policy")["warnings"] == ["the file has no example"]


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "inspect", "policy"], stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_interrupt_is_quiet_and_cleans_up(cli, tmp_path):
    cli("export", "policy", "out")
    edit(r"int policy_step\(.*\n\{", r"\g<0> for (;;) {}")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with subprocess.Popen(
        [*COMMAND, "verify", "policy", "out", "--timeout", "30"],
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        # A background job inherits SIGINT as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(scratch.glob("*/results.bin")):
            time.sleep(0.05)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)
    assert not list(scratch.iterdir())
