"""Files keep an optimizer's settings and a model's matmul. testdata/format-2 holds permanent ones."""

import io

import pytest
from format_1 import FOLDER, train
from support import assert_all_same, assert_refused, assert_same, normal

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone.optim import SGD, Adam
from hyperdrone.selectors import Category

X = normal(6, 3)
STORED = FOLDER.with_name("format-2")
TUNED = {
    "adam": lambda m: Adam(m, 0.1, betas=(0.5, 0.8), eps=0.01, weight_decay=0.3, decay=Category("weights")),
    "rltools": lambda m: Adam.rltools(m, 0.1, clip_norm=0.5),
    "sgd": lambda m: SGD(m, 0.1, momentum=0.7, nesterov=True, clip_value=0.2),
}


def saved(thing):
    thing.save(file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def started(kind):
    model = hd.Model(nn.MLP(2, (4,), "tanh"), (3,), matmul="bfloat16")
    optimizer = TUNED[kind](model)
    train(model, optimizer, X)
    return model, optimizer


@pytest.mark.parametrize("kind", TUNED)
@pytest.mark.parametrize("repeated", [False, True])
def test_a_run_resumes_bit_for_bit(kind, repeated):
    model, optimizer = started(kind)
    resumed = hd.load(saved(model))
    second = TUNED[kind](resumed) if repeated else (SGD if kind == "sgd" else Adam)(resumed)
    second.load(saved(optimizer))
    for _ in range(3):
        train(model, optimizer, X), train(resumed, second, X)
    assert resumed.matmul == "bfloat16"
    assert_all_same(resumed.parameters, model.parameters)


@pytest.mark.parametrize("kind", TUNED)
def test_the_permanent_files_hold_their_settings(kind):
    model = hd.load(STORED / "rounded.safetensors")
    other = model.to()
    plain, tuned = (SGD if kind == "sgd" else Adam)(model), TUNED[kind](other)
    plain.load(STORED / f"rounded.{kind}.safetensors")
    tuned.load(STORED / f"rounded.{kind}.safetensors", keep_settings=True)
    train(model, plain, X), train(other, tuned, X)
    assert model.matmul == "bfloat16"
    assert_all_same(model.parameters, other.parameters)


@pytest.mark.parametrize(
    ("settings", "word"),
    [
        ({"betas": (0.6, 0.8)}, "beta1"),
        ({"clip_norm": 1}, "clip_norm"),
        ({"weight_decay": 0.0}, "weight_decay"),
        ({"decay": Category("biases")}, "decay"),
    ],
)
def test_a_contradiction_is_refused_unless_the_own_settings_are_kept(settings, word):
    model, optimizer = started("adam")
    other = Adam(model, **settings)
    assert_refused(lambda: other.load(saved(optimizer)), hd.FileError, [word, "keep_settings"])
    assert other.lr == 1e-3
    other.load(saved(optimizer), keep_settings=True)
    assert other.lr == 0.1 and saved(other).getvalue() != saved(optimizer).getvalue()


def test_load_may_overrule_the_files_matmul():
    model, _ = started("sgd")
    assert_same(hd.load(saved(model), matmul="float32")(X), model.to(matmul="float32")(X))
    assert hd.load(saved(model), dtype="float64").matmul == "float64"
