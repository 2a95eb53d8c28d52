"""A signal's frame and range, and a model's notes."""

import copy
import dataclasses
import io
import json
import pickle

import numpy as np
import pytest
from safetensors import safe_open

import hyperdrone as hd
from hyperdrone import nn

METADATA = hd.Metadata(
    inputs=[hd.Signal("position", 3, "m", frame="world, z up", range=(-0.5, 0.5))],
    outputs=[hd.Signal("thrust", 2, range=(0, 1)), hd.Signal("value", frame="ω")],
    notes={"airframe": 'name = "ω"\r\nmass = 1\n', "empty": "", "odd": "\0\x1b<&>\u2028🚁"},
)


def described(metadata=METADATA):
    model = hd.Model(nn.Parallel(nn.Dense(2), nn.Dense(1), separate=True), (3,))
    model.metadata = metadata
    return model


@pytest.mark.parametrize("write", [hd.Model.save, hd.export_onnx])
def test_files_keep_them_also_for_some_of_the_outputs(write):
    file = io.BytesIO()
    write(described(), file)
    assert hd.load(io.BytesIO(file.getvalue())).metadata == METADATA
    thrust = hd.load(io.BytesIO(file.getvalue()), outputs="thrust")
    assert thrust.metadata == dataclasses.replace(METADATA, outputs=METADATA.outputs[:1])


def test_copies_keep_them():
    model = described()
    for other in (model.to(dtype="float64"), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert other.metadata == METADATA


def test_they_are_values():
    notes = dict(reversed(METADATA.notes.items()))
    same = dataclasses.replace(METADATA, notes=notes)
    notes.clear()
    pickles = [pickle.loads(pickle.dumps(METADATA, protocol)) for protocol in range(6)]
    assert len({METADATA, same, copy.deepcopy(METADATA), described().metadata, *pickles}) == 1
    assert b"hyperdrone._" not in pickle.dumps(METADATA)
    assert dataclasses.replace(METADATA, notes={"airframe": ""}) != METADATA
    assert json.loads(json.dumps(dataclasses.asdict(METADATA)))["notes"] == METADATA.notes
    assert len({hd.Signal("a", range=ends) for ends in ((0, 1), [0.0, 1.0], np.float32([0, 1]))}) == 1


def test_a_change_that_would_not_reach_the_model_is_refused():
    model = described()
    with pytest.raises(TypeError, match=r"dataclasses\.replace"):
        model.metadata.notes["pilot"] = "me"
    with pytest.raises(TypeError, match="read-only"):
        hd.Metadata().notes.update(pilot="me")
    model.metadata = dataclasses.replace(model.metadata, notes=model.metadata.notes | {"pilot": "me"})
    assert model.metadata.notes == {**METADATA.notes, "pilot": "me"}


def test_pickles_from_before_these_fields_load():
    old = hd.Metadata(inputs=[hd.Signal("height")])
    del vars(old)["notes"], vars(old.inputs[0])["frame"], vars(old.inputs[0])["range"]
    stored = pickle.dumps(old)
    assert b"notes" not in stored and b"frame" not in stored
    assert {pickle.loads(stored)} == {hd.Metadata(inputs=[hd.Signal("height")])}


def test_they_need_no_new_format_and_are_stored_only_if_set(tmp_path):
    def stored(metadata):
        described(metadata).save(tmp_path / "model")
        with safe_open(tmp_path / "model", "numpy") as file:
            return file.metadata()

    assert stored(METADATA)["format_version"] == "1"
    plain = stored(hd.Metadata(inputs=[hd.Signal("position", 3, "m")]))
    assert plain["metadata"] == '{"inputs":[{"name":"position","size":3,"unit":"m"}]}'


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"range": (1, -1)}, "range.*low to be below high"),
        ({"range": (0, 0)}, "range.*low to be below high"),
        ({"range": 1}, r"range.*\(low, high\)"),
        ({"range": (0, 1, 2)}, r"range.*\(low, high\)"),
        ({"range": (0, float("inf"))}, "range.*finite"),
        ({"range": (0, 1e39)}, "range.*finite in float32"),
        ({"frame": None}, "text.*frame"),
        ({"frame": "x" * 257}, "frame of at most 256"),
    ],
)
def test_a_bad_frame_or_range_is_refused(settings, words):
    with pytest.raises(hd.ArgumentError, match=words):
        described(hd.Metadata(inputs=[hd.Signal("position", 3, **settings)]))


@pytest.mark.parametrize(
    "notes",
    ["text", {"seed": 0}, {0: "seed"}, {"a": "\ud800"}, {"": "a"}, {"a" * 257: ""}, {"a": "x" * 2**20}],
)
def test_bad_notes_are_refused(notes):
    model = described()
    with pytest.raises(hd.ArgumentError, match="notes"):
        model.metadata = hd.Metadata(notes=notes)
    assert model.metadata == METADATA
