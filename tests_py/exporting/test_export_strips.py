"""Images that are computed a few rows at a time, against PyTorch."""

import ctypes

import numpy as np
import pytest
from cases import Case
from exported import Exported, pointer
from reference import Reference
from support import assert_close, normal, require_core

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._verify import CHIP_CORES, run_export


def random_model(seed):
    """A wide first layer, and then any mix of what a strip can hold or must end at."""
    random = np.random.default_rng(seed)

    def conv(channels, **fixed):
        kernel, stride, dilation = (
            random.integers(1, 5, 2),
            random.integers(1, 3, 2),
            random.integers(1, 3, 2),
        )
        settings = {"stride": stride, "padding": random.integers(0, dilation * (kernel - 1) + 1), **fixed}
        return nn.Conv2d(channels, kernel, dilation=dilation, activation="tanh", **settings)

    def same(channels):
        return nn.Conv2d(channels, 3, padding=1, activation="relu")

    blocks = [
        lambda: conv(12, normalization="batch"),
        lambda: conv(12, groups=12),
        lambda: conv(12, groups=3),
        lambda: nn.MaxPool2d(3, stride=2, padding=1),
        lambda: nn.AvgPool2d((2, 1)),
        lambda: nn.Residual(nn.Sequential(same(20), same(12))),
        lambda: nn.ResNetBlock(12, stride=2),
        lambda: nn.Parallel(same(5), nn.Sequential(same(4), same(7))),
        lambda: nn.Sequential(nn.Clip(-0.2, 0.4), nn.LayerNorm(), nn.Abs(), nn.Standardize(clip=1.5)),
        lambda: nn.Parallel(same(12), nn.Activation("elu"), head=nn.Multiply(), separate=True),
        lambda: nn.Pad2d((0, 1, 0, 1)),
    ]
    while True:
        chain = [conv(24), nn.Conv2d(12, 1), *(blocks[i]() for i in random.integers(len(blocks), size=3))]
        layers = nn.Sequential(*chain, nn.Conv2d(2, 1))
        try:
            return Case(layers, (int(random.integers(30, 50)), 36, int(random.integers(1, 5)))).build()
        except hd.ShapeError:
            continue


def step_in_place(policy, x, size):
    """Give the input in the state's own buffer, and take the output there too if it fits."""
    policy.library.policy_input_buffer.restype = ctypes.POINTER(ctypes.c_float)
    room = np.ctypeslib.as_array(policy.library.policy_input_buffer(pointer(policy.state)), (x.size,))
    room[:] = x.ravel()
    y = room if size <= x.size else np.empty(size, np.float32)
    assert policy.library.policy_step(pointer(policy.state), pointer(room), pointer(y)) == 0
    return y[:size]


@pytest.mark.parametrize("seed", range(12))
def test_strips_match_torch(seed, tmp_path):
    model = random_model(seed)
    x = normal(2, *model.input_shapes[0])
    policy = Exported(model, tmp_path, target="generic", quiet=True)
    assert "take turns" in (tmp_path / "src/policy.c").read_text()
    assert policy.self_test() == 0
    y = policy.episode(x)
    assert_close(y, np.reshape(Reference(model)(x), (2, -1)), "float32")
    np.testing.assert_array_equal(step_in_place(policy, x[0], y.shape[1]), y[0])


def many_stages():
    block = (
        nn.Conv2d(24, 3, padding=1, groups=24, activation="silu"),
        nn.Conv2d(24, 1, groups=2),
        nn.Residual(nn.Conv2d(24, 1, activation="tanh")),
    )
    layers = nn.Sequential(nn.Conv2d(24, 3, padding=1), *block * 4, nn.MaxPool2d(4), nn.Conv2d(2, 1))
    return hd.Model(layers, (48, 8, 1), seed=1)


@pytest.fixture(scope="module", params=[("int16", 1), ("int16", None), ("float32", None)], ids=str)
def in_strips(request, tmp_path_factory):
    (precision, seed), folder = request.param, tmp_path_factory.mktemp("strips")
    model = random_model(seed) if seed else many_stages()
    hd.export_esp32(model, folder, target="esp32s3", precision=precision, quiet=True)
    assert "take turns" in (folder / "src/policy.c").read_text()
    x = normal(1, *model.input_shapes[0])
    return folder, x, np.reshape(Reference(model)(x), (1, -1)), 5e-3 if precision == "int16" else 1e-5


@pytest.mark.parametrize("core", CHIP_CORES)
def test_strips_run_on_every_core_within_the_stack(in_strips, core):
    require_core(core)
    folder, x, expected, tolerance = in_strips
    result = run_export(folder, x.reshape(1, -1), core=core, flags=("-Wall", "-Wextra", "-Werror"))
    assert result.self_test == 0 and 0 < result.stack_bytes < 512
    assert np.abs(result.outputs - expected).max() < tolerance * np.abs(expected).max()


def test_a_convolution_never_exists_whole_before_its_pooling(tmp_path):
    layers = nn.Sequential(nn.Conv2d(16, 3, padding=1, activation="relu"), nn.MaxPool2d(2))
    report = hd.export_esp32(hd.Model(layers, (64, 64, 1)), tmp_path, quiet=True)
    image, two_rows, pooled = 64 * 64, 2 * 64 * 16, 32 * 32 * 16
    assert report.state_bytes == 4 * (image + two_rows + pooled)


def test_an_output_does_not_overtake_the_input_that_it_grows_over(tmp_path):
    for channels in (2, 8):  # the second would need a row's memory before that row's last reader is done
        layers = nn.Sequential(nn.Conv2d(32, 3, padding=1), nn.Conv2d(channels, 1))
        model, x = hd.Model(layers, (40, 40, 8)), normal(1, 40, 40, 8)
        policy = Exported(model, tmp_path / str(channels), target="generic", quiet=True)
        assert_close(step_in_place(policy, x[0], 1600 * channels), Reference(model)(x).ravel(), "float32")
