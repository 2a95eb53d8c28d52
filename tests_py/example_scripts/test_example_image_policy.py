"""Runs examples/image_policy.py in full, and judges what it wrote on scenes that are drawn here."""

import re
import subprocess
import sys

import numpy as np
import pytest
from exported import Exported
from support import ROOT, assert_close, run

import hyperdrone as hd

SCRIPT = ROOT / "examples" / "image_policy.py"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    out = tmp_path_factory.mktemp("image_policy") / "new"
    return out, run(sys.executable, SCRIPT, "--out", out), hd.load(out / "policy.safetensors")


def scenes():
    """Ten images, each with every colour named in turn, and the named markers' offsets."""
    rng, images, offsets = np.random.default_rng(1), [], []
    for _ in range(10):
        image = rng.uniform(0, 0.3, (24, 24, 3))
        for colour, place in zip(
            [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0)], rng.choice(49, 4, replace=False), strict=True
        ):
            row, column = 2 + 3 * (place // 7), 2 + 3 * (place % 7)
            image[row - 1 : row + 2, column - 1 : column + 2] = 0.8 * np.array(colour)
            offsets.append((row - 11.5, column - 11.5))
        images += [image] * 4
    return np.array(images), np.tile(np.eye(4), (10, 1)), np.array(offsets)


def test_the_loss_falls_and_the_baselines_lose(example):
    _, printed, _ = example
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert losses[-1] < losses[0] / 10
    policy, without_colour, without_image = map(float, re.findall(r"(\S+) pixels  ", printed))
    assert 4 * policy < without_colour < without_image


def test_the_saved_policy_finds_each_colour_in_one_image(example):
    _, _, model = example
    images, colours, offsets = scenes()
    assert np.linalg.norm(model((images, colours)) - offsets, axis=1).mean() < 1.5  # half a marker


def test_the_firmware_fits_and_agrees(example, tmp_path):
    out, _, model = example
    firmware = Exported(model, tmp_path)
    for name in ("policy.c", "policy.h"):
        assert (out / "src" / name).read_bytes() == (tmp_path / "src" / name).read_bytes()
    assert firmware.report.target == "esp32" and firmware.report.fits
    assert {"dynamic_conv2d", "add"} <= {layer.kind for layer in firmware.report.layers}
    assert firmware.self_test() == 0

    images, colours, _ = scenes()
    rows = np.concatenate((images.reshape(len(images), -1), colours), axis=1)
    assert_close(firmware.episode(rows), model.to(dtype="float64")((images, colours)), "float32")


def test_a_file_in_place_of_the_folder_is_kept(tmp_path):
    taken = tmp_path / "taken"
    taken.write_text("mine")
    done = subprocess.run(
        [sys.executable, SCRIPT, "--out", taken], capture_output=True, text=True, timeout=300
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and str(taken) in line and taken.read_text() == "mine"
