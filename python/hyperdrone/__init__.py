"""Train a neural control policy in Python and run the same policy on a microcontroller.

>>> import numpy as np
>>> import hyperdrone as hd
>>> from hyperdrone import nn
>>> model = hd.Model(nn.Sequential(nn.Dense(16, "relu"), nn.GRU(16), nn.Dense(4)), (22,))
>>> state = model.initial_state(1)
>>> model.evaluate_step(np.zeros((1, 22)), state).shape
(1, 4)
"""

import importlib as _importlib
import typing as _typing

from . import _bridge, distributed, losses, nn, optim, selectors
from ._arrays.gpu import devices
from ._bridge.cpu import cpu_level, get_num_threads, set_num_threads
from ._bridge.imports import importing as _importing
from ._errors import (
    ArgumentError,
    CallOrderError,
    CapabilityError,
    DeviceError,
    Error,
    FileError,
    NotFiniteError,
    ShapeError,
)
from ._formats.esp32 import ExportReport, LayerReport, export_esp32
from ._formats.interchange import export_onnx, export_rltools, from_torch, load
from ._model.metadata import Metadata, Signal
from ._model.model import Model
from ._model.state import State
from ._model.unroll import Unroll

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "CallOrderError",
    "CapabilityError",
    "DeviceError",
    "Error",
    "ExportReport",
    "FileError",
    "LayerReport",
    "Metadata",
    "Model",
    "NotFiniteError",
    "ShapeError",
    "Signal",
    "State",
    "Unroll",
    "cpu_level",
    "devices",
    "distributed",
    "export_esp32",
    "export_onnx",
    "export_rltools",
    "from_torch",
    "get_num_threads",
    "load",
    "losses",
    "nn",
    "optim",
    "selectors",
    "set_num_threads",
]
_bridge.publish(globals())
_LAZY = ("flight", "rl")
__all__ += ["flight", "rl"]

if _typing.TYPE_CHECKING:
    from . import flight, rl
else:

    def __getattr__(name: str) -> object:
        """Import `flight` and `rl` on first use, so that importing hyperdrone stays quick."""
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with _importing():
            return _importlib.import_module(f".{name}", __name__)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})
