"""The base of all descriptions, and their JSON form, which the core checks and stores."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar, dataclass_transform

from .._errors import ArgumentError
from ._settings import Pair, canonical, for_core

# The core's limits, enforced here too so that every description can be printed, compared and pickled.
_MAX_DEPTH = 64
_MAX_LAYERS = 1 << 16

_BY_KIND: dict[str, type["Layer"]] = {}


class Layer:
    """The base class of all layers. A layer holds only settings; the parameters belong to a `Model`."""

    _kind: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]
    # How deep its inner layers nest, and how many layers it contains, itself included.
    _depth = 0
    _count = 1
    # The hidden layers of its MLPs, which the core counts only once it has read the whole description.
    _hidden = 0

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, name = getattr(self, field.name), f"{type(self).__name__}: {field.name}"
            if field.type is Layer or (field.type == Layer | None and value is not None):
                check_layers(name, (value,))
            value = canonical(field.type, name, value)
            if field.metadata.get("nonzero") and value == 0:
                raise ArgumentError(f"{name} must not be 0")
            self._set(field.name, value)

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)
        if _layers_in(value):
            self._measure()

    def _measure(self) -> None:
        inner = [layer for value in vars(self).values() for layer in _layers_in(value)]
        depth, count = 1 + max(layer._depth for layer in inner), 1 + sum(layer._count for layer in inner)
        hidden = sum(layer._hidden for layer in inner)
        if depth > _MAX_DEPTH or max(count, hidden) > _MAX_LAYERS:
            raise ArgumentError(
                f"the description exceeds the limit of {_MAX_LAYERS} layers nested {_MAX_DEPTH} deep"
            )
        vars(self).update(_depth=depth, _count=count, _hidden=hidden)

    def _arguments(self) -> Iterator[str]:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.metadata.get("spread"):
                yield from map(repr, value)
            elif field.default is dataclasses.MISSING and not field.kw_only:
                yield repr(value)
            elif value != field.default:
                yield f"{field.name}={value!r}"

    # Written once here, since generating them with frozen=True and eq=True takes a third of the import time.
    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or name.startswith("_") or name not in self.__dataclass_fields__:
            raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
        self._set(name, value)

    def __delattr__(self, name: str) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot delete field {name!r}")

    def __eq__(self, other: object) -> bool:
        return self._values() == other._values() if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._values())

    def _values(self) -> tuple[object, ...]:
        return tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._arguments())})"


def _layers_in(value: object) -> list[Layer]:
    return [item for item in (value if isinstance(value, tuple) else (value,)) if isinstance(item, Layer)]


# As a call, because type checkers would not let frozen descriptions inherit from the decorated class.
dataclasses.dataclass(repr=False, eq=False)(Layer)

L = TypeVar("L", bound=Layer)


@dataclass_transform(frozen_default=True)
def description(kind: str) -> Callable[[type[L]], type[L]]:
    """Make a class a frozen dataclass whose fields match those of the core's layer of this kind."""

    def register(cls: type[L]) -> type[L]:
        cls._kind = kind
        _BY_KIND[kind] = cls
        return dataclasses.dataclass(repr=False, eq=False, init="__init__" not in vars(cls))(cls)

    return register


def nonzero(default: float | None) -> Any:
    """Declare a setting that must not be zero, since the core reads zero as "use the default"."""
    return dataclasses.field(default=default, metadata={"nonzero": True})


def spread() -> Any:
    """Declare a tuple that the constructor takes as separate arguments."""
    return dataclasses.field(metadata={"spread": True})


def check_layers(owner: str, values: tuple[object, ...]) -> None:
    for value in values:
        if not isinstance(value, Layer) or not hasattr(value, "_kind"):
            raise ArgumentError(f"{owner}: expected a layer from hyperdrone.nn, got {value!r}")


def to_json(layer: Layer) -> object:
    def encode(value: object) -> object:
        if isinstance(value, tuple):
            return [encode(item) for item in value]
        if not isinstance(value, Layer):
            return value
        settings = {
            f.name: encode(for_core(f.type, getattr(value, f.name))) for f in dataclasses.fields(value)
        }
        return {"type": value._kind, **settings}

    check_layers("Model", (layer,))
    return encode(layer)


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(from_json(item) for item in value)
    if not isinstance(value, dict):
        return value
    cls = _BY_KIND[value["type"]]
    layer = object.__new__(cls)
    for field in dataclasses.fields(cls):
        setting = from_json(value.get(field.name))
        # Go writes a setting that was left out as its zero value, or not at all.
        left_out = not setting or (setting == (0, 0) and field.type in (Pair, Pair | None))
        if left_out and field.default is not dataclasses.MISSING:
            setting = field.default
        layer._set(field.name, () if setting is None and field.default is not None else setting)
    layer.__post_init__()
    return layer
