"""Recognises operations that exporters split into several nodes, such as activations and normalisations."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..._arrays import Array
from ..program import INDEX_TYPES, Node
from .folding import ELEMENTWISE
from .idioms import Idioms
from .masks import with_mask
from .patches import with_patches

# An activation can be written in many ways, so it is recognised by its values at sample points. Only
# operators
# without thresholds are allowed, so that the function cannot differ between or beyond those points.
_SMOOTH = {
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Pow",
    "Neg",
    "Abs",
    "Exp",
    "Log",
    "Erf",
    "Erfc",
    "Tanh",
    "Sigmoid",
    "Softplus",
}
_X = np.concatenate([np.linspace(-6, 6, 97), [-300, -50, -12, -1e-3, 1e-3, 12, 50, 300]])
_CURVES: list[tuple[str, dict[str, Any], Array]] = [
    ("Swish", {}, _X / (1 + np.exp(-_X))),
    ("Gelu", {}, _X / 2 * (1 + ELEMENTWISE["Erf"](_X / np.sqrt(2)))),
    ("Gelu", {"approximate": "tanh"}, _X / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (_X + 0.044715 * _X**3)))),
    ("RLtoolsGelu", {}, _X / 2 * (1 + np.tanh((_X + 0.044715 * _X**3) / np.sqrt(2 * np.pi)))),
    ("Mish", {}, _X * np.tanh(np.logaddexp(_X, 0))),
    ("Softsign", {}, _X / (1 + np.abs(_X))),
    ("Softplus", {}, np.logaddexp(_X, 0)),
]
_FAST_TANH = _X * (27 + _X**2) / (27 + 9 * _X**2)  # after a Clip to ±3
_MAX_SOURCES = 12


class Patterns:
    """Is shown each node in order, and replaces the last node of a known pattern with one operator."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self._producers: dict[str, Node] = {}
        # For each value, its curve as a function of each recent value that alone decides it.
        self._curves: dict[str, dict[str, Array]] = {}

    def simplified(self, node: Node) -> Node:
        if node.problem:
            return node
        self._producers[node.outputs[0]] = node
        if node.op == "ArgMax":
            return replace(node, inputs=[self._logits(node.inputs[0], node.attributes.get("axis", 0))])
        if node.op == "Gather" and isinstance(self._values.get(node.inputs[0]), np.ndarray):
            # Embedding rejects an index that is not whole, so the cast has nothing to change.
            cast = self._made_by(node.inputs[1], "Cast")
            if cast and cast.attributes.get("to") in INDEX_TYPES and not self._is_constant(cast.inputs[0]):
                return replace(node, inputs=[node.inputs[0], cast.inputs[0]])
        if node.op == "Round" and self._made_by(node.inputs[0], "Sigmoid"):
            return node if self._is_constant(node.inputs[0]) else replace(node, op="RoundProbability")
        found = self._activation(node) or self._layer_norm(node) or self._rms_norm(node)
        found = found or self._softplus(node) or with_mask(node, self._producers, self._values)
        found = found or Idioms(self._producers, self._values).simplified(node)
        return found or with_patches(node, self._producers, self._values) or node

    def _made_by(self, name: str, *operators: str) -> Node | None:
        node = self._producers.get(name)
        return node if node and node.op in operators else None

    def _is_constant(self, name: str) -> bool:
        return isinstance(self._values.get(name), np.ndarray)

    def _rank(self, name: str) -> int:
        return len(getattr(self._values.get(name), "shape", None) or ())

    def _scalar(self, name: str) -> float | None:
        value = self._values.get(name)
        return float(value.item()) if isinstance(value, np.ndarray) and value.size == 1 else None

    def _activation(self, node: Node) -> Node | None:
        varying = [name for name in node.inputs if self._scalar(name) is None]
        if node.op not in _SMOOTH or not varying or any(map(self._is_constant, varying)):
            return None
        if max(map(self._rank, node.inputs)) > max(map(self._rank, varying)):
            return None
        known = {name: {name: _X, **self._curves.get(name, {})} for name in varying}
        sources = [source for source in known[varying[0]] if all(source in known[name] for name in varying)]
        curves = self._curves[node.outputs[0]] = {}
        for source in sources[:_MAX_SOURCES]:
            operands = [known[n][source] if n in known else np.asarray(self._scalar(n)) for n in node.inputs]
            curves[source] = ELEMENTWISE[node.op](*operands)
            for op, attributes, curve in _CURVES:
                if np.allclose(curves[source], curve, rtol=1e-7, atol=1e-7):
                    return replace(node, op=op, inputs=[source], attributes=attributes)
            clip = self._made_by(source, "Clip")
            bounds = list(map(self._scalar, clip.inputs[1:])) if clip else []
            if clip and bounds == [-3, 3] and np.allclose(curves[source], _FAST_TANH, rtol=1e-7, atol=1e-7):
                return replace(node, op="RLtoolsFastTanh", inputs=clip.inputs[:1], attributes={})
        return None

    def _softplus(self, node: Node) -> Node | None:
        """Drop torch's switch from softplus(βx)/β to x above βx = 20, where they differ by 1 in 10¹⁰."""
        above = self._made_by(node.inputs[0], "Greater") if node.op == "Where" else None
        if not above or not (self._scalar(above.inputs[1]) or 0) >= 20:
            return None
        (_, x, smooth), scaled = node.inputs, above.inputs[0]
        quotient, product = self._made_by(smooth, "Div"), self._made_by(scaled, "Mul")
        softplus = self._made_by(quotient.inputs[0] if quotient else smooth, "Softplus")
        if quotient and product and product.inputs[0] == x:
            beta = self._scalar(product.inputs[1])
            cancels = bool(beta) and beta == self._scalar(quotient.inputs[1])
        else:
            cancels = scaled == x and not quotient
        same = cancels and softplus and softplus.inputs == [scaled] and self._rank(above.inputs[1]) == 0
        return replace(node, op="Identity", inputs=[smooth]) if same else None

    def _reduction(self, name: str, op: str) -> tuple[str, list[int]] | None:
        """Return the operand and the axes, counted from the end, of a reduction that keeps them."""
        node = self._made_by(name, op)
        if not node or len(node.inputs) < 2 or not node.attributes.get("keepdims", 1):
            return None
        rank = self._rank(node.inputs[0])
        if not rank or not self._is_constant(node.inputs[1]):
            return None
        return node.inputs[0], sorted(int(axis) % rank - rank for axis in self._values[node.inputs[1]].flat)

    def _logits(self, name: str, axis: int) -> str:
        """Skip back over operations that do not change which element along an axis is largest."""
        rank = self._rank(name)
        while rank and (node := self._made_by(name, "Softmax", "LogSoftmax", "Sub", "Identity", "Log")):
            if node.op == "Sub":
                totals = [self._reduction(node.inputs[1], op) for op in ("ReduceLogSumExp", "ReduceMax")]
                if (node.inputs[0], [axis % rank - rank]) not in totals:
                    break
            elif "Softmax" in node.op:
                elsewhere = (node.attributes.get("axis", -1) - axis) % rank
                if elsewhere or (node.attributes.get("through_last_axis") and (axis + 1) % rank):
                    break
            elif node.op == "Log" and not self._made_by(node.inputs[0], "Softmax"):
                break
            name = node.inputs[0]
        return name

    def _centred(self, name: str) -> tuple[str, list[int]] | None:
        node = self._made_by(name, "Sub")
        mean = self._reduction(node.inputs[1], "ReduceMean") if node else None
        return mean if node and mean and mean[0] == node.inputs[0] else None

    def _deviation(self, name: str, axes: list[int]) -> tuple[list[str], float] | None:
        """Match sqrt(mean(a·b) + epsilon) along these axes. Give [a, b] and epsilon."""
        root = self._made_by(name, "Sqrt")
        total = self._made_by(root.inputs[0], "Add") if root else None
        if not total:
            return None
        variance, offset = sorted(total.inputs, key=self._is_constant)
        mean, epsilon = self._reduction(variance, "ReduceMean"), self._scalar(offset)
        square = self._made_by(mean[0], "Pow", "Mul") if mean and mean[1] == axes else None
        if not square or epsilon is None:
            return None
        a, b = square.inputs
        if square.op == "Pow":
            return ([a, a], epsilon) if self._scalar(b) == 2 else None
        return [a, b], epsilon

    def _layer_norm(self, node: Node) -> Node | None:
        """Match (x - mean)/sqrt(mean((x - mean)²) + epsilon)."""
        if node.op != "Div" or not (centred := self._centred(node.inputs[0])):
            return None
        x, axes = centred
        if not axes or axes != list(range(-len(axes), 0)):
            return None
        found = self._deviation(node.inputs[1], axes)
        if not found or any(self._centred(factor) != centred for factor in found[0]):
            return None
        attributes = {"axis": axes[0], "epsilon": found[1]}
        return replace(node, op="LayerNormalization", inputs=[x], attributes=attributes)

    def _rms_norm(self, node: Node) -> Node | None:
        """Match x/sqrt(mean(x²) + epsilon), also as a product with the reciprocal."""
        quotients = [node.inputs] if node.op == "Div" else []
        for x, factor in (node.inputs, node.inputs[::-1]) if node.op == "Mul" else ():
            inverse = self._made_by(factor, "Reciprocal", "Div")
            if inverse and (inverse.op == "Reciprocal" or self._scalar(inverse.inputs[0]) == 1):
                quotients.append([x, inverse.inputs[-1]])
        for x, divisor in quotients:
            found = None if self._is_constant(x) else self._deviation(divisor, [-1])
            if found and found[0] == [x, x]:
                attributes = {"axis": -1, "epsilon": found[1]}
                return replace(node, op="RMSNormalization", inputs=[x], attributes=attributes)
        return None
