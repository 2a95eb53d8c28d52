"""Selectors, and how they are matched against a model's parameters."""

import typing
from collections.abc import Iterable
from dataclasses import dataclass

from .._errors import ArgumentError

_Parameter = dict[str, typing.Any]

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

    def _matches(self, parameter: _Parameter) -> bool:
        raise NotImplementedError

    def _tags(self) -> set[str]:
        return {tag for inner in self._arguments if isinstance(inner, Selector) for tag in inner._tags()}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._arguments))})"


class All(Selector):
    """Every parameter."""

    def __init__(self) -> None:
        self._keep((), object)

    def _matches(self, parameter: _Parameter) -> bool:
        return True


class Only(Selector):
    """The parameters that have any of the tags. Those outside every `nn.Tagged` have "default"."""

    def __init__(self, *tags: str) -> None:
        self._keep(tags, str)

    def _matches(self, parameter: _Parameter) -> bool:
        return any(tag in parameter["tags"] for tag in self._arguments)

    def _tags(self) -> set[str]:
        return set(self._arguments)


class ParameterGroup(Selector):
    """One group: "input" for an MLP's first layer, "output" for its last, and "normal" for all else."""

    def __init__(self, group: str) -> None:
        self._keep((group,), str, ("normal", "input", "output"))

    def _matches(self, parameter: _Parameter) -> bool:
        return parameter["group"] in self._arguments


class Category(Selector):
    """One category: "weights" (with gamma), "biases" (with beta and learned vectors) or "constant"."""

    def __init__(self, category: str) -> None:
        self._keep((category,), str, ("weights", "biases", "constant"))

    def _matches(self, parameter: _Parameter) -> bool:
        return parameter["category"] in self._arguments


class Any(Selector):
    """What at least one of the selectors chooses."""

    def __init__(self, *selectors: Selector) -> None:
        self._keep(selectors, Selector)

    def _matches(self, parameter: _Parameter) -> bool:
        return any(inner._matches(parameter) for inner in self._arguments)


class Every(Selector):
    """What all of the selectors choose."""

    def __init__(self, *selectors: Selector) -> None:
        self._keep(selectors, Selector)

    def _matches(self, parameter: _Parameter) -> bool:
        return all(inner._matches(parameter) for inner in self._arguments)


class Not(Selector):
    """What the selector does not choose."""

    def __init__(self, selector: Selector) -> None:
        self._keep((selector,), Selector)

    def _matches(self, parameter: _Parameter) -> bool:
        return not self._arguments[0]._matches(parameter)


def chosen(selector: object, parameters: list[_Parameter]) -> list[str]:
    if not isinstance(selector, Selector):
        raise ArgumentError(f"expected a selector from hyperdrone.selectors, got {selector!r}")
    # A misspelt tag inside Not would silently train what was meant to be frozen.
    known = {"default", *(tag for parameter in parameters for tag in parameter["tags"])}
    if unknown := selector._tags() - known:
        raise ArgumentError(f"no parameter has the tag {min(unknown)!r}; the tags are {sorted(known)}")
    return [parameter["name"] for parameter in parameters if selector._matches(parameter)]
