"""`hd.load` on what `hd.export_onnx` wrote."""

import io

import onnx
import pytest
from cases import ACTIVATIONS, CASES, POLICY, Case, layer_types
from policies import EXAMPLE_TOLERANCE, POLICIES, example_error, policy_path
from support import assert_all_same, assert_close, assert_refused

import hyperdrone as hd
from hyperdrone import nn

# A convolution's layer normalisation comes back with a gain for each pixel.
FROZEN = [name for name, case in CASES.items() if "normalization='layer'" in repr(case.layers)]


def exported(model):
    file = io.BytesIO()
    hd.export_onnx(model, file)
    return file.getvalue()


def load(data, **options):
    return hd.load(io.BytesIO(data), **options)


def assert_comes_back(case, dtype, **options):
    model = case.build(dtype)
    back = load(exported(model), **options)
    x, reset = case.inputs(model), case.data(model)[2].get("reset")
    assert (back.dtype, back.recurrent) == (model.dtype, model.recurrent)
    assert_close(back.evaluate(x, reset=reset), model.to(dtype="float64").evaluate(x, reset=reset), dtype)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
def test_a_model_comes_back(name):
    assert_comes_back(CASES[name], "float32", capability="forward" if name in FROZEN else "gradient")


@pytest.mark.parametrize("name", ["policy", "gru_stacked", "lstm_and_gru", "leaky_relu", "layer_norm"])
def test_what_float64_spells_out_comes_back(name):
    assert_comes_back(CASES[name], "float64")


@pytest.mark.parametrize(
    "name", [name for name in CASES if nn.DynamicConv2d in layer_types(CASES[name].layers)]
)
def test_a_dynamic_convolution_comes_back_as_one(name):
    assert nn.DynamicConv2d in layer_types(load(exported(CASES[name].build())).layers)


@pytest.mark.parametrize(
    "layers",
    [
        POLICY,
        nn.Sequential(nn.GRU(3, auto_reset_after=100), nn.GRU(2), nn.LSTM(3, auto_reset_after=2)),
        nn.Sequential(nn.Standardize(clip=2), nn.LSTM(3), nn.LayerNorm(eps=0.25)),
        nn.Sequential(*(nn.Dense(3, name) for name in ACTIVATIONS)),
    ],
)
def test_layers_and_parameters_come_back_unchanged(layers):
    model = Case(layers, (5,)).build()
    back = load(exported(model))
    assert back.layers == layers
    assert_all_same(back.state_dict(), model.state_dict())


@pytest.mark.parametrize("name", POLICIES)
def test_real_policies_come_back(name):
    assert example_error(load(exported(hd.load(policy_path(name)))), policy_path(name)) <= EXAMPLE_TOLERANCE


def test_a_state_that_leaves_with_another_offset_is_refused():
    proto = onnx.load_from_string(exported(CASES["gru"].build()))
    next(node for node in proto.graph.node if node.op_type == "Sub").op_type = "Add"
    assert_refused(lambda: load(proto.SerializeToString()), hd.FileError, ["next value of the state"])


def test_a_counter_that_is_never_reset_is_refused():
    proto = onnx.load_from_string(exported(CASES["gru_auto_reset"].build()))
    last = [node for node in proto.graph.node if node.op_type == "Where" and not node.doc_string][-1]
    last.input[2] = last.input[1]
    assert_refused(lambda: load(proto.SerializeToString()), hd.FileError, ["next value of the state"])


def test_metadata_comes_back_unless_it_does_not_fit():
    model = hd.Model(nn.Dense(1), (3,))
    model.metadata = hd.Metadata(inputs=[hd.Signal('ω "body"', 3, "rad/s")], control_rate=100)
    proto = onnx.load_from_string(exported(model))
    assert load(proto.SerializeToString()).metadata == model.metadata
    for text in ['[{"name": "a", "size": 2}]', "[1]", "7", "{"]:
        proto.metadata_props[0].value = text
        with pytest.warns(UserWarning, match="do not fit"):
            assert load(proto.SerializeToString()).metadata == hd.Metadata()


def test_a_lone_learned_vector_comes_back():
    assert_comes_back(Case(nn.LearnedVector(3), (2,)), "float32")
