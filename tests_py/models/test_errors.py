"""A refused call raises the right error, names the cause, and leaves everything as it was."""

import dataclasses
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from cases import CASES, STACKED
from support import assert_all_same, assert_refused, copies, normal

import hyperdrone as hd
from hyperdrone import nn

LAYERS = nn.Sequential(nn.Standardize(), STACKED, nn.SampleAndSquash())
X, DY = normal(4, 3, 5), normal(4, 3, 2)


def in_the_middle_of_training():
    model = hd.Model(LAYERS, (5,))
    s = SimpleNamespace(model=model, state=model.initial_state(3), optimizer=hd.optim.Adam(model))
    model.backward(model.forward(X, state=s.state))
    s.optimizer.step()
    model.forward(X + 1, state=s.state)
    return s


def what_follows(s):
    """Everything that depends on the pending forward, the state, the noise and the moments."""
    found = {"log_prob": s.model.log_prob(), "dx": s.model.backward_full(DY)}
    found |= {f"gradient of {name}": value for name, value in copies(s.model.gradients).items()}
    s.optimizer.step()
    return found | {"y": s.model.forward(X, state=s.state)} | s.model.state_dict()


def zeros(*shape):
    return np.zeros(shape, np.float32)


def altered(model, **changes):
    values = {name: value + 1 for name, value in model.parameters.items()} | changes
    return {name: value for name, value in values.items() if value is not None}


def in_place(model):
    x = X.copy()
    model.forward(x, out=x.ravel()[: DY.size].reshape(DY.shape))


LAST = "1.3.biases_hidden"
SHAPE, ARGUMENT = hd.ShapeError, hd.ArgumentError
REFUSED_CALLS = {
    "evaluate_width": (lambda s: s.model(zeros(4, 3, 6)), SHAPE, "standardize", "5]", "[4, 3, 6]"),
    "forward_width": (lambda s: s.model.forward(zeros(9, 3, 6), state=s.state), SHAPE, "[9, 3, 6]"),
    "step_width": (lambda s: s.model.evaluate_step(zeros(3, 6), s.state), SHAPE, "[batch, 5]", "[3, 6]"),
    "scalar": (lambda s: s.model(1.0), SHAPE, "[time, batch, 5]"),
    "no_time_axis": (lambda s: s.model.forward(X[0]), SHAPE, "time", "evaluate_step"),
    "sequence_as_a_step": (lambda s: s.model.evaluate_step(X, s.state), SHAPE, "3"),
    "state_batch": (lambda s: s.model.forward(zeros(4, 2, 5), state=s.state), SHAPE, "state", "3", "2"),
    "loose_evaluate": (lambda s: s.model(X, X), ARGUMENT, "tuple", "model((a, b))"),
    "loose_forward": (lambda s: s.model.forward(X, X), ARGUMENT, "tuple"),
    "loose_step": (lambda s: s.model.evaluate_step(X[0], X[0], s.state), ARGUMENT, "tuple"),
    "loose_statistics": (lambda s: s.model.update_statistics(X, X), ARGUMENT, "tuple"),
    "text": (lambda s: s.model.forward("x"), ARGUMENT, "input", "real numbers"),
    "none": (lambda s: s.model(None), ARGUMENT, "input"),
    "complex": (lambda s: s.model(X * 1j), ARGUMENT, "complex"),
    "ragged": (lambda s: s.model([[1], [1, 2]]), ARGUMENT, "input"),
    "masked_forward": (lambda s: s.model.forward(np.ma.masked_less(X, 0)), ARGUMENT, "masked"),
    "masked_evaluate": (lambda s: s.model(np.ma.masked_less(X, 0)), ARGUMENT, "masked"),
    "masked_step": (lambda s: s.model.evaluate_step(np.ma.masked_less(X[0], 0), s.state), ARGUMENT, "masked"),
    "masked_rows": (lambda s: s.model([list(step) for step in np.ma.masked_less(X, 0)]), ARGUMENT, "masked"),
    "nan_reset": (lambda s: s.model.forward(X, reset=np.full((4, 3), np.nan)), ARGUMENT, "reset", "NaN"),
    "transposed_mask": (lambda s: s.model.forward(X, reset=zeros(3, 4)), SHAPE, "reset", "[4, 3]", "[3, 4]"),
    "state_mask": (lambda s: s.state.reset([1, 1]), SHAPE, "reset", "[3]", "[2]"),
    "mode": (lambda s: s.model.forward(X, mode="train"), ARGUMENT, "mode", "train"),
    "noise_shape": (lambda s: s.model.forward(X, noise=DY[0], state=s.state), SHAPE, "noise", "[4, 3, 2]"),
    "unused_noise": (lambda s: s.model(X, noise=DY, mode="evaluation"), ARGUMENT, "noise", "evaluation"),
    "out_shape": (lambda s: s.model.evaluate_step(X[0], s.state, out=zeros(2, 3)), SHAPE, "[3, 2]", "[2, 3]"),
    "out_dtype": (lambda s: s.model(X, out=np.zeros(DY.shape)), ARGUMENT, "out", "float64"),
    "out_strided": (lambda s: s.model(X, out=zeros(4, 3, 4)[..., ::2]), ARGUMENT, "contiguous"),
    "out_read_only": (lambda s: s.model(X, out=np.broadcast_to(DY, DY.shape)), ARGUMENT, "writable"),
    "out_in_the_input": (lambda s: in_place(s.model), ARGUMENT, "shares memory"),
    "no_state": (lambda s: s.model.evaluate_step(X[0], None), ARGUMENT, "initial_state"),
    "foreign_state": (lambda s: s.model.to().evaluate_step(X[0], s.state), ARGUMENT, "another model"),
    "foreign_start": (lambda s: s.model.forward(X, state=s.model.to().initial_state(3)), ARGUMENT, "another"),
    "negative_batch": (lambda s: s.model.initial_state(-1), SHAPE, "batch", "-1"),
    "pickled_state": (lambda s: pickle.dumps(s.state), ARGUMENT, "pickled"),
    "dy_shape": (lambda s: s.model.backward(zeros(3, 4, 2)), SHAPE, "dy", "[4, 3, 2]", "[3, 4, 2]"),
    "dy_broadcast": (lambda s: s.model.backward_full(1.0), SHAPE, "dy"),
    "d_log_prob_shape": (lambda s: s.model.backward(DY, d_log_prob=DY), SHAPE, "d_log_prob", "[4, 3]"),
    "unknown_name": (lambda s: s.model.parameters["weights"], ARGUMENT, "'weights'", LAST),
    "assigned_shape": (lambda s: s.model.parameters.__setitem__(LAST, [1]), SHAPE, LAST, "[12]", "[1]"),
    "load_missing": (lambda s: s.model.load_state_dict(altered(s.model, **{LAST: None})), SHAPE, LAST),
    "load_extra": (lambda s: s.model.load_state_dict(altered(s.model, extra=[1])), SHAPE, "extra"),
    "load_shape": (lambda s: s.model.load_state_dict(altered(s.model, **{LAST: [1]})), SHAPE, LAST, "[12]"),
    "copy_other": (lambda s: s.model.copy_from(hd.Model(LAYERS, (6,))), SHAPE, "0.mean", "[5]", "[6]"),
    "copy_nothing": (lambda s: s.model.copy_from(None), ARGUMENT, "Model"),
    "rho": (lambda s: s.model.polyak_update(hd.Model(LAYERS, (5,)), 1.5), ARGUMENT, "rho", "1.5"),
    "statistics_nan": (
        lambda s: s.model.update_statistics([0, 0, 0, np.nan, 0], prior_rows=0),
        hd.NotFiniteError,
        "3",
    ),
    "statistics_width": (lambda s: s.model.update_statistics(DY), SHAPE, "[4, 3, 2]"),
    "negative_lr": (lambda s: setattr(s.optimizer, "lr", -1), ARGUMENT, "lr", "-1"),
    "nan_lr": (lambda s: setattr(s.optimizer, "lr", np.nan), ARGUMENT, "lr", "nan"),
    "mse_broadcast": (lambda s: hd.losses.mse(zeros(3, 1), zeros(3)), SHAPE, "[3, 1]", "[3]"),
    "no_classes": (lambda s: hd.losses.cross_entropy(zeros(2, 0), [0, 0]), SHAPE, "one class", "[2, 0]"),
    "scalar_logits": (lambda s: hd.losses.cross_entropy(1.0, 0), SHAPE, "classes"),
    "threads": (lambda s: hd.set_num_threads(0), ARGUMENT, "threads", "0"),
}


@pytest.mark.parametrize("name", REFUSED_CALLS)
def test_a_refused_call_changes_nothing(name):
    call, kind, *words = REFUSED_CALLS[name]
    s = in_the_middle_of_training()
    assert_refused(lambda: call(s), kind, words)
    assert_all_same(what_follows(s), what_follows(in_the_middle_of_training()))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_gradient_that_is_not_finite_stops_the_step(value):
    s = in_the_middle_of_training()
    view = s.model.gradients[LAST]
    kept, view[-1] = view[-1], value
    assert_refused(s.optimizer.step, hd.NotFiniteError, [LAST])
    view[-1] = kept
    assert_all_same(what_follows(s), what_follows(in_the_middle_of_training()))


def test_a_gradient_too_large_to_square_stops_the_step():
    model = hd.Model(nn.Dense(2), (1,))
    model.gradients["biases"][0] = 1e25
    assert_refused(hd.optim.Adam(model).step, hd.NotFiniteError, ["too large"])
    assert_all_same(model.parameters, hd.Model(nn.Dense(2), (1,)).parameters)


@pytest.mark.parametrize("call", ["backward", "backward_input", "backward_full"])
def test_backward_needs_a_forward(call):
    model = hd.Model(LAYERS, (5,))
    model.evaluate(X)
    assert_refused(lambda: getattr(model, call)(DY), hd.CallOrderError, [call, "forward"])
    assert_refused(model.log_prob, hd.CallOrderError, ["log_prob", "forward"])
    assert not any(view.any() for view in model.gradients.values())


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.optimizer.step(),
        lambda s: s.model.load_state_dict(altered(s.model)),
        lambda s: s.model.copy_from(hd.Model(LAYERS, (5,))),
        lambda s: s.model.polyak_update(hd.Model(LAYERS, (5,)), 0.5),
        lambda s: s.model.update_statistics(X, prior_rows=5),
        lambda s: s.model.parameters.__setitem__(LAST, 3),
    ],
    ids=["step", "load_state_dict", "copy_from", "polyak_update", "update_statistics", "assignment"],
)
def test_backward_refuses_a_forward_made_with_older_parameters(change):
    s = in_the_middle_of_training()
    change(s)
    assert_refused(lambda: s.model.backward(DY), hd.CallOrderError, ["parameters have changed"])


GRADIENT_CALLS = {
    "backward": lambda model: model.backward(DY),
    "backward_full": lambda model: model.backward_full(DY),
    "zero_gradient": lambda model: model.zero_gradient(),
    "gradients": lambda model: model.gradients,
    "optimizer": hd.optim.Adam,
}
CALLS = GRADIENT_CALLS | {
    "forward": lambda model: model.forward(X),
    "backward_input": lambda model: model.backward_input(DY),
}


@pytest.mark.parametrize(
    ("capability", "name"),
    [*(("forward", name) for name in CALLS), *(("backward", n) for n in GRADIENT_CALLS)],
)
def test_a_call_beyond_the_capability(capability, name):
    model = hd.Model(LAYERS, (5,), capability=capability)
    assert_refused(lambda: CALLS[name](model), hd.CapabilityError, [name, f'built with "{capability}"'])


def test_calls_that_need_a_layer_which_the_model_lacks():
    model = CASES["gru"].build()
    y = model.forward(X)
    assert_refused(model.log_prob, ARGUMENT, ["SampleAndSquash"])
    assert_refused(lambda: model.backward(y, d_log_prob=zeros(4, 3)), ARGUMENT, ["SampleAndSquash"])
    assert_refused(lambda: model.forward(X, noise=y), ARGUMENT, ["noise", "sampling"])
    assert_refused(lambda: model.update_statistics(X), ARGUMENT, ["Standardize"])


def build(layers=LAYERS, shape=(5,), **settings):
    return hd.Model(layers, shape, **settings)


REFUSED_SETTINGS = {
    "no_units": (lambda: build(nn.Sequential(nn.Dense(2), nn.Dense(0))), ARGUMENT, "1", "dense", "units"),
    "fractional_units": (lambda: build(nn.Dense(2.5)), ARGUMENT, "units", "2.5"),
    "bool_units": (lambda: build(nn.GRU(True)), ARGUMENT, "units"),
    "huge_units": (lambda: build(nn.Dense(2**70)), ARGUMENT, "units"),
    "hidden_size": (lambda: build(nn.MLP(2, (4, -1))), ARGUMENT, "-1"),
    "hidden_number": (lambda: build(nn.MLP(2, 4)), ARGUMENT, "hidden"),
    "activation": (lambda: build(nn.Dense(2, "swish")), ARGUMENT, "swish", "silu"),
    "init": (lambda: build(nn.Dense(2, init="xavier")), ARGUMENT, "xavier", "orthogonal"),
    "gain": (lambda: nn.Dense(2, gain=0), ARGUMENT, "gain"),
    "clip": (lambda: nn.Standardize(clip=0), ARGUMENT, "clip"),
    "auto_reset": (lambda: build(nn.GRU(2, auto_reset_after=-1)), ARGUMENT, "auto_reset_after"),
    "flag": (lambda: build(nn.GRU(2, fast_tanh="no")), ARGUMENT, "fast_tanh"),
    "two_variants": (
        lambda: build(nn.GRU(2, fast_tanh=True, reset_before_linear=True)),
        ARGUMENT,
        "fast_tanh",
        "reset_before_linear",
    ),
    "class_for_a_layer": (lambda: nn.Sequential(nn.SampleAndSquash), ARGUMENT, "expected a layer"),
    "own_layer": (lambda: build(type("Net", (nn.Layer,), {})()), ARGUMENT, "from hyperdrone.nn", "Net"),
    "list_for_a_layer": (lambda: build([nn.Dense(1)]), ARGUMENT, "expected a layer"),
    "empty_sequential": (lambda: build(nn.Sequential()), ARGUMENT, "sequential"),
    "odd_squash": (lambda: build(nn.SampleAndSquash()), SHAPE, "even", "5"),
    "gru_on_a_matrix": (lambda: build(nn.GRU(2), (2, 4)), SHAPE, "gru", "[2, 4]"),
    "zero_size": (lambda: build(shape=(0,)), SHAPE, "[0]"),
    "fractional_size": (lambda: build(shape=(2.5,)), ARGUMENT, "input_shape"),
    "two_inputs": (lambda: build(nn.Dense(1), [(2,), (3,)]), SHAPE, "dense", "2"),
    "dtype": (lambda: build(dtype="float16"), ARGUMENT, "float16"),
    "device": (lambda: build(device="abacus"), hd.DeviceError, "abacus", "cpu"),
    "capability": (lambda: build(capability="all"), ARGUMENT, "all", "gradient"),
    "seed": (lambda: build(seed=-1), ARGUMENT, "seed"),
    "bare_state": (hd.State, ARGUMENT, "initial_state"),
    "bare_optimizer": (hd.optim.Optimizer, ARGUMENT, "Adam"),
    "nesterov": (lambda: hd.optim.SGD(build(), momentum=0.5, nesterov="no"), ARGUMENT, "nesterov"),
    "beta": (lambda: hd.optim.Adam(build(), betas=(0.9, 1)), ARGUMENT, "beta2"),
    "eps": (lambda: hd.optim.Adam(build(), eps=0), ARGUMENT, "eps"),
    "decay": (lambda: hd.optim.Adam(build(), weight_decay=-1), ARGUMENT, "weight_decay"),
    "clip_norm": (lambda: hd.optim.Adam(build(), clip_norm=0), ARGUMENT, "clip_norm"),
    "parameters_for_a_model": (lambda: hd.optim.Adam(build().parameters), ARGUMENT, "Model"),
}


@pytest.mark.parametrize("name", REFUSED_SETTINGS)
def test_a_bad_description_or_setting(name):
    call, kind, *words = REFUSED_SETTINGS[name]
    assert_refused(call, kind, words)


def test_a_result_too_large_to_allocate():
    with pytest.raises(MemoryError) as caught:
        build(nn.Dense(1000), (1,))(np.broadcast_to(np.float32(0), (2**55, 1)))
    assert isinstance(caught.value, hd.Error)


def test_descriptions_are_immutable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        nn.Dense(2).units = 3
    with pytest.raises(dataclasses.FrozenInstanceError):
        nn.Dense(2).unit = 3
    with pytest.raises(dataclasses.FrozenInstanceError):
        del nn.Dense(2).units
    assert len({nn.Dense(2), nn.Dense(2), nn.Dense(3), nn.GRU(2), nn.Flatten(), nn.Add()}) == 5
