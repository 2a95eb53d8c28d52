"""Exported ONNX: onnx's checker accepts it, and onnxruntime gives the model's results."""

import io
import json
import warnings
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from cases import ACTIVATIONS, CASES, RESNET18, STACKED, Case
from onnx.reference import ReferenceEvaluator
from policies import EXAMPLE_TOLERANCE, POLICIES, policy_path, read_example
from support import assert_close, assert_refused, normal

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._formats.onnx_out import builder

# Neighbours that change the layout in between, or that a runtime's optimiser merges.
EXTRA = {
    "pad_before_max_pool": Case(nn.Sequential(nn.Pad2d((1, 0, 0, 1)), nn.MaxPool2d(2)), (3, 5, 2)),
    "pad_before_avg_pool": Case(nn.Sequential(nn.Pad2d((1, 0, 2, 1)), nn.AvgPool2d(2, 1, 1)), (3, 5, 2)),
    "pad_before_conv": Case(nn.Sequential(nn.Pad2d((1, 0, 0, 1), 0.5), nn.Conv2d(3, 2)), (3, 5, 2)),
    "channels_first": Case(
        nn.Sequential(nn.Transpose((1, 2, 0)), nn.Conv2d(3, 2), nn.Transpose((2, 0, 1)), nn.Flatten()),
        (2, 4, 5),
    ),
    "frames_joined": Case(
        nn.Parallel(nn.Conv2d(3, 1), nn.Residual(nn.Conv2d(2, 3, 1, 1)), head=nn.Dense(2)), (2, 4, 5, 2)
    ),
    "negative_axes": Case(nn.Transpose((-1, 0)), (2, 3)),
    "scan_fast_tanh": Case(nn.Scan(nn.GRU(5, fast_tanh=True)), (4, 3), spread=4),
    "vector_after_frames": Case(nn.Sequential(nn.Conv2d(3, 1), nn.LearnedVector(2)), (2, 4, 5, 2)),
}
TABLE = CASES | EXTRA


def exported(model):
    file = io.BytesIO()
    hd.export_onnx(model, file)
    onnx.checker.check_model(file.getvalue(), full_check=True)
    return file.getvalue()


def session(data):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])


def run_steps(data, inputs, reset=None, runtime=session):
    """Run [time, batch, ...] as a caller would who knows only the names, and that zeros are a fresh state."""
    graph, runner = onnx.load_from_string(data).graph, runtime(data)
    names = ["input"] if len(inputs) == 1 else [f"input_{i}" for i in range(len(inputs))]
    state = {
        value.name: np.zeros(
            (inputs[0].shape[1], value.type.tensor_type.shape.dim[1].dim_value), inputs[0].dtype
        )
        for value in graph.input[len(names) :]
    }
    outputs = []
    for t in range(len(inputs[0])):
        if reset is not None:
            state = {name: np.where(reset[t][:, None], 0, part) for name, part in state.items()}
        feed = {name: x[t] for name, x in zip(names, inputs, strict=True)} | state
        y, *parts = runner.run(["output", *(f"next_{name}" for name in state)], feed)
        state = dict(zip(state, parts, strict=True))
        outputs.append(y)
    return np.stack(outputs)


def sequences(case, model, batch):
    steps = case.leading[0] if model.recurrent else 2
    return replace(case, leading=(steps, batch)).inputs(model)


def assert_matches(case, model, data, runtime=session):
    exact = model.to(dtype="float64")
    for batch in (1, 5):
        x = sequences(case, model, batch)
        reset = normal(*x[0].shape[:2]) > 0.7 if case.resets else None
        y = run_steps(data, x, reset, runtime)
        assert y.dtype == model.dtype
        assert_close(y, exact.evaluate(x, reset=reset), model.dtype.name)


@pytest.mark.parametrize("name", TABLE)
def test_float32_matches_in_onnxruntime(name):
    model = TABLE[name].build()
    assert_matches(TABLE[name], model, exported(model))


@pytest.mark.parametrize("name", TABLE)
def test_float64_matches_in_onnxruntime_or_warns_that_it_cannot_run(name):
    model = TABLE[name].build("float64")
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        data = exported(model)
    if notes:
        assert 'model.to(dtype="float32")' in str(notes[0].message) and notes[0].filename == __file__
    else:
        assert_matches(TABLE[name], model, data)


@pytest.mark.parametrize("name", ["conv_batch_silu_evaluation", "conv_layer_frames", "block_strided"])
def test_float64_convolutions_match_in_onnxs_own_evaluator(name):
    model = CASES[name].build("float64")
    with pytest.warns(UserWarning, match="onnxruntime cannot run Conv"):
        data = exported(model)
    assert_matches(CASES[name], model, data, ReferenceEvaluator)


def test_resnet18_changes_layout_once():
    model = RESNET18.build()
    data = exported(model)
    assert [node.op_type for node in onnx.load_from_string(data).graph.node].count("Transpose") == 1
    assert_matches(RESNET18, model, data)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_saturate(name):
    model = hd.Model(nn.Activation(name), (1,))
    x = np.float32([-1e6, -200, -30, 30, 200, 1e6]).reshape(1, -1, 1)
    np.testing.assert_allclose(run_steps(exported(model), (x,)), model.evaluate(x), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", ["policy", "gru_stacked", "lstm_and_gru", "lstm_auto_reset"])
def test_a_row_skips_a_step_that_is_not_finite(name, dtype):
    model = CASES[name].build(dtype)
    (x,) = sequences(CASES[name], model, 3)
    x[2, 0, 1], x[2, 1, 0] = np.nan, np.inf
    y = run_steps(exported(model), (x,))
    assert np.isnan(y[2, :2]).all()
    assert_close(np.delete(y[:, :2], 2, 0), model.evaluate(np.delete(x[:, :2], 2, 0)), dtype)
    assert_close(y[:, 2:], model.evaluate(x[:, 2:]), dtype)


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        *((name, np.nan) for name in ("scan_gru", "max_pool", "max_pool_frames", "argmax")),
        *(("embedding", index) for index in (-1, 1.5)),
    ],
)
def test_a_value_that_onnxruntime_would_hide_gives_nan_in_its_row(name, bad):
    model = CASES[name].build()
    (x,) = sequences(CASES[name], model, 3)
    expected = model.evaluate(x)
    x[0, 1].flat[0] = bad
    y = run_steps(exported(model), (x,))
    assert np.isnan(y[0, 1]).all()
    assert_close(y[:, ::2], expected[:, ::2], "float32")


def test_a_precision_of_zero_only_subtracts():
    model = hd.Model(nn.Standardize(), (2,))
    model.load_state_dict({"mean": [1, 1], "precision": [0, 2]})
    assert run_steps(exported(model), (np.float32([[[4, 4]]]),)).tolist() == [[[3, 6]]]


@pytest.mark.parametrize("name", POLICIES)
def test_real_policies_reproduce_their_examples(name):
    x, y = read_example(policy_path(name))
    assert np.abs(run_steps(exported(hd.load(policy_path(name))), (x,)) - y).max() <= EXAMPLE_TOLERANCE


def test_the_interface():
    layers = nn.Parallel(nn.GRU(3), nn.LSTM(4, auto_reset_after=9), head=nn.Dense(2))
    proto = onnx.load_from_string(exported(hd.Model(layers, [(5,), (6,)])))
    assert (proto.ir_version, [entry.version for entry in proto.opset_import]) == (8, [17])

    def declared(values):
        return [(v.name, *(d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim)) for v in values]

    state = [
        ("hidden_0", "batch", 3),
        ("hidden_1", "batch", 4),
        ("cell_1", "batch", 4),
        ("steps_1", "batch", 1),
    ]
    assert declared(proto.graph.input) == [("input_0", "batch", 5), ("input_1", "batch", 6), *state]
    assert declared(proto.graph.output) == [("output", "batch", 2), *((f"next_{n}", *s) for n, *s in state)]
    assert {"GRU", "LSTM"} <= {node.op_type for node in proto.graph.node}
    assert not proto.metadata_props


def test_metadata_is_kept_as_text():
    model = hd.Model(nn.Dense(1), (3,))
    model.metadata = hd.Metadata(inputs=[hd.Signal('ω "body"\n', 3, "rad/s")], control_rate=100)
    found = session(exported(model)).get_modelmeta().custom_metadata_map
    assert {key: json.loads(text) for key, text in found.items()} == {
        "hyperdrone.inputs": [{"name": 'ω "body"\n', "size": 3, "unit": "rad/s"}],
        "hyperdrone.control_rate": 100,
    }


def test_paths_and_file_objects_get_the_same_bytes(tmp_path):
    case = Case(STACKED, (5,))
    hd.export_onnx(case.build(), tmp_path / "a.onnx")
    hd.export_onnx(case.build(capability="forward"), str(tmp_path / "b"))
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b").read_bytes() == exported(case.build())


def test_refusals_leave_the_file_alone(tmp_path, monkeypatch):
    path = tmp_path / "policy.onnx"
    path.write_bytes(b"old")
    model = hd.Model(nn.MLP(2, (300,)), (3,))
    assert_refused(lambda: hd.export_onnx(model, tmp_path / "no" / "a.onnx"), hd.FileError, ["a.onnx"])
    assert_refused(lambda: hd.export_onnx(model, io.StringIO()), hd.ArgumentError, ["binary"])
    patient = hd.Model(nn.Sequential(nn.GRU(2, auto_reset_after=2**24 + 1)), (3,))
    assert_refused(lambda: hd.export_onnx(patient, path), hd.ArgumentError, ["layer 0", "auto_reset_after"])
    rounding, words = model.to(matmul="bfloat16"), ['model.to(matmul="float32")', "--matmul float32"]
    assert_refused(lambda: hd.export_onnx(rounding, path), hd.ArgumentError, words)
    monkeypatch.setattr(builder, "MAX_BYTES", 5000)
    assert_refused(lambda: hd.export_onnx(model, path), hd.ArgumentError, ["2 GB"])
    model.parameters["0.biases"][1], model.parameters["1.weights"][0, 0] = np.nan, np.inf
    assert_refused(lambda: hd.export_onnx(model, path), hd.NotFiniteError, ["0.biases", "1.weights"])
    assert path.read_bytes() == b"old"
