"""What the table of cases does not show about Frozen and Shared."""

import io
import itertools

import numpy as np
import onnx
import pytest
import torch
from cases import CASES, Case, twice
from support import assert_all_close, assert_close, assert_refused, assert_same, copies, normal

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone.selectors import Only

# Large enough for the threads, Winograd's tiles and the kernels that take a whole sequence.
SUBSETS = {
    "dense": Case(nn.Dense(96, "relu"), (96,), (600,)),
    "conv": Case(nn.Conv2d(32, 3, 1, 1, "relu"), (12, 12, 32), (8,)),
    "conv_batch": Case(nn.Conv2d(5, 3, normalization="batch"), (5, 4, 3)),
    "layer_norm": Case(nn.LayerNorm(), (19,)),
    "batch_norm_evaluation": Case(nn.BatchNorm(), (19,), mode="evaluation"),
    "gru": Case(nn.GRU(20, learn_initial_state=True), (9,), (3, 101), resets=True),
    "lstm_one_row": Case(nn.LSTM(5), (3,), (4, 1)),
}


@pytest.mark.parametrize("settings", [{}, {"matmul": "bfloat16"}, {"dtype": "float64"}], ids=str)
@pytest.mark.parametrize("name", SUBSETS)
def test_any_subset_can_be_frozen_and_the_rest_keep_their_gradients(name, settings, threads):
    case = SUBSETS[name]
    whole = case.build(**settings)
    (x,), dy, options, _ = case.data(whole)
    start = whole.state_dict()
    whole.forward(x, mode=case.mode, **options)
    dx, gradients = whole.backward_full(dy), copies(whole.gradients)
    names = [name for name in start if not name.startswith("running")]
    for count in range(1, len(names) + 1):
        for frozen in itertools.combinations(names, count):
            model = hd.Model(nn.Frozen(case.layers, frozen), case.input_shape, **settings)
            model.load_state_dict(start)
            model.forward(x, mode=case.mode, **options)
            assert_same(model.backward_full(dy), dx)
            for key, gradient in gradients.items():
                assert_same(model.gradients[key], np.zeros_like(gradient) if key in frozen else gradient)


def test_training_follows_a_torch_module_with_tied_and_frozen_layers():
    tied = nn.Shared(nn.Frozen(nn.Dense(3, "tanh"), ["biases"]), "tied")
    model = hd.Model(nn.Sequential(tied, nn.Frozen(nn.Dense(3)), tied), (3,), dtype="float64", seed=1)
    first, middle = (torch.nn.Linear(3, 3, dtype=torch.float64) for _ in range(2))
    module = torch.nn.Sequential(first, torch.nn.Tanh(), middle.requires_grad_(False), first, torch.nn.Tanh())
    first.bias.requires_grad_(False)
    names = ["0.weights", "0.biases", "1.weights", "1.biases"]
    theirs = {name: p.detach().numpy() for name, p in zip(names, module.parameters(), strict=True)}
    model.load_state_dict(theirs)
    optimizer = hd.optim.SGD(model, 0.1, momentum=0.9, weight_decay=0.1)
    peer = torch.optim.SGD(module.parameters(), 0.1, momentum=0.9, weight_decay=0.1)
    for seed in range(5):
        x = normal(6, 3, seed=seed, dtype="float64")
        model.zero_gradient()
        model.backward(model.forward(x))
        optimizer.step()
        peer.zero_grad()
        (module(torch.from_numpy(x)).square().sum() / 2).backward()
        peer.step()
    assert_all_close(model.parameters, theirs, "float64")


def test_a_shared_parameter_is_counted_and_exported_once():
    model, file = hd.Model(twice(nn.Dense(4)), (4,)), io.BytesIO()
    assert list(model.parameters) == ["0.weights", "0.biases"]
    assert model.summary().startswith("Model: 20 parameters")
    hd.export_onnx(model, file)
    initializers = onnx.load_from_string(file.getvalue()).graph.initializer
    assert [tensor.name for tensor in initializers] == list(model.parameters)


@pytest.mark.parametrize(("tag", "moved"), [("actor", "0"), ("critic", "0"), ("default", "3")])
def test_a_shared_parameter_has_the_tags_of_every_use(tag, moved):
    body = nn.Shared(nn.Dense(2), "body")
    model = hd.Model(
        nn.Parallel(body, nn.Tagged(body, "actor"), nn.Tagged(body, "critic"), nn.Dense(1)), (2,)
    )
    before = model.state_dict()
    model.backward(model.forward(normal(4, 2)))
    hd.optim.SGD(model, 0.1, update=Only(tag)).step()
    assert {name[0] for name, view in model.parameters.items() if (view != before[name]).any()} == {moved}


def test_every_use_of_packed_weights_follows_new_parameters():
    case = CASES["shared_conv_batch"]
    source, packed = case.build(), hd.Model(case.layers, case.input_shape, seed=5, capability="forward")
    x = case.inputs(source)
    packed(x)
    packed.load_state_dict(source.state_dict())
    assert_close(packed(x), source(x), "float32")


def test_uses_on_inputs_of_different_widths_are_refused():
    words = ["layer 2 (dense)", '"0.weights"', "[4, 3]", "[4, 4]"]
    assert_refused(lambda: hd.Model(twice(nn.Dense(4)), (3,)), hd.ShapeError, words)
