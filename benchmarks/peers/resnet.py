"""ResNet-18 for inference, with batch norm folded in, written once over any peer's operations."""

from typing import Protocol, TypeVar

import numpy as np

from ..workloads import Array, Weights

T = TypeVar("T")


class Operations(Protocol[T]):
    """Images are [batch, channels, height, width], and kernels [out, in, height, width]."""

    def conv(self, x: T, kernels: Array, biases: Array, stride: int) -> T: ...
    def relu(self, x: T) -> T: ...
    def add(self, a: T, b: T) -> T: ...
    def max_pool(self, x: T) -> T: ...
    def classify(self, x: T, weights: Array, biases: Array) -> T: ...


def resnet18(ops: Operations[T], weights: Weights, x: T) -> T:
    def conv(name: str, x: T, stride: int = 1) -> T:
        scale = weights[f"{name}.gamma"] / np.sqrt(weights[f"{name}.running_var"] + np.float32(1e-5))
        centred = weights[f"{name}.biases"] - weights[f"{name}.running_mean"]
        biases = centred * scale + weights[f"{name}.beta"]
        kernels = weights[f"{name}.weights"].transpose(0, 3, 1, 2) * scale[:, None, None, None]
        return ops.conv(x, kernels, biases, stride)

    x = ops.max_pool(ops.relu(conv("stem", x, 2)))
    for block in (f"blocks.{i}" for i in range(8)):
        stride = 2 if f"{block}.downsample.weights" in weights else 1
        y = conv(f"{block}.conv2", ops.relu(conv(f"{block}.conv1", x, stride)))
        x = ops.relu(ops.add(y, conv(f"{block}.downsample", x, 2) if stride == 2 else x))
    return ops.classify(x, weights["head.weights"], weights["head.biases"])
