"""Policies that change frames, from modules and from both of torch's ONNX exporters, and on to C."""

import copy
import io
import itertools
import math
import warnings

import numpy as np
import onnxruntime
import pytest
import torch
from support import assert_close, assert_refused, normal, tool
from torch.nn import functional as F

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._verify import run_export


def rotate_inverse(q, v):
    """As legged robots' environments write it, with w first."""
    w, axis = q[..., :1], q[..., 1:]
    along = axis * (axis * v).sum(-1, keepdim=True) * 2
    return v * (2 * w**2 - 1) - torch.cross(axis, v, dim=-1) * w * 2 + along


def body_velocity(x):
    return rotate_inverse(F.normalize(x[:, :4], dim=-1), x[:, 4:7])


def body_velocity_by_bmm(x):
    """The older way to write it, with w last."""
    q, v = F.normalize(x[:, :4]), x[:, 4:7]
    w, axis = q[:, -1], q[:, :3]
    along = axis * torch.bmm(axis.reshape(-1, 1, 3), v.reshape(-1, 3, 1)).squeeze(-1) * 2
    return v * (2 * w**2 - 1).unsqueeze(-1) - torch.cross(axis, v, dim=-1) * w.unsqueeze(-1) * 2 + along


def projected_gravity(x):
    down = torch.tensor([0.0, 0.0, -1.0], dtype=x.dtype).expand(x.shape[0], 3)
    return rotate_inverse(x[:, :4] / x[:, :4].norm(dim=-1, keepdim=True).clamp(min=1e-9), down)


def euler_angles(x):
    w, i, j, k = F.normalize(x[:, :4]).unbind(-1)
    roll = torch.atan2(2 * (w * i + j * k), 1 - 2 * (i * i + j * j))
    pitch = torch.asin(torch.clamp(2 * (w * j - k * i), -1, 1))
    yaw = torch.atan2(2 * (w * k + i * j), 1 - 2 * (j * j + k * k))
    return torch.stack([roll, pitch, yaw, yaw.cos() * x[:, 4] + yaw.sin() * x[:, 5]], -1)


def rotation_6d(x):
    first = F.normalize(x[:, :3], dim=-1)
    second = F.normalize(x[:, 3:6] - (first * x[:, 3:6]).sum(-1, keepdim=True) * first, dim=-1)
    return torch.stack([first, second, torch.linalg.cross(first, second)], -1).flatten(1)


def distances(x):
    points = x[:, :6].reshape(-1, 3, 2)
    norms = [torch.linalg.vector_norm(points, order, 1) for order in (1, 2, math.inf)]
    return torch.cat([*norms, F.normalize(points, 1, 1).flatten(1), torch.exp(-x.square())], -1)


def functions(x):
    p, t = x * x + 0.5, x.tanh() * 0.9
    parts = [p.log(), p.sqrt(), p.rsqrt(), p**-2, 3 / p, t**5, 2**t, p.log1p(), p.log10(), t.tan(), t.acos()]
    return torch.cat([*parts, x.atan()], -1)


def wide(x):
    y = torch.cat([x.sin(), x.cos()] * 3, -1)
    return y / (y.norm(dim=-1, keepdim=True) + 1e-3)


FEATURES = [body_velocity, projected_gravity, euler_angles, rotation_6d, distances, functions, wide]
FEATURES += [body_velocity_by_bmm]


class Policy(torch.nn.Module):
    """The first layer starts near the identity, and shows whether gradients pass the features."""

    def __init__(self, features):
        super().__init__()
        torch.manual_seed(0)
        self.before, self.features = torch.nn.Linear(7, 7), features
        self.before.weight.data += torch.eye(7)
        self.after = torch.nn.Linear(features(torch.ones(1, 7)).shape[1], 4)

    def forward(self, x):
        return self.after(self.features(self.before(x)))


class Bare(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def through_onnx(module, path, dynamo=False, width=7):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module.eval(), (torch.ones(2, width),), path, dynamo=dynamo, verbose=False)
    return hd.load(path)


def exported(model):
    file = io.BytesIO()
    hd.export_onnx(model, file)
    return file.getvalue()


def assert_trains_alike(model, module, dtype):
    x = torch.from_numpy(normal(5, 7, dtype="float64")).requires_grad_()
    y, dy = copy.deepcopy(module).double()(x), normal(5, 4, dtype="float64")
    y.backward(torch.from_numpy(dy))
    model = model.to(dtype="float64")
    assert_close(model.forward(x.detach().numpy()), y.detach(), dtype)
    assert_close(model.backward_full(dy), x.grad, dtype)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("features", FEATURES)
def test_a_module_imports_and_comes_back_from_our_onnx(features):
    module = Policy(features).double()
    model = hd.from_torch(module, torch.zeros(1, 7, dtype=torch.float64))
    assert_trains_alike(model, module, "float64")
    assert_trains_alike(hd.load(io.BytesIO(exported(model))), module, "float64")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("features", "dynamo"),
    [*((features, False) for features in FEATURES), *((features, True) for features in FEATURES[1:6])],
)
def test_torchs_onnx_imports(features, dynamo, tmp_path):
    module = Policy(features)
    assert_trains_alike(through_onnx(module, tmp_path / "a.onnx", dynamo), module, "float32")


def test_whole_operations_become_one_layer_each(tmp_path):
    module = Bare(lambda x: torch.atan2(F.normalize(x), x))
    for model in (hd.from_torch(module, torch.ones(1, 7)), through_onnx(module, tmp_path / "a.onnx")):
        assert model.layers.layers == (nn.Normalize(), nn.Atan2())


OUTSIDE = {
    "log": lambda x: x.log().sum(-1, keepdim=True),
    "sqrt": lambda x: torch.atan2(x, (1 - x * x).sqrt()),
    "asin": lambda x: x.clamp(-1, 1).asin() + (x * 2).acos(),
    "far": lambda x: (x - 10).log(),
    "choice": lambda x: x.sqrt().argmax(-1, keepdim=True),
    "overflow": lambda x: 1 / (1 + torch.exp(-9 * x)) + x.exp().atan(),
}


@pytest.mark.parametrize(("name", "dynamo"), [*((name, False) for name in OUTSIDE), ("sqrt", True)])
def test_the_check_copes_with_probes_outside_the_domain(name, dynamo, tmp_path):
    module = Bare(OUTSIDE[name])
    x = np.abs(normal(4, 7)) / 10 + (20 if name == "far" else 0)
    for model in (
        hd.from_torch(module, torch.zeros(1, 7)),
        through_onnx(module, tmp_path / "a.onnx", dynamo),
    ):
        assert_close(model(x), module(torch.from_numpy(x).double()), "float32")


def test_a_wrong_translation_shows_although_most_probes_give_nan(monkeypatch, tmp_path):
    module = Bare(lambda x: x.log().sum(-1, keepdim=True).sin())
    monkeypatch.setitem(hd._formats.lowering.functions._LAYERS, "Sin", nn.Cos())
    assert_refused(lambda: hd.from_torch(module, torch.zeros(1, 40)), hd.ArgumentError, ["differs"])
    assert_refused(lambda: through_onnx(module, tmp_path / "a.onnx", width=40), hd.FileError, ["differs"])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x.norm(3, -1), ["norm of order 3"]),
        (lambda x: x**1.5, ["pow", "exponent"]),
        (lambda x: x**x, ["pow", "exponent"]),
        (lambda x: x / x.norm(), ["mixes the rows"]),
    ],
)
def test_other_variants_are_refused_by_name(function, words):
    assert_refused(lambda: hd.from_torch(Bare(function), torch.ones(2, 7)), hd.ArgumentError, words)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.atan2(-x[:, :1], -x[:, 1:]),
        lambda x: torch.hypot(x[:, :1], x[:, 1:]),
        lambda x: torch.cross(x[:, :6].view(-1, 3, 2), x[:, 1:].view(-1, 3, 2), dim=1),
        lambda x: torch.cross(torch.tensor([[1.0, 2, 3]], dtype=x.dtype), x[:, :3], dim=1),
    ],
)
def test_signed_zeros_and_other_axes(function):
    model = hd.from_torch(Bare(function), torch.zeros(1, 7))
    x = normal(9, 7).round() + 0
    assert_close(model(x), function(torch.from_numpy(x).double()), "float32")


def test_our_atan2_holds_on_the_axes_in_onnxruntime(dtype):
    values = [0.0, -0.0, 1.0, -1.0, 1e-30, -1e-30, 0.3, -7.5, 1e30, np.nan]
    y, x = np.array(list(itertools.product(values, values)), dtype).T[..., None]
    data = exported(hd.Model(nn.Atan2(), [(1,), (1,)], dtype=dtype))
    (angles,) = onnxruntime.InferenceSession(data).run(None, {"input_0": y.copy(), "input_1": x.copy()})
    np.testing.assert_allclose(angles, np.arctan2(y, x), rtol=4 * np.finfo(dtype).eps, atol=1e-29)
    assert hd.load(io.BytesIO(data)).layers == nn.Sequential(nn.Atan2())


@pytest.mark.parametrize(
    "features", [projected_gravity, euler_angles, rotation_6d, OUTSIDE["asin"], OUTSIDE["far"]]
)
def test_an_import_runs_as_c(features, tmp_path):
    tool("cc")
    module = Bare(features)
    hd.export_esp32(hd.from_torch(module, torch.ones(1, 7)), tmp_path, quiet=True)
    x = normal(6, 7) / 8 + (20 if features is OUTSIDE["far"] else 0)
    result = run_export(tmp_path, x)
    assert result.self_test == 0 and not result.codes.any()
    assert_close(result.outputs, module(torch.from_numpy(x).double()), "float32")
