"""Selectors. The core matches them against a model's parameters."""

import typing
from collections.abc import Iterable
from dataclasses import dataclass

from .._errors import ArgumentError

# Within these, every selector can be matched, printed, compared and pickled.
_MAX_DEPTH = 64
_MAX_SELECTORS = 1 << 16


@dataclass(frozen=True, init=False, repr=False)
class Selector:
    """The base of every selector."""

    _arguments: tuple[typing.Any, ...]
    # How deep its inner selectors nest, and how many selectors it comes to.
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
    """Every parameter."""

    def __init__(self) -> None:
        self._keep((), object)


class Only(Selector):
    """The parameters that have any of the tags. Those outside every `nn.Tagged` have "default"."""

    def __init__(self, *tags: str) -> None:
        self._keep(tags, str)


class ParameterGroup(Selector):
    """One group: "input" for an MLP's first layer, "output" for its last, and "normal" for all else."""

    def __init__(self, group: str) -> None:
        self._keep((group,), str, ("normal", "input", "output"))


class Category(Selector):
    """One category: "weights" (with gamma), "biases" (with beta and learned vectors) or "constant"."""

    def __init__(self, category: str) -> None:
        self._keep((category,), str, ("weights", "biases", "constant"))


class Any(Selector):
    """What at least one of the selectors chooses."""

    def __init__(self, *selectors: Selector) -> None:
        self._keep(selectors, Selector)


class Every(Selector):
    """What all of the selectors choose."""

    def __init__(self, *selectors: Selector) -> None:
        self._keep(selectors, Selector)


class Not(Selector):
    """What the selector does not choose."""

    def __init__(self, selector: Selector) -> None:
        self._keep((selector,), Selector)


def selection(selector: object) -> dict[str, typing.Any]:
    """Write a selector as the core reads it."""
    if not isinstance(selector, Selector):
        raise ArgumentError(f"expected a selector from hyperdrone.selectors, got {selector!r}")
    return {
        "type": type(selector).__name__,
        "words": [word for word in selector._arguments if isinstance(word, str)],
        "inner": [selection(inner) for inner in selector._arguments if isinstance(inner, Selector)],
    }
