"""torch's image layers. They take [batch, height, width, channels], which is its channels-last format."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hyperdrone import nn

from ..workloads import Array, Weights, Workload
from .resnet import resnet18


class Conv2d(torch.nn.Module):
    """With ReLU. It keeps its input's memory format."""

    def __init__(self, layer: nn.Conv2d, weights: Weights, memory_format: torch.memory_format) -> None:
        super().__init__()
        kernels = torch.tensor(weights["weights"]).permute(0, 3, 1, 2)
        self.weight = torch.nn.Parameter(kernels.clone(memory_format=memory_format))
        self.bias = torch.nn.Parameter(torch.tensor(weights["biases"]))
        self.settings = layer.stride, layer.padding, layer.dilation, layer.groups

    def forward(self, x: Tensor) -> Tensor:
        y = functional.conv2d(x.permute(0, 3, 1, 2), self.weight, self.bias, *self.settings)
        return y.relu_().permute(0, 2, 3, 1)


class ResNetBlock(torch.nn.Module):
    """Without downsampling, and without the convolutions' biases, which batch norm cancels."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.body = torch.nn.Sequential()
        for name in ("conv1", "conv2"):
            kernels = torch.tensor(weights[f"{name}.weights"]).permute(0, 3, 1, 2)
            conv = torch.nn.Conv2d(kernels.shape[1], len(kernels), 3, padding=1, bias=False)
            conv.weight = torch.nn.Parameter(kernels)
            self.body.extend([conv, torch.nn.BatchNorm2d(len(kernels))])
        self.body.insert(2, torch.nn.ReLU(inplace=True))

    def forward(self, x: Tensor) -> Tensor:
        x = x.permute(0, 3, 1, 2)
        y: Tensor = self.body(x)
        return y.add_(x).relu_().permute(0, 2, 3, 1)


class ResNet18(torch.nn.Module):
    """Builds a list of steps once, in which a value is the index of the step that makes it."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.steps: list[tuple[Callable[..., Tensor], tuple[int, ...]]] = []
        resnet18(self, weights, 0)

    def _step(self, function: Callable[..., Tensor], *inputs: int) -> int:
        self.steps.append((function, inputs))
        return len(self.steps)

    def conv(self, x: int, kernels: Array, biases: Array, stride: int) -> int:
        w, b = torch.tensor(kernels).contiguous(memory_format=torch.channels_last), torch.tensor(biases)
        return self._step(lambda x: functional.conv2d(x, w, b, stride, w.shape[-1] // 2), x)

    def relu(self, x: int) -> int:
        return self._step(torch.relu_, x)

    def add(self, a: int, b: int) -> int:
        return self._step(Tensor.add_, a, b)

    def max_pool(self, x: int) -> int:
        return self._step(lambda x: functional.max_pool2d(x, 3, 2, 1), x)

    def classify(self, x: int, weights: Array, biases: Array) -> int:
        w, b = torch.tensor(weights), torch.tensor(biases)
        return self._step(lambda x: functional.linear(x.mean((2, 3)), w, b), x)

    def forward(self, x: Tensor) -> Tensor:
        values = {0: x.permute(0, 3, 1, 2)}
        for i, (function, inputs) in enumerate(self.steps, 1):
            values[i] = function(*(values[j] for j in inputs))
            values.pop(i - 8, None)  # no step reads further back, and torch reuses freed memory
        return values[len(self.steps)]


def depthwise(workload: Workload) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    """Return one grouped convolution over all samples with both gradients, and a reader of its results.

    The batch is moved into the channels beforehand, outside the timing.
    """
    batch, height, width, channels = workload.inputs().shape

    def merged(images: Array) -> Tensor:
        return torch.tensor(images).permute(1, 2, 0, 3).reshape(1, height, width, -1).permute(0, 3, 1, 2)

    def split(images: Tensor) -> Tensor:
        return images.reshape(batch, channels, height, width).permute(0, 2, 3, 1)

    x, dy = merged(workload.inputs()).requires_grad_(), merged(workload.labels())
    kernels = torch.tensor(workload.kernels()).flatten(0, 1)[:, None].requires_grad_()

    def call() -> Any:
        y = functional.conv2d(x, kernels, padding=1, groups=len(kernels))
        return y.detach(), *torch.autograd.grad(y, (x, kernels), dy)

    return call, lambda r: torch.cat([split(r[0]).flatten(), split(r[1]).flatten(), r[2].flatten()]).numpy()
