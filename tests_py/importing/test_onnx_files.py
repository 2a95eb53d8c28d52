"""Whole ONNX policies, the forms that their files take, and bad files."""

import io
import warnings

import numpy as np
import onnx
import pytest
from exported import Exported
from onnx import helper, numpy_helper
from onnx_graphs import Graph, assert_matches, assert_near, load, refusal, runtime, samples
from policies import policy_path
from support import fit, normal

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._formats.lowering import elementwise


def mlp(*shape, **options):
    g = Graph(**options)
    return g.proto(g.dense(g.Tanh(g.dense(g.Reshape(g.input(*shape), [-1, 6]), 6, 8)), 8, 2))


def camera_policy():
    g = Graph()
    image, vector = g.input("n", 3, 9, 11, dtype="uint8"), g.input("n", 4)
    y = g.Conv(g.Div(g.Cast(image, to=1), 255.0), g.weights(5, 3, 3, 3), g.weights(5), strides=[2, 2])
    y = g.BatchNormalization(y, g.weights(5), g.weights(5), g.weights(5), g.weights(5) ** 2 + 1)
    y = g.dense(g.Flatten(g.MaxPool(g.Relu(y), kernel_shape=[2, 2])), 60, 6)
    vector = g.Clip(g.Div(g.Sub(vector, g.weights(4)), g.weights(4) ** 2 + 1), -5.0, 5.0)
    return g.proto(g.Add(g.Mul(g.Tanh(g.dense(g.Concat(y, vector, axis=1), 10, 2)), 2.0), 1.0))


def test_go1(tmp_path):
    path = policy_path("go1_policy.onnx")
    model, run = hd.load(path), runtime(onnx.load(path))
    assert [type(layer) for layer in model.layers.layers[:5]] == [nn.Standardize, *[nn.Dense] * 4]
    x = np.concatenate([normal(8, 48), 30 * normal(8, 48)])
    expected = np.concatenate([run(row[None])[0] for row in x])
    assert_near(model(x[:8]), expected[:8])
    # Saturating inputs amplify rounding, onnxruntime's too, so that is the yardstick there.
    proto = onnx.load(path)
    for tensor in proto.graph.initializer:
        if tensor.data_type == tensor.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(float), tensor.name))
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    run = runtime(proto)
    exact = np.concatenate([run(row[None].astype(float))[0] for row in x])
    for actual in (model(x), Exported(model, tmp_path).episode(x)):
        assert np.abs(actual - exact).max() <= 4 * np.abs(expected - exact).max()


def test_a_camera_policy_reads_as_a_person_would_write_it():
    assert assert_matches(camera_policy()).layers.layers == (
        nn.ScaleShift(1 / 255),
        nn.Transpose((1, 2, 0)),
        nn.Conv2d(5, 3, 2, activation="relu", normalization="batch"),
        nn.MaxPool2d(2, 1),
        nn.Flatten(),
        nn.Dense(6),
        nn.Standardize(clip=5.0),
        nn.Concatenate(),
        nn.Dense(2, "tanh"),
        nn.ScaleShift(2.0, 1.0),
    )


def test_an_imported_model_exports_saves_and_trains(tmp_path):
    proto = camera_policy()
    model, x = load(proto), tuple(samples(proto, 10))
    rows = np.concatenate([part.reshape(4, -1) for part in x], axis=1)
    assert_near(Exported(model, tmp_path).episode(rows), runtime(proto)(*x)[0])
    model.save(tmp_path / "policy.safetensors")
    assert np.array_equal(hd.load(tmp_path / "policy.safetensors")(x), model(x))
    errors = fit(model, hd.optim.Adam(model), x, np.zeros((4, 2)), 30)
    assert errors[-1] < 0.9 * errors[0]


@pytest.mark.parametrize(
    "shape, taken",
    [((1, 6), (6,)), ((5, 6), (6,)), (("n", 1, 6), (1, 6)), ((1, 1, 6), (1, 6)), ((None, 2, 3), (2, 3))],
)
def test_input_shapes(shape, taken):
    assert assert_matches(mlp(*shape)).input_shapes == (taken,)


def test_no_batch_axis_and_two_free_ones():
    for shape in [(6,), ("t", "n", 6), ("n", "t", 6)]:
        g = Graph()
        model = assert_matches(g.proto(g.MatMul(g.input(*shape), g.weights(6, 2))))
        assert model.layers == nn.Sequential(nn.Frozen(nn.Dense(2), ["biases"]))
        assert model.input_shapes == ((6,),)


def test_a_free_batch_that_the_graph_has_built_in_as_one():
    g = Graph()
    proto = g.proto(g.dense(g.Reshape(g.input("n", 2, 3), [1, 6]), 6, 2))
    x = normal(4, 2, 3)
    assert_near(load(proto)(x), np.concatenate([runtime(proto)(row[None])[0] for row in x]))


def test_free_image_sizes_are_refused():
    g = Graph()
    assert "fixed sizes" in refusal(g.proto(g.Conv(g.input("n", 3, "h", "w"), g.weights(2, 3, 1, 1))))


def test_other_outputs_are_pruned_and_unused_inputs_kept():
    g = Graph()
    _, x = g.input("n", 3), g.input("n", 6)
    logits = g.dense(x, 6, 4)
    action = g.ArgMax(g.Softmax(g.Sub(logits, g.ReduceLogSumExp(logits, [-1]))), axis=1, keepdims=0)
    model = assert_matches(g.proto(action, g.Exp(g.RandomNormalLike(x))), outputs=0)
    assert model.layers == nn.Graph(nn.Dense(4), nn.ArgMax(), inputs=[[1], [2]])


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_embedding(dtype):
    g = Graph()
    proto = g.proto(g.Flatten(g.Gather(g.weights(9, 4), g.Cast(g.input("n", 3, dtype=dtype), to=7))))
    x = np.array([[0, 8, 3], [5, 5, 1]], dtype)
    assert_near(load(proto)(x), runtime(proto)(x)[0])


def test_element_types():
    proto, x = mlp("n", 6, dtype="float64"), normal(4, 6, dtype="float64")
    np.testing.assert_allclose(load(proto)(x), runtime(proto)(x)[0], rtol=1e-12, strict=True)
    assert load(proto, dtype="float32").dtype == "float32"
    proto = mlp("n", 6, dtype="float16")
    with pytest.warns(UserWarning, match="float16"):
        np.testing.assert_allclose(load(proto)(x), runtime(proto)(x.astype("float16"))[0], atol=5e-3)


def test_initializers_listed_as_inputs_and_the_newest_opset():
    proto, x = mlp("n", 6), normal(4, 6)
    expected = runtime(proto)(x)[0]
    proto.graph.input.extend(
        helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in proto.graph.initializer
    )
    proto.opset_import[0].version = onnx.defs.onnx_opset_version()
    assert_near(load(proto)(x), expected)


def with_functions(bodies, **attributes):
    """The graph calls f0, and each function's body is a chain of operators or other functions."""
    g = Graph()
    proto = g.proto(g.f0(g.input("n", 6), domain="local", **attributes))
    proto.opset_import.append(helper.make_opsetid("local", 1))
    for i, body in enumerate(bodies):
        nodes = [
            helper.make_node(op, [f"v{j}"], [f"v{j + 1}"], domain="local" * op.islower())
            for j, op in enumerate(body)
        ]
        function = helper.make_function(
            "local", f"f{i}", ["v0"], [f"v{len(body)}"], nodes, proto.opset_import
        )
        proto.functions.append(function)
    return proto


def test_local_functions():
    for attributes in ({}, {"slope": 0.7}):
        proto = with_functions([["LeakyRelu", "f1", "f1"], ["Tanh", "Neg"]], **attributes)
        proto.functions[0].attribute_proto.append(helper.make_attribute("slope", 0.3))
        proto.functions[0].node[0].attribute.add(name="alpha", ref_attr_name="slope", type="FLOAT")
        assert_matches(proto)
    assert "call themselves" in refusal(with_functions([["f1"], ["f0"]]))
    assert "expands" in refusal(with_functions([*([f"f{i + 1}"] * 2 for i in range(40)), ["Relu"]]))


@pytest.fixture
def external(tmp_path):
    """Save a model with its weights beside it, after changing how the first of them is found."""

    def save(**changes):
        path = tmp_path / "folder" / "policy.onnx"
        path.parent.mkdir(exist_ok=True)
        onnx.save(
            mlp("n", 6), path, save_as_external_data=True, location="policy.onnx.data", size_threshold=100
        )
        proto = onnx.load(path, load_external_data=False)
        for entry in proto.graph.initializer[1].external_data:
            entry.value = str(changes.get(entry.key, entry.value))
        path.write_bytes(proto.SerializeToString())
        (tmp_path / "outside").write_bytes(bytes(1000))
        (path.parent / "link").symlink_to(tmp_path / "outside")
        return path

    return save


def test_external_data(external):
    path, x = external(), normal(4, 6)
    assert_near(hd.load(path)(x), runtime(mlp("n", 6))(x)[0])
    with pytest.raises(hd.FileError, match="load it by its path"):
        hd.load(io.BytesIO(path.read_bytes()))


@pytest.mark.parametrize(
    "key, value, words",
    [
        ("location", "../outside", "not inside"),
        ("location", "{}/outside", "not inside"),
        ("location", "link", "not inside"),
        ("location", ".", "not a regular file"),
        ("location", "gone", "missing"),
        ("offset", "-1", "needs 192 bytes"),
        ("offset", str(2**70), "needs 192 bytes"),
        ("offset", "x", "not a number"),
        ("length", str(2**40), "its shape needs 192"),
    ],
)
def test_bad_external_data(external, tmp_path, key, value, words):
    with pytest.raises(hd.FileError, match=f"policy.onnx: .*{words}"):
        hd.load(external(**{key: value.format(tmp_path)}))


@pytest.mark.parametrize("size, words", [(2**40, "does not match"), (-1, "impossible")])
def test_dims_that_exceed_the_data(size, words):
    proto = mlp("n", 6)
    proto.graph.initializer[1].dims[0] = size
    assert words in refusal(proto)


def test_a_huge_input_is_refused():
    assert "too large" in refusal(mlp(2**40, 6))


def test_a_wrong_translation_is_caught(monkeypatch):
    monkeypatch.setattr(elementwise, "clip", lambda x, low, high: x)
    g = Graph()
    assert "on saturating inputs" in refusal(g.proto(g.Clip(g.input(1, 6), -10.0, 10.0)))


def test_truncated_and_damaged_files():
    data, random = camera_policy().SerializeToString(), np.random.default_rng(0)
    for length in [*range(3, len(data), 97), len(data) - 1]:
        with pytest.raises(hd.FileError, match="cannot load the file object"):
            hd.load(io.BytesIO(data[:length]))
    refused = 0
    for _ in range(200):
        damaged = bytearray(data)
        damaged[random.integers(1200)] = random.integers(256)
        with warnings.catch_warnings(action="ignore"):
            try:
                hd.load(io.BytesIO(damaged))
            except hd.FileError:
                refused += 1
    assert refused > 50


def test_an_imported_model_exports_in_int16(tmp_path):
    proto = camera_policy()
    x = tuple(samples(proto, 1, free=64))
    exported = Exported(load(proto), tmp_path, precision="int16", calibration=x)
    rows = np.concatenate([part.reshape(64, -1) for part in x], axis=1)
    np.testing.assert_allclose(exported.episode(rows), runtime(proto)(*x)[0], atol=0.01)
