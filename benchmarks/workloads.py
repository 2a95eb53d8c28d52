"""What is timed. A workload is plain data, from which each contestant builds its own network.

To add one, list it in WORKLOADS. A new kind of layer also needs a case in each peer.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

import hyperdrone as hd
from hyperdrone import nn

Array: TypeAlias = NDArray[np.float32]
Weights: TypeAlias = dict[str, Array]

LEARNING_RATE = 1e-3


@dataclass(frozen=True, kw_only=True)
class Workload:
    title: str
    task: Literal["evaluate", "step", "train", "gradients"]
    """A step carries state between calls. Training is zero gradients, forward, MSE, backward, Adam.
    "gradients" is forward and backward_full."""
    layers: nn.Sequential
    input_shape: tuple[int, ...]
    batch_shape: tuple[int, ...]
    """(batch,), or (time, batch) for a sequence."""
    kernel_shape: tuple[int, ...] | None = None
    """The second input of a dynamic convolution."""
    capability: str = "gradient"
    reset_rate: float = 0.0
    target: float | None = None
    """The ratio to reach: the fastest peer's time over hyperdrone's."""
    parallel_target: float | None = None
    """The target on several cores, if it is another."""

    def on_cores(self, cores: int) -> "Workload":
        return replace(self, target=self.parallel_target) if cores > 1 and self.parallel_target else self

    def model(self, device: str = "cpu") -> hd.Model:
        shapes = [self.input_shape] if self.kernel_shape is None else [self.input_shape, self.kernel_shape]
        return hd.Model(self.layers, shapes, seed=0, device=device, capability=self.capability)

    def weights(self) -> list[tuple[nn.Layer, Weights]]:
        """Return each layer with a copy of the parameters that `model` gives it."""
        values = self.model().state_dict()
        return [
            (layer, {k.removeprefix(f"{i}."): v for k, v in values.items() if k.startswith(f"{i}.")})
            for i, layer in enumerate(self.layers.layers)
        ]

    def multiply_adds(self) -> int:
        """Count those of one call's products, done the plain way."""
        counts = [node.multiply_adds for node in self.model()._graph]
        # Each product has two gradients, but training needs none for the network's input.
        totals = {"train": 3 * sum(counts) - counts[0], "gradients": 3 * sum(counts)}
        return totals.get(self.task, sum(counts)) * math.prod(self.batch_shape)

    def inputs(self) -> Array:
        return np.random.default_rng(1).standard_normal(self.batch_shape + self.input_shape, np.float32)

    def kernels(self) -> Array:
        return np.random.default_rng(4).standard_normal(
            self.batch_shape + (self.kernel_shape or ()), np.float32
        )

    def labels(self) -> Array:
        shape = self.batch_shape + self.model().output_shape
        # Small, so that the loss reflects the outputs and can expose a contestant that gets them wrong.
        return np.float32(0.1) * np.random.default_rng(2).standard_normal(shape, np.float32)

    def resets(self) -> NDArray[np.bool_] | None:
        if not self.reset_rate:
            return None
        return np.random.default_rng(3).random(self.batch_shape) < self.reset_rate


def mlp(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Dense(width, "relu"), nn.Dense(width, "relu"), nn.Dense(4))


def _gru(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Dense(width, "relu"), nn.GRU(width), nn.Dense(4))


def _depthwise(channels: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(channels, 3, stride, 1, "relu", groups=channels) for stride in (1, 2, 1))
    )


WORKLOADS = {
    "evaluate_mlp": Workload(
        title="MLP 13-64-64-4, batch 1",
        task="evaluate",
        layers=mlp(64),
        input_shape=(13,),
        batch_shape=(1,),
        target=10,
    ),
    "step_gru": Workload(
        title="Dense 22-16, GRU 16, Dense 4, batch 1",
        task="step",
        layers=_gru(16),
        input_shape=(22,),
        batch_shape=(1,),
        target=20,
    ),
    "train_mlp_64": Workload(
        title="MLP 13-64-64-4, batch 256",
        task="train",
        layers=mlp(64),
        input_shape=(13,),
        batch_shape=(256,),
        target=2.5,
    ),
    "train_mlp_256": Workload(
        title="MLP 13-256-256-4, batch 256",
        task="train",
        layers=mlp(256),
        input_shape=(13,),
        batch_shape=(256,),
        target=1.45,
    ),
    "train_gru": Workload(
        title="Dense 22-64, GRU 64, Dense 4, 64 steps × 64 rows, 2% resets",
        task="train",
        layers=_gru(64),
        input_shape=(22,),
        batch_shape=(64, 64),
        reset_rate=0.02,
        target=2.8,
    ),
    "train_resnet_block": Workload(
        title="ResNetBlock(64), 32 images of 32×32×64",
        task="train",
        layers=nn.Sequential(nn.ResNetBlock(64)),
        input_shape=(32, 32, 64),
        batch_shape=(32,),
        target=1.5,
    ),
    "evaluate_resnet18": Workload(
        title="ResNet-18, one 224×224 image",
        task="evaluate",
        layers=nn.Sequential(nn.ResNet18(1000)),
        input_shape=(224, 224, 3),
        batch_shape=(1,),
        capability="forward",
        target=1.25,
        parallel_target=1.6,
    ),
    "dynamic_conv": Workload(
        title="depthwise 3×3, 32 images of 32×32×32, forward and both gradients",
        task="gradients",
        layers=nn.Sequential(nn.DynamicConv2d(3, padding=1)),
        input_shape=(32, 32, 32),
        kernel_shape=(32, 3, 3),
        batch_shape=(32,),
        target=2.5,
    ),
    "evaluate_depthwise": Workload(
        title="three depthwise 3×3 layers, one image of 56×56×144",
        task="evaluate",
        layers=_depthwise(144),
        input_shape=(56, 56, 144),
        batch_shape=(1,),
        capability="forward",
        target=1.0,
    ),
    "train_depthwise": Workload(
        title="three depthwise 3×3 layers, 32 images of 32×32×64",
        task="train",
        layers=_depthwise(64),
        input_shape=(32, 32, 64),
        batch_shape=(32,),
        target=1.0,
    ),
}
