"""Collects layers together with their parameters."""

import itertools
from collections.abc import Sequence

import numpy as np

from ... import nn
from ..._arrays import Array
from .weights import Weights


class Chain:
    """A Sequential under construction. `width` is the number of features of its current output."""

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

    def cells(self, weights: Weights, prefix: str, kind: type[nn.GRU] | type[nn.LSTM]) -> None:
        """Add all the layers of a torch.nn.GRU or LSTM."""
        gates = 3 if kind is nn.GRU else 4
        for i in itertools.count():
            if i and f"{prefix}.weight_hh_l{i}" not in weights.left:
                return
            inputs = weights.take(f"{prefix}.weight_ih_l{i}", None, self.width)
            rows, self.width = len(inputs), len(inputs) // gates
            hidden = weights.take(f"{prefix}.weight_hh_l{i}", gates * self.width, self.width)
            names = {"biases_input": f"{prefix}.bias_ih_l{i}", "biases_hidden": f"{prefix}.bias_hh_l{i}"}
            biased = any(name in weights.left for name in names.values())
            biases = {
                ours: weights.take(name, rows) if biased else np.zeros(rows) for ours, name in names.items()
            }
            layer = kind(self.width)
            self.add(
                layer if biased else nn.Frozen(layer, list(names)),
                weights_input=inputs,
                weights_hidden=hidden,
                **biases,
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
