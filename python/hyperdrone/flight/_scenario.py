"""The arguments that the trainer, the flight test and the environment share."""

from collections.abc import Mapping
from typing import Any

from .._bridge.buffers import Buffer
from .._checks import integer, real
from ._airframe import Airframe, mapping
from ._paths import PathLike, waypoints

OBSERVATIONS, ACTIONS = 22, 4
RATE = 100  # steps a second

Weights = Mapping[str, float]


def scenario(
    airframe: Airframe,
    seed: int,
    path: PathLike | None,
    tasks: Weights | None = None,
    costs: Weights | None = None,
) -> dict[str, Any]:
    """Return the fields of a request. The core knows the keys of the tasks and of the costs."""
    return {
        "airframe": airframe._keys(),
        "seed": integer("seed", seed, 0, 2**64 - 1),
        "path": None if path is None else Buffer(waypoints(path)),
        "tasks": _numbers("tasks", tasks),
        "costs": _numbers("costs", costs),
    }


def count(name: str, value: int | None) -> int:
    """Validate a positive count. None becomes 0, which tells the core to use its default."""
    return 0 if value is None else integer(name, value, 1, 2**31 - 1)


def _numbers(name: str, values: Weights | None) -> dict[str, float]:
    given = {} if values is None else mapping(name, values)
    return {key: real(f"{name}: {key}", value) for key, value in given.items()}
