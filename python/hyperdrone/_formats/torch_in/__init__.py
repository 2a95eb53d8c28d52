"""Imports a PyTorch module by recording a run of it."""

from typing import Any

from ..._bridge.imports import importing
from ..._bridge.optional import need
from ..source import Choices, Imported, Placement


def from_torch(module: Any, example: Any, placement: Placement, choices: Choices) -> Imported:
    need("torch", "to import PyTorch modules")
    with importing():
        from .convert import convert

    return convert(module, example, placement, choices)
