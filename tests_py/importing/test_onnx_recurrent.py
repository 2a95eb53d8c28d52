"""ONNX's GRU and LSTM nodes, and the rules for state and sequences, against onnxruntime."""

import numpy as np
import pytest
from onnx_graphs import Graph, assert_matches, assert_near, load, refusal, runtime
from support import normal

from hyperdrone import nn

CELLS = {"GRU": nn.GRU, "LSTM": nn.LSTM}


def stacked(op, x_shape, to_sequence, batch):
    """Two layers that share each state input, as torch exports them, and a head."""
    g = Graph()
    y = to_sequence(g, g.input(*x_shape))
    state = [g.input(2, batch, 4) for _ in range(1 if op == "GRU" else 2)]
    lasts = []
    for i, inputs in enumerate((5, 4)):
        y, *last = g.cell(op, y, inputs, 4, *(g.Slice(s, [i], [i + 1], [0]) for s in state))
        lasts.append(last)
    y = g.MatMul(y, g.weights(4, 2))
    return g.proto(*(g.Concat(*parts, axis=0) for parts in zip(*lasts, strict=True)), y)


@pytest.mark.parametrize("op", CELLS)
@pytest.mark.parametrize("batch", [1, 3, "n"])
@pytest.mark.parametrize("time_axis", [None, 0, 1])
def test_a_single_step_with_state_inputs(op, batch, time_axis):
    shape = {None: (batch, 5), 0: (1, batch, 5), 1: (batch, 1, 5)}[time_axis]
    proto = stacked(op, shape, lambda g, x: g.Reshape(x, [1, -1, 5]), batch)
    model, run, size = load(proto), runtime(proto), 4 if batch == "n" else batch
    assert model.layers == nn.Sequential(CELLS[op](4), CELLS[op](4), nn.Frozen(nn.Dense(2), ["biases"]))
    theirs = [np.zeros((2, size, 4), "float32")] * (len(proto.graph.input) - 1)
    ours = model.initial_state(size)
    for x in 3 * normal(6, size, 5):
        *theirs, y = run(x if time_axis is None else np.expand_dims(x, time_axis), *theirs)
        assert_near(model.evaluate_step(x, ours), y[0])


@pytest.mark.parametrize("op", CELLS)
def test_sequences_with_state_inputs(op):
    proto, x = stacked(op, ("t", "n", 5), lambda g, x: x, "n"), normal(7, 4, 5)
    zeros = [np.zeros((2, 4, 4), "float32")] * (len(proto.graph.input) - 1)
    assert_near(load(proto)(x), runtime(proto)(x, *zeros)[-1])


@pytest.mark.parametrize("op", CELLS)
@pytest.mark.parametrize("shape", [("t", "n"), (6, 1), (1, 3), (3, 3), (1, 1)])
def test_time_major_sequences_with_a_constant_start(op, shape):
    g = Graph()
    x = g.input(*shape, 5)
    start = g.Expand(g.weights(4), g.Concat([1], g.Shape(x, start=1, end=2), [4], axis=0))
    y, *last = g.cell(op, g.Tanh(x), 5, 4, start)
    longer = shape[0] != 1
    assert assert_matches(g.proto(y, *last * longer)).recurrent == longer


@pytest.mark.parametrize("op", CELLS)
@pytest.mark.parametrize("batch", [1, 6, "n"])
@pytest.mark.parametrize("end", ["all", "last", "state"])
def test_a_fixed_window_is_scanned(op, batch, end):
    g = Graph()
    y, h, *_ = g.cell(op, g.Transpose(g.input(batch, 6, 5), perm=[1, 0, 2]), 5, 4)
    y = g.Transpose(y, perm=[1, 0, 2])
    y = {"all": y, "last": g.Gather(y, -1, axis=1), "state": g.Squeeze(h, [0])}[end]
    model = assert_matches(g.proto(g.MatMul(y, g.weights(4, 2))))
    assert not model.recurrent and model.layers.layers[0] == nn.Scan(CELLS[op](4))


@pytest.mark.parametrize("last", [False, True])
def test_free_steps_with_the_batch_first_need_time_major(last):
    g = Graph()
    y, _ = g.cell("GRU", g.Transpose(g.input("n", "t", 5), perm=[1, 0, 2]), 5, 4)
    y = g.Transpose(y, perm=[1, 0, 2])
    proto, x = g.proto(g.Gather(y, -1, axis=1) if last else y), normal(7, 3, 5)
    message = refusal(proto)
    assert "takes [batch, time, ...] and gives " + ("only" if last else "[batch") in message
    assert "time_major=True" in message
    actual = load(proto, time_major=True)(x)
    assert_near(actual[-1] if last else actual.swapaxes(0, 1), runtime(proto)(x.swapaxes(0, 1))[0])


@pytest.mark.parametrize("steps, batch", [("t", "n"), (4, 1), (2, 3)])
def test_images_with_time_and_batch_merged(steps, batch):
    g = Graph()
    x = g.input(steps, batch, 2, 4, 4)
    y = g.Conv(g.Reshape(x, [-1, 2, 4, 4]), g.weights(3, 2, 3, 3))
    y, _ = g.cell("GRU", g.Reshape(y, g.Concat(g.Shape(x, end=2), [12], axis=0)), 12, 4)
    convolution = nn.Frozen(nn.Conv2d(3, 3), ["biases"])
    expected = nn.Sequential(nn.Transpose((1, 2, 0)), convolution, nn.Flatten(), nn.GRU(4))
    assert assert_matches(g.proto(y)).layers == expected


@pytest.mark.parametrize("setting", [0, None], ids=["zero", "left out"])
def test_a_gru_that_resets_before_its_product(setting):
    g = Graph()
    x, h = g.input("t", "n", 5), g.input(1, "n", 4)
    proto = g.proto(*g.cell("GRU", x, 5, 4, h, linear_before_reset=setting))
    model, x = load(proto), 3 * normal(7, 3, 5)
    assert model.layers == nn.Sequential(nn.GRU(4, reset_before_linear=True))
    expected, _ = runtime(proto)(x, np.zeros((1, 3, 4), "float32"))
    assert_near(model(x), expected)
    state = model.initial_state(1)
    assert_near(np.array([model.evaluate_step(step[:1], state)[0] for step in x]), expected[:, 0])


@pytest.mark.parametrize(
    "op, attributes",
    [
        ("GRU", {"direction": "reverse"}),
        ("GRU", {"activations": ["Sigmoid", "Relu"]}),
        ("LSTM", {"clip": 3.0}),
        ("LSTM", {"input_forget": 1}),
    ],
)
def test_other_cells_are_refused_by_name(op, attributes):
    g = Graph()
    assert next(iter(attributes)) in refusal(g.proto(*g.cell(op, g.input("t", "n", 5), 5, 4, **attributes)))


@pytest.mark.parametrize("fault", ["swapped", "changed", "missing", "read"])
def test_state_that_does_not_simply_go_round_is_refused(fault):
    g = Graph()
    x, h, c = g.input(1, "n", 5), g.input(1, "n", 4), g.input(1, "n", 4)
    y, new_h, new_c = g.cell("LSTM", x, 5, 4, h, c)
    outputs = {
        "swapped": [g.Tanh(y), new_h, g.Gather(new_c, [1, 0, 2, 3], axis=2)],
        "changed": [g.Tanh(y), new_h, g.Relu(new_c)],
        "missing": [g.Tanh(y), new_h],
        "read": [g.Add(y, c), new_h, new_c],
    }
    assert "the state 'x2'" in refusal(g.proto(*outputs[fault]))


def test_a_step_other_than_the_last_is_refused():
    g = Graph()
    y, _ = g.cell("GRU", g.input("t", "n", 5), 5, 4)
    assert "one row for each" in refusal(g.proto(g.Gather(y, 2)))


@pytest.mark.parametrize("op", CELLS)
def test_the_batch_first_layout(op):
    """onnxruntime lacks layout=1, so it runs the same weights with layout=0."""
    first, second = Graph(), Graph()
    _, h, *_ = first.cell(op, first.input("n", 6, 5), 5, 4, layout=1)
    _, wanted, *_ = second.cell(op, second.input(6, "n", 5), 5, 4)
    x = normal(3, 6, 5)
    assert_near(load(first.proto(h))(x), runtime(second.proto(wanted))(x.swapaxes(0, 1))[0].swapaxes(0, 1))
