"""Thresholds and RMS normalisation, from torch and from its ONNX files."""

import io

import numpy as np
import pytest
import torch
from exported import Exported
from onnx_graphs import Graph
from torch_actors import Lambda, through_onnx

import hyperdrone as hd
from hyperdrone._formats.lowering import elementwise, walk

BOUNDS = torch.tensor([0.0, 1, -1, 0.5])
HEADS = {
    "round": lambda y, x: torch.sigmoid(y).round(),
    "greater": lambda y, x: x > 0,
    "at_least": lambda y, x: (x >= BOUNDS).float() * y,
    "less": lambda y, x: BOUNDS.lt(x).float() - 2 * (x < 1).float(),
    "at_most": lambda y, x: (x <= 0.5).float(),
    "rms": lambda y, x: y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-2),
}
ROUTES = pytest.mark.parametrize("route", [hd.from_torch, through_onnx])


@ROUTES
@pytest.mark.parametrize("name", HEADS)
def test_a_head_reaches_c(name, route, tmp_path):
    torch.manual_seed(0)
    module = Lambda(lambda m, x: HEADS[name](m.linear(x), x), linear=torch.nn.Linear(4, 4))
    x = torch.cat([torch.randn(20, 4), 50 * torch.randn(5, 4), BOUNDS[None], BOUNDS[:, None].expand(4, 4)])
    model, wanted = route(module, (x[:1],)), module(x).detach().float().numpy()
    np.testing.assert_allclose(model.evaluate(x.numpy()), wanted, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(Exported(model, tmp_path).episode(x.numpy()), wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("eps", [None, 1e-3])
def test_rms_norm_keeps_its_epsilon(eps):
    module, x = torch.nn.RMSNorm(4, eps), torch.tensor([[1e-4, -2e-4, 0, 3e-4]])
    model = hd.from_torch(module, torch.ones(1, 4))
    np.testing.assert_allclose(model.evaluate(x.numpy()), module(x).detach(), rtol=1e-5)


def test_the_onnx_check_tells_one_gelu_from_the_other(monkeypatch):
    g = Graph()
    data = g.proto(g.Gelu(g.input("batch", 32))).SerializeToString()
    monkeypatch.setitem(walk._OPERATORS, "Gelu", lambda node, x: elementwise.activate(x, "gelu_tanh"))
    with pytest.raises(hd.FileError, match="does not reproduce"):
        hd.load(io.BytesIO(data))
