"""The models, the ways to compile them and the ratios to meet."""

from dataclasses import dataclass

from hyperdrone import nn


@dataclass(frozen=True)
class Workload:
    title: str
    layers: nn.Layer
    input_shape: tuple[int, ...]


MLP = Workload("MLP 13-64-64-4, ReLU", nn.MLP(4, (64, 64), "relu"), (13,))
RAPTOR = Workload(
    "RAPTOR's architecture: Dense 22-16 ReLU, GRU 16, Dense 4",
    nn.Sequential(nn.Dense(16, "relu"), nn.GRU(16), nn.Dense(4)),
    (22,),
)
CNN = Workload(
    "CNN: 32×32×1, 3×3 ReLU convolutions of 8, 16 and 16 channels at stride 2, Dense 4",
    nn.Sequential(*(nn.Conv2d(n, 3, 2, 1, "relu") for n in (8, 16, 16)), nn.Flatten(), nn.Dense(4)),
    (32, 32, 1),
)

BASELINE, FLOAT, ASSEMBLY, INT16 = "baseline", "float C", "assembly", "int16"

# How many times fewer instructions than the baseline, for the MLP at -O2.
TARGETS = {
    ("xtensa", FLOAT): 1.6,
    ("rv32imafc", FLOAT): 1.6,
    ("cortex-m4f", FLOAT): 1.6,
    ("xtensa", ASSEMBLY): 2.3,
    ("rv32imc", INT16): 35.0,
}
