"""The table of how each operation of the graph is written."""

from collections.abc import Callable
from typing import TypeVar

from .builder import Value

# A rule takes the builder, the operation, its output shape and its inputs. A bare name is [batch, *shape].
Rule = Callable[..., str | Value]
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(*kinds: str) -> Callable[[R], R]:
    def register(write: R) -> R:
        RULES.update(dict.fromkeys(kinds, write))
        return write

    return register
