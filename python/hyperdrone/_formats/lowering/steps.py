"""The model while it is being put together: a graph of layers with their parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ... import nn
from ..._arrays import Array


@dataclass(eq=False, repr=False)
class Step:
    layer: nn.Layer | None
    """None for an input."""
    inputs: list["Step"]
    shape: tuple[int, ...]
    """Without batch and time."""
    parameters: dict[str, Array] = field(default_factory=dict)
    followers: dict[nn.Layer, "Step"] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def then(self, layer: nn.Layer, shape: Sequence[int] | None = None, **parameters: Array) -> "Step":
        return Step(layer, [self], self.shape if shape is None else tuple(shape), parameters)

    def shared(self, layer: nn.Layer, shape: Sequence[int]) -> "Step":
        """Append a layer without parameters, or reuse the step if the same layer was appended before."""
        if layer not in self.followers:
            self.followers[layer] = self.then(layer, shape)
        return self.followers[layer]


def leading_to(*ends: Step) -> list[Step]:
    """List the layers that some steps need, each after its inputs."""
    order, seen, stack = [], set(), [(end, False) for end in reversed(ends)]
    while stack:
        step, ready = stack.pop()
        if ready:
            order.append(step)
        elif step not in seen and step.layer is not None:
            seen.add(step)
            stack += [(step, True), *((before, False) for before in reversed(step.inputs))]
    return order


def describe(inputs: list[Step], ends: list[Step]) -> tuple[nn.Layer, dict[str, Array], set[str]]:
    """Return a Sequential for a chain and a Graph otherwise, the parameters, and the names of absent ones."""
    steps = leading_to(*ends)
    numbers = {step: number for number, step in enumerate([*inputs, *steps])}
    layers = [step.layer for step in steps if step.layer is not None]
    given = {f"{i}.{name}": a for i, step in enumerate(steps) for name, a in step.parameters.items()}
    neutral = {f"{i}.{name}": a for i, step in enumerate(steps) for name, a in _neutral(step).items()}
    parameters, absent = neutral | given, neutral.keys() - given.keys()
    wiring = [[numbers[before] for before in step.inputs] for step in steps]
    if len(ends) > 1:
        return nn.Graph(*layers, inputs=wiring, outputs=[numbers[end] for end in ends]), parameters, absent
    if [step.inputs for step in steps] == [inputs, *([step] for step in steps[:-1])]:
        return nn.Sequential(*layers), parameters, absent
    return nn.Graph(*layers, inputs=wiring), parameters, absent


def _neutral(step: Step) -> dict[str, Array]:
    """Return the parameters that a source may lack."""
    if isinstance(step.layer, nn.Dense | nn.Conv2d):
        return {"biases": np.zeros(step.shape[-1])}
    if isinstance(step.layer, nn.LayerNorm):
        return {"gamma": np.ones(step.shape[-1]), "beta": np.zeros(step.shape[-1])}
    if isinstance(step.layer, nn.GRU | nn.LSTM | nn.Scan):
        return dict.fromkeys(
            ("biases_input", "biases_hidden"), np.zeros(len(step.parameters["weights_input"]))
        )
    return {}
