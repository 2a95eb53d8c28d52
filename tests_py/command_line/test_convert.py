"""Every real policy through every way in and out: file objects, `convert` and the other commands."""

import gzip
import io
import os
import shutil

import numpy as np
import pytest
from policies import policy_path
from support import assert_refused, assert_same, normal, run_python, tool

import hyperdrone as hd
from hyperdrone import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RLTOOLS = [
    "crazyflie_2024_legacy.h",
    "l2f_sac_relu_bytes.h",
    "pendulum_ppo_standardize.tar",
    "raptor_2025.h5",
    "raptor_px4.tar",
    "raptor_px4_hexfloat.h",
]
OTHERS = ["go1_policy.onnx", "sb3_ppo_pendulum.zip", "sb3_sac_hopper.zip"]


def actions(model):
    return model.evaluate(normal(6, 3, *model.input_shapes[0]))


@pytest.mark.parametrize("name", RLTOOLS + OTHERS)
def test_the_format_is_recognised_by_content(name, tmp_path):
    expected = actions(hd.load(policy_path(name)))
    data = policy_path(name).read_bytes()
    (tmp_path / "policy.safetensors").write_bytes(data)
    behind_other_data = io.BytesIO(b"skip" + data)
    behind_other_data.seek(4)
    unpacking = gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(data, 1)))
    for file in (tmp_path / "policy.safetensors", behind_other_data, unpacking):
        assert_same(actions(hd.load(file)), expected)
    assert not behind_other_data.closed


@pytest.mark.parametrize("name", RLTOOLS + OTHERS)
def test_every_command_takes_every_format(name, cli):
    tool("cc")
    assert cli("inspect", policy_path(name))["parameter_count"] > 1000
    cli("export", policy_path(name), "firmware", "--target", "generic")
    assert cli("verify", policy_path(name), "firmware")["steps"] == 32


@pytest.mark.parametrize(
    ("name", "suffix"),
    [(name, suffix) for name in RLTOOLS for suffix in ("safetensors", "onnx", "tar", "h5")]
    + [(name, suffix) for name in OTHERS for suffix in ("safetensors", "onnx")]
    + [(name, "tar") for name in OTHERS if name.endswith(".zip")],
)
def test_convert_keeps_the_actions(name, suffix, cli):
    cli("convert", policy_path(name), f"out.{suffix}")
    expected = actions(hd.load(policy_path(name)))
    np.testing.assert_allclose(actions(hd.load(f"out.{suffix}")), expected, atol=1e-5, rtol=1e-5)


def test_convert_goes_round_all_formats(cli):
    names = ["a.onnx", "b.h5", "c.safetensors", "d.tar", "e.onnx"]
    for source, target in zip([policy_path("raptor_px4.tar"), *names], names, strict=False):
        cli("convert", source, target)
    first, last = hd.load(policy_path("raptor_px4.tar")), hd.load(names[-1])
    assert last.layers == first.layers
    np.testing.assert_allclose(actions(last), actions(first), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["out.bin"], "--format"),
        (["in.tar"], "is the file being read"),
        (["out.onnx", "--name", "a"], "--name"),
        (["missing/out.onnx"], "missing/out.onnx"),
        (["out.onnx", "--vec-normalize", "in.tar"], "Stable-Baselines3"),
    ],
)
def test_convert_refuses_and_writes_nothing(arguments, words, cli):
    shutil.copy(policy_path("raptor_px4.tar"), "in.tar")
    assert words in cli("convert", "in.tar", *arguments, code=2)["error"]["message"]
    assert os.listdir() == ["in.tar"]


def test_a_refused_conversion_keeps_the_previous_file(cli):
    hd.Model(nn.Sequential(nn.LSTM(2), nn.Dense(2, "silu")), 3).save("in")
    hd.export_rltools(hd.Model(nn.Dense(2), 3), "out.tar")
    message = cli("convert", "in", "out.tar", code=2)["error"]["message"]
    assert "lstm" in message.lower() and "silu" in message
    assert hd.load("out.tar").output_shape == (2,) and not hd.load("out.tar").recurrent


def test_unusable_file_objects(tmp_path):
    closed = io.BytesIO(b"data")
    closed.close()
    assert_refused(lambda: hd.load(io.StringIO("text")), hd.ArgumentError, ["binary mode"])
    assert_refused(lambda: hd.load(closed), hd.FileError, ["closed"])
    assert_refused(lambda: hd.load(io.BytesIO()), hd.FileError, ["file object", "empty"])
    (tmp_path / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    with (tmp_path / "pointer.onnx").open("rb") as file:
        assert_refused(lambda: hd.load(file), hd.FileError, ["pointer.onnx", "git lfs pull"])
        assert_refused(lambda: hd.export_onnx(hd.Model(nn.Dense(1), 1), file), hd.FileError, ["write"])


def test_optional_packages_are_imported_on_use_and_named_when_missing():
    code = """
        import sys
        import hyperdrone as hd
        assert not {"onnx", "h5py", "torch"} & set(sys.modules)
        sys.modules.update(onnx=None, h5py=None)
        for path in sys.argv[1:]:
            try:
                hd.load(path)
            except hd.Error as error:
                print(isinstance(error, ImportError), str(error).rpartition(": ")[2])
    """
    printed = run_python(code, policy_path("go1_policy.onnx"), policy_path("raptor_2025.h5"))
    assert printed.splitlines() == ["True pip install onnx", "True pip install h5py"]
