"""Selectors. The core matches them against a model's parameters."""

import typing
from collections.abc import Iterable
from dataclasses import dataclass

from .._errors import ArgumentError

# Within these limits, every selector can be matched, printed, compared and pickled.
_MAX_DEPTH = 64
_MAX_SELECTORS = 1 << 16


@dataclass(frozen=True, init=False, repr=False)
class Selector:
    """The base class of all selectors."""

    _arguments: tuple[typing.Any, ...]
    # How deep its inner selectors nest, and how many selectors it contains, itself included.
    _depth = 0
    _count = 1

    def __init__(self) -> None:
        raise ArgumentError("make a selector from the classes in hyperdrone.selectors, such as All()")

    def _keep(self, arguments: Iterable[object], kind: type, choices: tuple[str, ...] = ()) -> None:
        object.__setattr__(self, "_arguments", tuple(arguments))
        for argument in self._arguments:
            if not isinstance(argument, kind) or (choices and argument not in choices):
                expected = " or ".join(map(repr, choices)) or f"a {kind.__name__}"
                raise ArgumentError(f"{type(self).__name__}: expected {expected}, got {argument!r}")
        if kind is Selector:
            self._measure()

    def _measure(self) -> None:
        depth = 1 + max((inner._depth for inner in self._arguments), default=0)
        count = 1 + sum(inner._count for inner in self._arguments)
        if depth > _MAX_DEPTH or count > _MAX_SELECTORS:
            raise ArgumentError(
                f"the selector exceeds the limit of {_MAX_SELECTORS} selectors nested {_MAX_DEPTH} deep"
            )
        vars(self).update(_depth=depth, _count=count)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._arguments))})"


class All(Selector):
    """Selects every parameter."""

    def __init__(self) -> None:
        self._keep((), object)


class Only(Selector):
    """Selects the parameters that have any of the given tags. See `nn.Tagged`.

    Parameters without any tag have the tag "default".
    """

    def __init__(self, *tags: str) -> None:
        self._keep(tags, str)


class ParameterGroup(Selector):
    """Selects parameters by their layer's position in an `MLP`.

    Args:
        group: "input" for an MLP's first layer, "output" for its last, or "normal" for everything else.
    """

    def __init__(self, group: str) -> None:
        self._keep((group,), str, ("normal", "input", "output"))


class Category(Selector):
    """Selects parameters by kind.

    Args:
        category: "weights" (which includes gamma), "biases" (which includes beta and learned vectors) or
            "constant".
    """

    def __init__(self, category: str) -> None:
        self._keep((category,), str, ("weights", "biases", "constant"))


class Any(Selector):
    """Selects the parameters that at least one of the given selectors does."""

    def __init__(self, *selectors: Selector) -> None:
        self._keep(selectors, Selector)


class Every(Selector):
    """Selects the parameters that all of the given selectors do."""

    def __init__(self, *selectors: Selector) -> None:
        self._keep(selectors, Selector)


class Not(Selector):
    """Selects the parameters that the given selector does not."""

    def __init__(self, selector: Selector) -> None:
        self._keep((selector,), Selector)


def selection(selector: object) -> dict[str, typing.Any]:
    """Convert a selector to the JSON form that the core reads."""
    if not isinstance(selector, Selector):
        raise ArgumentError(f"expected a selector from hyperdrone.selectors, got {selector!r}")
    return {
        "type": type(selector).__name__,
        "words": [word for word in selector._arguments if isinstance(word, str)],
        "inner": [selection(inner) for inner in selector._arguments if isinstance(inner, Selector)],
    }
