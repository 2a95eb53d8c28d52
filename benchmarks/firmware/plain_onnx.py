"""A workload as the shortest ONNX that computes it, which is the kindest to a compiler of ONNX.

`export_onnx` would burden the peer with guards against NaN and with transposed images. Here a scaling
of the inputs is also folded into the weights that follow it.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from hyperdrone import nn

from .workloads import Workload

Array = NDArray[Any]
_ACTIVATIONS = {"relu": "Relu", "elu": "Elu", "tanh": "Tanh"}


class _Graph:
    def __init__(self, by_column: bool) -> None:
        self.by_column = by_column
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, op: str, *inputs: str | Array, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        output = f"value{len(self.nodes)}"
        # A GRU's first output is the whole sequence, and its second the last state.
        self.nodes.append(
            helper.make_node(op, names, ["", output] if op == "GRU" else [output], **attributes)
        )
        return output

    def constant(self, array: Array) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def dense(self, x: str, weights: Array, biases: str | Array) -> str:
        return self.add(
            "Gemm", x, weights.T if self.by_column else weights, biases, transB=int(not self.by_column)
        )

    def activate(self, x: str, name: str) -> str:
        if name == "silu":
            return self.add("Mul", x, self.add("Sigmoid", x))
        return x if name == "identity" else self.add(_ACTIVATIONS[name], x)

    def gru_operator(self, x: str, p: dict[str, Array]) -> str:
        def zrn(name: str) -> Array:
            r, z, n = np.split(p[name], 3)
            return np.concatenate([z, r, n])[None]

        units, first = len(p["initial_hidden_state"]), np.array([0])
        biases = np.concatenate([zrn("biases_input"), zrn("biases_hidden")], 1)
        x, hidden = self.add("Unsqueeze", x, first), self.add("Unsqueeze", "hidden", first)
        inputs = (x, zrn("weights_input"), zrn("weights_hidden"), biases, "", hidden)
        return self.add("Squeeze", self.add("GRU", *inputs, hidden_size=units, linear_before_reset=1), first)

    def gru_from_products(self, x: str, p: dict[str, Array]) -> str:
        w, u = np.split(p["weights_input"], 3), np.split(p["weights_hidden"], 3)
        b, c = np.split(p["biases_input"], 3), np.split(p["biases_hidden"], 3)
        r, z = (
            self.add("Sigmoid", self.dense("hidden", u[i], self.dense(x, w[i], b[i] + c[i]))) for i in (0, 1)
        )
        reset = self.add("Mul", r, self.dense("hidden", u[2], c[2]))
        n = self.add("Tanh", self.add("Add", self.dense(x, w[2], b[2]), reset))
        return self.add("Add", n, self.add("Mul", z, self.add("Sub", "hidden", n)))


def forms(workload: Workload) -> list[onnx.ModelProto]:
    """Return equivalent models. A recurrent one has a second input and output, its state."""
    models = [_translate(workload, by_column, gru_operator=False) for by_column in (False, True)]
    if any(isinstance(layer, nn.GRU) for layer in workload.layers):
        models += [_translate(workload, by_column, gru_operator=True) for by_column in (False, True)]
    return models


def _translate(workload: Workload, by_column: bool, gru_operator: bool) -> onnx.ModelProto:
    model, g, x = workload.model(), _Graph(by_column), "input"
    # An image of one channel lies in memory alike in either order of the axes.
    inputs, states = {x: [1, *np.roll(workload.input_shape, 1).tolist()]}, {}
    scale, shift, channels = np.ones(1, np.float32), np.zeros(1, np.float32), 1
    for index, layer in enumerate(workload.layers):
        p = {k.split(".")[1]: np.array(v) for k, v in model.state_dict().items() if k.startswith(f"{index}.")}
        match layer:
            case nn.ScaleShift() if isinstance(workload.layers[index + 1], nn.GRU):
                scale, shift = p["scale"], p["shift"]
            case nn.GRU():
                p["biases_input"] += (p["weights_input"] * shift).sum(1)
                p["weights_input"] *= scale
                x = g.gru_operator(x, p) if gru_operator else g.gru_from_products(x, p)
                inputs["hidden"] = states[x] = [1, layer.units]
            case nn.Conv2d():
                strides, pads = (
                    np.broadcast_to(layer.stride, 2).tolist(),
                    np.broadcast_to(layer.padding, 4).tolist(),
                )
                weights, channels = p["weights"].transpose(0, 3, 1, 2), layer.channels
                x = g.add("Conv", x, weights, p["biases"], strides=strides, pads=pads, group=layer.groups)
                x = g.activate(x, layer.activation)
            case nn.Flatten():
                x = g.add("Flatten", x)
            case nn.Dense():
                # ONNX flattens an image channel by channel.
                weights = (
                    p["weights"].reshape(layer.units, -1, channels).swapaxes(1, 2).reshape(layer.units, -1)
                )
                x, channels = g.activate(g.dense(x, weights, p["biases"]), layer.activation), 1
            case _:
                raise NotImplementedError(f"{workload.name}: no plain ONNX for {layer}")
    ends = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()]
        for shapes in (inputs, {x: [1, *model.output_shape]} | states)
    )
    graph = helper.make_graph(g.nodes, "model", next(ends), next(ends), g.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
