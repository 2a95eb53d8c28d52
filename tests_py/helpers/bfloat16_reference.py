"""Makes the PyTorch reference round the operands of its products, forward and backward."""

import dataclasses
import functools

import torch
import torch.nn.functional as F
from bfloat16_cases import CASES
from reference import assert_passes_match, expected_passes
from torch.overrides import TorchFunctionMode


def nearest(x):
    return x.float().to(torch.bfloat16).to(x.dtype)


class Rounding(TorchFunctionMode):
    """`fragile` says whether float32's errors could tip some computed operand to another bfloat16."""

    fragile = False

    def round(self, x):
        margin = 4e-7 * x.square().mean().sqrt()
        jump = nearest(x + margin) - nearest(x - margin)
        self.fragile |= bool(((jump > 8 * margin) & (x != x.float())).any())
        return nearest(x)

    def product(self, f, x, w):
        x, w = (self.round(v.detach()) + (v - v.detach()) for v in (x, w))
        y = f(x, w)
        y.register_hook(self.round)
        return y.clone()

    def linear(self, x, w, b):
        return self.product(F.linear, x, w) + b

    def matmul(self, a, b):
        return self.product(torch.matmul, a, b)

    def conv2d(self, x, w, b, *settings, **named):
        if named.get("groups", 1) == x.shape[1] > 1:  # depthwise convolution stays float32
            return F.conv2d(x, w, b, *settings, **named)
        y = self.product(lambda x, w: F.conv2d(x, w, None, *settings, **named), x, w)
        return y if b is None else y + b[:, None, None]

    def gru_cell(self, x, h, w_x, w_h, b_x, b_h):
        a, c = self.linear(x, w_x, b_x).chunk(3, -1), self.linear(h, w_h, b_h).chunk(3, -1)
        r, z = torch.sigmoid(a[0] + c[0]), torch.sigmoid(a[1] + c[1])
        return (1 - z) * torch.tanh(a[2] + r * c[2]) + z * h

    def lstm_cell(self, x, state, w_x, w_h, b_x, b_h):
        i, f, g, o = (self.linear(x, w_x, b_x) + self.linear(state[0], w_h, b_h)).chunk(4, -1)
        cell = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
        return o.sigmoid() * cell.tanh(), cell

    def __torch_function__(self, function, types, arguments=(), named=None):
        if function in (F.linear, torch.matmul, F.conv2d, torch.gru_cell, torch.lstm_cell):
            function = getattr(self, function.__name__)
        return function(*arguments, **(named or {}))


@functools.cache
def robust(name):
    """Return the case with data for which every rounding is certain, so that float32's bounds apply."""
    for seed in range(200):
        case = dataclasses.replace(CASES[name], seed=seed)
        with Rounding() as rounding:
            expected_passes(case, "float32")
        if not rounding.fragile:
            return case
    raise AssertionError(f"{name} has too many operands to keep them all away from ties")


def assert_rounds(results, name):
    with Rounding():
        assert_passes_match(results, robust(name), "float32")
