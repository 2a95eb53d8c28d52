"""Each ONNX operator and attribute, in graphs built by hand, against onnxruntime."""

import numpy as np
import pytest
from onnx import numpy_helper
from onnx_graphs import Graph, assert_matches, load, refusal

from hyperdrone import nn

END = 2**63 - 1


def gelu(g, x):
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), 0.5)


def gelu_tanh(g, x):
    inner = g.Mul((2 / np.pi) ** 0.5, g.Add(x, g.Mul(0.044715, g.Mul(x, g.Mul(x, x)))))
    return g.Mul(g.Mul(0.5, x), g.Add(1.0, g.Tanh(inner)))


def layer_norm(g, x):
    centred = g.Sub(x, g.ReduceMean(x, [-1]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), [-1]), 1e-3))
    return g.Add(g.Mul(g.Div(centred, deviation), g.weights(6)), g.weights(6))


def batch_of(g, x, *rest):
    return g.Concat(g.Unsqueeze(g.Gather(g.Shape(x), 0), [0]), list(rest), axis=0)


def batch_norm(g, x, size, **attributes):
    statistics = g.weights(size), g.weights(size), g.weights(size), g.weights(size) ** 2 + 1e-3
    return g.BatchNormalization(x, *statistics, **attributes)


def conv(g, x, **attributes):
    return g.Conv(x, g.weights(5, 3, 3, 2), g.weights(5), **attributes)


ACTIVATIONS = {
    "relu": lambda g, x: g.Relu(x),
    "tanh": lambda g, x: g.Tanh(x),
    "sigmoid": lambda g, x: g.Sigmoid(x),
    "elu": lambda g, x: g.Elu(x),
    "leaky_relu": lambda g, x: g.LeakyRelu(x, alpha=0.01),
    "softplus": lambda g, x: g.Softplus(x),
    "softsign": lambda g, x: g.Softsign(x),
    "mish": lambda g, x: g.Mish(x),
    "gelu": lambda g, x: g.Gelu(x),
    "gelu_tanh": lambda g, x: g.Gelu(x, approximate="tanh"),
    "relu as max": lambda g, x: g.Max(x, 0.0),
    "silu spelled": lambda g, x: g.Mul(g.Sigmoid(x), x),
    "gelu spelled": gelu,
    "gelu_tanh spelled": gelu_tanh,
    "mish spelled": lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x))),
    "softsign spelled": lambda g, x: g.Div(x, g.Add(g.Abs(x), 1.0)),
}

# On [batch, 6].
VECTORS = {
    "identity": lambda g, x: g.Dropout(g.Identity(x), 0.5),
    "leaky slope": lambda g, x: g.LeakyRelu(x, alpha=0.2),
    "prelu": lambda g, x: g.PRelu(x, g.weights(6)),
    "elu alpha": lambda g, x: g.Elu(x, alpha=0.3),
    "selu": lambda g, x: g.Selu(x),
    "celu": lambda g, x: g.Celu(x, alpha=2.0),
    "hard sigmoid": lambda g, x: g.HardSigmoid(x),
    "hard swish": lambda g, x: g.HardSwish(x),
    "abs": lambda g, x: g.Abs(g.Neg(x)),
    "almost silu": lambda g, x: g.Mul(x, g.Sigmoid(g.Mul(x, 1.001))),
    "clip": lambda g, x: g.Clip(x, -0.5, 2.0),
    "clip above": lambda g, x: g.Clip(x, "", 0.5),
    "clip crossed": lambda g, x: g.Clip(x, 1.0, -1.0),
    "min max": lambda g, x: g.Min(g.Max(g.weights(6), x), [0.1, np.inf, 1, 2, -3, 4]),
    "constants first": lambda g, x: g.Div(g.weights(6), g.Sub(3.0, g.Tanh(x))),
    "standardize": lambda g, x: g.Div(g.Sub(x, g.weights(6)), g.Sqrt(g.Add(g.weights(1, 6) ** 2, 0.1))),
    "scale with a zero": lambda g, x: g.Mul(g.Sub(x, 1.0), [0.0, 1, 2, 3, 4, 5]),
    "two tensors": lambda g, x: g.Div(g.Sub(g.Mul(x, g.Tanh(x)), x), g.Add(g.Sigmoid(x), 1.0)),
    "square": lambda g, x: g.Sum(g.Pow(x, 2.0), x, g.Reciprocal(g.Add(g.Relu(x), 1.0))),
    "gate": lambda g, x: g.Mul(g.Sigmoid(g.dense(x, 6, 1)), x),
    "outer": lambda g, x: g.Add(g.Unsqueeze(x, [1]), g.Unsqueeze(g.dense(x, 6, 3), [2])),
    "gemm": lambda g, x: g.Gemm(x, g.weights(6, 3), g.weights(1, 3), alpha=0.5, beta=2.0),
    "gemm without bias": lambda g, x: g.Gemm(g.Transpose(x), g.weights(6, 3), transA=1),
    "gemm from the left": lambda g, x: g.Transpose(g.Gemm(g.weights(3, 6), x, g.weights(3, 1), transB=1)),
    "gemm with computed bias": lambda g, x: g.Gemm(x, g.weights(6, 6), x, beta=0.5),
    "matmul with a vector": lambda g, x: g.MatMul(x, g.weights(6)),
    "layer norm": lambda g, x: g.LayerNormalization(x, g.weights(6), g.weights(6), epsilon=0.1),
    "layer norm spelled": layer_norm,
    "batch norm": lambda g, x: batch_norm(g, x, 6),
    "softmax": lambda g, x: g.Softmax(x),
    "argmax": lambda g, x: g.ArgMax(g.LogSoftmax(x), axis=1),
    "argmin": lambda g, x: g.ArgMin(x, axis=-1, keepdims=0),
    "split": lambda g, x: g.Mul(*g.Split(x, outputs=2, axis=1, num_outputs=2)),
    "uneven split": lambda g, x: g.Concat(*g.Split(x, [1, 2, 3], outputs=3, axis=-1)[::-1], axis=1),
    "slice": lambda g, x: g.Tanh(g.Slice(x, [1], [-1], [1])),
    "reverse": lambda g, x: g.Slice(x, [0, -1], [END, -END], [0, 1], [1, -2]),
    "choice": lambda g, x: g.dense(g.Gather(x, [4, 0, 0, -1], axis=1), 4, 2),
    "one feature": lambda g, x: g.Gather(x, 2, axis=1),
    "concat": lambda g, x: g.Concat(g.dense(x, 6, 2), x, g.Relu(x), axis=-1),
    "concat a constant": lambda g, x: g.Concat(x, g.Expand(g.weights(2), batch_of(g, x, 2)), axis=1),
    "stack": lambda g, x: g.Concat(g.Unsqueeze(x, [1]), g.Unsqueeze(g.Tanh(x), [1]), axis=1),
    "tile": lambda g, x: g.Tile(x, [1, 40]),
    "pad": lambda g, x: g.Pad(x, [0, 2, 0, -1], 0.5),
    "reshape by shape": lambda g, x: g.Reshape(x, batch_of(g, x, 2, -1)),
    "rows merged": lambda g, x: g.Reshape(g.dense(g.Reshape(x, [-1, 2]), 2, 4), [-1, 12]),
    "zeros like": lambda g, x: g.Add(
        x, g.ConstantOfShape(g.Shape(g.Exp(x)), value=numpy_helper.from_array(g.weights(1)))
    ),
    "constant node": lambda g, x: g.Mul(x, g.CastLike(g.Constant(value_ints=[1, 2, 3, 4, 5, 6]), x)),
    "sum": lambda g, x: g.ReduceSum(x, [1]),
    "centre": lambda g, x: g.Sub(x, g.ReduceMax(x, [1])),
}

# On [batch, 3, 7, 8].
IMAGES = {
    "conv": conv,
    "conv strided": lambda g, x: conv(g, x, strides=[2, 3], pads=[1, 2, 1, 2]),
    "conv asymmetric": lambda g, x: conv(g, x, pads=[0, 1, 2, 0]),
    "conv same upper": lambda g, x: conv(g, x, auto_pad="SAME_UPPER", strides=[2, 1]),
    "conv same lower": lambda g, x: conv(g, x, auto_pad="SAME_LOWER", strides=[3, 1]),
    "conv valid": lambda g, x: conv(g, x, auto_pad="VALID"),
    "conv 1d": lambda g, x: g.Conv(g.Reshape(x, [0, 3, 56]), g.weights(2, 3, 4), strides=[3], pads=[1, 2]),
    "conv dilated": lambda g, x: conv(g, x, dilations=[2, 3], strides=[2, 1], pads=[0, 1, 2, 0]),
    "conv depthwise": lambda g, x: g.Conv(x, g.weights(6, 1, 3, 2), g.weights(6), group=3, pads=[1] * 4),
    "conv grouped 1d": lambda g, x: g.Conv(
        g.Reshape(x, [0, 6, 28]), g.weights(4, 3, 3), group=2, dilations=[4]
    ),
    "conv batch norm": lambda g, x: g.Relu(batch_norm(g, conv(g, x), 5)),
    "other epsilon": lambda g, x: batch_norm(g, conv(g, x), 5, epsilon=1e-3),
    "batch norm first": lambda g, x: conv(g, batch_norm(g, x, 3)),
    "channel statistics": lambda g, x: conv(g, g.Div(g.Sub(x, g.weights(3, 1, 1)), g.weights(1, 3, 1, 1))),
    "mean image": lambda g, x: conv(g, g.Sub(x, g.weights(3, 7, 8))),
    "residual": lambda g, x: g.Relu(g.Add(x, g.Conv(x, g.weights(3, 3, 3, 3), pads=[1] * 4))),
    "excitation": lambda g, x: g.Mul(y := conv(g, x), g.Sigmoid(g.GlobalAveragePool(y))),
    "channels joined": lambda g, x: g.Concat(x, g.Conv(x, g.weights(2, 3, 1, 1)), axis=1),
    "rows joined": lambda g, x: g.Concat(x, g.Relu(x), axis=2),
    "crop": lambda g, x: conv(g, g.Slice(x, [1, 2], [6, END], [2, 3])),
    "channel choice": lambda g, x: g.Tanh(g.Gather(conv(g, x), [3, 1], axis=1)),
    "flatten": lambda g, x: g.dense(g.Flatten(g.Relu(conv(g, x))), 175, 2),
    "flatten alone": lambda g, x: g.Flatten(conv(g, x)),
    "flatten and join": lambda g, x: g.dense(g.Concat(g.Flatten(conv(g, x)), g.Flatten(x), axis=1), 343, 2),
    "image from a vector": lambda g, x: conv(
        g, g.Reshape(g.Slice(g.Flatten(x), [8], [68], [1]), [-1, 3, 4, 5])
    ),
    "matmul": lambda g, x: g.MatMul(conv(g, x), g.weights(7, 2)),
    "transpose": lambda g, x: g.Transpose(x, perm=[0, 3, 1, 2]),
    "channel softmax": lambda g, x: g.Softmax(conv(g, x), axis=1),
    "layer norm": lambda g, x: g.LayerNormalization(conv(g, x), g.weights(5, 5, 7), axis=1),
    "global mean": lambda g, x: g.GlobalAveragePool(conv(g, x)),
    "global max": lambda g, x: g.GlobalMaxPool(conv(g, x)),
    "mean": lambda g, x: g.ReduceMean(x, [-1, -2], keepdims=0),
    "channel mean": lambda g, x: g.ReduceMean(conv(g, x), [1]),
    "pad": lambda g, x: g.Pad(x, [0, 0, 1, 2, 0, 0, 3, 0], -1.0),
    "pad then conv": lambda g, x: conv(g, g.Pad(x, [1, 2, 1, 2], "", [2, 3])),
    "pad channels": lambda g, x: g.Pad(x, [0, 1, 0, 0, 0, 2, 1, 0]),
    "reflect": lambda g, x: conv(g, g.Pad(x, [0, 0, 1, 2, 0, 0, 1, 2], mode="reflect")),
    "bilinear": lambda g, x: g.Resize(x, "", [1.0, 1, 2, 3], mode="linear"),
    "bilinear to a size": lambda g, x: g.Resize(x, "", "", batch_of(g, x, 3, 5, 11), mode="linear"),
    "nearest": lambda g, x: g.Resize(
        x, "", [1.0, 1, 2, 3], coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    ),
}

POOLS = [
    {"kernel_shape": [2, 3]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [0, 2, 1, 2]},
    {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1},
    {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"},
    {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"},
]

# On [batch, 3, 7, 8], with their opsets.
OLD = {
    "slice": (9, lambda g, x: g.Slice(x, starts=[1], ends=[3], axes=[2])),
    "pad": (9, lambda g, x: g.Pad(x, pads=[0, 0, 1, 1, 0, 0, 0, 2], value=1.5)),
    "clip": (9, lambda g, x: g.Clip(x, max=0.5)),
    "batch norm": (9, lambda g, x: batch_norm(g, x, 3, momentum=0.9)),
    "upsample": (9, lambda g, x: g.Upsample(x, [1.0, 1, 2, 2])),
    "resize": (10, lambda g, x: g.Resize(x, [1.0, 1, 2, 2])),
    "dropout": (10, lambda g, x: g.Dropout(x, ratio=0.5)),
    "squeeze": (11, lambda g, x: g.Squeeze(g.Unsqueeze(x, axes=[1, -1]), axes=[1])),
    "split": (11, lambda g, x: g.Split(x, outputs=2, split=[1, 2], axis=1)[1]),
    "softmax": (11, lambda g, x: g.Softmax(x)),
    "softmax axis": (12, lambda g, x: g.Softmax(x, axis=2)),
    "log softmax": (11, lambda g, x: g.ArgMax(g.LogSoftmax(g.Flatten(x)), axis=1)),
    "mean": (17, lambda g, x: g.ReduceMean(x, axes=[2, 3])),
}


def graph(make, *shape, opset=20):
    g = Graph(opset)
    return g.proto(make(g, g.input(*shape)))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_joins_its_dense_layer(name):
    proto = graph(
        lambda g, x: ACTIVATIONS[name](g, g.Add(g.MatMul(x, g.weights(6, 5)), g.weights(5))), "n", 6
    )
    assert assert_matches(proto).layers == nn.Sequential(nn.Dense(5, name.split()[0]))


@pytest.mark.parametrize("batch", ["n", 1])
@pytest.mark.parametrize("name", VECTORS)
def test_operators_on_vectors(name, batch):
    assert_matches(graph(VECTORS[name], batch, 6))


@pytest.mark.parametrize("batch", ["n", 1])
@pytest.mark.parametrize("name", IMAGES)
def test_operators_on_images(name, batch):
    assert_matches(graph(IMAGES[name], batch, 3, 7, 8))


@pytest.mark.parametrize("attributes", POOLS)
def test_pooling(attributes):
    assert_matches(graph(lambda g, x: g.MaxPool(x, **attributes), 2, 3, 7, 8))
    for count in (0, 1):
        assert_matches(
            graph(lambda g, x, n=count: g.AveragePool(x, count_include_pad=n, **attributes), 2, 3, 7, 8)
        )


@pytest.mark.parametrize("name", OLD)
def test_older_opsets(name):
    opset, make = OLD[name]
    assert_matches(graph(make, "n", 3, 7, 8, opset=opset))


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("outputs, depth", [(3, 1), (4, 3)])
def test_dynamic_convolution(batch, outputs, depth):
    g = Graph()
    image = g.Reshape(g.input(batch, 3, 7, 8), [1, -1, 7, 8])
    kernels = g.Reshape(g.dense(g.input(batch, 5), 5, outputs * depth * 6), [-1, depth, 3, 2])
    y = g.Conv(image, kernels, group=batch * 3 // depth, pads=[1, 0, 1, 1])
    model = assert_matches(g.proto(g.Relu(g.Reshape(y, [batch, outputs, 7, 8]))))
    assert nn.DynamicConv2d((3, 2), activation="relu") in model.layers.layers
    dilated = g.Conv(image, kernels, group=batch * 3 // depth, dilations=[2, 1])
    assert "dilations=[2, 1]" in refusal(g.proto(g.Reshape(dilated, [batch, outputs, 3, 7])))


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda g, x: g.Softmax(x, axis=0), "mixes"),
        (lambda g, x: g.Sub(x, g.ReduceMean(x, [0])), "mixes"),
        (lambda g, x: g.Add(x, g.Gather(x, [0])), "mixes"),
        (lambda g, x: g.Slice(x, [-1], [-END], [0], [-1]), "in order"),
        (lambda g, x: g.Concat(x, g.Relu(x), axis=0), "one row for each"),
        (lambda g, x: g.Transpose(x, perm=[1, 0, 2, 3]), "in order"),
        (lambda g, x: g.Cast(g.Cast(x, to=6), to=1), "float32 to int32"),
        (lambda g, x: g.Cast(g.Cast(x, to=10), to=1), "float32 to float16"),
        (lambda g, x: g.Add(x, g.RandomNormalLike(x)), "deterministic"),
        (lambda g, x: g.Dropout(x, 0.5, True), "evaluation mode"),
        (lambda g, x: g.MaxPool(x, kernel_shape=[2, 2], dilations=[2, 2]), "dilations=[2, 2]"),
        (lambda g, x: g.AveragePool(x, kernel_shape=[2, 2], dilations=[1, 2]), "dilations=[1, 2]"),
        (lambda g, x: g.ConvTranspose(x, g.weights(3, 2, 2, 2)), "ConvTranspose"),
        (lambda g, x: g.Conv(x, g.weights(4, 1, 3, 3), group=3), "group=3"),
        (lambda g, x: conv(g, x, dilations=[0, 1]), "dilations"),
        (lambda g, x: g.ArgMax(x, axis=1, select_last_index=1), "select_last_index"),
        (lambda g, x: g.MaxPool(x, outputs=2, kernel_shape=[2, 2])[1], "first output"),
        (lambda g, x: g.Resize(x, "", [1.0, 1, 2, 2], mode="cubic"), "cubic"),
        (lambda g, x: g.Div(x, 0.0), "zero"),
        (lambda g, x: g.LogSoftmax(x), "LogSoftmax"),
        (lambda g, x: g.ArgMax(g.LogSoftmax(x, axis=1), axis=2), "LogSoftmax"),
        (lambda g, x: g.Add(x, g.ConstantOfShape([2**40, 1, 1, 1, 1])), "too large"),
        (lambda g, x: g.Expand(x, [2**20, 2**20, 1, 1, 1, 1]), "too large"),
        (lambda g, x: g.dense(g.Flatten(x), 5, 2), "do not fit"),
    ],
)
@pytest.mark.parametrize("batch", ["n", 4])
def test_refusals(make, words, batch):
    assert words in refusal(graph(make, batch, 3, 7, 8))


def test_automatic_padding_covers_a_dilated_kernel():
    # onnxruntime cannot run the first, so the second spells it out.
    automatic, explicit = (
        graph(lambda g, x, pads=pads: conv(g, x, dilations=[2, 3], **pads), "n", 3, 7, 8)
        for pads in ({"auto_pad": "SAME_UPPER"}, {"pads": [2, 1, 2, 2]})
    )
    assert load(automatic).layers == assert_matches(explicit).layers


def test_a_free_batch_size_must_not_matter():
    def divided(g, x):
        return g.Div(x, g.Cast(g.Gather(g.Shape(x), 0), to=1))

    assert "size of the batch" in refusal(graph(divided, "n", 6))
    assert "mixes" in refusal(graph(lambda g, x: g.Slice(x, [0], [100], [0]), "n", 6))
    assert "differently" in refusal(graph(lambda g, x: g.Add(x, g.weights(4, 6)), 4, 6))


def test_every_unsupported_node_on_the_path_is_named():
    g = Graph()
    x = g.input("n", 3, 7, 8)
    y = g.Add(g.MaxPool(g.Sinh(g.Relu(g.Floor(x))), kernel_shape=[2, 2], dilations=[2, 2]), g.Erf(x))
    message = refusal(g.proto(y, g.Cosh(x)))
    assert all(
        f'"{node.name}" ({node.op_type})' in message
        for node in g.nodes
        if node.op_type in ("Sinh", "Floor", "MaxPool", "Erf")
    )
    assert "Cosh" not in message and "Relu" not in message


def shuffled(seed):
    """A random chain of layout changes, with layers between them that must see through those."""
    g, random = Graph(), np.random.default_rng(seed)
    x, shape = g.input(("n", 1, 3)[seed % 3], 2, 3, 4), (2, 3, 4)
    for _ in range(7):
        axis, like = int(random.integers(len(shape))), np.zeros(shape)
        size, choice = shape[axis], random.integers(9)
        if choice == 0:
            order = random.permutation(len(shape))
            x, like = g.Transpose(x, perm=[0, *(order + 1).tolist()]), like.transpose(order)
        elif choice == 1:
            first = int(random.choice([n for n in range(1, like.size + 1) if like.size % n == 0]))
            like = like.reshape([(first, -1), (1, first, -1), (-1,)][random.integers(3)])
            x = g.Reshape(x, [-1, *like.shape])
        elif choice == 2:
            picks = random.integers(size, size=random.integers(1, 5))
            x, like = g.Gather(x, picks, axis=axis + 1), like.take(picks, axis)
        elif choice == 3:
            x, like = g.Slice(x, [size // 3], [END], [axis + 1]), like.take(range(size // 3, size), axis)
        elif choice == 4:
            x, like = g.Concat(g.Tanh(x), x, axis=axis + 1), np.concatenate([like, like], axis)
        elif choice == 5:
            x, like = g.MatMul(x, g.weights(shape[-1], 3)), np.zeros((*shape[:-1], 3))
        elif choice == 6:
            x = g.Add(x, g.weights(*(n if random.integers(2) else 1 for n in shape)))
        elif choice == 7:
            x = g.Add(g.ReduceMean(x, [axis + 1]), x)
        else:
            x = g.Softmax(x, axis=axis + 1)
        shape = like.shape
    return g.proto(x)


def test_random_changes_of_layout():
    for seed in range(90):
        assert_matches(shuffled(seed))
