"""Train a policy for a quadrotor, and test it in simulation. No real drone has flown one.

`train` takes an airframe and returns a model with RAPTOR's interface: 22 observations in and 4 motor
commands out, 100 times a second. `evaluate` runs any such policy through a simulated flight test.
`identify` estimates an `Airframe` from flight logs. `Quadrotors` is the simulator as a Gymnasium
environment.
"""

import typing as _typing
from importlib.util import find_spec as _find_spec

from .. import _bridge
from .._bridge.imports import importing as _importing
from .._bridge.optional import need as _need
from ._airframe import Airframe, presets
from ._evaluate import evaluate, record_observations
from ._identify import fit_logs, identify
from ._identify.report import Fit, Identification
from ._report import Case, Report
from ._train import FlightTestError, Progress, Trainer, train

__all__ = [
    "Airframe",
    "Case",
    "Fit",
    "FlightTestError",
    "Identification",
    "Progress",
    "Report",
    "Trainer",
    "evaluate",
    "fit_logs",
    "identify",
    "presets",
    "record_observations",
    "train",
]
_bridge.publish(globals())
if _find_spec("gymnasium"):  # otherwise `import *` would fail without it
    __all__ += ["Quadrotors"]

if _typing.TYPE_CHECKING:
    from ._quadrotors import Quadrotors
else:

    def __getattr__(name: str) -> object:
        """Import Gymnasium only when the environment is used."""
        if name != "Quadrotors":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        _need("gymnasium", "for flight.Quadrotors")
        with _importing():
            from ._quadrotors import Quadrotors
        Quadrotors.__module__ = __name__
        globals()[name] = Quadrotors
        return Quadrotors
