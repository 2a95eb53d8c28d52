"""Gymnasium's spaces as the core's flat rows of float32."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from .. import _arrays
from .._arrays import Array, Shape
from .._errors import ArgumentError, ShapeError

_FAR = 3e38  # The core's JSON has no infinity.


class Part(NamedTuple):
    """A Box in the observation, and its columns in a row."""

    path: tuple[str, ...]
    shape: Shape
    columns: slice
    is_bytes: bool

    @property
    def name(self) -> str:
        return ".".join(self.path)


class Spaces:
    """The observation and the action of one environment."""

    def __init__(self, observation: object, action: object) -> None:
        self.parts: list[Part] = []
        self.width = 0
        for path, box in _boxes(observation, ()):
            start, self.width = self.width, self.width + math.prod(box.shape)
            is_bytes = box.dtype == np.uint8 and len(box.shape) == 3 and bool((box.high == 255).all())
            self.parts.append(Part(path, box.shape, slice(start, self.width), is_bytes))
        self.action = _action(action)
        self.action_shape: Shape = action.shape  # type: ignore[attr-defined]
        self.action_dtype: np.dtype[Any] = action.dtype  # type: ignore[attr-defined]

    def spec(self) -> dict[str, object]:
        """Return the fields of the core's Spec that the spaces decide."""
        parts = [{"name": p.name, "shape": p.shape or (1,), "bytes": p.is_bytes} for p in self.parts]
        return {"observations": parts, **self.action}

    def write(self, rows: Array, observation: Any) -> None:
        """Store one observation in a row, or a batch of them in rows."""
        for part in self.parts:
            value, name = observation, "the observation" + (f" {part.name!r}" if part.path else "")
            for key in part.path:
                if not isinstance(value, Mapping) or key not in value:
                    raise ShapeError(f"{name} is missing from {observation!r:.80}")
                value = value[key]
            store(name, rows[..., part.columns], value, rows.shape[:-1] + part.shape)


def store(name: str, into: Array, value: object, shape: Shape) -> None:
    """Copy a value of exactly that shape. numpy alone would broadcast it."""
    array = _arrays.numeric(name, value)
    if array.shape != shape:
        raise ShapeError(f"{name} has shape {list(array.shape)}, but should have {list(shape)}")
    into[...] = array.reshape(into.shape)


def _boxes(space: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], spaces.Box]]:
    if isinstance(space, spaces.Box):
        yield path, space
    elif isinstance(space, spaces.Dict) and space and all(isinstance(key, str) and key for key in space):
        for key, inner in space.items():
            yield from _boxes(inner, (*path, key))
    else:
        where = f" of {'.'.join(path)!r}" if path else ""
        raise ArgumentError(
            f"the observation space{where} is {space!r:.80}, and agents take a Box, or a Dict of them with "
            "names as keys; gymnasium.wrappers.FlattenObservation makes a Box of most others"
        )


def _action(space: object) -> dict[str, object]:
    if isinstance(space, spaces.Discrete):
        return {"choices": int(space.n), "first_choice": int(space.start)}
    if not isinstance(space, spaces.Box) or not np.issubdtype(space.dtype, np.floating):
        raise ArgumentError(
            f"the action space is {space!r:.80}, and agents take a Box of floats or, for PPO, a Discrete; "
            "map one of those to it with gymnasium.wrappers.TransformAction"
        )
    low, high = (np.clip(bound.ravel().astype(np.float64), -_FAR, _FAR) for bound in (space.low, space.high))
    low, high = _inward(low, _FAR), _inward(high, -_FAR)
    # Equal bounds may have no float32 between them.
    return {"action_shape": space.shape or (1,), "low": np.minimum(low, high).tolist(), "high": high.tolist()}


def _inward(bound: Array, inside: float) -> Array:
    """Round to float32 such that the space still contains the bound."""
    near = bound.astype(np.float32)
    outside = (near - bound) * inside < 0
    return np.where(outside, np.nextafter(near, np.float32(inside)), near)
