"""Seeded random geometries of the image layers, against PyTorch."""

import numpy as np
import pytest
from cases import Case, run_passes
from reference import assert_passes_match

import hyperdrone as hd
from hyperdrone import nn

KINDS = ["conv", "batch", "layer", "depthwise", "full", "max_pool", "avg_pool", "upsample"]
KINDS += ["grouped", "grouped_batch", "grouped_layer"]
CHANNELS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 33, 65]


def random_case(kind, seed):
    random = np.random.default_rng([seed, KINDS.index(kind)])
    kernel, stride = random.integers(1, 6, 2), random.integers(1, 5, 2)
    padding = random.integers(0, kernel // 2 + 1 if "pool" in kind else kernel + 1)
    size = np.maximum(random.choice([1, 2, 3, 5, 8, 13], 2), kernel - 2 * padding)
    channels, out = random.choice(CHANNELS, 2)
    leading = [(), (1,), (3,), (2, 3)][random.integers(4)]
    window, image = (kernel, stride, padding), (*size, channels)
    activation = str(random.choice(["identity", "elu", "silu"]))
    match kind:
        case "conv":
            return Case(nn.Conv2d(out, *window, activation), image, leading)
        case "batch" | "layer":
            # Statistics of two or three values cancel nearly all of the gradient, which leaves only rounding.
            window = (kernel, stride, padding // 2)
            image = (*np.maximum(size, kernel + 2 * stride), channels)
            return Case(nn.Conv2d(max(out, 2), *window, activation, kind), image, leading)
        case "grouped" | "grouped_batch" | "grouped_layer":
            groups, dilation = random.choice([1, 2, 3, 8, 17]), random.integers(1, 4, 2)
            channels, out = groups * random.choice([1, 1, 2, 5], 2)
            span, norm = dilation * (kernel - 1) + 1, kind.partition("_")[2] or None
            if norm:  # enough values for statistics, as above
                padding, size, out = padding // 2, np.maximum(size, span + 2 * stride), max(out, 2)
            layer = nn.Conv2d(
                out, kernel, stride, padding, activation, norm, groups=groups, dilation=dilation
            )
            return Case(layer, (*np.maximum(size, span - 2 * padding), channels), leading)
        case "depthwise" | "full":
            kernels = (channels, *kernel) if kind == "depthwise" else (out, channels, *kernel)
            return Case(nn.DynamicConv2d(*window, activation), [image, kernels], leading)
        case "max_pool":
            return Case(nn.MaxPool2d(*window), image, leading, ties=bool(seed % 2))
        case "avg_pool":
            return Case(nn.AvgPool2d(*window), image, leading)
    return Case(nn.Upsample2d(size=random.integers(1, 20, 2)), image, leading)


@pytest.mark.parametrize("kind", KINDS)
def test_odd_geometries_match_torch(kind, dtype):
    for seed in range(40):
        case = random_case(kind, seed)
        assert_passes_match(run_passes(case, dtype), case, dtype)


@pytest.mark.parametrize("kind", KINDS)
def test_odd_geometries_take_an_empty_batch(kind):
    for seed in range(10):
        case = random_case(kind, seed)
        model = hd.Model(case.layers, case.input_shape)
        y = model.forward(tuple(np.zeros((0, *shape)) for shape in model.input_shapes))
        model.backward_full(y)
        assert y.shape == (0, *model.output_shape) and model.gradient_norm() == 0 and not model.is_nan()
