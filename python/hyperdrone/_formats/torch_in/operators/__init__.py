"""torch's operations in ONNX's vocabulary. Those that torch defines through these need no entry."""

from . import arithmetic, attention, functions, layers, recurrent, shapes
from .table import OPERATORS

__all__ = ["OPERATORS", "arithmetic", "attention", "functions", "layers", "recurrent", "shapes"]
