"""Recognises the forms in which exporters write atan2 and normalize, which ONNX lacks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from ..program import Node
from .functions import ORDERS

# In a pattern, a name stands for any one value, a number for that constant, a tuple for an operator and its
# inputs,
# and a list for any of its items.
Form: TypeAlias = str | float | tuple[Any, ...] | list[Any]


def _torch_atan2() -> Form:
    angle = ("Atan", ("Div", "y", "x"))
    upper = [("Greater", "y", 0), ("GreaterOrEqual", "y", 0)]
    behind = ("Where", upper, ("Add", angle, math.pi), ("Sub", angle, math.pi))
    whole = ("Where", ("Less", "x", 0), behind, angle)
    return [whole, ("Where", ("IsNaN", whole), 0, whole)]


def _own_atan2() -> Form:
    """See onnx_out/functions.py."""

    def negative(name: str) -> Form:
        return ("Less", ("Add", name, ("Reciprocal", name)), 0)

    slope = ("Div", "y", ("Where", ("Equal", ("Add", ("Abs", "y"), ("Abs", "x")), 0), 1, "x"))
    bounded = ("Clip", slope, -1e30, 1e30)
    rough = ("Cast", ("Atan", ("Cast", bounded)))
    sin, cos = ("Sin", rough), ("Cos", rough)
    refined = (
        "Add",
        rough,
        ("Div", ("Sub", ("Mul", bounded, cos), sin), ("Add", ("Mul", bounded, sin), cos)),
    )
    angle = [("Atan", slope), refined]
    behind = ("Where", negative("y"), ("Sub", angle, math.pi), ("Add", angle, math.pi))
    return ("Where", negative("x"), behind, angle)


_ATAN2 = [_torch_atan2(), _own_atan2()]
_BOUNDED = [("Clip", "norm", "eps"), ("Max", "norm", "eps")]
_NORMALIZE = ("Div", "x", [("Expand", _BOUNDED, "shape"), _BOUNDED])
_NORMS = [(op, "x", "axes") for op in ORDERS]


@dataclass
class Idioms:
    producers: Mapping[str, Node]
    values: Mapping[str, Any]
    _found: dict[str, str] = field(default_factory=dict)
    """The values that the names of a form stand for."""

    def simplified(self, node: Node) -> Node | None:
        """Return one operator with the same output, if there is one."""
        self._found = {}
        if self._fits(_ATAN2, node.outputs[0]):
            return replace(node, op="Atan2", inputs=[self._found["y"], self._found["x"]])
        return self._normalize(node) if self._fits(_NORMALIZE, node.outputs[0]) else None

    def _normalize(self, node: Node) -> Node | None:
        if not self._fits(_NORMS, self._found["norm"]):
            return None
        found = self._found
        norm, eps, axes = (
            self.producers[found["norm"]],
            self._scalar(found["eps"]),
            self._scalar(found["axes"]),
        )
        shape, divisor = (getattr(self.values.get(name), "shape", None) for name in node.inputs)
        if not (eps and 0 < eps < 1e30 and axes is not None and norm.attributes.get("keepdims", 1)):
            return None
        if shape is None or divisor is None or np.broadcast_shapes(shape, divisor) != shape:
            return None
        if isinstance(self.values[found["x"]], np.ndarray):
            return None
        attributes = {"axis": int(axes), "p": ORDERS[norm.op], "epsilon": eps}
        return replace(node, op="LpNormalization", inputs=[found["x"]], attributes=attributes)

    def _scalar(self, name: str) -> float | None:
        value = self.values.get(name)
        return float(value.item()) if isinstance(value, np.ndarray) and value.size == 1 else None

    def _fits(self, form: Form, name: str) -> bool:
        if isinstance(form, str):
            return self._found.setdefault(form, name) == name
        if isinstance(form, list):
            before = self._found
            for choice in form:
                self._found = dict(before)
                if self._fits(choice, name):
                    return True
            self._found = before
            return False
        if isinstance(form, tuple):
            node = self.producers.get(name)
            if not node or (node.op, len(node.inputs)) != (form[0], len(form) - 1):
                return False
            return all(map(self._fits, form[1:], node.inputs))
        number = self._scalar(name)  # Perhaps rounded to float32. With axes, it could change the shape.
        return number is not None and not self.values[name].ndim and math.isclose(number, form, rel_tol=1e-7)
