"""Steps a model through a differentiable simulator and back, beside PyTorch's autograd."""

import pickle

import numpy as np
import pytest
import reference
import torch
from cases import CASES, as_tuple
from reference import Scope, apply, tensor
from support import assert_all_close, assert_all_same, assert_close, assert_refused, assert_same, normal

import hyperdrone as hd
from hyperdrone import nn


def networks(random):
    a, b, c = random.integers(2, 9, 3)
    shared = nn.Shared(nn.Dense(a, "silu"), "s")
    return {
        "mlp": nn.MLP(4, (a, b), "gelu"),
        "gru": nn.Sequential(nn.Dense(a, "tanh"), nn.GRU(b, learn_initial_state=True), nn.Dense(4)),
        "stack": nn.Sequential(
            nn.LSTM(a, learn_initial_state=True), nn.LayerNorm(), nn.GRU(4, auto_reset_after=3)
        ),
        "frozen": nn.Sequential(
            nn.Frozen(nn.GRU(a)), nn.Residual(nn.Dense(a)), nn.Frozen(nn.Dense(4), ["weights"])
        ),
        "shared": nn.Sequential(nn.Dense(a), shared, nn.Residual(shared), nn.Dense(4, "tanh")),
        "sampling": nn.Sequential(nn.GRU(c), nn.Dense(8), nn.SampleAndSquash()),
        "batch_norm": nn.Sequential(nn.Dense(c, "tanh"), nn.BatchNorm(eps=0.1), nn.Dense(4, "tanh")),
        "heads": nn.Sequential(nn.LSTM(b), nn.Parallel(nn.Dense(4, "tanh"), nn.Dense(1), separate=True)),
    }


@pytest.fixture
def attached(monkeypatch):
    """Make the reference keep the gradient of its state between calls."""
    monkeypatch.setattr(reference, "carried", lambda part: part)


def check_closed_loop(name, seed, batch, steps, dtype="float64", device="cpu"):
    """The simulator is x' = sin(x + y), and the loss is the mean of x², of log π and of any other output."""
    random = np.random.default_rng(seed)
    layers, share = networks(random)[name], 1 / (batch * steps)
    model = hd.Model(layers, (4,), dtype=dtype, seed=seed, device=device)
    resets = random.random((steps, batch)) < 0.1
    noises = normal(steps, batch, 4) if name == "sampling" else [None] * steps
    leaves = {key: tensor(view).requires_grad_() for key, view in model.state_dict().items()}
    xs, loss, state = [tensor(normal(batch, 4)).requires_grad_()], 0, {}
    for reset, noise in zip(resets, noises, strict=True):
        scope = Scope(leaves, state, reset[None], noise, True, 2)
        y, *others = as_tuple(apply(layers, xs[-1][None], scope))
        xs.append(torch.sin(xs[-1] + y[0]))
        terms = xs[-1].square(), *others, scope.extras.get("log_prob", torch.zeros(()))
        loss = loss + share * sum(term.sum() for term in terms)
    trained = {key: leaf for key, leaf in leaves.items() if "running" not in key}
    expected_dx, *gradients = torch.autograd.grad(loss, [xs[0], *trained.values()], materialize_grads=True)

    unroll = model.unroll()
    for _ in range(2):  # The second sequence starts afresh, in the same memory.
        model.zero_gradient()
        x, angles = normal(batch, 4).astype(dtype), []
        for t, (reset, noise) in enumerate(zip(resets, noises, strict=True)):
            y = as_tuple(unroll.forward(x, reset=reset if t % 2 or reset.any() else None, noise=noise))[0]
            angles.append(x + y)
            x[...] = np.sin(angles[-1])
        assert len(unroll) == steps
        assert_close(x, xs[-1].detach(), dtype)
        dx = 0
        for angle in reversed(angles):
            d = (dx + 2 * share * np.sin(angle)) * np.cos(angle)
            dy = (d, np.full((batch, 1), share)) if name == "heads" else d
            dx = d + unroll.backward(dy, d_log_prob=np.full(batch, share) if name == "sampling" else None)
        assert len(unroll) == 0
        assert_close(dx, expected_dx, dtype)
        assert_all_close(
            {key: model.gradients[key] for key in trained}, dict(zip(trained, gradients, strict=True)), dtype
        )


# One chunk, several with a short last one, and a chunk for each step.
@pytest.mark.parametrize(("batch", "steps"), [(3, 7), (150, 8), (300, 3)])
@pytest.mark.parametrize("name", networks(np.random.default_rng()))
def test_a_closed_loop_matches_pytorch(name, batch, steps, attached):
    check_closed_loop(name, batch, batch, steps)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if len(case.leading) == 2])
def test_every_layer_gives_the_gradients_of_a_whole_sequence(name):
    case = CASES[name]
    model, whole = case.build("float64"), case.build("float64")
    x, dy, options, _ = case.data(model)
    reset, unroll = options.get("reset"), model.unroll()
    y = [
        unroll.forward(
            tuple(part[t] for part in x), mode="evaluation", reset=None if reset is None else reset[t]
        )
        for t in range(len(dy))
    ]
    assert_close(y, whole.forward(x, mode="evaluation", reset=reset), "float64")
    dx = [as_tuple(unroll.backward(d)) for d in dy[::-1]][::-1]
    for i, expected in enumerate(as_tuple(whole.backward_full(dy))):
        assert_close([step[i] for step in dx], expected, "float64")
    assert_all_close(model.gradients, whole.gradients, "float64")


POLICY = nn.Sequential(nn.Dense(5, "tanh"), nn.GRU(4), nn.Dense(2))
X, DY = normal(6, 3, 2), normal(6, 3, 2, seed=1)


def policy(**settings):
    return hd.Model(POLICY, (2,), dtype="float64", **settings)


def stepped(model, x=X, state=None):
    unroll = model.unroll(state)
    for step in x:
        unroll.forward(step)
    return unroll


def test_a_state_goes_on_from_sequence_to_sequence():
    model, whole = policy(), policy()
    unroll, state = model.unroll(model.initial_state(3)), whole.initial_state(3)
    for _ in range(2):
        assert_close([unroll.forward(x) for x in X], whole.forward(X, state=state), "float64")
        assert_close([unroll.backward(d) for d in DY[::-1]][::-1], whole.backward_full(DY), "float64")
    assert_all_close(model.gradients, whole.gradients, "float64")


def test_finish_truncates_the_way_back():
    model, whole = policy(), policy()
    unroll, optimizer, state = stepped(model), hd.optim.SGD(model), whole.initial_state(3)
    assert [unroll.backward(d, inputs=[]) for d in DY[:3:-1]] == [None, None]
    for call in (optimizer.step, model.gradient_norm, lambda: model.clip_gradient_norm(1)):
        assert_refused(call, hd.CallOrderError, ["part of the way back"])
    assert_refused(hd.optim.SGD(pickle.loads(pickle.dumps(model))).step, hd.CallOrderError, ["incomplete"])
    unroll.finish()
    whole(X[:4], state=state), whole.forward(X[4:], state=state), whole.backward(DY[4:])
    assert_all_close(model.gradients, whole.gradients, "float64")
    optimizer.step()


def test_a_backward_model_gives_input_gradients_and_other_passes_may_come_between():
    model, whole = policy(capability="backward"), policy()
    first, second = stepped(model), stepped(model, 2 * X)
    whole.forward(X)
    for t, expected in reversed(list(enumerate(whole.backward_input(DY)))):
        second.backward(DY[t]), model.forward(X), model(X)
        dx = first.backward(DY[t], inputs=[0] if t % 2 == 0 else [])
        if t % 2 == 0:
            assert_close(dx, expected, "float64")


def test_log_prob_is_that_of_the_last_step_that_is_left():
    model = hd.Model(nn.SampleAndSquash(), (2,), dtype="float64")
    unroll = model.unroll()
    for x, noise in zip(X, DY[..., :1], strict=True):
        unroll.forward(x, noise=noise)
    model.forward(X, noise=DY[..., :1])
    for expected in model.log_prob()[::-1]:
        assert_same(unroll.log_prob(), expected)
        unroll.backward(DY[0, :, :1])


def test_refused_calls_leave_it_as_it_was():
    model, untouched = policy(), policy()
    unroll, other = stepped(model), stepped(untouched)
    assert_refused(lambda: unroll.forward(X[0, :2]), hd.ShapeError, ["earlier steps"])
    assert_refused(lambda: unroll.backward(DY[0, :2]), hd.ShapeError, ["dy"])
    for d in DY:
        assert_same(unroll.backward(d), other.backward(d))
        if len(unroll):
            assert_refused(lambda: unroll.forward(X[0]), hd.CallOrderError, ["way back", "finish"])
    assert_refused(lambda: unroll.backward(DY[0]), hd.CallOrderError, ["no step left"])
    assert_refused(lambda: unroll.forward(X[0, :0]), hd.ShapeError, ["one row"])
    assert_all_same(model.gradients, untouched.gradients)
    assert unroll.forward(X[0, :2]).shape == (2, 2)
    assert_refused(policy(capability="forward").unroll, hd.CapabilityError, ["unroll"])
    assert_refused(lambda: model.unroll(untouched.initial_state(3)), hd.ArgumentError, ["another model"])


def test_changes_behind_its_back_are_refused():
    model = policy()
    state = model.initial_state(3)
    unroll = stepped(model, state=state)
    state.reset(rows=[1])
    assert_refused(lambda: unroll.forward(X[0]), hd.CallOrderError, ["state", "reset"])
    unroll.backward(DY[0])
    model.zero_gradient()
    assert_refused(lambda: unroll.backward(DY[0]), hd.CallOrderError, ["cleared"])
    unroll.finish()
    assert model.gradient_norm() == 0
    for change in (hd.optim.SGD(model).step, lambda: model.parameters["2.biases"].fill(1)):
        unroll = stepped(model)
        change()
        assert_refused(lambda u=unroll: u.forward(X[0]), hd.CallOrderError, ["parameters have changed"])
        assert_refused(lambda u=unroll: u.backward(DY[0]), hd.CallOrderError, ["parameters have changed"])
