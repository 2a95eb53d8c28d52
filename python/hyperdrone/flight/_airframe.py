"""The description of a quadrotor. The core reads, checks and writes it."""

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._bridge import File, Path, control, core, encode_path, request
from .._checks import real
from .._errors import ArgumentError
from .._formats.sink import write_file

Ranges: TypeAlias = Mapping[str, Sequence[float]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Airframe:
    """The physical description of a quadrotor, in SI units, with x forward, y left and z up.

    The fields are the keys of its TOML file, which docs/airframes.md describes.
    Use `Airframe.load` to read a file or a preset, and
    `dataclasses.replace` to make a changed copy. Values that describe a drone that cannot fly raise an
    error, which names the key and the reason.

    Attributes:
        name: a name for people to read.
        mass: the mass in kg, including the battery.
        inertia: the moments of inertia about x, y and z, in kg m².
        rotors: each rotor's x and y from the centre of mass, in the order of the actions.
        spin: the sign of each rotor's yaw torque.
        thrust: c₀, c₁ and c₂. One rotor gives c₀ + c₁r + c₂r² newtons, where r follows the command, 0 to 1.
        torque: the yaw torque for each newton of thrust, in metres.
        lag: the time constants with which r follows a rising and a falling command, in seconds.
        drag: the deceleration for each m/s of airspeed, in 1/s.
        delay: the time that an action takes to reach the motors, in seconds.
        dead_zone: the command, from 0 to 1, below which a motor stops.
        command: what a command from 0 to 1 represents: "force", "pwm" or "speed". Empty if unknown.
        any: sample drones from all common quadrotors. The other fields then only describe a typical one.
        ranges: the (low, high) of each quantity that is randomised per flight. Omitted keys get defaults.
    """

    name: str = ""
    mass: float
    inertia: Sequence[float]
    rotors: Sequence[Sequence[float]]
    spin: Sequence[float]
    thrust: Sequence[float]
    torque: float
    lag: Sequence[float]
    drag: float = 0.0
    delay: float = 0.0
    dead_zone: float = 0.0
    command: str = ""
    any: bool = False
    ranges: Ranges = dataclasses.field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for key, value in self._describe()["fields"].items():
            object.__setattr__(self, key, _frozen(value))

    @classmethod
    def load(cls, source: Path) -> "Airframe":
        """Read an airframe from a TOML file, or return the preset of that name."""
        return cls(**json.loads(control(core.LoadAirframe, request(path=encode_path(source))))["fields"])

    def save(self, file: File) -> None:
        """Write the airframe as TOML. If that fails, an existing file at the path is unchanged."""
        write_file(file, self._describe()["toml"].encode())

    @property
    def thrust_to_weight(self) -> float:
        """The maximum thrust of all four rotors, divided by the weight."""
        return float(self._describe()["thrust_to_weight"])

    @property
    def hover_command(self) -> float:
        """The command, from 0 to 1, at which the four rotors carry the weight."""
        return float(self._describe()["hover_command"])

    def _keys(self) -> dict[str, Any]:
        return {key: _plain(key, value) for key, value in vars(self).items()}

    def _describe(self) -> Any:
        return json.loads(control(core.DescribeAirframe, request(**self._keys())))


AirframeLike: TypeAlias = Airframe | Path


def presets() -> tuple[str, ...]:
    """Return the names of the built-in airframes."""
    return tuple(json.loads(control(core.AirframePresets)))


def resolve(airframe: AirframeLike, ranges: Ranges | None = None, *, exact: bool = False) -> Airframe:
    """Turn an argument into an `Airframe`. `exact` removes randomisation and the extra effects first."""
    if isinstance(airframe, str | bytes | os.PathLike):
        airframe = Airframe.load(airframe)
    elif not isinstance(airframe, Airframe):
        raise ArgumentError(
            f"airframe: expected an Airframe, a path or a preset's name, got {airframe!r:.80}"
        )
    if exact:
        airframe = Airframe(**airframe._describe()["exact"])
    if ranges is None:
        return airframe
    return dataclasses.replace(airframe, ranges={**airframe.ranges, **mapping("ranges", ranges)})


def mapping(name: str, value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ArgumentError(f"{name}: expected a dict whose keys are names, got {value!r:.80}")
    return value


def _plain(key: str, value: object, depth: int = 0) -> object:
    """Convert a value to types that JSON can hold. The core checks the types and the lengths."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str | bool):
        return value
    if isinstance(value, Mapping) and depth == 0:
        return {name: _plain(f"{key}.{name}", item, 1) for name, item in mapping(key, value).items()}
    if isinstance(value, list | tuple) and depth < 3:
        return [_plain(key, item, depth + 1) for item in value]
    return real(key, value)


def _frozen(value: object) -> object:
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items()}
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    return float(value) if type(value) is int else value
