"""The manifest, from which `verify` and the flight test know an export."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import assert_refused, require_core

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._cli.inputs import generate_inputs
from hyperdrone._verify import find_export

MANIFEST, HEADER = Path("out/src/policy.manifest.json"), Path("out/src/policy.h")


@pytest.fixture
def exported(cli):
    require_core("host")
    model = hd.Model(nn.MLP(4, (8,)), (22,))
    model.metadata = hd.Metadata(control_rate=100)
    model.save("policy")
    return cli("export", "policy", "out", "--target", "esp32c3", "--sources-only")


def refusal(cli, *options):
    return cli("verify", "policy", "out", *options, code=2)["error"]["message"]


def test_it_says_what_the_header_says(exported):
    fields = json.loads(MANIFEST.read_text())
    macros = dict(re.findall(r'#define (\w+) +"?([\w.]+)', HEADER.read_text()))
    for key in ("input_size", "output_size", "target", "precision", "export_id", "source_id"):
        assert str(fields[key]) == macros[f"POLICY_{key.upper()}"].removesuffix("u")
    codes = {name: int(code) for name, code in macros.items() if re.match("POLICY_(OK|ERROR_)", name)}
    assert fields["codes"] == codes and fields["state_bytes"] == exported["state_bytes"]
    assert (fields["control_rate"], fields["error"], fields["tolerance"]) == (100, None, None)
    assert fields["usual"] == [{"centre": [0], "spread": [1], "classes": [0]}]


def test_an_earlier_releases_folder_must_be_exported_again(exported, cli):
    MANIFEST.unlink()
    assert "export the model again" in refusal(cli)
    assert_refused(lambda: hd.flight.evaluate("out", "crazyflie"), hd.FileError, ["export the model again"])
    cli("export", "policy", "out", "--name", "fresh")
    cli("verify", "policy", "out", "--name", "fresh")
    assert "fresh, policy" in refusal(cli)
    assert cli("export", "policy", "out")["kept"] == []
    cli("verify", "policy", "out", "--name", "policy")


def test_another_exports_manifest_is_caught(exported, cli):
    cli("export", "policy", "other", "--target", "esp32c6")
    shutil.copy("other/src/policy.manifest.json", MANIFEST)
    assert "belongs to another export" in refusal(cli)


def test_a_header_may_be_edited_and_have_windows_lines(exported, cli):
    for path in (HEADER, MANIFEST):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    HEADER.write_bytes(b"/* A licence. */\n" * 100 + HEADER.read_bytes())
    cli("verify", "policy", "out")


@pytest.mark.parametrize(
    "change",
    [
        {"format": 2},
        {"input_size": "22"},
        {"output_size": -1},
        {"source_id": None},
        {"usual": [{"centre": [], "spread": [1], "classes": [0]}]},
        "",
        "[]",
        "[" * 10**5,
    ],
    ids=lambda change: str(change)[:20],
)
def test_a_damaged_manifest_is_refused(change, exported, cli):
    text = change if isinstance(change, str) else json.dumps(json.loads(MANIFEST.read_text()) | change)
    MANIFEST.write_text(text)
    assert re.search("manifest.json is .* export the model again", refusal(cli))


def generated(model, folder):
    hd.export_esp32(model, folder, quiet=True)
    return generate_inputs(model, 2000, find_export(folder))


def assert_fills(x, low, high):
    width = np.subtract(high, low)
    assert (np.abs([x.min(0) - low, x.max(0) - high]) <= 0.01 * width).all()


def test_generated_inputs_suit_embeddings_and_standardization(tmp_path):
    indices = nn.Sequential(nn.Slice(1), nn.Embedding(50, 4), nn.Flatten())
    model = hd.Model(nn.Parallel(nn.Sequential(nn.Standardize()), indices), [(2,), (3,)])
    model.parameters["0.0.mean"][:] = 1000, -5
    model.parameters["0.0.precision"][:] = 0.01, 0
    x = generated(model, tmp_path)
    assert_fills(x, [900, -6, -1, 0, 0], [1100, -4, 1, 49, 49])
    assert (x[:, 3:] % 1 == 0).all()


def test_generated_inputs_find_a_wrapped_standardize(tmp_path):
    statistics = nn.Shared(nn.Frozen(nn.Standardize()), "statistics")
    first = nn.Sequential(nn.Dense(2), statistics)
    model = hd.Model(nn.Graph(first, statistics, nn.Add(), inputs=[[0], [1], [2, 3]]), [(2,), (2,)])
    model.parameters["0.1.mean"] = [100, -50]
    assert_fills(generated(model, tmp_path), [-1, -1, 99, -51], [1, 1, 101, -49])


def test_generated_inputs_follow_a_scaling_and_else_the_signals(tmp_path):
    model = hd.Model(nn.Sequential(nn.Slice(2), nn.ScaleShift(scale=[0.1, -2], shift=[1, 0]), nn.Dense(1)), 4)
    signals = hd.Signal("free"), hd.Signal("ranged", 3, range=(100, 140))
    model.metadata = hd.Metadata(inputs=signals)
    assert_fills(generated(model, tmp_path), [-1, 110, -20, -0.5], [1, 130, 0, 0.5])


def test_generated_inputs_follow_a_batch_norm_behind_a_transpose(tmp_path):
    model = hd.Model(nn.Sequential(nn.Transpose((1, 2, 0)), nn.BatchNorm()), (2, 1, 3))
    model.parameters["1.running_mean"], model.parameters["1.running_var"] = [10, 50], [4, 100]
    assert_fills(generated(model, tmp_path), [8] * 3 + [40] * 3, [12] * 3 + [60] * 3)
