"""SGD, RLtools' Adam, freezing, decay, and resuming a run."""

import copy
import io

import numpy as np
import pytest
import safetensors.numpy
import torch
from reference import Reference, tensor
from support import assert_all_close, assert_all_same, assert_refused, assert_same, normal

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone.selectors import Any, Category, Not, Only

LAYERS = nn.Sequential(nn.Standardize(), nn.Tagged(nn.Dense(19), "body"), nn.LayerNorm(), nn.MLP(3, (7, 5)))
KINDS = {
    "adam": (hd.optim.Adam, torch.optim.AdamW, {}),
    "sgd": (hd.optim.SGD, torch.optim.SGD, {}),
    "momentum": (hd.optim.SGD, torch.optim.SGD, {"momentum": 0.9}),
    "nesterov": (hd.optim.SGD, torch.optim.SGD, {"momentum": 0.8, "nesterov": True}),
}


def set_gradients(model, seed, size=1):
    """Give each trainable parameter a random gradient, and return them."""
    gradients = {}
    for i, name in enumerate(model.select(Not(Category("constant")))):
        gradients[name] = size * normal(*model.parameters[name].shape, seed=100 * seed + i)
        model.gradients[name] = gradients[name]
    return gradients


def moments(optimizer, folder):
    optimizer.save(folder / "moments")
    return safetensors.numpy.load_file(folder / "moments")


@pytest.mark.parametrize("decay", [None, Category("weights"), Not(Only("body")), Any()], ids=repr)
@pytest.mark.parametrize("clip_norm", [None, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_steps_with_freezing_thawing_and_chosen_decay_match_torch(kind, clip_norm, decay, dtype):
    ours, theirs, settings = KINDS[kind]
    model = hd.Model(LAYERS, (4,), dtype=dtype)
    reference, decayed = Reference(model), model.parameters if decay is None else model.select(decay)
    frozen = Not(Only("body"))
    optimizer = ours(
        model, 0.02, weight_decay=0.3, decay=decay, update=frozen, clip_norm=clip_norm, **settings
    )
    groups = [
        {"params": [p], "weight_decay": 0.3 * (name in decayed)} for name, p in reference.parameters.items()
    ]
    torch_optimizer = theirs(groups, 0.02, **settings)
    for step in range(12):
        if step in (3, 6, 9):
            optimizer.update = {3: None, 6: Only("body"), 9: Category("biases")}[step]
        updated = model.parameters if optimizer.update is None else model.select(optimizer.update)
        gradients = {name: tensor(g) for name, g in set_gradients(model, step).items() if name in updated}
        scale = min(1, (clip_norm or np.inf) / torch.nn.utils.get_total_norm(gradients.values()).item())
        for name, p in reference.parameters.items():
            p.grad = scale * gradients[name] if name in gradients else None
        optimizer.step()
        torch_optimizer.step()
    assert_all_close(model.parameters, reference.state_dict(), dtype)


@pytest.mark.parametrize("kind", ["adam", "nesterov"])
def test_frozen_values_and_moments_stay_put(kind, dtype, tmp_path):
    model = hd.Model(LAYERS, (4,), dtype=dtype)
    optimizer = KINDS[kind][0](model, 0.1, weight_decay=0.1, **KINDS[kind][2])
    set_gradients(model, 0)
    optimizer.step()
    before = model.state_dict() | moments(optimizer, tmp_path)
    optimizer.update = Not(Only("body"))
    set_gradients(model, 1)
    model.gradients["1.biases"] = np.nan  # Not read, so no reason to refuse the step.
    optimizer.step()
    for name, value in (model.state_dict() | moments(optimizer, tmp_path)).items():
        assert (value == before[name]).all() == name.split("/")[-1].startswith(("0.", "1.")), name


@pytest.mark.parametrize("size", [1, 1e-4], ids=["large", "under_the_floor"])
def test_the_rltools_preset_follows_its_formulas(size, dtype):
    model, decays = hd.Model(LAYERS, (4,), dtype=dtype), {"3.0.weights": 0.02, "3.2.weights": 0.06}
    optimizer = hd.optim.Adam.rltools(
        model,
        0.01,
        bias_lr_factor=3,
        weight_decay=0.1,
        weight_decay_input=0.02,
        weight_decay_output=0.06,
        clip_value=1.5,
    )
    theta = {name: view.astype(float) for name, view in model.parameters.items()}
    m, v = dict.fromkeys(theta, 0), dict.fromkeys(theta, 0)
    for t in range(1, 9):
        for name, gradient in set_gradients(model, t, size).items():
            g, is_weight = gradient.astype(float).clip(-1.5, 1.5), name.endswith(("weights", "gamma"))
            m[name], v[name] = 0.9 * m[name] + 0.1 * g, 0.999 * v[name] + 0.001 * g**2
            step = m[name] / (1 - 0.9**t) / (np.sqrt(np.maximum(v[name] / (1 - 0.999**t), 1e-7)) + 1e-7)
            theta[name] -= 0.01 * step + decays.get(name, 0.1) / 2 * theta[name] if is_weight else 0.03 * step
        optimizer.step()
    assert_all_close(model.parameters, theta, dtype)


AGENT = nn.Sequential(
    nn.Standardize(),
    nn.Tagged(nn.Conv2d(5, 3, activation="relu", normalization="batch"), "body"),
    nn.Flatten(),
    nn.LSTM(6, learn_initial_state=True),
    nn.TD3Sampling(),
    nn.SampleAndSquash(),
)


def run(model, optimizer, steps):
    outputs = []
    for step in steps:
        x = 3 + 2 * normal(4, 3, 5, 4, 2, seed=step)
        if step == 2:
            optimizer.lr /= 3
        optimizer.update = Not(Only("body")) if step in (1, 2) else None
        model.update_statistics(x)
        outputs += [model(x, mode="rollout"), model.forward(x)]
        model.zero_gradient()
        model.backward(outputs[-1], d_log_prob=np.full((4, 3), 0.1))
        optimizer.step()
    return np.stack(outputs)


@pytest.mark.parametrize("kind", KINDS)
def test_a_resumed_run_continues_bit_for_bit(kind, dtype, tmp_path):
    def optimizer_of(model):
        return KINDS[kind][0](model, 0.01, weight_decay=0.01, **KINDS[kind][2])

    model = hd.Model(AGENT, (5, 4, 2), dtype=dtype)
    optimizer = optimizer_of(model)
    run(model, optimizer, range(4))
    model.save(tmp_path / "model")
    optimizer.save(tmp_path / "optimizer")
    resumed = hd.load(tmp_path / "model")
    resumed_optimizer = optimizer_of(resumed)
    resumed_optimizer.load(tmp_path / "optimizer")
    assert resumed_optimizer.lr == 0.01 / 3
    assert_same(run(resumed, resumed_optimizer, range(4, 8)), run(model, optimizer, range(4, 8)))
    assert_all_same(resumed.parameters, model.parameters)
    assert_all_same(moments(resumed_optimizer, tmp_path), moments(optimizer, tmp_path))


def stepped(kind="adam", width=4, layers=LAYERS, lr=0.1):
    model = hd.Model(layers, (width,))
    optimizer = KINDS[kind][0](model, lr, **KINDS[kind][2])
    set_gradients(model, int(10 * lr))
    optimizer.step()
    return model, optimizer


def edited(edit):
    def write(path):
        stepped(lr=0.5)[1].save(path)
        path.write_bytes(edit(path.read_bytes()))

    return write


BAD_FILES = {
    "empty": ("adam", edited(lambda data: b"")),
    "truncated": ("adam", edited(lambda data: data[:-1])),
    "flipped_bit": ("adam", edited(lambda data: data[:-4] + bytes([data[-4] ^ 1]) + data[-3:])),
    "changed_lr": ("adam", edited(lambda data: data.replace(b'"0.5"', b'"0.6"'))),
    "changed_steps": ("adam", edited(lambda data: data.replace(b'biases\\":1', b'biases\\":2'))),
    "missing": ("adam", lambda path: None),
    "a_model": ("adam", lambda path: stepped()[0].save(path)),
    "other_kind": ("adam", lambda path: stepped("momentum", lr=0.5)[1].save(path)),
    "other_shape": ("adam", lambda path: stepped(width=5, lr=0.5)[1].save(path)),
    "other_layers": ("adam", lambda path: stepped(layers=nn.Dense(3), lr=0.5)[1].save(path)),
    "no_momentum": ("momentum", lambda path: stepped("sgd", lr=0.5)[1].save(path)),
    "other_layers_without_moments": (
        "sgd",
        lambda path: stepped("sgd", layers=nn.Dense(3), lr=0.5)[1].save(path),
    ),
}


@pytest.mark.parametrize(("kind", "write"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_optimizer_file_changes_nothing(kind, write, tmp_path):
    model, optimizer = stepped(kind)
    untouched, untouched_optimizer = copy.deepcopy((model, optimizer))
    write(tmp_path / "bad.file")
    assert_refused(lambda: optimizer.load(tmp_path / "bad.file"), hd.FileError, ["bad.file"])
    optimizer.step()
    untouched_optimizer.step()
    assert_all_same(model.parameters, untouched.parameters)


def test_an_optimizers_file_is_not_taken_for_a_model(tmp_path):
    stepped()[1].save(tmp_path / "state")
    assert_refused(lambda: hd.load(tmp_path / "state"), hd.FileError, ["optimizer"])


@pytest.mark.parametrize(
    "settings", [{"nesterov": True}, {"momentum": 1}, {"momentum": -0.1}, {"lr": -1}], ids=str
)
def test_bad_sgd_settings_are_refused(settings):
    assert_refused(lambda: hd.optim.SGD(hd.Model(LAYERS, (4,)), **settings), hd.ArgumentError, settings)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_a_narrow_numpy_learning_rate_gives_no_warning(kind):
    optimizer = hd.optim.Adam(hd.Model(nn.Dense(1), (1,)), lr=kind(0.25))
    assert optimizer.lr == 0.25


@pytest.mark.parametrize("make", [hd.optim.Adam, hd.optim.SGD])
def test_a_rate_of_zero_is_not_taken_for_the_default(make):
    assert make(hd.Model(nn.Dense(1), (1,)), lr=0).lr == 0


def test_a_file_is_refused_unless_the_same_parameters_are_frozen(tmp_path):
    model, weights = hd.Model(nn.Dense(2), (1,)), hd.selectors.Category("weights")
    partial, whole = hd.optim.Adam(model, 0.5, update=weights), hd.optim.Adam(model, 0.25)
    partial.save(tmp_path / "partial")
    whole.save(tmp_path / "whole")
    assert_refused(lambda: whole.load(tmp_path / "partial"), hd.FileError, ['"biases" frozen', "update"])
    assert_refused(lambda: partial.load(tmp_path / "whole"), hd.FileError, ['"biases" updated', "update"])
    assert (partial.lr, whole.lr) == (0.5, 0.25)
    whole.update = weights
    whole.load(tmp_path / "partial")
    assert whole.lr == 0.5


def test_a_file_far_larger_than_its_tensors_reaches_a_stream_whole(tmp_path):
    optimizer, stream = hd.optim.Adam(hd.Model(nn.MLP(1, [1] * 1500), (1,))), io.BytesIO()
    optimizer.save(stream)
    optimizer.save(tmp_path / "file")
    assert stream.tell() > 400_000 and stream.getvalue() == (tmp_path / "file").read_bytes()
