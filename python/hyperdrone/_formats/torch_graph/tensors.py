"""The tensors and objects that a file's graph works on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..._arrays import Array
from ..lowering.refusal import bounded
from ..torch_file.checks import RefusalError, shown
from ..torch_in.calls import Arguments, Keys, Value

MAX_DEPTH = 64
MAX_STEPS = 500_000
_MAX_LEAVES = 100_000

INVALID = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)
"""What Python and numpy raise when a file gives them arguments that do not fit."""


class RunError(RefusalError):
    """torch would raise too, so the input may have the wrong shape."""


class WidthError(RunError):
    def __init__(self, given: int, wanted: int) -> None:
        super().__init__(f"a layer or a reshape that needs {wanted} values gets {given}")
        self.missing = wanted - given


def within_limit(steps: int) -> None:
    if steps > MAX_STEPS:
        raise RefusalError(f"one call takes more than the limit of {MAX_STEPS} steps")


@dataclass(frozen=True)
class Element:
    """A dtype, by torch's name."""

    name: str

    def __str__(self) -> str:
        return self.name

    @property
    def is_floating_point(self) -> bool:
        return "float" in self.name

    @property
    def itemsize(self) -> int:
        return 2 if self.name == "bfloat16" else np.dtype(self.name).itemsize

    @property
    def computed(self) -> str:
        """All floats are computed in float64, so that rounding cannot hide a mistake from the check."""
        return "float64" if self.is_floating_point else self.name

    def rounded(self, numbers: Any) -> Array:
        """Return the nearest numbers that this dtype holds, still in the one that we compute in."""
        with np.errstate(over="ignore"):
            if self.name != "bfloat16":
                return np.asarray(numbers, self.name).astype(self.computed, copy=False)
            fraction, exponent = np.frexp(numbers)
            return np.asarray(np.ldexp(np.rint(256 * fraction) / 256, exponent))


_NAMES = ("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
ELEMENTS = {code: Element(name) for code, name in [*enumerate(_NAMES), (11, "bool"), (15, "bfloat16")]}
"""By the numbers that TorchScript gives them."""
CODES = {element.name: code for code, element in ELEMENTS.items()}
FLOAT32, FLOAT64 = Element("float32"), Element("float64")


@dataclass(eq=False)
class Computed(Value):
    """A value with its numbers in this run."""

    data: Array | None = None
    """None if it comes from an unsupported operation."""
    trains: int = 0
    """A bit for each parameter that gets a gradient through it."""
    detached: int = 0
    """The same for those that reach it without one."""


@dataclass(eq=False)
class Stored:
    """A tensor in the file, which is read only if the graph uses it."""

    name: str
    shape: tuple[int, ...]
    element: Element
    storage: object
    trains: bool
    load: Callable[[], Array]

    @cached_property
    def data(self) -> Array:
        bounded(self.shape)
        with np.errstate(invalid="ignore"):
            data = self.load().astype(self.element.computed)
        if np.isnan(data).any() or (self.trains and np.isinf(data).any()):
            raise RefusalError(f"the tensor {shown(self.name)} holds NaN or infinity")
        return data


@dataclass(eq=False)
class View:
    parent: "Tensor"
    op: str
    arguments: Arguments
    seen: Computed
    """The parent's value when the view's was worked out."""


@dataclass(eq=False)
class Tensor:
    """What the graph holds. Writing to it, or to one that shares its memory, changes its value."""

    value: Computed | None = None
    view: View | None = None
    stored: Stored | None = None
    written: bool = False

    @property
    def base(self) -> "Tensor":
        return self.view.parent.base if self.view else self


@dataclass(eq=False)
class Instance:
    """A module, a named tuple or another object of one of the file's classes."""

    cls: str
    attributes: dict[str, Any] = field(default_factory=dict)


def leaves(root: object) -> Iterator[tuple[Keys, Any]]:
    """Flatten containers and objects, in order."""
    pending: list[tuple[Keys, Any]] = [((), root)]
    count = 0
    while pending:
        keys, item = pending.pop()
        item = item.attributes if isinstance(item, Instance) else item
        if not isinstance(item, dict | list | tuple):
            yield keys, item
            continue
        count += len(item)
        if count > _MAX_LEAVES or len(keys) > MAX_DEPTH:
            raise RefusalError(
                f"it holds more than {_MAX_LEAVES} values, or nests them over {MAX_DEPTH} deep"
            )
        parts = item.items() if isinstance(item, dict) else enumerate(item)
        pending += reversed([((*keys, key), part) for key, part in parts])
