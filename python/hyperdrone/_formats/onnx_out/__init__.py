"""Writes a model's evaluation as ONNX, node by node from its resolved graph."""

import warnings

import numpy as np

from ..._bridge import File
from ..._errors import ArgumentError, NotFiniteError
from ..._model.graph import read_graph
from ..._model.model import Model
from ..onnx_metadata import properties
from ..outputs import own_names
from ..sink import write_file
from . import functions, images, plain, recurrent  # noqa: F401 (they fill RULES)
from .builder import RULES, Builder, Value
from .guards import guarded

# What onnxruntime's CPU provider has no float64 kernel for.
_FLOAT32_ONLY = {"AveragePool", "Conv", "Elu", "Erf", "Resize", "Softplus", "Softsign"}
_STATISTICS = ("running_mean", "running_var")


def export_onnx(model: Model, file: File) -> None:
    if model.matmul == "bfloat16":
        raise ArgumentError(
            "cannot export to ONNX: the file would not round its products to bfloat16 as the model does; "
            'export model.to(matmul="float32"), or pass --matmul float32 on the command line'
        )
    g = _translate(model)
    write_file(file, g.serialize(properties(model)))
    if model.dtype == np.float64 and (lacking := _FLOAT32_ONLY & {node.op_type for node in g.nodes}):
        warnings.warn(
            f"the file is float64, in which onnxruntime cannot run {', '.join(sorted(lacking))}; "
            'to run it there, export model.to(dtype="float32")',
            stacklevel=3,
        )


def _translate(model: Model) -> Builder:
    parameters = model.state_dict()
    if broken := [name for name, array in parameters.items() if not np.isfinite(array).all()]:
        raise NotFiniteError(f"cannot export to ONNX: NaN or infinity in {', '.join(broken)}")
    trained = {
        p["name"]
        for p in model._layout
        if p["category"] != "constant" or (p["name"].endswith(_STATISTICS) and not p["frozen"])
    }
    g, shapes = Builder(model.dtype, parameters, trained), model.input_shapes
    values = [
        Value(g.input("input" if len(shapes) == 1 else f"input_{i}", shape), shape)
        for i, shape in enumerate(shapes)
    ]
    nodes, outputs = read_graph(model._handle, pruned=True)
    # The nodes after the last output only concatenate the outputs.
    for node in nodes[: max(0, max(outputs) + 1 - len(values))]:
        if node.type not in RULES:
            raise ArgumentError(f"{node.label}: the ONNX export has no operation {node.type}")
        g.path = node.path
        y = RULES[node.type](g, node.op, node.shape, *(values[i] for i in node.inputs))
        values.append(y if isinstance(y, Value) else Value(y, node.shape))
    for name, y in zip(own_names(len(outputs)), (values[i] for i in outputs), strict=True):
        g.output(name, guarded(g, g.plain(y), y.shape, np.nan), y.shape)
    for name, state in g.carried.items():
        g.output(f"next_{name}", guarded(g, state.name, state.shape, name), state.shape)
    return g
