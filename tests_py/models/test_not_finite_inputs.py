"""NaN and infinity show in a call's output, and stay out of what lasts beyond it."""

import io

import numpy as np
import pytest
from support import assert_all_same, assert_close, assert_refused, assert_same, copies, normal

import hyperdrone as hd
from hyperdrone import nn

CELLS = {
    "gru": nn.Sequential(nn.Dense(4, "relu"), nn.GRU(5), nn.Dense(2)),
    "lstm": nn.Sequential(nn.LSTM(17), nn.GRU(2)),
    "reset_before": nn.GRU(5, reset_before_linear=True),
    "stack": nn.Sequential(nn.LSTM(4), nn.GRU(3, auto_reset_after=3)),
}
cells = pytest.mark.parametrize("layers", CELLS.values(), ids=CELLS)


def final_output(model, steps):
    """Run one row alone through the given steps."""
    return model(np.array(steps)[:, None])[-1, 0]


@cells
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_row_skips_a_bad_step_and_the_others_go_on(layers, batch, value, dtype):
    model, x = hd.Model(layers, (3,), dtype=dtype), normal(5, batch, 3, dtype=dtype)
    x[2, 0, 1] = value
    state = model.initial_state(batch)
    y = [model.evaluate_step(step, state) for step in x]
    assert np.isnan(y[2][0]).all()
    assert_close(y[-1][0], final_output(model, x[[0, 1, 3, 4], 0]), dtype)
    assert_close(np.array(y)[:, 1:], model(x)[:, 1:], dtype)


@cells
@pytest.mark.parametrize("call", ["evaluate", "forward"])
def test_a_sequence_leaves_the_state_that_its_steps_would(layers, call):
    model, x = hd.Model(layers, (3,), dtype="float64"), normal(6, 4, 3, dtype="float64")
    x[1, 0], x[4, 1], x[2, 2] = np.nan, [np.inf, 0, 0], np.nan
    reset = np.zeros((5, 4), bool)
    reset[2, 2] = True
    state = model.initial_state(4)
    assert np.isnan(getattr(model, call)(x[:5], state=state, reset=reset)[1, 0]).all()
    kept = [[0, 2, 3, 4, 5], [0, 1, 2, 3, 5], [3, 4, 5], range(6)]
    expected = [final_output(model, x[steps, row]) for row, steps in enumerate(kept)]
    assert_close(model.evaluate_step(x[5], state), expected, "float64")


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_bad_feature_keeps_its_running_statistics(value):
    model, clean = (hd.Model(nn.BatchNorm(), (3,)) for _ in range(2))
    before, x = copies(model.parameters), normal(8, 3)
    clean.forward(x)
    x[5, 1] = value
    model.forward(x)
    for name in ("running_mean", "running_var"):
        assert_same(model.parameters[name], np.where([1, 0, 1], clean.parameters[name], before[name]))


def test_a_bad_image_keeps_a_convolutions_running_statistics():
    model = hd.Model(nn.Conv2d(4, 3, normalization="batch"), (5, 5, 2))
    before, x = copies(model.parameters), normal(2, 5, 5, 2)
    x[0, 2, 2, 0] = np.nan
    assert np.isnan(model.forward(x)).any()
    assert_all_same(model.parameters, before)


def test_no_conversion_to_float32_overflows():
    wide, narrow = hd.Model(nn.Dense(2), (3,), dtype="float64"), hd.Model(nn.Dense(2), (3,))
    wide.parameters["biases"] = [0, 1e300]
    wide.gradients["biases"] = [0, 1e300]
    before, file = copies(narrow.parameters), io.BytesIO()
    wide.save(file)
    for call in (
        lambda: wide.to(dtype="float32"),
        lambda: narrow.copy_from(wide),
        lambda: narrow.polyak_update(wide, 0.5),
        lambda: narrow.add_gradient(wide),
        lambda: narrow.load_state_dict(wide.state_dict()),
        lambda: narrow.parameters.__setitem__("biases", [0, 1e300]),
        lambda: hd.load(io.BytesIO(file.getvalue()), dtype="float32"),
        lambda: narrow(np.full(3, 1e300)),
        lambda: hd.losses.mse(np.zeros(3, np.float32), np.full(3, 1e300)),
    ):
        assert_refused(call, hd.NotFiniteError, ["1e+300", "float32"])
    assert_all_same(narrow.parameters, before)
    assert narrow.gradient_norm() == 0


def test_rounding_noise_about_zero_is_not_scaled_up():
    model = hd.Model(nn.Standardize(), (2,))
    model.update_statistics(normal(100, 2) * [1e-9, 1e-4])
    np.testing.assert_allclose(model.parameters["precision"], [1, 1e4], rtol=0.2)
