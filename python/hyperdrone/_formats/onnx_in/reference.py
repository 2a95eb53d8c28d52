"""Runs the file's own graph with onnx.reference, which shares nothing with the lowering."""

import warnings
from collections.abc import Callable

import numpy as np
import onnx
import onnx.reference.ops  # The evaluator would import it later, outside importing().
from onnx.reference import ReferenceEvaluator

from ..._arrays import Array
from ..program import Program
from .stand_ins import stand_ins
from .translate import opset_of


def reference(
    proto: onnx.ModelProto, program: Program, outputs: list[str]
) -> Callable[[dict[str, Array]], dict[str, Array]]:
    needed, nodes = set(outputs), []
    for node in reversed(proto.graph.node):
        if needed.intersection(node.output):
            node.domain = "" if node.domain == "ai.onnx" else node.domain
            nodes.append(node)
            needed.update(filter(None, node.input))
    graph = onnx.GraphProto(node=nodes[::-1], output=[onnx.ValueInfoProto(name=name) for name in outputs])
    opset = min(opset_of(proto), onnx.defs.onnx_opset_version())
    evaluator = ReferenceEvaluator(graph, opsets={"": opset}, new_ops=stand_ins(opset))
    weights = {name: array for name, array in program.constants.items() if name in needed}

    def run(feeds: dict[str, Array]) -> dict[str, Array]:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return dict(zip(outputs, map(np.asarray, evaluator.run(outputs, weights | feeds)), strict=True))

    return run
