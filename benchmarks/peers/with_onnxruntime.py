"""onnxruntime, for inference: Gemm and the fused GRU operator, called by `run` and by IOBinding."""

from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import onnxruntime as ort
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from hyperdrone import nn

from ..harness import Contestant
from ..workloads import Array, Weights, Workload
from .resnet import resnet18

LIBRARY = "onnxruntime"

_ACTIVATIONS = {"identity": None, "relu": "Relu"}


class Graph:
    """A workload in ONNX. Its outputs are the result, then the next value of each state input."""

    def __init__(self, workload: Workload) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: dict[str, Array] = {"x": workload.inputs()}
        self.next_states: dict[str, Array] = {}
        x = "x"
        for layer, weights in workload.weights():
            match layer:
                case nn.Dense():
                    x = self._dense(x, layer, weights)
                case nn.GRU():
                    x = self._gru(x, layer, weights, workload.batch_shape[-1])
                case nn.Conv2d(activation="relu"):
                    x = self._conv2d(x, layer, weights)
                case nn.ResNet18():
                    self.inputs[x] = self.inputs[x].transpose(0, 3, 1, 2).copy()
                    x = resnet18(self, weights, x)
                case _:
                    raise NotImplementedError(f"{LIBRARY}: {layer}")
        self.result = np.empty(workload.batch_shape + workload.model().output_shape, np.float32)
        self.outputs = {x: self.result, **self.next_states}

    def session(self, cores: int) -> Any:
        graph = helper.make_graph(
            self.nodes, "workload", _declare(self.inputs), _declare(self.outputs), self.constants
        )
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = cores, 1
        return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _node(self, operator: str, *inputs: str, skip: int = 0, **attributes: Any) -> str:
        """Add a node and name its output, after leaving out `skip` optional ones."""
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [""] * skip + [name], **attributes))
        return name

    def _dense(self, x: str, layer: nn.Dense, weights: Weights) -> str:
        y = self._node("Gemm", x, self._constant(weights["weights"].T), self._constant(weights["biases"]))
        activation = _ACTIVATIONS[layer.activation]
        return self._node(activation, y) if activation else y

    def _conv2d(self, x: str, layer: nn.Conv2d, weights: Weights) -> str:
        """onnxruntime drops the transpositions between layers, and folds the others into its own layout."""
        constants = (
            self._constant(weights["weights"].transpose(0, 3, 1, 2)),
            self._constant(weights["biases"]),
        )
        x = self._node("Transpose", x, perm=[0, 3, 1, 2])
        y = self._node(
            "Conv", x, *constants, strides=[layer.stride] * 2, pads=[layer.padding] * 4, group=layer.groups
        )
        return self._node("Transpose", self.relu(y), perm=[0, 2, 3, 1])

    def conv(self, x: str, kernels: Array, biases: Array, stride: int) -> str:
        constants = self._constant(kernels), self._constant(biases)
        return self._node("Conv", x, *constants, strides=[stride] * 2, pads=[kernels.shape[-1] // 2] * 4)

    def relu(self, x: str) -> str:
        return self._node("Relu", x)

    def add(self, a: str, b: str) -> str:
        return self._node("Add", a, b)

    def max_pool(self, x: str) -> str:
        return self._node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def classify(self, x: str, weights: Array, biases: Array) -> str:
        x = self._node("Flatten", self._node("GlobalAveragePool", x))
        return self._node("Gemm", x, self._constant(weights.T), self._constant(biases))

    def _gru(self, x: str, layer: nn.GRU, weights: Weights, batch: int) -> str:
        def reordered(*names: str) -> str:
            # ONNX orders the gates z, r, n, and adds an axis for the direction.
            blocks = [np.split(weights[name], 3)[gate] for name in names for gate in (1, 0, 2)]
            return self._constant(np.concatenate(blocks)[None])

        state, time_axis = f"state{len(self.next_states)}", self._constant([0])
        h = self._node(
            "GRU",
            self._node("Unsqueeze", x, time_axis),
            reordered("weights_input"),
            reordered("weights_hidden"),
            reordered("biases_input", "biases_hidden"),
            "",
            state,
            skip=1,
            hidden_size=layer.units,
            linear_before_reset=1,
        )
        self.inputs[state] = self.next_states[h] = np.zeros((1, batch, layer.units), np.float32)
        return self._node("Squeeze", h, time_axis)


def contestants(workload: Workload, cores: int) -> list[Contestant]:
    if workload.task not in ("evaluate", "step"):
        return []
    return [_by_run(Graph(workload), cores), _by_binding(Graph(workload), cores)]


def _declare(arrays: dict[str, Array]) -> list[ValueInfoProto]:
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, a.shape) for name, a in arrays.items()]


def _by_run(graph: Graph, cores: int) -> Contestant:
    feed = dict(graph.inputs)
    run = partial(graph.session(cores).run, list(graph.outputs), feed)
    states = list(enumerate(feed))[1:]

    def step() -> Any:
        outputs = run()
        for i, name in states:
            feed[name] = outputs[i]
        return outputs

    return Contestant(LIBRARY, "run", step if states else run, itemgetter(0))


def _by_binding(graph: Graph, cores: int) -> Contestant:
    session = graph.session(cores)
    binding = session.io_binding()
    # A state's input and output are one array, so it advances with no work in Python.
    for bind, arrays in ((binding.bind_input, graph.inputs), (binding.bind_output, graph.outputs)):
        for name, array in arrays.items():
            bind(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
    # The reader also keeps the graph, and so the bound arrays, alive.
    return Contestant(
        LIBRARY, "IOBinding", partial(session.run_with_iobinding, binding), lambda _: graph.result
    )
