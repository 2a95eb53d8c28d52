"""An ONNX file's own notes, on their way to each kind of output."""

import io
import re

import onnx
import pytest
from exported import Exported
from onnx_graphs import Graph, load

import hyperdrone as hd
from hyperdrone._cli import main

NOTES = {"action_scale": "0.25", "joint_names": "hip,knée", "stiffness": '{".*_hip": 40}', "empty": ""}


def noted(entries, doc_string=""):
    g = Graph()
    proto = g.proto(g.dense(g.input("batch", 3), 3, 2))
    proto.doc_string = doc_string
    for key, value in entries:
        proto.metadata_props.add(key=key, value=value)
    return proto


def as_onnx(model):
    hd.export_onnx(model, file := io.BytesIO())
    return onnx.load_from_string(file.getvalue())


def test_notes_survive_saving_and_converting(tmp_path):
    model, notes = load(noted(NOTES.items(), "Walks.")), NOTES | {"doc_string": "Walks."}
    model.to(dtype="float64").save(tmp_path / "saved")
    proto = as_onnx(hd.load(tmp_path / "saved"))
    assert {entry.key: entry.value for entry in proto.metadata_props} == notes
    assert load(proto).metadata == hd.Metadata(notes=notes)
    with pytest.warns(UserWarning, match="notes.*left out.*action_scale"):
        hd.export_rltools(model, tmp_path / "policy.tar")


def test_a_note_is_never_taken_for_our_own_entry():
    model = load(noted([("hyperdrone.notes", '{"gain": "2"}'), ("scale", "3")]))
    assert model.metadata.notes == {"gain": "2", "scale": "3"}
    model.metadata = hd.Metadata(notes={"hyperdrone.control_rate": "5", "scale": "3"})
    assert load(as_onnx(model)).metadata == model.metadata
    with pytest.warns(UserWarning, match="do not fit"):
        assert load(noted([("hyperdrone.inputs", "7"), ("scale", "3")])).metadata.notes == {"scale": "3"}


def test_notes_past_the_limits_are_named_and_the_others_kept():
    entries = [("huge", "x" * (2**20 - 4)), ("", "a"), ("n" * 257, "a"), ("gain", "1"), ("gain", "2")]
    with pytest.warns(UserWarning, match="'huge', '', 'nnn.*left out"):
        assert load(noted(entries)).metadata.notes == {"gain": "1\n2"}
    assert len(load(noted(entries[:1])).metadata.notes["huge"]) == 2**20 - 4


def test_bytes_that_are_not_text_are_escaped():
    data = noted([("name", "caf?")]).SerializeToString().replace(b"caf?", b"caf\xe9")
    assert hd.load(io.BytesIO(data)).metadata.notes == {"name": "caf\\xe9"}


def test_notes_stay_text_in_the_header_and_the_terminal(tmp_path, capsys):
    texts = ["*/ int a; /*", "**//*/*", "a\\\n#error", "*??/\n/ b", "\x1b[2J\x07\r\0\x9b\u202e", "*", "/"]
    proto = noted([*NOTES.items(), *zip(texts, texts, strict=True), ("long", "ω*/" * 100_000)])
    headers = []
    for name, source in (("plain", noted([])), ("noted", proto)):
        (folder := tmp_path / name).mkdir()
        assert Exported(load(source), folder).self_test() == 0
        headers.append((folder / "src/policy.h").read_text(encoding="utf-8"))
    plain, commented = (re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL).split() for text in headers)
    assert plain == commented and "POLICY_SOURCE_ID" in plain
    assert '/* Note stiffness: */\n/*   {".*_hip": 40} */' in headers[1]
    assert max(len(line.encode()) for line in headers[1].splitlines()) <= 4095

    onnx.save(proto, tmp_path / "policy.onnx")
    capsys.readouterr()
    for flags in ([], ["--json"]):
        assert main(["inspect", str(tmp_path / "policy.onnx"), *flags]) == 0
        shown = capsys.readouterr().out
        assert "action_scale" in shown and "0.25" in shown and shown.replace("\n", "").isprintable()
