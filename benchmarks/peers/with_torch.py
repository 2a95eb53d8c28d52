"""torch: inference_mode for inference, fused Adam for training, and torch.compile on request."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hyperdrone import nn

from ..harness import Contestant
from ..workloads import LEARNING_RATE, Array, Weights, Workload
from . import torch_images

LIBRARY = "torch"

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"identity": lambda x: x, "relu": torch.relu_}


class Dense(torch.nn.Module):
    def __init__(self, layer: nn.Dense, weights: Weights) -> None:
        super().__init__()
        self.weight, self.bias = _parameters(weights, "weights", "biases")
        self.activation = _ACTIVATIONS[layer.activation]

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(torch.nn.functional.linear(x, self.weight, self.bias))


class GRU(torch.nn.Module):
    """Loops over time itself, because torch.nn.GRU cannot reset a row within a sequence."""

    def __init__(self, layer: nn.GRU, weights: Weights, workload: Workload) -> None:
        super().__init__()
        names = ("weights_input", "weights_hidden", "biases_input", "biases_hidden")
        self.weights = _parameters(weights, *names)
        self.registered = torch.nn.ParameterList(self.weights)  # the plain list is quicker to read
        self.state = torch.zeros(workload.batch_shape[-1], layer.units)
        resets = workload.resets()
        self.keep = () if resets is None else torch.tensor(~resets[..., None]).float().unbind()

    def forward(self, x: Tensor) -> Tensor:
        if not self.keep:  # a single step
            return self.state.copy_(torch.gru_cell(x, self.state, *self.weights))
        h, outputs = self.state, []
        for x_t, keep in zip(x.unbind(), self.keep, strict=True):
            h = torch.gru_cell(x_t, h * keep, *self.weights)
            outputs.append(h)
        return torch.stack(outputs)


def contestants(workload: Workload, cores: int, *, compiled: bool = False) -> list[Contestant]:
    torch.set_num_threads(cores)
    if workload.task == "gradients":
        return [Contestant(LIBRARY, "eager, grouped", *torch_images.depthwise(workload))]
    forms = [_contestant(workload, "eager", lambda function: function)]
    if isinstance(workload.layers.layers[0], nn.Conv2d):
        forms.append(_contestant(workload, "eager, channels first", lambda f: f, torch.contiguous_format))
    # The compiler would unroll a loop over time, which takes it minutes.
    if compiled and len(workload.batch_shape) == 1:
        forms.append(_contestant(workload, "compiled", partial(torch.compile, dynamic=False)))
    return forms


def _parameters(weights: Weights, *names: str) -> list[torch.nn.Parameter]:
    return [torch.nn.Parameter(torch.tensor(weights[name])) for name in names]


def _network(workload: Workload, memory_format: torch.memory_format) -> torch.nn.Module:
    network = torch.nn.Sequential()
    for layer, weights in workload.weights():
        match layer:
            case nn.Dense():
                network.append(Dense(layer, weights))
            case nn.GRU():
                network.append(GRU(layer, weights, workload))
            case nn.Conv2d(activation="relu"):
                network.append(torch_images.Conv2d(layer, weights, memory_format))
            case nn.ResNetBlock():
                network.append(torch_images.ResNetBlock(weights))
            case nn.ResNet18():
                network.append(torch_images.ResNet18(weights))
            case _:
                raise NotImplementedError(f"{LIBRARY}: {layer}")
    return network


def _tensor(array: Array, memory_format: torch.memory_format) -> Tensor:
    """Images keep their axes, whatever their order in memory."""
    if memory_format == torch.channels_last:
        return torch.tensor(array)
    return torch.tensor(array).permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)


def _contestant(
    workload: Workload,
    form: str,
    prepare: Callable[[Any], Any],
    memory_format: torch.memory_format = torch.channels_last,
) -> Contestant:
    network, x = _network(workload, memory_format), _tensor(workload.inputs(), memory_format)
    if workload.task != "train":
        call = partial(prepare(network.forward), x)
        return Contestant(LIBRARY, f"{form}, inference_mode", call, Tensor.numpy, torch.inference_mode)

    labels = _tensor(workload.labels(), memory_format)
    optimizer = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE, fused=True)
    mse = prepare(lambda x, labels: torch.nn.functional.mse_loss(network(x), labels))

    def train() -> Any:
        optimizer.zero_grad()
        loss = mse(x, labels)
        loss.backward()
        optimizer.step()
        return loss

    return Contestant(LIBRARY, f"{form}, fused Adam", train, Tensor.item)
