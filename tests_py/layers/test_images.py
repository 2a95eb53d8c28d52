"""What the table cannot show of the image layers: statistics over time, training, and ResNet18."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from cases import CASES, RESNET18, Case, run_passes
from reference import Reference, assert_passes_match, expected_passes, tensor
from support import assert_all_close, assert_all_same, assert_close, assert_same, fit, normal

import hyperdrone as hd
from hyperdrone import nn


@pytest.mark.parametrize("name", ["conv_batch_relu_default", "conv_batch_frames", "block_strided"])
def test_running_statistics_follow_training_forwards_only(name, dtype):
    model = CASES[name].build(dtype)
    reference = Reference(model)
    for step, rows in enumerate([5, 2, 9, 3, 4]):
        x = step + (1 + step) * normal(rows, *model.input_shapes[0], seed=step)
        assert_close(model.forward(x), reference(x, mode="default"), dtype)
        assert_all_close(model.parameters, reference.state_dict(), dtype)
        moved = model.state_dict()
        model.backward_full(model.output())
        for y in (model(x), model(x, mode="rollout"), model.forward(x, mode="evaluation")):
            assert_close(y, reference(x), dtype)
        assert_all_same(model.parameters, moved)
    assert_close(model.to(capability="forward")(x), reference(x), dtype)


@pytest.mark.parametrize("kind", ["batch", "layer"])
def test_a_large_mean_does_not_swallow_the_variance(kind):
    model = hd.Model(nn.Conv2d(19, 1, normalization=kind), (30, 31, 1))
    model.parameters["weights"], model.parameters["biases"] = 1, 1000
    # Multiples of 1/64, so that adding the bias is exact in float32.
    x, reference = (64 * normal(8, 30, 31, 1)).round() / 64, Reference(model)
    # The mean itself is held to half an ulp of 1000, which is 3e-5. E[u²] - μ² would be off by 0.06.
    np.testing.assert_allclose(model.forward(x), reference(x, mode="default"), rtol=0, atol=1e-4)


def test_the_first_of_equal_cells_gets_the_gradient_and_padding_never_wins(dtype):
    model = hd.Model(nn.MaxPool2d(2, 2, (0, 1)), (2, 4, 1), dtype=dtype)
    y = model.forward(np.full((2, 4, 1), -np.inf))
    assert_same(y, np.full((1, 3, 1), -np.inf, dtype))
    assert model.backward_input([[[1], [2], [3]]])[..., 0].tolist() == [[1, 2, 0, 3], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    "name", ["max_pool_ties", "avg_pool_padded", "conv_uneven", "conv_layer_relu_default"]
)
def test_nan_spreads_as_in_torch(name, dtype):
    model = CASES[name].build(dtype)
    x = normal(3, *model.input_shapes[0])
    x[1, 3, 3, 1] = np.nan
    expected = np.isnan(Reference(model)(x))
    assert expected.any()
    assert_same(np.isnan(model(x)), expected)
    assert_same(np.isnan(model.forward(x)), expected)


def test_large_images_match_torch(dtype):
    layers = nn.Sequential(nn.Conv2d(24, 5, 2, 2, "silu", "batch"), nn.Conv2d(40, 3, 1, 1, "tanh", "layer"))
    case = Case(layers, (97, 83, 3), (11,))
    assert_passes_match(run_passes(case, dtype), case, dtype)


@pytest.mark.parametrize("name", ["generated_depthwise", "generated_full", "vision"])
def test_training_end_to_end_matches_torch(name, dtype):
    case = CASES[name]
    model = case.build(dtype)
    reference, before = Reference(model), model.state_dict()
    optimizer = hd.optim.SGD(model, 0.05, momentum=0.9)
    torch_optimizer = torch.optim.SGD(reference.parameters.values(), 0.05, momentum=0.9)
    x, target = case.inputs(model), normal(*case.leading, *model.output_shape)
    losses = fit(model, optimizer, x, target, 15)
    for _ in range(15):
        torch_optimizer.zero_grad()
        reference(x, mode="default")
        torch.nn.functional.mse_loss(reference.y, tensor(target)).backward()
        torch_optimizer.step()
    assert_all_close(model.parameters, reference.state_dict(), dtype)
    assert losses[-1] < losses[0]
    assert all((model.parameters[key] != before[key]).any() for key in before if "weights" in key)


@pytest.mark.parametrize(("dtype", "mode"), [("float64", "default"), ("float32", "evaluation")])
def test_resnet18_matches_torch(dtype, mode):
    case = replace(RESNET18, mode=mode)
    try:
        assert_passes_match(run_passes(case, dtype), case, dtype)
    finally:
        expected_passes.cache_clear()
