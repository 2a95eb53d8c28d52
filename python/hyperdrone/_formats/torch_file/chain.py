"""Collects layers together with their parameters."""

from collections.abc import Sequence

from ... import nn
from ..._arrays import Array
from .weights import Weights


class Chain:
    """A Sequential in the making. `width` is the number of features that it gives so far."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.parameters: dict[str, Array] = {}
        self._layers: list[nn.Layer] = []

    def add(self, *layers: nn.Layer, **parameters: Array) -> None:
        """The parameters are the first layer's."""
        self.parameters |= {f"{len(self._layers)}.{name}": value for name, value in parameters.items()}
        self._layers += layers

    def dense(self, weights: Weights, name: str, activation: str, units: int | None = None) -> None:
        matrix = weights.take(f"{name}.weight", units, self.width)
        self.width = len(matrix)
        self.add(
            nn.Dense(self.width, activation), weights=matrix, biases=weights.take(f"{name}.bias", self.width)
        )

    def description(self) -> nn.Layer:
        return nn.Sequential(*self._layers) if self._layers else nn.Activation()


def side_by_side(branches: Sequence[Chain]) -> Chain:
    if len(branches) == 1:
        return branches[0]
    chain = Chain(sum(branch.width for branch in branches))
    parameters = {f"{i}.{k}": v for i, branch in enumerate(branches) for k, v in branch.parameters.items()}
    chain.add(nn.Parallel(*(branch.description() for branch in branches)), **parameters)
    return chain
