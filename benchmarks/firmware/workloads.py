"""The models, and the ways to compile them."""

from dataclasses import dataclass

import hyperdrone as hd
from hyperdrone import nn


@dataclass(frozen=True)
class Workload:
    name: str
    layers: tuple[nn.Layer, ...]
    input_shape: tuple[int, ...]

    def model(self) -> hd.Model:
        return hd.Model(nn.Sequential(*self.layers), self.input_shape, seed=0)


def _mlp(name: str, activation: str) -> Workload:
    return Workload(name, (nn.Dense(64, activation), nn.Dense(64, activation), nn.Dense(4)), (13,))


MLP, ELU_MLP, SILU_MLP = _mlp("MLP", "relu"), _mlp("ELU MLP", "elu"), _mlp("SiLU MLP", "silu")
RAPTOR = Workload("RAPTOR", (nn.Dense(16, "relu"), nn.GRU(16), nn.Dense(4)), (22,))
FLIGHT = Workload(
    "Flight", (nn.ScaleShift(2, 0.25), nn.GRU(32), nn.Dense(24, "elu"), nn.Dense(4, "tanh")), (22,)
)
CNN = Workload(
    "CNN", (*(nn.Conv2d(n, 3, 2, 1, "relu") for n in (8, 16, 16)), nn.Flatten(), nn.Dense(4)), (32, 32, 1)
)
DEPTHWISE = Workload(
    "Depthwise",
    (
        nn.Conv2d(8, 3, 2, 1, "relu"),
        nn.Conv2d(8, 3, 1, 1, "relu", groups=8),
        nn.Conv2d(16, 1, activation="relu"),
        nn.Conv2d(16, 3, 2, 1, "relu", groups=16),
        nn.Conv2d(16, 1, activation="relu"),
        nn.Flatten(),
        nn.Dense(4),
    ),
    (32, 32, 1),
)
WORKLOADS = (MLP, ELU_MLP, SILU_MLP, RAPTOR, FLIGHT, CNN, DEPTHWISE)

BASELINE, PEER, FLOAT, PLAIN_C, INT16 = (
    "baseline",
    "emx-onnx-cgen",
    "float32",
    "float32, no assembly",
    "int16",
)
FPU_CORES = ("xtensa", "rv32imafc", "cortex-m4f")
