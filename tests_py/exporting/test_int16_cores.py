"""int16 gives the same bits on every core, with and without assembly."""

import re

import numpy as np
import pytest
from support import require_core

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._verify import CHIP_CORES, run_export

WARNINGS = ("-Wall", "-Wextra", "-Werror", "-Wconversion", "-Wshadow")
BUILDS = [
    *((core, "2", ()) for core in CHIP_CORES),
    ("cortex-m4f", "0", ()),
    ("cortex-m4f", "s", ()),
    ("cortex-m4f", "2", ("POLICY_NO_ASSEMBLY",)),
    ("rv32imc", "s", ()),
    ("xtensa", "0", ()),
    ("xtensa", "2", ("POLICY_NO_ASSEMBLY",)),
    ("xtensa-windowed", "2", ()),
]


@pytest.fixture(scope="module", params=["fastest", "most precise"])
def export(request, tmp_path_factory):
    # The sizes leave odd columns, odd pairs, single rows and a short last run.
    image = nn.Sequential(nn.Dense(48), nn.Unflatten((4, 3, 4)))
    layers = nn.Parallel(
        nn.Sequential(nn.Dense(70, "relu"), nn.Dense(13, "silu"), nn.Dense(1), nn.Dense(8, "softsign")),
        nn.Sequential(nn.GRU(6), nn.LSTM(4)),
        nn.Sequential(image, nn.Conv2d(4, 3, 1, 1, groups=4), nn.Conv2d(6, 2, groups=2), nn.Flatten()),
        nn.Sequential(nn.Dense(36), nn.Unflatten((4, 3, 3)), nn.Conv2d(12, 3, 2, 3, "relu"), nn.Flatten()),
        nn.Dense(8),
    )
    folder, precise = tmp_path_factory.mktemp("int16"), request.param == "most precise"
    model = hd.Model(layers, (7,), seed=1)
    hd.export_esp32(model, folder, precision="int16", tolerance=1e-4 if precise else 1, quiet=True)
    assert bool(re.search(r"\.low_weights = node", (folder / "src" / "policy.c").read_text())) == precise

    random = np.random.default_rng(0)
    exponents = np.concatenate([np.arange(-149, 129, 4), np.zeros(20, int), [128] * 10])[:, None]
    x = np.ldexp(random.choice([-1, 1, 0.7, -0.3, 0], (len(exponents), 7)) * (1 - 2.0**-24), exponents)
    x = x.astype(np.float32)
    on_host = run_export(folder, x, core="host")
    assert set(on_host.codes) == {0, 7}
    return folder, x, on_host


@pytest.mark.parametrize(("core", "optimize", "defines"), BUILDS)
def test_every_core_gives_the_bits_of_the_host(export, core, optimize, defines):
    require_core(core)
    folder, x, on_host = export
    result = run_export(folder, x, core=core, optimize=optimize, defines=defines, flags=WARNINGS)
    assert result.self_test == 0
    np.testing.assert_array_equal(result.codes, on_host.codes)
    np.testing.assert_array_equal(result.outputs, on_host.outputs)
