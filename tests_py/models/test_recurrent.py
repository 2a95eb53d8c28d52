"""Reset masks and the state that a caller holds."""

import copy

import numpy as np
import pytest
import torch
from cases import CASES
from reference import Reference, tensor
from support import assert_all_close, assert_close, assert_same, normal

import hyperdrone as hd
from hyperdrone import nn

MASK_FORMS = {
    "uint8": lambda mask: mask.astype(np.uint8),
    "int64": lambda mask: mask * 256,
    "negative": lambda mask: mask * -1,
    "float32": lambda mask: mask.astype(np.float32),
    "fraction": lambda mask: mask * 0.25,
    "column": lambda mask: mask[..., None],
    "fortran": np.asfortranarray,
    "list": lambda mask: mask.tolist(),
    "torch": torch.from_numpy,
}


def test_gru_is_torchs_own_module(dtype):
    model, module = hd.Model(nn.GRU(11), (6,), dtype=dtype), torch.nn.GRU(6, 11).double()
    names = ("weights_input", "weights_hidden", "biases_input", "biases_hidden")
    pairs = dict(zip(names, module.parameters(), strict=True))
    for name, parameter in pairs.items():
        parameter.data = tensor(model.parameters[name])
    x, dy = normal(20, 3, 6), normal(20, 3, 11)
    y = module(tensor(x))[0]
    y.backward(tensor(dy))
    assert_close(model.forward(x), y.detach().numpy(), dtype)
    model.backward(dy)
    for name, parameter in pairs.items():
        assert_close(model.gradients[name], parameter.grad.numpy(), dtype, name)


@pytest.mark.parametrize("form", MASK_FORMS.values(), ids=MASK_FORMS)
def test_every_form_of_mask_means_the_same(form):
    case = CASES["gru_learned_resets"]
    model = case.build()
    (x,), dy, options, _ = case.data(model)
    mask = options["reset"]
    y, dx = model.forward(x, reset=mask), model.backward_input(dy)
    assert not np.array_equal(y, model(x))
    assert_same(model.forward(x, reset=form(mask)), y)
    assert_same(model.backward_input(dy), dx)
    assert_same(model(x, reset=form(mask)), model(x, reset=mask))
    state = model.initial_state(3)
    for t in range(len(x)):
        state.reset(form(mask[t]))
        assert_close(model.evaluate_step(x[t], state), y[t], "float32")


def test_no_gradient_and_no_nan_crosses_a_reset():
    model, x, mask = CASES["gru"].build(), normal(6, 2, 5), np.zeros((6, 2), bool)
    mask[3, 0] = True
    dy = np.zeros((6, 2, 7))
    dy[3:] = 1
    clean = model.forward(x, reset=mask)
    dx = model.backward_input(dy)
    assert not dx[:3, 0].any() and dx[:3, 1].all()
    x[1, 0] = np.nan
    y = model.forward(x, reset=mask)
    assert np.isnan(y[1:3, 0]).all()
    assert_same(y[3:], clean[3:])


@pytest.mark.parametrize(
    "name", ["gru", "gru_learned_resets", "gru_auto_reset", "gru_stacked", "lstm_auto_reset", "lstm_and_gru"]
)
def test_truncated_backpropagation_advances_the_state(name, dtype):
    case = CASES[name]
    model = case.build(dtype)
    reference, carried, state = Reference(model), {}, model.initial_state(3)
    # No gradient flows into a given state, not even a fresh one, so both take a step first.
    first = normal(1, 3, 5)
    assert_close(model.evaluate_step(first[0], state), reference(first, state=carried)[0], dtype)
    for steps in (4, 1, 7, 2):
        x, dy = normal(steps, 3, 5, seed=1), normal(steps, 3, *model.output_shape, seed=2)
        reset = normal(steps, 3, seed=3) > 0.7 if case.resets else None
        assert_close(
            model.forward(x, state=state, reset=reset), reference(x, state=carried, reset=reset), dtype
        )
        dx, gradients = reference.backward(dy)
        # The backward pass must not depend on what happens to the state meanwhile.
        assert_close(model(x, state=state), reference(x, state=carried), dtype)
        model.zero_gradient()
        assert_close(model.backward_full(dy), dx[0], dtype)
        assert_all_close(model.gradients, gradients, dtype)


def test_auto_reset_starts_afresh_after_the_limit():
    model, x = hd.Model(nn.GRU(4, auto_reset_after=3), (2,)), np.ones((1, 2))
    state = model.initial_state()
    y = [model.evaluate_step(x, state).tobytes() for _ in range(7)]
    assert len(set(y[:3])) == 3
    assert y[3:6] == y[:3] and y[6] == y[0]


@pytest.mark.parametrize("clone", [hd.State.copy, copy.copy, copy.deepcopy])
def test_a_copied_state_is_independent_and_keeps_its_step_count(clone):
    model, x = CASES["gru_stacked"].build(), normal(8, 2, 5)
    state = model.initial_state(2)
    model(x[:2], state=state)
    other = clone(state)
    assert_same(model(x[2:], state=state), model(x[2:], state=other))
    state.reset()
    assert_same(model(x, state=state), model(x))
    assert not np.array_equal(model(x, state=other), model(x))


def test_reset_takes_indices_only_as_rows():
    model, x = hd.Model(nn.GRU(3), (2,)), normal(4, 2)
    state = model.initial_state(4)
    first = model.evaluate_step(x, state)
    for indices in ([0, 1, 2, 3], [3, 1, 1, 2], [0, 2]):
        with pytest.raises(hd.Error, match="rows="):
            state.reset(indices)
    for wrong in ([4], [-1], [True, False], [0.0]):
        with pytest.raises(hd.ArgumentError, match="rows"):
            state.reset(rows=wrong)
    state.reset(rows=[])
    state.reset(rows=[0, 2])
    state.reset([0, 0, 0, 1])
    assert (model.evaluate_step(x, state) == first).all(1).tolist() == [True, False, True, True]
