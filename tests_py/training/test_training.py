"""Initialisers, MSE, Adam and the operations between two models."""

import numpy as np
import pytest
import torch
from cases import CASES
from reference import Reference, tensor
from support import assert_all_close, assert_all_same, assert_close, copies, normal

import hyperdrone as hd
from hyperdrone import nn


@pytest.mark.parametrize(
    ("layer", "bounds"),
    [
        (nn.Dense(2000), {"weights": 0.1, "biases": 0.1}),
        (nn.Dense(2000, gain=3), {"weights": 0.3, "biases": 0.1}),
        (nn.Dense(2000, init="kaiming", gain=2), {"weights": 2 * 0.06**0.5, "biases": 0}),
        (
            nn.GRU(400),
            {"weights_input": 0.1, "biases_input": 0.1, "weights_hidden": 0.05, "biases_hidden": 0.05}
            | {"initial_hidden_state": 0},
        ),
    ],
    ids=["default", "gain", "kaiming", "gru"],
)
def test_initial_values_are_uniform_within_their_bounds(layer, bounds):
    parameters = hd.Model(layer, (100,), dtype="float64").parameters
    assert set(parameters) == set(bounds)
    for name, bound in bounds.items():
        values = np.sort(parameters[name], axis=None)
        assert np.abs(values).max() <= bound
        # The Kolmogorov-Smirnov bound for a chance of 1e-5.
        assert np.abs(values - np.linspace(-bound, bound, values.size)).max() <= 5 * bound / values.size**0.5


@pytest.mark.parametrize(("units", "width"), [(1, 1), (1, 9), (9, 1), (16, 16), (7, 130), (130, 7)])
def test_orthogonal_weights_are_orthogonal(units, width, dtype):
    parameters = hd.Model(nn.Dense(units, init="orthogonal", gain=2), (width,), dtype=dtype).parameters
    w = parameters["weights"].astype(float)
    assert_close(w @ w.T if units < width else w.T @ w, 4 * np.eye(min(units, width)), dtype)
    assert not parameters["biases"].any()


def test_an_mlp_has_a_separate_output_gain():
    model = hd.Model(nn.MLP(2, (8, 8), init="orthogonal", gain=2, output_gain=0.01), (8,))
    gains = [np.linalg.norm(model.parameters[f"{i}.weights"], 2) for i in range(3)]
    np.testing.assert_allclose(gains, [2, 2, 0.01], rtol=1e-6)


def test_the_seed_alone_decides_the_initial_values():
    def build(**settings):
        return hd.Model(nn.MLP(8, (8,)), (8,), **settings).parameters

    first = build(seed=3)
    assert_all_same(build(seed=3, capability="forward"), first)
    assert_all_same({name: v.astype("float32") for name, v in build(seed=3, dtype="float64").items()}, first)
    assert not np.isin(first["0.weights"], [build(seed=4)["0.weights"], first["1.weights"]]).any()


@pytest.mark.parametrize("shape", [(), (1,), (7, 3), (5, 3, 19), (1_000_003,)])
def test_mse_matches_torch(shape, dtype):
    y, target = normal(*shape, dtype=dtype), normal(*shape, seed=1, dtype=dtype)
    leaf = tensor(y).requires_grad_()
    expected = torch.nn.functional.mse_loss(leaf, tensor(target))
    expected.backward()
    loss, gradient = hd.losses.mse(y, target)
    assert type(loss) is float and gradient.dtype == dtype
    assert_close(loss, expected.item(), dtype)
    assert_close(gradient, leaf.grad.numpy(), dtype)


ADAM_SETTINGS = {
    "default": {},
    "tuned": {"lr": 0.01, "betas": (0.5, 0.9), "eps": 1e-3},
    "no_momentum": {"betas": (0.0, 0.0), "eps": 1e-3},
    "decay": {"lr": 0.01, "weight_decay": 0.3},
    "clip_norm": {"clip_norm": 0.2, "eps": 1e-3},
    "clip_value": {"clip_value": 0.005},
    "everything": {"lr": 0.01, "weight_decay": 0.1, "clip_norm": 0.2, "clip_value": 0.01},
}


@pytest.mark.parametrize("settings", ADAM_SETTINGS.values(), ids=ADAM_SETTINGS)
@pytest.mark.parametrize("name", ["standardize_inside", "gru_stacked"])
def test_a_run_of_adam_steps_matches_torch(name, settings, dtype):
    case = CASES[name]
    model = case.build(dtype)
    optimizer, reference = hd.optim.Adam(model, **settings), Reference(model)
    shared = {key: value for key, value in settings.items() if not key.startswith("clip")}
    torch_optimizer = torch.optim.AdamW(reference.parameters.values(), **{"weight_decay": 0} | shared)
    for step in range(12):
        if step == 7:
            optimizer.lr /= 3
            torch_optimizer.param_groups[0]["lr"] /= 3
        x, target = case.inputs(model, step), normal(*case.leading, *model.output_shape, seed=step)
        model.zero_gradient()
        model.backward(hd.losses.mse(model.forward(x), target)[1])
        gradients = copies(model.gradients)
        optimizer.step()
        assert_all_same(model.gradients, gradients)

        torch_optimizer.zero_grad()
        reference(x)
        torch.nn.functional.mse_loss(reference.y, tensor(target)).backward()
        trained = [p for p in reference.parameters.values() if p.grad is not None]
        # Not clip_grad_norm_, which adds 1e-6 to the norm.
        norm = torch.nn.utils.get_total_norm([p.grad for p in trained]).item()
        for p in trained:
            p.grad *= min(1, settings.get("clip_norm", np.inf) / norm)
        torch.nn.utils.clip_grad_value_(trained, settings.get("clip_value", np.inf))
        torch_optimizer.step()
    assert_all_close(model.parameters, reference.state_dict(), dtype)


def test_eps_sqrt_is_a_floor_under_the_second_moment(dtype):
    model, g = hd.Model(nn.Dense(19), (1,), dtype=dtype), np.geomspace(1e-6, 1, 19)
    model.parameters["biases"], model.gradients["biases"] = 0, g
    hd.optim.Adam(model, lr=1, eps=1e-7, eps_sqrt=1e-7).step()
    assert_close(model.parameters["biases"], -g / (np.sqrt(np.maximum(g**2, 1e-7)) + 1e-7), dtype)


def test_clip_norm_tames_a_gradient_whose_square_overflows_float32():
    model = hd.Model(nn.Dense(64), (1,))
    model.parameters["biases"], model.gradients["biases"] = 0, 1e30
    hd.optim.Adam(model, lr=0.5, clip_norm=8).step()
    assert_close(model.parameters["biases"], np.full(64, -0.5), "float32")


@pytest.mark.parametrize("rho", [0, 0.3, 0.995, 1])
@pytest.mark.parametrize("source_dtype", ["float32", "float64"])
def test_polyak_update(rho, source_dtype, dtype):
    case = CASES["actor"]
    target, source = case.build(dtype, capability="forward"), hd.Model(case.layers, (5,), dtype=source_dtype)
    old, new = target.state_dict(), source.state_dict()
    target.polyak_update(source, rho)
    expected = {name: rho * old[name].astype(float) + (1 - rho) * new[name].astype(float) for name in old}
    assert_all_close(target.parameters, expected, dtype)
    assert_all_same(source.parameters, new)
    x = case.inputs(target)
    assert_close(target(x), Reference(target)(x), dtype)


def test_polyak_update_from_itself_changes_nothing(dtype):
    model = CASES["policy"].build(dtype)
    before = model.state_dict()
    model.polyak_update(model, 0.3)
    assert_all_close(model.parameters, before, dtype)
