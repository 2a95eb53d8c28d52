"""What TorchScript and .pt2 files have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..torch_file.saved import Saved, shape_of, storage_of
from .machine import Machine
from .tensors import Element, Stored, Tensor


@dataclass(frozen=True)
class Example:
    shape: tuple[int, ...]
    element: Element


class Graph(ABC):
    stored: list[Stored]
    names: list[str]
    """The names of the inputs."""
    required: int
    """How many of them have no default."""
    examples: list[Example] | None
    """None if the file does not record its inputs."""

    @abstractmethod
    def fresh(self) -> dict[str, Any]:
        """Return a new copy of the module's attributes and constants, as they were saved."""

    @abstractmethod
    def forward(self, m: Machine, held: dict[str, Any], inputs: list[Tensor]) -> Any: ...

    def reset(self, m: Machine, held: dict[str, Any]) -> str | None:
        """Run the method that resets the state, and return its name, if there is one."""
        return None


def pickled(saved: Saved, value: Any, name: str, trains: bool) -> Stored:
    what = f"the tensor {name}"
    key, dtype = storage_of(value, what)
    load = partial(saved.tensor, value, what)
    return Stored(name, shape_of(value, what), Element(dtype), (id(saved), key), trains, load)
