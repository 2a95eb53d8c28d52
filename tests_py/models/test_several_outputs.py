"""A model with several outputs gives and takes tuples, and matches PyTorch."""

import copy

import numpy as np
import pytest
import torch
from reference import Scope, apply, tensor
from support import assert_all_close, assert_close, assert_refused, assert_same, normal

import hyperdrone as hd
from hyperdrone import nn

ACTOR_CRITIC = nn.Sequential(nn.Dense(6, "tanh"), nn.Parallel(nn.MLP(2, (4,)), nn.Dense(1), separate=True))


def networks(random):
    a, b, c = random.integers(1, 7, 3)
    image = nn.Sequential(nn.Dense(4 * a), nn.Unflatten((2, 2, a)), nn.Conv2d(b, 1, activation="silu"))
    return {
        "heads": ACTOR_CRITIC,
        "ranks": nn.Parallel(
            image, nn.Tagged(nn.Parallel(nn.Dense(c), nn.LayerNorm(), separate=True), "t"), separate=True
        ),
        # An input, a value that a later layer reads, and the same value twice.
        "repeats": nn.Graph(nn.Dense(a, "tanh"), nn.Dense(b), inputs=[[0], [1]], outputs=[2, 0, 1, 1]),
        "recurrent": nn.Sequential(
            nn.GRU(a), nn.Parallel(nn.LSTM(b), nn.Activation("identity"), separate=True)
        ),
    }


def check_against_pytorch(name, seed, dtype, device="cpu"):
    random = np.random.default_rng(seed)
    layers, leading, n = networks(random)[name], tuple(random.integers(1, 5, 2)), random.integers(2, 6)
    model, x = hd.Model(layers, (n,), dtype=dtype, seed=seed, device=device), normal(*leading, n, dtype=dtype)
    leaves = {name: tensor(view).requires_grad_() for name, view in model.state_dict().items()}
    given = tensor(x).requires_grad_()
    expected = apply(layers, given, Scope(leaves, {}, None, None, False, 2))
    assert model.output_shapes == tuple(y.shape[2:] for y in expected)
    for results in (model(x), model.forward(x), model.output()):
        assert type(results) is tuple
        for ours, theirs in zip(results, expected, strict=True):
            assert_close(ours, theirs.detach(), dtype)
    dy = [normal(*y.shape, seed=i, dtype=dtype) for i, y in enumerate(expected)]
    if seed % 2:
        dy[seed % len(dy)] = None
    loss = sum((y * tensor(d)).sum() for y, d in zip(expected, dy, strict=True) if d is not None)
    dx, *gradients = torch.autograd.grad(loss, [given, *leaves.values()], materialize_grads=True)
    assert_close(model.backward_full(tuple(dy)), dx, dtype)
    assert_all_close(model.gradients, dict(zip(leaves, gradients, strict=True)), dtype)


@pytest.mark.parametrize("name", networks(np.random.default_rng()))
@pytest.mark.parametrize("seed", range(4))
def test_passes_match_pytorch(name, seed):
    check_against_pytorch(name, seed, "float64")


def test_steps_chunks_and_out_give_the_same():
    model = hd.Model(nn.Sequential(nn.Dense(900, "tanh"), nn.GRU(3), ACTOR_CRITIC), (2,), dtype="float64")
    x, state = normal(900, 3, 2), model.initial_state(3)
    whole, out = copy.deepcopy(model).forward(x), (np.empty((900, 3, 2)), np.empty((900, 3, 1)))
    assert model(x, out=out) is out
    steps = [model.evaluate_step(step, state) for step in x]
    for i in range(2):
        assert_close(out[i], whole[i], "float64")
        assert_close([step[i] for step in steps], whole[i], "float64")


def test_select_drops_what_only_the_other_outputs_need():
    both, x = hd.Model(ACTOR_CRITIC, (3,)), normal(5, 3)
    for i, names in enumerate([["1.0.0", "1.0.1"], ["1.1"]]):
        one = hd.Model(nn.Select(ACTOR_CRITIC, [i]), (3,))
        assert sorted({name.rpartition(".")[0] for name in one.parameters}) == ["0", *names]
        one.load_state_dict({name: both.parameters[name] for name in one.parameters})
        assert_same(one(x), both(x)[i])
    only_input = nn.Select(nn.Graph(nn.GRU(2), inputs=[[0]], outputs=[1, 0]), [1])
    assert not hd.Model(only_input, (3,)).recurrent
    assert_same(hd.Model(only_input, (3,))(x), x)


def test_misuse_is_refused():
    model, x, shared = hd.Model(ACTOR_CRITIC, (3,)), normal(5, 3), np.empty(10, np.float32)
    y = model.forward(x)
    for call, kind, words in [
        (lambda: model.backward(y[0]), hd.ShapeError, ["dy", "2 outputs"]),
        (lambda: model.backward(y[::-1]), hd.ShapeError, ["output 0", "[5, 2]"]),
        (lambda: model(x, out=y[0]), hd.ShapeError, ["out", "2 outputs"]),
        (lambda: model(x, out=(shared.reshape(5, 2), shared[:5, None])), hd.ArgumentError, ["shares memory"]),
        (lambda: hd.Model(nn.Residual(ACTOR_CRITIC), (3,)), hd.ShapeError, ["one output", "got 2"]),
        (lambda: hd.Model(nn.Select(ACTOR_CRITIC, [2]), (3,)), hd.ArgumentError, ["outputs", "0 to 1"]),
        (lambda: hd.Model(nn.Select(ACTOR_CRITIC, [0] * 33), (3,)), hd.ShapeError, ["32 outputs"]),
    ]:
        assert_refused(call, kind, words)
    assert model.gradient_norm() == 0


def test_an_output_without_a_gradient_is_not_gone_through():
    model = hd.Model(nn.Parallel(nn.Dense(1), nn.Sqrt(), separate=True), (3,))
    model.forward([[1.5, 0, 0.3]])
    assert_same(model.backward_full((np.ones((1, 1)), None)), model.parameters["0.weights"].copy())


def test_log_prob_has_a_gradient_where_the_action_has_none():
    actor = nn.Sequential(nn.Dense(2), nn.SampleAndSquash())
    model, x = hd.Model(nn.Parallel(actor, nn.Dense(1), separate=True), (3,)), normal(4, 3)
    action, value = model.forward(x)
    dx = [model.backward_input((d, value), d_log_prob=np.ones(4)) for d in (None, 0 * action)]
    assert_same(*dx)
