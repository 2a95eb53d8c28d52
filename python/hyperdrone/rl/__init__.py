"""Reinforcement learning with PPO, SAC and TD3.

Create an agent from a Gymnasium environment or its id, and train it with `learn`. Its `policy` is an
ordinary model that maps raw observations to actions in the environment's units. The environments `Pendulum`
and `flight.Quadrotors` run in Go, without returning to Python at each step.
"""

import typing as _typing
from importlib.util import find_spec as _find_spec

from .. import _bridge
from .._bridge.imports import importing as _importing
from .._bridge.optional import need as _need
from ._agent import Agent
from ._algorithms import PPO, SAC, TD3
from ._settings import linear

__all__ = ["PPO", "SAC", "TD3", "Agent", "linear"]
_bridge.publish(globals())
if _find_spec("gymnasium"):  # otherwise `import *` would fail without it
    __all__ += ["Pendulum"]

if _typing.TYPE_CHECKING:
    from ._pendulum import Pendulum
else:

    def __getattr__(name: str) -> object:
        """Import Gymnasium only when the environment is used."""
        if name != "Pendulum":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        _need("gymnasium", "for rl.Pendulum")
        with _importing():
            from ._pendulum import Pendulum
        Pendulum.__module__ = __name__
        globals()[name] = Pendulum
        return Pendulum
