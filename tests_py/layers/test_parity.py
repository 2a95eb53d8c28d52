"""Every pass of every row of cases.CASES against PyTorch, and the ways to combine the passes."""

import itertools

import numpy as np
import pytest
from cases import ACTIVATIONS, CASES, RESNET18, Case, as_tuple, layer_types, run_passes
from reference import RULES, Reference, assert_passes_match, scale_of
from support import TOLERANCE, assert_all_close, assert_all_same, assert_close, assert_same, copies, normal

import hyperdrone as hd
from hyperdrone import nn


@pytest.mark.parametrize("name", CASES)
def test_every_pass_matches_torch(name, dtype):
    assert_passes_match(run_passes(CASES[name], dtype), CASES[name], dtype)


RELU_READERS = {
    "dense": nn.MLP(4, (64,), "relu"),
    "gru": nn.GRU(48),
    "lstm": nn.LSTM(20),
    "two readers": nn.Residual(nn.Dense(64)),
}


@pytest.mark.parametrize("leading", [(2, 3), (4, 64)])
@pytest.mark.parametrize("reader", RELU_READERS)
def test_gradients_pass_through_a_relu_whatever_reads_it(reader, leading, dtype):
    case = Case(nn.Sequential(nn.Dense(64, "relu"), RELU_READERS[reader]), (13,), leading)
    assert_passes_match(run_passes(case, dtype), case, dtype)


@pytest.mark.parametrize("reader", RELU_READERS)
def test_a_nan_behind_a_relu_reaches_the_gradient_of_its_row(reader, dtype):
    model = hd.Model(nn.Sequential(nn.Dense(64, "relu"), RELU_READERS[reader]), (13,), dtype=dtype)
    x = normal(4, 64, 13, dtype=dtype)
    x[3, 5, 0] = np.nan
    spoiled = np.isnan(model.backward_full(np.ones_like(model.forward(x))))
    assert spoiled[3, 5].all()
    assert not np.delete(spoiled, 5, axis=1).any()
    assert np.isnan(model.gradients["0.biases"]).all()


def test_every_layer_has_a_rule_and_a_row():
    layers = {getattr(nn, name) for name in nn.__all__} - {nn.Layer}
    assert set(RULES) == layers
    assert layer_types(tuple(case.layers for case in [*CASES.values(), RESNET18])) == layers


@pytest.mark.parametrize("name", [name for name in CASES if isinstance(CASES[name].input_shape, list)])
def test_each_input_gradient_can_be_had_alone(name, dtype):
    case = CASES[name]
    model = case.build(dtype)
    x, dy, _, _ = case.data(model)
    reference = Reference(model)
    assert_close(model.forward(x), reference(x), dtype)
    expected_dx, expected = reference.backward(dy)
    for wanted in [[], *([i] for i in range(len(x)))]:
        model.zero_gradient()
        for call in (model.backward_input, model.backward_full):
            dx = call(dy, inputs=wanted)
            assert [i for i, part in enumerate(dx) if part is not None] == wanted
            for i in wanted:
                assert_close(dx[i], expected_dx[i], dtype)
        assert model.gradients.keys() == expected.keys()
        for key, gradient in model.gradients.items():
            assert_close(gradient, expected[key], dtype, key, scale_of(key, expected))


@pytest.mark.parametrize("name", CASES)
def test_a_second_backward_adds_the_same_again(name):
    case = CASES[name]
    model = case.build("float64")
    x, dy, forward, _ = case.data(model)
    model.forward(x, mode=case.mode, **forward)
    dx, once = as_tuple(model.backward_full(dy)), copies(model.gradients)
    model.evaluate(case.inputs(model, seed=1))
    for again, first in zip(as_tuple(model.backward_full(dy)), dx, strict=True):
        assert_same(again, first)
    for parameter, gradient in once.items():
        assert_close(model.gradients[parameter], 2 * gradient, "float64", parameter, scale=1)


def bare_activation(name, dtype):
    model = hd.Model(nn.Dense(1, name), (1,), dtype=dtype)
    model.load_state_dict({"weights": [[1]], "biases": [0]})
    return model


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_over_its_whole_range(name, dtype):
    far = np.array([1e-30, 1e-8, 19.9, 20.1, 44, 87, 89, 104, 710, 1e4, 1e10, 1e15, 1e30])
    x = np.concatenate([np.linspace(-12, 12, 769), far, -far]).astype(dtype)[:, None]
    model = bare_activation(name, dtype)
    reference, ones = Reference(model), np.ones_like(x)
    # Element by element, so that the large values do not excuse the small ones.
    bound = {"rtol": TOLERANCE[dtype], "atol": TOLERANCE[dtype], "equal_nan": False}
    np.testing.assert_allclose(model.evaluate(x), reference(x), **bound)
    np.testing.assert_allclose(model.forward(x), reference(x), **bound)
    np.testing.assert_allclose(model.backward_input(ones), reference.backward(ones)[0][0], **bound)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_nan_reaches_the_output_of_its_own_row_only(name, dtype):
    model, x = hd.Model(nn.MLP(19, (17,), name, output_activation=name), (3,), dtype=dtype), normal(9, 3)
    x[4, 1] = np.nan
    expected = np.broadcast_to(np.arange(9)[:, None] == 4, (9, 19))
    assert_same(np.isnan(model.evaluate(x)), expected)
    assert_same(np.isnan(model.forward(x)), expected)
    assert np.isnan(model.evaluate(x[4])).all()


def test_gelu_rltools_gives_the_values_of_rltools():
    y = bare_activation("gelu_rltools", "float64")([[-2], [-1], [1], [2]])
    np.testing.assert_allclose(y[:, 0], [-0.264505, -0.302892, 0.697108, 1.735495], rtol=0, atol=1e-6)


def test_gradients_add_up_until_zeroed(dtype):
    case = CASES["gru_stacked"]
    model = case.build(dtype)
    reference, total = Reference(model), dict.fromkeys(model.gradients, 0)
    # Growing and shrinking batches reuse the same scratch.
    for leading, call in [((3, 2), model.backward), ((9, 5), model.backward_full), ((2, 1), model.backward)]:
        x, dy = normal(*leading, 5), normal(*leading, 4)
        assert_close(model.forward(x), reference(x), dtype)
        call(dy)
        total = {name: total[name] + gradient for name, gradient in reference.backward(dy)[1].items()}
        assert_all_close(model.gradients, total, dtype)
    model.zero_gradient()
    assert not any(view.any() for view in model.gradients.values())


@pytest.mark.parametrize("name", ["mish_hidden", "gru_stacked", "recurrent_actor", "standardize_inside"])
def test_backward_calls_repeat_in_any_order(name, dtype):
    case = CASES[name]
    model = case.build(dtype)
    x, dy, forward, _ = case.data(model)
    reference = Reference(model)
    assert_close(model.forward(x, **forward), reference(x, **forward), dtype)
    orders = itertools.permutations(["backward", "backward_input", "backward_full"])
    for seed, call in enumerate(itertools.chain(*orders)):
        model.evaluate(normal(seed + 1, 6, *model.input_shapes[0]))
        model.zero_gradient()
        dy = normal(*dy.shape, seed=seed)
        dx, (expected_dx, expected) = getattr(model, call)(dy), reference.backward(dy)
        if call != "backward":
            assert_close(dx, expected_dx[0], dtype)
        if call == "backward_input":
            expected = {name: 0 * gradient for name, gradient in expected.items()}
        assert_all_close(model.gradients, expected, dtype)


@pytest.mark.parametrize("name", CASES)
def test_lesser_capabilities_give_the_same_numbers(name, dtype):
    case = CASES[name]
    full, backward, forward = (case.build(dtype, capability=c) for c in ("gradient", "backward", "forward"))
    x, dy, options, _ = case.data(full)
    normalized = any(name.endswith("running_var") for name in full.parameters)
    if dtype == "float32" and normalized and layer_types(case.layers) & {nn.Conv2d, nn.ResNetBlock}:
        assert_close(forward(x), full(x), dtype)  # Batch norm is folded into the convolution's weights.
    else:
        assert_same(forward(x), full(x))
    assert_same(backward.forward(x, **options), full.forward(x, **options))
    for pair in zip(as_tuple(backward.backward_input(dy)), as_tuple(full.backward_input(dy)), strict=True):
        assert_same(*pair)


def test_a_large_evaluation_is_cut_into_chunks_with_the_same_result(dtype):
    layers = nn.Sequential(nn.MLP(4, (700,), "tanh"), nn.SampleAndSquash())
    model = hd.Model(layers, (3,), dtype=dtype)
    x, noise = normal(7001, 3), normal(7001, 2)
    assert_close(model(x, mode="rollout", noise=noise), Reference(model)(x, noise=noise), dtype)
    assert_close(model(x, mode="rollout"), hd.Model(layers, (3,), dtype=dtype).forward(x), dtype)


def test_a_batch_that_trains_in_groups_matches_torch():
    dtype = "float32"
    # Over 2²³ numbers in a layer, with no kink at which rounding could flip a gradient.
    convolutions = [nn.Conv2d(8, 1, activation=name, normalization="batch") for name in ("tanh", "identity")]
    case = Case(nn.Residual(nn.Sequential(*convolutions), "tanh"), (32, 32, 8), (1031,))
    model = case.build(dtype)
    x, dy, _, _ = case.data(model)
    reference = Reference(model)
    assert_close(model.forward(x), reference(x, mode="default"), dtype)
    (expected_dx,), expected = reference.backward(dy)
    assert_close(model.backward_full(dy), expected_dx, dtype)
    for name, gradient in model.gradients.items():
        assert_close(gradient, expected[name], dtype, name, scale_of(name, expected))


@pytest.mark.parametrize("leading", [(211, 37), (3, 3301)], ids=["long", "wide"])
@pytest.mark.parametrize("limit", [None, 50])
@pytest.mark.parametrize("resets", [False, True])
def test_a_large_sequence_carries_its_state_across_chunks(leading, limit, resets):
    layers = nn.Sequential(nn.Dense(700, "relu"), nn.GRU(3, auto_reset_after=limit))
    model = Case(layers, (2,)).build()
    x, reset = normal(*leading, 2), normal(*leading) > 2.3 if resets else None
    reference, carried, state = Reference(model), {}, model.initial_state(leading[1])
    expected = reference(x, reset=reset, state=carried)
    assert_close(model(x, reset=reset), expected, "float32")
    assert_close(model(x, reset=reset, state=state), expected, "float32")
    assert_close(model.evaluate_step(x[0], state), reference(x[:1], state=carried)[0], "float32")


@pytest.mark.parametrize("leading", [(0, 3), (3, 0)])
@pytest.mark.parametrize("name", CASES)
def test_an_empty_batch_gives_empty_results(name, leading):
    model = CASES[name].build()
    x = tuple(np.zeros(leading + shape) for shape in model.input_shapes)
    dy, before = np.zeros(leading + model.output_shape), model.state_dict()
    assert model(x).shape == model.forward(x).shape == dy.shape
    assert [dx.shape for dx in as_tuple(model.backward_full(dy))] == [part.shape for part in x]
    assert_all_same(model.parameters, before)
    assert not any(view.any() for view in model.gradients.values())


@pytest.mark.parametrize(
    "case",
    [
        Case(nn.MLP(130, (257,), "tanh"), (301,), (515,)),
        Case(nn.Sequential(nn.ResNetBlock(33, 2), nn.MaxPool2d(3, 1), nn.AvgPool2d()), (37, 41, 19), (9,)),
        Case(nn.Sequential(nn.GRU(70, learn_initial_state=True), nn.LSTM(50)), (30,), (9, 131)),
    ],
    ids=["mlp", "images", "sequences"],
)
def test_threads_change_only_the_rounding_and_always_alike(case, dtype, restored_threads):
    results = []
    for count in (1, 3, 3):
        hd.set_num_threads(count)
        assert hd.get_num_threads() == count
        model = case.build(dtype)
        y = model.forward(case.inputs(model))
        results.append({"y": y, "dx": model.backward_full(y)} | copies(model.gradients))
    alone, shared, again = results
    assert_all_close(shared, alone, dtype)
    assert_all_same(again, shared)
