"""Files of format version 1 keep loading and giving the same answers. See testdata/format-1."""

import gzip
import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
from cases import layer_types
from format_1 import FOLDER, METADATA, MODELS, OPTIMIZERS, train
from support import assert_close, assert_refused

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._bridge import control, core

# `hyperdrone verify` matches old firmware to its checkpoint by these, so a new setting must not change them.
SOURCE_IDS = {"layers": 0xAA835739, "actor": 0x712BB018}


def answers(name):
    def array(stored):
        return np.reshape(stored["values"], stored["shape"])

    stored = json.loads((FOLDER / f"{name}.json").read_text())
    inputs = tuple(map(array, stored.pop("inputs")))
    return inputs, {key: array(value) for key, value in stored.items()}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    paths = {name: FOLDER / f"{name}.safetensors" for name in MODELS}
    for name, path in paths.items():
        if not path.exists():
            paths[name] = tmp_path_factory.mktemp(name) / path.name
            packed = path.with_suffix(".safetensors.gz.gz").read_bytes()
            paths[name].write_bytes(gzip.decompress(gzip.decompress(packed)))
    return {name: hd.load(path) for name, path in paths.items()}


@pytest.mark.parametrize("name", MODELS)
def test_a_checkpoint_gives_its_stored_output(models, name):
    x, stored = answers(name)
    assert_close(models[name](x), stored["output"], models[name].dtype.name)


def test_every_layer_kind_is_in_a_checkpoint(models):
    held = layer_types(tuple(model.layers for model in models.values()))
    missing = {getattr(nn, name) for name in nn.__all__} - held - {nn.Layer}
    assert not missing, "add a model with these to tests_py/helpers/format_1.py, and run it"


def test_metadata_and_statistics_come_back():
    model, ((x,), _) = hd.load(FOLDER / "actor.safetensors"), answers("actor")
    assert model.metadata == METADATA
    model.update_statistics(x)
    rows = np.concatenate([2 * x + 1, x]).reshape(-1, 3)
    assert_close(model.parameters["0.mean"], rows.mean(0), "float64")
    assert_close(model.parameters["0.precision"], 1 / rows.std(0), "float64")


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_an_optimizer_goes_on_as_pytorchs_did(kind):
    model, (x, stored) = hd.load(FOLDER / "actor.safetensors"), answers("actor")
    optimizer = OPTIMIZERS[kind](model, 1.0)
    optimizer.load(FOLDER / f"actor.{kind}.safetensors")
    train(model, optimizer, x)
    assert_close(model(x), stored[f"output_after_{kind}"], "float64")


def test_a_pickled_model_and_optimizer_go_on_too():
    (model, optimizer), (x, stored) = pickle.loads((FOLDER / "actor.pickle").read_bytes()), answers("actor")
    train(model, optimizer, x)
    assert_close(model(x), stored["output_after_adam"], "float64")


@pytest.mark.parametrize(("name", "source_id"), SOURCE_IDS.items())
def test_the_source_id_that_earlier_exports_carry_stays(models, name, source_id):
    assert control(core.SourceID, models[name]._handle) == source_id


@pytest.mark.parametrize("name", ["actor", "actor.adam"])
def test_a_newer_version_is_refused_by_name(tmp_path, name):
    source, path = FOLDER / f"{name}.safetensors", tmp_path / "newer.safetensors"
    with safetensors.safe_open(source, "numpy") as file:
        # Nothing else about a newer file can be assumed.
        metadata = {"format": file.metadata()["format"], "format_version": "3"}
    safetensors.numpy.save_file({"new": np.zeros(1, np.int8)}, path, metadata)
    load = hd.load if name == "actor" else hd.optim.Adam(hd.load(FOLDER / "actor.safetensors")).load
    assert_refused(lambda: load(path), hd.FileError, [path.name, "format_version 3", "reads up to 2"])


@pytest.mark.parametrize("name", ["layers", "actor", "wrappers"])
def test_settings_that_were_added_since_leave_the_bytes_as_they_were(models, name, tmp_path):
    rebuilt = hd.Model(models[name].layers, list(models[name].input_shapes))
    assert rebuilt._facts["layers"] == models[name]._facts["layers"]
    hd.load(FOLDER / f"{name}.safetensors").save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == (FOLDER / f"{name}.safetensors").read_bytes()
