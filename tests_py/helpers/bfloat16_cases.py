"""Models with every kind of product, for matmul="bfloat16". No torch here: child processes import it."""

from dataclasses import dataclass

import numpy as np
from cases import Case
from support import normal

from hyperdrone import nn


@dataclass(frozen=True, eq=False)
class Repeated(Case):
    """A case whose batch repeats its first rows, so that it can be large and hold few distinct values."""

    distinct: int = 2
    seed: int = 0

    def repeat(self, array):
        return array.take(np.arange(self.leading[1]) % self.distinct, axis=1)

    def data(self, model):
        _, _, forward, backward = super().data(model)
        dy = normal(*self.leading, *model.output_shape, seed=1000 + self.seed)
        x = tuple(map(self.repeat, self.inputs(model, self.seed)))
        return x, self.repeat(dy), {name: self.repeat(v) for name, v in forward.items()}, backward


def images(layer, shape, batch=2):
    return Repeated(layer, shape, (1, batch), distinct=1 if batch > 2 else 2)


CASES = {
    "dense, one row": Repeated(nn.Dense(20, "relu"), (13,), (1, 1)),
    "dense, thin": Repeated(nn.Dense(3, "tanh"), (40,), (2, 9)),
    "dense, wide": Repeated(nn.Dense(70, "relu"), (67,), (2, 41), distinct=41),
    "dense, gelu": Repeated(nn.Dense(33, "gelu"), (18,), (1, 12)),
    "mlp, one row": Repeated(nn.MLP(4, (32, 32), "relu"), (13,), (1, 1)),
    "mlp": Repeated(nn.MLP(4, (64, 64), "relu"), (13,), (1, 64)),
    "gru, one row": Repeated(nn.GRU(16), (22,), (4, 1)),
    "gru": Repeated(nn.GRU(16, learn_initial_state=True), (17,), (3, 24), resets=True),
    "gru, wide": Repeated(nn.GRU(32), (22,), (2, 64), distinct=1),
    "gru, reset before": Repeated(nn.GRU(8, reset_before_linear=True), (5,), (3, 2)),
    "gru, fast": Repeated(nn.GRU(16, fast_tanh=True), (16,), (3, 2)),
    "lstm, one row": Repeated(nn.LSTM(16), (5,), (4, 1)),
    "lstm": Repeated(nn.LSTM(16), (17,), (3, 24), resets=True),
    "scan": Repeated(nn.Scan(nn.GRU(8)), (3, 5), (1, 2)),
    "conv": images(nn.Conv2d(5, (3, 2), 2, 1, "tanh"), (7, 6, 3)),
    "conv, pointwise": images(nn.Conv2d(20, 1), (4, 4, 17)),
    "conv, wide": images(nn.Conv2d(32, 3, 1, 1, "relu"), (12, 12, 32), 4),
    "conv, batch norm": images(nn.Conv2d(16, 3, 1, 1, "relu", "batch"), (4, 4, 8)),
    "conv, grouped and dilated": images(nn.Conv2d(6, 3, 1, 2, "tanh", groups=2, dilation=2), (6, 5, 4)),
    "conv, depthwise": images(nn.Sequential(nn.Conv2d(4, 3, groups=4), nn.Conv2d(3, 1)), (5, 5, 4)),
    "resnet block": images(nn.ResNetBlock(8, 2), (6, 6, 4)),
    "matmul": Repeated(nn.MatMul(), [(2, 5, 7), (2, 7, 18)], (1, 2)),
    "matmul, transposed": Repeated(nn.MatMul(transpose_b=True, scale=0.25), [(3, 2), (4, 2)], (1, 2)),
    "dynamic conv": images(nn.DynamicConv2d(3, 1, 1), [(6, 5, 4), (7, 4, 3, 3)]),
}
