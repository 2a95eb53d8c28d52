"""What a model and its parts say about themselves."""

import pickle

import numpy as np
import pytest
from cases import CASES, POLICY

import hyperdrone as hd
from hyperdrone import nn


def test_the_summary_shows_layers_shapes_and_counts():
    model = hd.Model(POLICY, (22,), dtype="float64", capability="forward")
    title, _, *rows = (" ".join(line.split()) for line in model.summary().splitlines())
    assert title == "Model: 2,084 parameters, float64, cpu, capability forward"
    assert rows == [
        "input [22]",
        "0 Dense(16, activation='relu') [16] 368",
        "1 GRU(16) [16] 1,648",
        "2 Dense(4) [4] 68",
    ]
    assert repr(model) == model.summary()


def test_a_model_describes_itself():
    model = hd.Model(POLICY, np.int64(22))
    assert (model.input_shapes, model.output_shape, model.recurrent) == (((22,),), (4,), True)
    assert (model.dtype, model.device, model.capability) == (np.float32, "cpu", "gradient")
    assert list(model.parameters)[:3] == ["0.weights", "0.biases", "1.weights_input"]
    assert "'1.weights_hidden': [48, 16]" in repr(model.parameters)
    assert repr(model.initial_state(3)) == "State(batch=3)"
    assert repr(hd.optim.Adam(model, lr=0.5)) == "Adam(lr=0.5)"


@pytest.mark.parametrize("name", CASES)
def test_a_description_is_a_plain_value(name):
    layers = CASES[name].layers
    for same in (
        eval(repr(layers), dict(vars(nn))),
        pickle.loads(pickle.dumps(layers)),
        CASES[name].build().layers,
    ):
        assert same == layers and hash(same) == hash(layers)


@pytest.mark.parametrize(
    "module", [hd, hd.nn, hd.optim, hd.losses, hd.selectors, hd.distributed], ids=lambda m: m.__name__
)
def test_a_module_shows_only_its_public_names_and_each_has_a_docstring(module):
    assert {name for name in dir(module) if not name.startswith("_")} == set(module.__all__)
    assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []
