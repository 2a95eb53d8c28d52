"""The table of translations."""

from collections.abc import Callable
from typing import Any, TypeAlias

from ..builder import Builder
from ..calls import Value

Translation: TypeAlias = Callable[[Builder, dict[str, Any], Value], str | list[str]]
"""Takes the arguments by torch's names and the first result, and returns the names of the results."""

OPERATORS: dict[str, Translation] = {}


def translates(*names: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        OPERATORS.update(dict.fromkeys(names, translation))
        return translation

    return register
