"""The shortcuts that make importing a camera's network quick give what the general ways give."""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_graphs import Graph, assert_matches, assert_near, runtime
from support import normal

from hyperdrone._formats.lowering.counting import counting, slowest_first
from hyperdrone._formats.lowering.refusal import RowError
from hyperdrone._formats.lowering.steps import Step, describe
from hyperdrone._formats.lowering.tensor import Slots, Tensor, block_rows, compacted, features_last
from hyperdrone._formats.onnx_in import reference


def tensors():
    """Every transposition of some shapes, with rows that end on an axis, within one, and nowhere."""
    for shape in [(2, 3, 4), (2, 1, 2, 3), (4, 2, 2), (6,)]:
        for axes, held in itertools.product(
            itertools.permutations(range(len(shape))), [(2,), (3,), (2, 2), (2, 3), (3, 4), (4, 2), (5,)]
        ):
            yield Tensor(Step(None, [], held), counting(shape).transpose(axes), "float32")


def outcome(f, tensor):
    try:
        return f(tensor)
    except (RowError, ValueError) as error:
        return type(error)


def assert_same_for_a_copy(f, tensor):
    np.testing.assert_equal(outcome(f, tensor), outcome(f, tensor.view(tensor.index.copy())))


def test_only_whole_views_are_known():
    index = counting((2, 3, 4))
    assert slowest_first(index.transpose(2, 0, 1)) == [1, 2, 0]
    assert slowest_first(np.broadcast_to(index, index.shape)) == [0, 1, 2]
    others = (
        index.copy(),
        index[1:],
        index[:, ::-1],
        index[..., :2],
        index + 0,
        np.broadcast_to(index, (2, 2, 3, 4)),
    )
    assert [slowest_first(other) for other in others] == [None] * len(others)
    assert not index.flags.writeable
    assert np.array_equal(counting((100_001,)), np.arange(100_001))


@pytest.mark.parametrize("keep_order", [False, True])
@pytest.mark.parametrize("inner", [0, 1, 2])
def test_slots(inner, keep_order):
    def seen(tensor):
        slots = Slots(tensor, inner, keep_order=keep_order)
        result = slots.result(Step(None, [], (slots.count, 2)), (2,))
        other = Tensor(tensor.step, counting(tensor.shape), "float32")
        grouped = slots.grouped(normal(*tensor.shape))
        return slots.rows, slots.count, slots.positions, result.index, grouped, outcome(slots.of, other)

    for tensor in tensors():
        assert_same_for_a_copy(seen, tensor)


def test_features_and_rows():
    def laid_out(tensor, axis):
        along = [size if a == axis else 1 for a, size in enumerate(tensor.shape)]
        y, values = features_last(tensor, normal(*along), np.array(2.0))
        layers = describe([tensor.step], [y.step])[0] if y.step.layer else None
        return y.index, values, layers, compacted(tensor).index

    for tensor in tensors():
        assert np.array_equal(np.broadcast_to(block_rows(tensor), tensor.shape), tensor.rows)
        for axis in range(len(tensor.shape)):
            assert_same_for_a_copy(lambda x, axis=axis: laid_out(x, axis), tensor)


def test_a_network_of_images_is_lowered_without_sorting_them(monkeypatch):
    g, sizes = Graph(), []
    x = g.Relu(g.Conv(g.input("n", 3, 20, 30), g.weights(4, 3, 3, 3), g.weights(4), pads=[1] * 4))
    y = g.BatchNormalization(g.Conv(x, g.weights(4, 4, 1, 1)), *[1 + g.weights(4) ** 2] * 4)
    y = g.GlobalAveragePool(g.MaxPool(g.Add(x, y), kernel_shape=[2, 2]))
    for name in ("sort", "argsort", "unique", "bincount"):
        f = getattr(np, name)
        monkeypatch.setattr(np, name, lambda a, *rest, f=f, **k: sizes.append(np.size(a)) or f(a, *rest, **k))
    assert_matches(g.proto(g.dense(g.Flatten(y), 4, 2)))
    assert 0 < max(sizes) < 20 * 30


@pytest.mark.parametrize("band", [1, 700, 1 << 19])
@pytest.mark.parametrize(
    "size, kernel, attributes",
    [
        ((9, 8), (3, 2), {}),
        ((9, 8), (3, 2), {"strides": [2, 3], "pads": [1, 0, 2, 3], "dilations": [2, 1], "group": 2}),
        ((9, 8), (2, 3), {"strides": [1, 2], "auto_pad": "SAME_LOWER"}),
        ((9, 8), (2, 3), {"strides": [1, 2], "auto_pad": "SAME_UPPER"}),
        ((9, 8), (2, 3), {"auto_pad": "VALID", "group": 2}),
        ((11,), (3,), {"strides": [2], "pads": [0, 1], "dilations": [3]}),
    ],
    ids=str,
)
def test_the_checks_convolution(monkeypatch, band, size, kernel, attributes):
    monkeypatch.setattr(reference, "_BAND", band)
    g, x = Graph(), normal(2, 4, *size)
    weights = g.weights(6, 4 // attributes.get("group", 1), *kernel)
    proto = g.proto(g.Conv(g.input(*x.shape), weights, g.weights(6), **attributes))
    (y,) = ReferenceEvaluator(proto, new_ops=[reference.Conv]).run(None, {proto.graph.input[0].name: x})
    assert_near(y, runtime(proto)(x)[0])
