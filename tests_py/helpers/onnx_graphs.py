"""Builds ONNX graphs by hand, and runs them with onnxruntime."""

import io

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import hyperdrone as hd


class Graph:
    """g.Relu(x) adds a node and returns the name of its output. Arrays and numbers become initializers."""

    def __init__(self, opset=20, dtype="float32"):
        self.opset, self.dtype = opset, dtype
        self.nodes, self.inputs, self.initializers = [], [], []
        self.random = np.random.default_rng(1)

    def input(self, *shape, dtype=None, name=None):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        self.inputs.append(helper.make_tensor_value_info(name or f"x{len(self.inputs)}", kind, shape))
        return self.inputs[-1].name

    def weights(self, *shape):
        return (self.random.standard_normal(shape) / np.sqrt(shape[-1])).astype(self.dtype)

    def dense(self, x, inputs, units):
        return self.Gemm(x, self.weights(units, inputs), self.weights(units), transB=1)

    def cell(self, op, x, inputs, units, *state, **attributes):
        size = units * (3 if op == "GRU" else 4)
        arrays = self.weights(1, size, inputs), self.weights(1, size, units), self.weights(1, 2 * size)
        attributes = ({"linear_before_reset": 1} if op == "GRU" else {}) | attributes
        count = 2 if op == "GRU" else 3
        y, *last = getattr(self, op)(x, *arrays, "", *state, outputs=count, hidden_size=units, **attributes)
        return self.Squeeze(y, [1]), *last

    def _name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if not isinstance(value, np.ndarray) and array.dtype.kind == "f":
            array = array.astype(self.dtype)
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            name = f"{op.lower()}{len(self.nodes)}"
            names = [f"{name}_{i}" for i in range(outputs)]
            self.nodes.append(helper.make_node(op, [*map(self._name, inputs)], names, name, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def proto(self, *outputs):
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "graph", self.inputs, results, self.initializers)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])


def load(proto, **options):
    return hd.load(io.BytesIO(proto.SerializeToString()), **options)


def runtime(proto):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    names = [x.name for x in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def samples(proto, scale, free=4):
    random, arrays = np.random.default_rng(2), []
    for value in proto.graph.input:
        tensor = value.type.tensor_type
        shape = [dim.dim_value or free for dim in tensor.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        array = (
            scale * random.standard_normal(shape) if dtype.kind == "f" else random.integers(256, size=shape)
        )
        arrays.append(array.astype(dtype))
    return arrays


def assert_near(actual, expected):
    expected = np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 2e-5 * max(np.abs(expected).max(), 1)


def assert_matches(proto, **options):
    """Load a graph, and compare it with onnxruntime on the very same arrays."""
    model, run = load(proto, **options), runtime(proto)
    for scale in (1, 20):
        arrays = samples(proto, scale)
        actual, expected = model(tuple(arrays) if len(arrays) > 1 else arrays[0]), run(*arrays)[0]
        assert_near(actual, expected[:, None] if expected.ndim == 1 and actual.ndim == 2 else expected)
    return model


def refusal(proto, **options):
    with pytest.raises(hd.FileError) as caught:
        load(proto, **options)
    message = str(caught.value)
    assert message.startswith("cannot load the file object: ") and "\n" not in message
    return message
