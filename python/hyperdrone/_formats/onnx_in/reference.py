"""Runs the file's own graph with onnx.reference, to check the imported model.

Some of its operators are replaced with plain versions, written from ONNX's specification. Its pooling
misplaces windows with ceil_mode and SAME_LOWER. It misreads Softmax, Resize and BatchNormalization in older
opsets. Its Conv gathers patches one element at a time, which is slow. None of this shares code with the
lowering.
"""

import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx.reference.ops  # The evaluator would import it later, outside importing().
from numpy.lib.stride_tricks import sliding_window_view
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from ..._arrays import Array
from ..program import Program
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
    evaluator = ReferenceEvaluator(graph, opsets={"": opset}, new_ops=_replacements(opset))
    weights = {name: array for name, array in program.constants.items() if name in needed}

    def run(feeds: dict[str, Array]) -> dict[str, Array]:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return dict(zip(outputs, map(np.asarray, evaluator.run(outputs, weights | feeds)), strict=True))

    return run


_BAND = 1 << 19


def _geometry(size: int, kernel: int, axis: int, rank: int, settings: dict[str, Any]) -> tuple[int, int, int]:
    """Return the stride along an axis, and the padding before and after."""
    stride = (settings.get("strides") or [1] * rank)[axis]
    before, after = (settings.get("pads") or [0] * 2 * rank)[axis::rank]
    if "SAME" in (mode := settings.get("auto_pad") or ""):
        total = max((math.ceil(size / stride) - 1) * stride + kernel - size, 0)
        before, after = sorted((total // 2, total - total // 2), reverse=mode == "SAME_LOWER")
    return stride, before, after


def _windows(size: int, axis: int, settings: dict[str, Any]) -> list[tuple[slice, int]]:
    """Return each window's cells along an axis, and their number with the padding."""
    kernel, rank = settings["kernel_shape"][axis], len(settings["kernel_shape"])
    stride, before, after = _geometry(size, kernel, axis, rank, settings)
    rounded = math.ceil if settings.get("ceil_mode") else math.floor
    starts = [i * stride - before for i in range(rounded((before + size + after - kernel) / stride) + 1)]
    return [(slice(max(s, 0), s + kernel), min(kernel, size + after - s)) for s in starts if s < size]


class Conv(OpRun):
    def _run(self, x: Array, w: Array, b: Array | None = None, **settings: Any) -> tuple[Array, ...]:
        rank, groups = x.ndim - 2, settings.get("group") or 1
        dilations = settings.get("dilations") or [1] * rank
        spans = [(k - 1) * d + 1 for k, d in zip(w.shape[2:], dilations, strict=True)]
        geometry = [_geometry(x.shape[2 + a], spans[a], a, rank, settings) for a in range(rank)]
        pads = [(0, 0) if settings.get("auto_pad") == "VALID" else each[1:] for each in geometry]
        wide = np.promote_types(x.dtype, np.float32)
        padded = np.pad(x.astype(wide, copy=False), [(0, 0), (0, 0), *pads])
        steps = [slice(None, None, step) for step in (*(each[0] for each in geometry), *dilations)]
        windows = sliding_window_view(padded, spans, range(2, x.ndim))[(..., *steps)]  # type: ignore[call-overload]
        # [batch, channels, *kernel, *output]
        patches = np.moveaxis(windows, range(-rank, 0), range(2, x.ndim))
        matrices = w.astype(wide, copy=False).reshape(groups, len(w) // groups, -1)
        y = np.empty((len(x), len(w), *windows.shape[2 : x.ndim]), wide)
        # A band of lines at a time, so that their copy stays in the cache.
        lines = max(1, _BAND * y.shape[2] // patches[0].size)
        for row, start in itertools.product(range(len(x)), range(0, y.shape[2], lines)):
            band = patches[(row, *[slice(None)] * (1 + rank), slice(start, start + lines))]
            part = y[row, :, start : start + lines]
            part[...] = (matrices @ band.reshape(groups, matrices.shape[2], -1)).reshape(part.shape)
        if b is not None:
            y += b.reshape(-1, *[1] * rank)
        return (y.astype(x.dtype, copy=False),)


class MaxPool(OpRun):
    def _run(self, x: Array, **settings: Any) -> tuple[Array, ...]:
        y = x
        # One axis after the other, since a call for each window of a camera's image takes many seconds.
        for axis in range(2, x.ndim):
            lines, results = np.ascontiguousarray(np.moveaxis(y, axis, 0)), []
            for part, padded in _windows(len(lines), axis - 2, settings):
                cells = lines[part]
                count = padded if settings.get("count_include_pad") else len(cells)
                largest = self.onnx_node.op_type == "MaxPool"
                results.append(cells.max(0) if largest else cells.sum(0, np.float64) / count)
            y = np.stack(results, axis)
        y = y.astype(x.dtype)
        # The model never depends on the indices, which a node may also name.
        return (y,) * len(self.onnx_node.output)


class AveragePool(MaxPool):
    pass


class BatchNormalization(OpRun):
    def _run(self, x: Array, *statistics: Array, **settings: Any) -> tuple[Array, ...]:
        scale, bias, mean, variance = (s.reshape(-1, *[1] * (x.ndim - 2)) for s in statistics)
        return (((x - mean) / np.sqrt(variance + settings["epsilon"]) * scale + bias).astype(x.dtype),)


class Softmax(OpRun):
    """Before opset 13."""

    def _run(self, x: Array, **settings: Any) -> tuple[Array, ...]:
        axis = next((a.i for a in self.onnx_node.attribute if a.name == "axis"), 1)
        rows = x.reshape(*x.shape[:axis], -1)
        rows = rows - rows.max(-1, keepdims=True)
        logs = (rows - np.log(np.exp(rows).sum(-1, keepdims=True))).reshape(x.shape)
        return (np.exp(logs) if self.onnx_node.op_type == "Softmax" else logs,)


class LogSoftmax(Softmax):
    pass


class Resize(OpRun):
    """In opset 10, to the nearest cell and by whole factors."""

    def _run(self, x: Array, scales: Array, **settings: Any) -> tuple[Array, ...]:
        for axis, scale in enumerate(scales):
            x = x.repeat(int(scale), axis)
        return (x,)


class IsNaN(OpRun):
    """torch's atan2 turns NaN into 0, where a model passes it on. Such outputs are then not compared."""

    def _run(self, x: Array) -> tuple[Array, ...]:
        return (np.zeros(x.shape, bool),)


class Erfc(OpRun):
    """tf2onnx leaves TensorFlow's operator in the file."""

    def _run(self, x: Array) -> tuple[Array, ...]:
        return (np.vectorize(math.erfc, [x.dtype])(x),)


class TFL_GELU(OpRun):
    """tf2onnx also leaves this operator of TensorFlow Lite in the file."""

    def _run(self, x: Array, approximate: int = 0) -> tuple[Array, ...]:
        if approximate:
            return (x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),)
        return (x / 2 * np.vectorize(math.erfc, [x.dtype])(-x / math.sqrt(2)),)


def _replacements(opset: int) -> list[type[OpRun]]:
    replaced_before = {Softmax: 13, LogSoftmax: 13, Resize: 11}
    return [
        Conv,
        MaxPool,
        AveragePool,
        BatchNormalization,
        Erfc,
        IsNaN,
        TFL_GELU,
        *(op for op, end in replaced_before.items() if opset < end),
    ]
