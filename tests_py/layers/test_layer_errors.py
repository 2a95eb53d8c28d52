"""Impossible geometries, bad settings, and values that a layer cannot take."""

import numpy as np
import pytest
from support import assert_all_same, assert_refused, assert_same, normal

import hyperdrone as hd
from hyperdrone import nn

IMAGE, SAME = (4, 6, 3), nn.Activation()

BAD_SHAPES = [
    (nn.Conv2d(2, 5), IMAGE, ["conv2d", "[5, 5]", "[4, 6]"]),
    (nn.Conv2d(2, (1, 9), padding=1), IMAGE, ["conv2d", "[1, 9]"]),
    (nn.Conv2d(2, 3, dilation=2), IMAGE, ["conv2d", "dilation [2, 2]", "[4, 6]"]),
    (nn.Conv2d(2, 1, groups=2), IMAGE, ["conv2d", "groups=2", "3 input"]),
    (nn.Conv2d(4, 1, groups=3), IMAGE, ["conv2d", "groups=3", "4 output"]),
    (nn.Conv2d(2, 1), (4, 6), ["conv2d", "[4, 6]"]),
    (nn.Conv2d(2, 1, padding=2**27), IMAGE, ["conv2d"]),
    (nn.Sequential(nn.Conv2d(2, 3), nn.Conv2d(2, 3)), IMAGE, ["0.1 (conv2d)", "[2, 4]"]),
    (nn.Scan(nn.GRU(2)), (5,), ["scan", "[steps, features]", "[5]"]),
    (nn.ResNetBlock(2), (5,), ["layer 0 (resnet_block), in its conv1", "[5]"]),
    (nn.ResNet18(2), (32, 32), ["layer 0 (resnet18), in its stem", "[32, 32]"]),
    (nn.MaxPool2d(5), IMAGE, ["max_pool2d", "[5, 5]"]),
    (nn.MaxPool2d(3, padding=2), IMAGE, ["max_pool2d", "padding"]),
    (nn.AvgPool2d((1, 7)), IMAGE, ["avg_pool2d", "[1, 7]"]),
    (nn.AvgPool2d(), (4, 6), ["avg_pool2d", "[4, 6]"]),
    (nn.Upsample2d(scale=2), (6,), ["upsample2d", "[6]"]),
    (nn.Upsample2d(size=2**20), IMAGE, ["upsample2d"]),
    (nn.DynamicConv2d(3), IMAGE, ["dynamic_conv2d", "2 inputs"]),
    (nn.DynamicConv2d(3), [IMAGE, (2, 3, 3)], ["dynamic_conv2d", "[2, 3, 3]"]),
    (nn.DynamicConv2d((2, 3)), [IMAGE, (5, 3, 3, 2)], ["dynamic_conv2d", "[5, 3, 3, 2]"]),
    (nn.DynamicConv2d(3), [IMAGE, (27,)], ["dynamic_conv2d", "[27]"]),
    (nn.DynamicConv2d(5), [IMAGE, (3, 5, 5)], ["dynamic_conv2d", "[4, 6]"]),
    (nn.Unflatten((2, 2)), (6,), ["unflatten", "6", "[2, 2]"]),
    (nn.Unflatten((-2, -3)), (6,), ["unflatten"]),
    (nn.Unflatten(()), (1,), ["unflatten"]),
    (nn.Slice(2, 7), (6,), ["slice", "7"]),
    (nn.Slice(3, 3), (6,), ["slice"]),
    (nn.Slice(-7), (6,), ["slice"]),
    (nn.Add(), [(2, 3), (3, 2)], ["add", "[2, 3]", "[3, 2]"]),
    (nn.Concatenate(), [(2, 3), (3, 3)], ["concatenate", "[2, 3]", "[3, 3]"]),
    (nn.Multiply(), [(2, 3), (3,)], ["multiply", "[2, 3]", "[3]"]),
    (nn.Divide(), (6,), ["divide", "2 inputs"]),
    (nn.Transpose((1, 0)), IMAGE, ["transpose", "[4, 6, 3]", "[1, 0]"]),
    (nn.Transpose((0, 2, -1)), IMAGE, ["transpose", "[0, 2, -1]"]),
    (nn.Transpose((0, 1, 3)), IMAGE, ["transpose", "[0, 1, 3]"]),
    (nn.Transpose(range(12)), IMAGE, ["transpose", "3 axes"]),
    (nn.Pad2d((1, 1, 1, 1)), (4, 6), ["pad2d", "[4, 6]"]),
    (nn.Pad2d((2**28,) * 4), IMAGE, ["pad2d"]),
    (nn.Graph(nn.Dense(2), nn.Add(), inputs=[[0], [0, 1]]), (3,), ["0.1 (add)", "[3]", "[2]"]),
    (nn.Residual(nn.Dense(5)), (6,), ["residual", "[6]", "[5]"]),
    (nn.Parallel(SAME, SAME, SAME), [(1,), (1,)], ["parallel", "3", "2"]),
    (nn.Parallel(SAME, nn.Flatten()), IMAGE, ["[72]"]),
    (nn.LSTM(3), IMAGE, ["lstm", "[4, 6, 3]"]),
    (nn.Clip((0, 1)), (3,), ["clip", "low"]),
    (nn.ScaleShift(shift=(0, 1)), (3,), ["scale_shift", "shift"]),
]


@pytest.mark.parametrize(("layer", "shape", "words"), BAD_SHAPES, ids=[repr(row[0]) for row in BAD_SHAPES])
def test_an_impossible_geometry_is_refused_naming_the_layer(layer, shape, words):
    assert_refused(lambda: hd.Model(nn.Sequential(layer), shape), hd.ShapeError, ["layer 0", *words])


BAD_SETTINGS = {
    "Conv2d(0, 1)": "channels",
    "Conv2d(2, 0)": "kernel",
    "Conv2d(2, (1, 2, 3))": "kernel",
    "Conv2d(2, 1.5)": "kernel",
    "Conv2d(2, 1, stride=0)": "stride",
    "Conv2d(2, 1, stride=(1, 0))": "stride",
    "Conv2d(2, 1, groups=0)": "groups",
    "Conv2d(2, 1, groups=-1)": "groups",
    "Conv2d(2, 1, dilation=0)": "dilation",
    "Conv2d(2, 1, dilation=(1, 0))": "dilation",
    "Conv2d(2, 1, padding=-1)": "padding",
    "Conv2d(2, 1, padding='same')": "padding",
    "Conv2d(2, 1, activation='rleu')": "rleu",
    "Conv2d(2, 1, normalization='group')": "group",
    "Conv2d(2, 1, init='xavier')": "xavier",
    "ResNetBlock(0)": "layer resnet_block, in its conv1: channels",
    "ResNetBlock(2, -1)": "stride",
    "ResNet18(0)": "classes",
    "MaxPool2d(0)": "kernel",
    "MaxPool2d(2, 0)": "stride",
    "AvgPool2d(0)": "kernel",
    "AvgPool2d(stride=2)": "kernel",
    "AvgPool2d(padding=1)": "kernel",
    "Upsample2d()": "size or scale",
    "Upsample2d(size=2, scale=2)": "size or scale",
    "Upsample2d(scale=1.5)": "scale",
    "Upsample2d(size=(2, -1))": "size",
    "Parallel(Activation(), Activation(), head=DynamicConv2d(0), separate=True)": "kernel",
    "Embedding(0, 2)": "classes",
    "Embedding(2**24 + 1, 1)": "classes",
    "Embedding(2, 0)": "units",
    "Sequential(Dense(1), Embedding(2, 2))": "dense",
    "Sequential(Flatten(), LSTM(0))": "units",
    "Sequential(Flatten(), LSTM(2, auto_reset_after=-1))": "auto_reset_after",
    "LayerNorm(eps=0)": "eps",
    "LayerNorm(eps=-1)": "eps",
    "TD3Sampling(0)": "std",
    "TD3Sampling(-1)": "std",
    "LearnedVector(0)": "units",
    "LearnedVector(2, float('nan'))": "initial",
    "Activation('rleu')": "rleu",
    "Residual(Activation(), 'rleu')": "rleu",
    "Residual(Dense)": "layer",
    "Slice(1, 0)": "stop",
    "Unflatten(3)": "shape",
    "Clip()": "low",
    "Clip(1, (2, 0, 2))": "exceeds",
    "ScaleShift(())": "scale",
    "ScaleShift(1e300)": "scale leads to 1e+300",
    "ScaleShift(1, (0, -1e39, 0))": "shift",
    "Dense(1, gain=1e300)": "gain",
    "Clip(1e300)": "low",
    "Clip(high=-1e300)": "high",
    "LearnedVector(1, 1e300)": "initial",
    "Pad2d((1, 1, 1, 1), 1e300)": "value",
    "TD3Sampling(1e300)": "std",
    "Parallel()": "branch",
    "Parallel(Activation(), head=3)": "head",
    "Parallel(Activation(), inputs=[[1]])": "inputs",
    "Parallel(Activation(), inputs=[[0], [0]])": "inputs",
    "Parallel(Activation(), inputs=[])": "inputs",
    "Graph(inputs=[])": "one layer",
    "Graph(Dense, inputs=[[0]])": "layer",
    "Graph(Dense(1), inputs=[0])": "inputs",
    "Graph(Dense(1), inputs=[])": "inputs",
    "Graph(Dense(1), inputs=[[]])": "inputs of layer 0",
    "Graph(Dense(1), inputs=[[-1]])": "inputs of layer 0",
    "Graph(Dense(1), Dense(1), inputs=[[0], [2]])": "inputs of layer 1",
    "Graph(Dense(1), Softmax(), inputs=[[0], [0]])": "0 (dense): no layer uses",
    "Parallel(Dense(1), Dense(1), head=Graph(Softmax(), inputs=[[0]]), separate=True)": "1 (dense): no layer",
    "Transpose(1)": "axes",
    "Pad2d(1)": "padding",
    "Pad2d((1, 1))": "padding",
    "Pad2d((0, 0, -1, 0))": "padding",
    "Pad2d((1, 1, 1, 1), float('-inf'))": "value",
    "BatchNorm(eps=0)": "eps",
    "BatchNorm(eps=-1)": "eps",
    "Tagged(Dense(1))": "tags",
    "Tagged(Dense(1), '')": "tags",
    "Tagged('a', Dense(1))": "layer",
    "Frozen(Dense(1), 'biases')": "expected a tuple",
    "Frozen(Dense(1), ['bias'])": 'no parameter "bias"',
    "Sequential(Frozen(Dense(1), ['0.biases']))": 'no parameter "0.biases"',
    "Shared(Dense(1), '')": "key",
    "Parallel(Shared(Dense(1), 'a'), Shared(Dense(1, 'relu'), 'a'))": "layer 0 (shared) has the same key",
    "Shared(Shared(Dense(1), 'a'), 'a')": "has the same key",
    "Parallel(Shared(Dense(1), 'a'), Frozen(Shared(Dense(1), 'a')))": "frozen in only some",
    "Parallel(*[Shared(Standardize(), 'a')] * 2)": "only inside Frozen",
}


@pytest.mark.parametrize("source", BAD_SETTINGS)
def test_a_bad_setting_is_refused(source):
    assert_refused(
        lambda: hd.Model(eval(source, dict(vars(nn))), IMAGE), hd.ArgumentError, [BAD_SETTINGS[source]]
    )


def test_huge_settings_work_where_they_mean_what_they_say():
    assert hd.Model(nn.ScaleShift(1e300), (1,), dtype="float64")([1]) == 1e300
    assert hd.Model(nn.Clip(-1e300, 1e300), (1,))([2]) == 2


# What moves in a pass comes first: noise, running statistics and a recurrent state.
MOVING = nn.Sequential(nn.TD3Sampling(), nn.Conv2d(3, 2, normalization="batch"), nn.Flatten(), nn.LSTM(4))
LAYERS = nn.Parallel(MOVING, nn.Sequential(nn.Embedding(5, 2), nn.Flatten()))


def batch(steps, rows):
    return normal(steps, rows, 2, 2, 1) / 2, np.ones((steps, rows, 2))


def assert_leaves_everything(rows, call, kind, words):
    model = hd.Model(LAYERS, [(2, 2, 1), (2,)])
    results = []
    for subject in (hd.Model(LAYERS, [(2, 2, 1), (2,)]), model):
        state, x = subject.initial_state(rows), batch(3, rows)
        y = subject.forward(x, state=state)
        if subject is model:
            assert_refused(lambda state=state: call(model, state), kind, words)
        found = {"output": subject.output(), "dx": subject.backward_full(y)[0]}
        found |= {"next": subject.forward(x, state=state)} | subject.state_dict()
        results.append(found | {f"d {name}": view for name, view in subject.gradients.items()})
    assert_all_same(*results)


@pytest.mark.parametrize("index", [-1, 5, 0.5, np.nan, np.inf, 1e30])
@pytest.mark.parametrize("how", ["evaluate", "evaluate_step", "forward"])
def test_a_bad_index_leaves_everything_as_it_was(how, index):
    x = batch(4, 2)
    x[1][-1, -1, -1] = index
    x = tuple(part[-1] for part in x) if how == "evaluate_step" else x

    def call(model, state):
        getattr(model, how)(x, state=state, mode="rollout")

    assert_leaves_everything(2, call, hd.ArgumentError, ["1.0 (embedding)", "0 to 4"])


def test_a_bad_index_is_found_in_the_last_chunk_and_by_the_shortcut():
    model, x = hd.Model(nn.Embedding(5, 700), (1,), capability="forward"), np.zeros((7001, 1), "float32")
    x[-1], out = 5, np.zeros((7001, 1, 700), "float32")
    assert_refused(lambda: model(x, out=out), hd.ArgumentError, ["embedding"])
    assert_refused(lambda: model(x[-1:]), hd.ArgumentError, ["embedding"])
    assert not out.any()


def test_batch_norm_on_a_single_value_leaves_everything_as_it_was():
    def call(model, state):
        model.forward(batch(1, 1), state=state)

    assert_leaves_everything(1, call, hd.ShapeError, ["0.1 (conv2d)", "evaluation"])


def test_batch_norm_takes_a_single_value_in_evaluation_mode():
    model, x = hd.Model(nn.Conv2d(3, 2, normalization="batch"), (2, 2, 1)), normal(2, 2, 1)
    assert_same(model.forward(x, mode="evaluation"), model(x))


def test_a_batch_norm_layer_refuses_to_train_on_one_row():
    model = hd.Model(nn.BatchNorm(), (3,))
    assert_refused(lambda: model.forward(normal(1, 3)), hd.ShapeError, ["batch_norm", "evaluation"])


def test_a_pass_names_the_block_that_the_user_wrote():
    model = hd.Model(nn.Sequential(nn.ResNetBlock(2)), (1, 1, 2))
    words = ["layer 0 (resnet_block), in its conv1"]
    assert_refused(lambda: model(normal(3)), hd.ShapeError, words)
    assert_refused(lambda: model.forward(normal(1, 1, 2)), hd.ShapeError, [*words, "evaluation"])
