"""The observation and action spaces, of gym or gymnasium."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..._arrays import Array
from ..torch_file.arrays import array, dtype
from ..torch_file.checks import RefusalError, shown, sizes
from ..torch_file.pickles import Global, attributes, class_of, mapping, name_of

_MAX_KEYS = 32
_MAX_CHOICES = 4096


@dataclass(frozen=True)
class Box:
    low: Array
    high: Array
    dtype: np.dtype[Any]
    is_image: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape or (1,)


@dataclass(frozen=True)
class Choices:
    """A Discrete, or a MultiDiscrete with its several counts. As in predict, a start is ignored."""

    counts: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.counts),)


@dataclass(frozen=True)
class Bits:
    shape: tuple[int, ...]


Space: TypeAlias = Box | Choices | Bits
Observations: TypeAlias = dict[str | None, Space]
"""A Dict's spaces in its order, or any other space under None."""


def read_observations(value: object, problems: list[str]) -> Observations | None:
    """Return None if a part is unsupported, which `problems` then names."""
    what = "observation_space"
    parts: list[tuple[str | None, object]] = [(None, value)]
    if _kind(value, what) == "Dict":
        parts = [*mapping(attributes(value, what).get("spaces"), what).items()]
    if not 0 < len(parts) <= _MAX_KEYS:
        raise RefusalError(f"{what} has {len(parts)} keys, but a model takes 1 to {_MAX_KEYS} inputs")
    spaces = {key: space for key, part in parts if (space := read_space(part, label(key), problems))}
    return spaces if len(spaces) == len(parts) else None


def read_space(value: object, what: str, problems: list[str]) -> Space | None:
    kind, state = _kind(value, what), attributes(value, what)
    if kind == "Box":
        low, high = (array(state.get(name), f"a bound of {what}") for name in ("low", "high"))
        if low.shape != high.shape or not (low <= high).all():
            raise RefusalError(f"the bounds of {what} are damaged")
        element = dtype(state.get("dtype"), what)
        is_image = element == np.uint8 and low.ndim == 3 and (low == 0).all() and (high == 255).all()
        return Box(low, high, element, bool(is_image))
    if kind in ("Discrete", "MultiDiscrete"):
        return Choices(_counts(state.get("n" if kind == "Discrete" else "nvec"), what))
    if kind == "MultiBinary":
        n = state.get("n")
        parts = sizes(tuple(n), what) if isinstance(n, list | tuple) else _counts(n, what)
        return Bits(parts)
    problems.append(f"the space {name_of(class_of(value, what))} of {what}")
    return None


def label(key: str | None) -> str:
    return "the observation" if key is None else f"the observation '{shown(key)}'"


def _kind(value: object, what: str) -> str | None:
    cls = class_of(value, what)
    stock = isinstance(cls, Global) and cls.module.startswith(("gym.spaces.", "gymnasium.spaces."))
    return cls.name if isinstance(cls, Global) and stock else None


def _counts(value: object, what: str) -> tuple[int, ...]:
    counts = array(value, f"the size of {what}")
    if counts.dtype.kind not in "iu" or counts.ndim > 1 or counts.size > _MAX_CHOICES or counts.min() < 1:
        raise RefusalError(f"the size of {what} must be a row of at most {_MAX_CHOICES} positive integers")
    return tuple(counts.ravel().tolist())
