"""Tags, groups, categories and the selectors over them."""

import copy
import pickle

import pytest
from support import assert_refused

import hyperdrone as hd
from hyperdrone import nn, selectors
from hyperdrone.selectors import All, Any, Category, Every, Not, Only, ParameterGroup

LAYERS = nn.Sequential(
    nn.Tagged(
        nn.Sequential(nn.Tagged(nn.Conv2d(2, 1, normalization="batch"), "eye"), nn.AvgPool2d(), nn.Dense(2)),
        "body",
    ),
    nn.Standardize(),
    nn.Parallel(nn.Tagged(nn.MLP(2, (3, 3)), "head", "actor"), nn.LearnedVector(2)),
)


def names(prefix, *parts):
    return {f"{prefix}.{part}" for part in parts or ("weights", "biases")}


EYE = names("0.0", "weights", "biases", "gamma", "beta", "running_mean", "running_var")
BODY, SCALING = EYE | names("0.2"), names("1", "mean", "precision")
FIRST, MIDDLE, LAST = (names(f"2.0.{i}") for i in range(3))
HEAD = FIRST | MIDDLE | LAST
EVERYTHING = BODY | SCALING | HEAD | {"2.1.values"}
WEIGHTS = {name for name in EVERYTHING if name.endswith(("weights", "gamma"))}
CONSTANTS = SCALING | names("0.0", "running_mean", "running_var")

CHOICES = {
    All(): EVERYTHING,
    Only("eye"): EYE,
    Only("body"): BODY,
    Only("eye", "actor"): EYE | HEAD,
    Only("default"): SCALING | {"2.1.values"},
    ParameterGroup("input"): FIRST,
    ParameterGroup("output"): LAST,
    ParameterGroup("normal"): EVERYTHING - FIRST - LAST,
    Category("weights"): WEIGHTS,
    Category("biases"): EVERYTHING - WEIGHTS - CONSTANTS,
    Category("constant"): CONSTANTS,
    Any(Only("eye"), ParameterGroup("output")): EYE | LAST,
    Any(): set(),
    Every(Only("body"), Not(Only("eye")), Category("weights")): {"0.2.weights"},
    Every(): EVERYTHING,
    Not(Only("head")): EVERYTHING - HEAD,
}


@pytest.mark.parametrize("selector", CHOICES, ids=repr)
def test_a_selector_chooses_the_same_after_loading(selector, tmp_path):
    model = hd.Model(LAYERS, (2, 2, 1))
    model.save(tmp_path / "model")
    expected = [name for name in model.parameters if name in CHOICES[selector]]
    assert set(expected) == CHOICES[selector]
    assert model.select(selector) == hd.load(tmp_path / "model").select(selector) == expected


@pytest.mark.parametrize("selector", CHOICES, ids=repr)
def test_a_selector_is_a_plain_value(selector):
    rebuilt = eval(repr(selector), dict(vars(selectors)))
    for same in (rebuilt, pickle.loads(pickle.dumps(selector)), copy.copy(selector), copy.deepcopy(selector)):
        assert [other for other in CHOICES if other == same] == [selector] and hash(same) == hash(selector)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: model.select(Not(Only("eyes"))), ["eyes", "body"]),
        (lambda model: model.select("eye"), ["selector"]),
        (lambda model: Category("bias"), ["bias", "biases"]),
        (lambda model: ParameterGroup("hidden"), ["hidden", "normal"]),
        (lambda model: Only(["eye"]), ["Only"]),
        (lambda model: Not("eye"), ["Not"]),
        (lambda model: hd.optim.Adam(model, update=Category("constant")), ["update"]),
        (lambda model: hd.optim.SGD(model, update=Any()), ["update"]),
        (lambda model: hd.optim.Adam(model, decay=Only("eyes")), ["eyes"]),
    ],
)
def test_a_bad_selector_is_refused(call, words):
    assert_refused(lambda: call(hd.Model(LAYERS, (2, 2, 1))), hd.ArgumentError, words)
