"""The limits that docs/limits.md states: a request within them works, and a larger one is refused."""

import copy
import json
import pickle

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import assert_refused, assert_same

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone.selectors import All, Any, Not

WRAPPERS = {
    "sequential": nn.Sequential,
    "residual": nn.Residual,
    "tagged": lambda layer: nn.Tagged(layer, "tag"),
    "branch": nn.Parallel,
    "head": lambda layer: nn.Parallel(nn.Activation(), head=layer),
    "graph": lambda layer: nn.Graph(layer, inputs=[[0]]),
}


def nested(wrap, depth, innermost=None):
    layer = innermost or nn.Dense(2)
    for _ in range(depth):
        layer = wrap(layer)
    return layer


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_the_deepest_description_works_and_one_deeper_cannot_be_made(wrap, tmp_path):
    layers = nested(wrap, 64)
    assert layers == copy.deepcopy(layers) == pickle.loads(pickle.dumps(layers))
    assert hash(layers) == hash(nested(wrap, 64)) and "Dense(2)" in repr(layers)
    model = hd.Model(layers, (2,))
    model.save(tmp_path / "model")
    loaded = hd.load(tmp_path / "model")
    assert loaded.layers == layers
    assert_same(loaded([1, 2]), model([1, 2]))
    assert_refused(lambda: wrap(loaded.layers), hd.ArgumentError, ["64 deep"])


def build(layers, shape=(1,)):
    return hd.Model(layers, shape, capability="forward")


BEYOND = {
    "shared_parts": (lambda: nested(lambda layer: nn.Sequential(layer, layer), 60), "65536 layers"),
    "layers": (lambda: nn.Sequential(*[nn.Activation()] * 2**16), "65536 layers"),
    "hidden_layers": (lambda: build(nn.MLP(1, [1] * 2**16)), "65536 layers"),
    "many_mlps": (lambda: nn.Sequential(*[nn.Residual(nn.MLP(1, [1] * 1000))] * 66), "65536 layers"),
    "selector": (lambda: nested(Not, 65, All()), "64 deep"),
    "shared_selectors": (lambda: nested(lambda inner: Any(inner, inner), 60, All()), "65536 selectors"),
    "argmax": (lambda: build(nn.ArgMax(), (2**24 + 1,)), str(2**24)),
    "tags": (lambda: build(nn.Tagged(nn.Tagged(nn.Dense(1), "a"), *["b"] * 256)), "256 tags"),
    "tag": (lambda: build(nn.Tagged(nn.Dense(1), "é" * 129)), "256 bytes"),
    "inputs": (lambda: build(nn.Add(), [(1,)] * 33), "32 inputs"),
    "axes": (lambda: build(nn.Flatten(), (1,) * 9), "8 axes"),
    "input": (lambda: build(nn.Flatten(), (2**14, 2**14 + 1)), str(2**28)),
    "overflowing_input": (lambda: build(nn.Flatten(), (2**32, 2**32)), str(2**28)),
    "value": (lambda: build(nn.Dense(2**14 + 1), (2**14, 1)), str(2**28)),
    "parameter": (lambda: build(nn.Dense(2**14 + 1), (2**14,)), str(2**28)),
    "parameters": (lambda: build(nn.MLP(2**14, [2**14] * 7), (2**14,)), str(2**31)),
    "rows": (lambda: build(nn.Dense(1))(np.empty((2**32, 0, 1), "float32")), str(2**31)),
    "state": (lambda: build(nn.GRU(1)).initial_state(2**26 + 1), str(2**26)),
}


@pytest.mark.parametrize(("call", "words"), BEYOND.values(), ids=BEYOND)
def test_a_request_beyond_a_limit_is_refused_with_the_limit(call, words):
    with pytest.raises(hd.Error, match=words):
        call()


def wrapped(depth):
    return '{"type":"sequential","layers":[' * depth + '{"type":"dense","units":2}' + "]}" * depth


CRAFTED = {
    "deep": ("description", wrapped(65), "64 deep"),
    "deeper_than_a_stack": ("description", wrapped(100_000), "description"),
    "many": (
        "description",
        json.dumps({"type": "sequential", "layers": [{"type": "flatten"}] * 2**16}),
        "65536",
    ),
    "units": ("description", json.dumps({"type": "dense", "units": 2**40}), str(2**28)),
    "parameters": (
        "description",
        json.dumps({"type": "mlp", "units": 1, "hidden": [2**14] * 10}),
        str(2**31),
    ),
    "more_than_it_holds": ("description", json.dumps({"type": "dense", "units": 2**27}), "expected shape"),
    "input": ("input_shapes", json.dumps([[2**40, 2**40]]), str(2**28)),
}


@pytest.mark.parametrize(("key", "value", "words"), CRAFTED.values(), ids=CRAFTED)
def test_a_checkpoint_beyond_a_limit_is_refused(key, value, words, tmp_path):
    path = tmp_path / "model"
    hd.Model(nn.Dense(2), (2,)).save(path)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() | {key: value}
    del metadata["checksum"]
    save_file(load_file(path), tmp_path / "crafted", metadata)
    assert_refused(lambda: hd.load(tmp_path / "crafted"), hd.FileError, [words])
