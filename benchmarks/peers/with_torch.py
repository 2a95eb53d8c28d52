"""torch: inference_mode for inference, and fused Adam for training."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from hyperdrone import nn

from ..harness import Contestant
from ..workloads import LEARNING_RATE, Weights, Workload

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


def contestants(workload: Workload, cores: int) -> list[Contestant]:
    torch.set_num_threads(cores)
    x = torch.tensor(workload.inputs())
    if workload.task == "train":
        return [Contestant(LIBRARY, "fused Adam", _trainer(workload, x), Tensor.item)]
    call = partial(_network(workload).forward, x)
    return [Contestant(LIBRARY, "inference_mode", call, Tensor.numpy, torch.inference_mode)]


def _parameters(weights: Weights, *names: str) -> list[torch.nn.Parameter]:
    return [torch.nn.Parameter(torch.tensor(weights[name])) for name in names]


def _network(workload: Workload) -> torch.nn.Module:
    network = torch.nn.Sequential()
    for layer, weights in workload.weights():
        match layer:
            case nn.Dense():
                network.append(Dense(layer, weights))
            case nn.GRU():
                network.append(GRU(layer, weights, workload))
            case _:
                raise NotImplementedError(f"{LIBRARY}: {layer}")
    return network


def _trainer(workload: Workload, x: Tensor) -> Callable[[], Tensor]:
    network, labels = _network(workload), torch.tensor(workload.labels())
    optimizer = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE, fused=True)

    def train() -> Tensor:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(network(x), labels)
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        return loss

    return train
