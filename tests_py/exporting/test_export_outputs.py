"""Several outputs in the exports, which drop whatever no output needs."""

import io
import re

import numpy as np
import onnx
import pytest
from exported import Exported
from onnx_graphs import runtime
from support import ROOT, assert_close, assert_refused, normal, require

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._cli import main

DRONET = ROOT.parent / "shared" / "data" / "dronet_v2.onnx"
MARK = 0.4140625  # exact in float32, so the C spells it out
IMAGE = nn.Sequential(nn.Dense(12), nn.Unflatten((2, 2, 3)), nn.Conv2d(2, 1, activation="relu"))
ACTOR_CRITIC = nn.Sequential(
    nn.Dense(6, "tanh"), nn.Parallel(nn.MLP(2, (4,)), nn.MLP(1, (7,)), separate=True)
)
SEVERAL = {
    "heads": ACTOR_CRITIC,
    "ranks": nn.Parallel(IMAGE, nn.Dense(3), nn.LearnedVector(2, initial=0.5), separate=True),
    "repeats": nn.Graph(nn.Dense(4, "tanh"), nn.Dense(2), inputs=[[0], [1]], outputs=[2, 0, 1, 1]),
    "inputs": nn.Graph(nn.Activation("identity"), inputs=[[0]], outputs=[0, 1]),
    "recurrent": nn.Sequential(nn.GRU(4), nn.Parallel(nn.LSTM(3), nn.Activation("identity"), separate=True)),
}


def each(y):
    return y if isinstance(y, tuple) else (y,)


def joined(y):
    return np.concatenate([part.reshape(len(part), -1) for part in each(y)], axis=1)


def as_onnx(model):
    file = io.BytesIO()
    hd.export_onnx(model, file)
    proto = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(proto, full_check=True)
    read = {name for node in proto.graph.node for name in node.input} | {y.name for y in proto.graph.output}
    assert all(read.intersection(node.output) for node in proto.graph.node)
    return proto


def assert_onnx_matches(model, proto, x):
    """x is [steps, 1, features]."""
    count, run = len(model.output_shapes), runtime(proto)
    state = [
        np.zeros((1, v.type.tensor_type.shape.dim[1].dim_value), "float32") for v in proto.graph.input[1:]
    ]
    expected = each(model.to(dtype="float64")(x))
    for t, step in enumerate(x):
        results = run(step, *state)
        state = results[count:]
        for ours, theirs in zip(results[:count], expected, strict=True):
            assert_close(ours, theirs[t], "float32", scale=1)


def assert_c_matches(model, folder, x):
    c = Exported(model, folder, quiet=True)
    assert c.self_test() == 0
    assert_close(c.episode(x), joined(model.to(dtype="float64")(x)), "float32", scale=1)
    return c


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", SEVERAL)
def test_onnx_has_an_output_for_each_and_loads_back(name):
    model, x = hd.Model(SEVERAL[name], (5,)), normal(6, 1, 5)
    proto = as_onnx(model)
    names = [y.name for y in proto.graph.output if not y.name.startswith("next_")]
    assert names == [f"output_{i}" for i in range(len(model.output_shapes))]
    assert_onnx_matches(model, proto, x)
    back = hd.load(io.BytesIO(proto.SerializeToString()))
    assert (back.output_shapes, back.recurrent) == (model.output_shapes, model.recurrent)
    assert_close(joined(back(x)), joined(model(x)), "float32")


@pytest.mark.parametrize("name", SEVERAL)
def test_the_c_concatenates_them_where_its_header_says(name, tmp_path):
    model, x = hd.Model(SEVERAL[name], (5,)), normal(6, 1, 5)
    y = assert_c_matches(model, tmp_path, x).episode(x)
    macros = dict(re.findall(r"#define POLICY_OUTPUT_(\w+) +(\d+)", (tmp_path / "src/policy.h").read_text()))
    for i, expected in enumerate(model(x)):
        start, size = int(macros[f"{i}_OFFSET"]), int(macros[f"{i}_SIZE"])
        assert_close(y[:, start : start + size], expected.reshape(6, -1), "float32", scale=1)


@pytest.mark.parametrize("name", SEVERAL)
def test_int16_and_verify(name, tmp_path):
    model, x = hd.Model(SEVERAL[name], (5,)), normal(100, 4, 5)
    c = Exported(model, tmp_path / "c", precision="int16", calibration=x, quiet=True)
    assert c.self_test() == 0
    assert np.abs(c.episode(x[:, 0]) - joined(model(x[:, :1]))).max() < 5e-3
    model.save(tmp_path / "model")
    assert main(["verify", str(tmp_path / "model"), str(tmp_path / "c")]) == 0


def test_dronet_through_every_command(tmp_path):
    require(DRONET.exists(), DRONET.name)
    source, x = [str(DRONET), "--outputs", "0,1"], np.abs(normal(1, 1, 200, 200))
    assert main(["convert", *source, str(tmp_path / "copy.onnx")]) == 0
    expected = joined(tuple(runtime(onnx.load(DRONET))(x)))
    copied = joined(tuple(runtime(onnx.load(tmp_path / "copy.onnx"))(x)))
    assert np.abs(copied - expected).max() < 2e-5 * max(1, np.abs(expected).max())
    assert main(["export", *source, str(tmp_path / "c"), "--target", "generic"]) == 0
    assert main(["verify", *source, str(tmp_path / "c"), "--steps", "2"]) == 0


def test_rltools_takes_only_one(tmp_path):
    model, x = hd.Model(ACTOR_CRITIC, (5,)), normal(3, 5)
    assert_refused(
        lambda: hd.export_rltools(model, tmp_path / "a.tar"), hd.ArgumentError, ["one output", "2"]
    )
    model.save(tmp_path / "model")
    assert main(["convert", str(tmp_path / "model"), str(tmp_path / "a.tar"), "--outputs", "0"]) == 0
    assert_close(hd.load(tmp_path / "a.tar")(x), model(x)[0], "float32")


def marks(model, folder):
    """Say whether the C and the ONNX hold the mark, having checked what they compute."""
    x, proto = normal(4, 1, 5), as_onnx(model)
    assert_onnx_matches(model, proto, x)
    assert_c_matches(model, folder, x)
    in_onnx = any((onnx.numpy_helper.to_array(tensor) == MARK).any() for tensor in proto.graph.initializer)
    return str(MARK) in (folder / "src/policy.c").read_text(), in_onnx


def marked(layers, prefix):
    model = hd.Model(layers, (5,))
    for name in [name for name in model.parameters if name.startswith(prefix)]:
        model.parameters[name] = MARK
    assert any((view == MARK).any() for view in model.parameters.values())
    return model


@pytest.mark.parametrize("write", [hd.Model.save, hd.export_onnx])
def test_the_actor_has_none_of_the_critics_weights(write, tmp_path):
    model = marked(ACTOR_CRITIC, "1.1.")
    write(model, tmp_path / "file")
    assert marks(hd.load(tmp_path / "file"), tmp_path / "both") == (True, True)
    assert marks(hd.load(tmp_path / "file", outputs=0), tmp_path / "actor") == (False, False)


@pytest.mark.parametrize(
    ("layers", "prefix", "kept"),
    [
        (nn.Sequential(nn.GRU(3), nn.LearnedVector(2)), "0.", False),
        (nn.Parallel(nn.Dense(2), nn.Sequential(nn.Dense(3), nn.LearnedVector(2))), "1.0.", False),
        (nn.Sequential(nn.Parallel(nn.Dense(2), nn.GRU(3)), nn.Slice(0, 2)), "0.1.", False),
        (
            nn.Sequential(nn.Parallel(nn.Dense(2), nn.Dense(3)), nn.Activation("tanh"), nn.Slice(3, 5)),
            "0.0.",
            False,
        ),
        (nn.Sequential(nn.Parallel(nn.Dense(2), nn.Dense(3)), nn.Slice(1, 5)), "0.0.", True),
        (nn.Sequential(nn.Parallel(nn.Dense(2), nn.Dense(3)), nn.Softmax(), nn.Slice(2, 5)), "0.0.", True),
    ],
)
def test_what_cannot_reach_the_output_is_dropped(layers, prefix, kept, tmp_path):
    assert marks(marked(layers, prefix), tmp_path) == (kept, kept)


@pytest.mark.parametrize("seed", range(16))
def test_dropping_never_changes_a_result(seed, tmp_path):
    random = np.random.default_rng(seed)
    layers = [nn.Dense(int(n)) for n in random.integers(1, 4, 4)]
    inputs, widths = [[0]] * 4, [5, *(layer.units for layer in layers)]
    for kind in ["join", "join", *random.choice(["join", "slice", "tanh", "constant"], 4), "slice", "slice"]:
        source = int(random.integers(max(1, len(widths) - 2), len(widths)))
        reads, width = [source], widths[source]
        if kind == "join":
            reads = random.permutation([source, *random.integers(1, len(widths), 2)]).tolist()
            layer, width = nn.Concatenate(), sum(widths[i] for i in reads)
        elif kind == "slice":
            start, stop = sorted(random.choice(width + 1, 2, replace=False).tolist())
            layer, width = nn.Slice(start, stop), stop - start
        else:
            layer = nn.Activation("tanh") if kind == "tanh" else nn.LearnedVector(width, initial=0.5)
        layers, inputs, widths = [*layers, layer], [*inputs, reads], [*widths, width]
    every = nn.Graph(*layers, inputs=inputs, outputs=list(range(len(widths))))
    model, x = hd.Model(nn.Select(every, [len(widths) - 1, len(widths) - 2]), (5,)), normal(3, 1, 5)
    assert_onnx_matches(model, as_onnx(model), x)
    assert_c_matches(model, tmp_path, x)


@pytest.mark.parametrize("precision", ["float32", "int16"])
def test_an_input_that_only_a_dropped_branch_reads(precision, tmp_path):
    index = nn.Sequential(nn.Embedding(4, 3), nn.Flatten())
    layers = nn.Sequential(nn.Parallel(index, nn.Dense(2, "tanh"), inputs=[[0], [1]]), nn.Slice(3, 5))
    model, x = hd.Model(layers, [(1,), (5,)]), (np.arange(200.0)[:, None] % 4, normal(200, 5))
    options = {"precision": precision, "calibration": x} if precision == "int16" else {}
    c = Exported(model, tmp_path / "c", quiet=True, **options)
    assert "embedding" not in [layer.kind for layer in c.report.layers] and c.self_test() == 0
    assert np.abs(c.episode(joined(x)) - model(x)).max() < (5e-3 if options else 1e-6)
    model.save(tmp_path / "model")
    assert main(["verify", str(tmp_path / "model"), str(tmp_path / "c")]) == 0
