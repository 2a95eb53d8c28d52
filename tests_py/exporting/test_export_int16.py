"""An int16 export is within its tolerance, or is refused. The errors here are those of the compiled C."""

import json
import re

import numpy as np
import pytest
from exported import Exported
from policies import policy_path
from support import assert_refused, normal
from test_export import contents

import hyperdrone as hd
from hyperdrone import nn

TOLERANCE = 5e-3
REAL = {
    "cleanrl_drone_racing.ckpt": {"activation": "tanh", "output_activation": "tanh"},
    "crazyflie_2024_legacy.h": {},
    "dronet_v2.onnx": {"outputs": [0, 1]},
    "go1_policy.onnx": {},
    "l2f_sac_relu_bytes.h": {},
    "pendulum_ppo_standardize.tar": {},
    "raptor_2025.h5": {},
    "raptor_px4.tar": {},
    "raptor_px4_hexfloat.h": {},
    "rl_games_aerial_gym.pth": {"activation": "elu", "output_activation": "identity"},
    "rsl_rl_auv.pt": {"activation": "elu"},
    "sample_factory_aerial_gym.pth": {"activation": "elu"},
    "sb3_ppo_pendulum.zip": {"vec_normalize": False},
    "sb3_sac_hopper.zip": {"vec_normalize": False},
}


def export(model, folder, **options):
    return hd.export_esp32(model, folder, precision="int16", target="generic", quiet=True, **options)


def compiled(model, folder, **options):
    c = Exported(model, folder, optimize="-O1", precision="int16", target="generic", quiet=True, **options)
    assert c.self_test() == 0
    return c


def both(c, model, x):
    """Return the C's outputs and the float64 model's, for one episode."""
    x = x.astype(np.float32)
    y = model.to(dtype="float64")(x[:, None])
    parts = y if isinstance(y, tuple) else (y,)
    return c.episode(x), np.hstack([part.reshape(len(x), -1) for part in parts])


def error(c, model, x):
    got, want = both(c, model, x)
    return (np.abs(got - want).max(0) / np.abs(want).max(0)).max()


def mlp(inputs=13):
    return hd.Model(nn.MLP(4, (32, 32)), inputs)


def steep():
    """Sums of hundreds in front of a tanh, as in trained SAC actors."""
    model = hd.Model(nn.Sequential(nn.Dense(64, "relu"), nn.Dense(4, "tanh")), 13)
    model.parameters["0.weights"] *= 100
    return model


@pytest.mark.parametrize("name", REAL)
def test_a_real_policy_needs_no_calibration(name, tmp_path):
    model = hd.load(policy_path(name), **REAL[name])
    c, (shape,) = compiled(model, tmp_path), model.input_shapes
    assert 0 < c.report.max_error <= TOLERANCE and c.report.warnings == ()
    parameters = dict(model.parameters)
    mean, precision = parameters.get("0.mean", 0), parameters.get("0.precision", 1)
    random, worst = np.random.default_rng(1), 0
    for scale in (0.1, 0.5, 1, 2, 10):
        if len(shape) == 3:  # blocks of brightness, since white noise makes all images alike
            x = random.random((4, shape[0], 10, 10)).repeat(20, 2).repeat(20, 3) * scale
        else:
            x = mean + scale * random.normal(size=(1000, *shape)) / precision
            x[500:] = x[500::50].repeat(50, 0)
        worst = max(worst, error(c, model, x))
    print(f"{name}: the export measured {c.report.max_error:.2g}, and this test {worst:.2g}")
    assert worst <= TOLERANCE


def test_a_real_lstm_that_magnifies_rounding_is_refused(tmp_path):
    model = hd.load(policy_path("torchscript_g1_lstm.pt"))
    words = ["int16 is off by", "magnifies any rounding", "calibration=", "verify the export on recorded"]
    assert_refused(lambda: export(model, tmp_path), hd.ArgumentError, words)


def test_the_report_the_header_and_the_manifest_give_the_error_of_the_c(tmp_path):
    model = mlp()
    c = compiled(model, tmp_path)
    found = max(error(c, model, scale * normal(1000, 13)) for scale in (0.1, 1, 10))
    assert c.report.max_error == pytest.approx(found, rel=0.5) and c.report.tolerance == TOLERANCE
    fields = json.loads((tmp_path / "src/policy.manifest.json").read_text())
    macro = re.search(r"POLICY_INT16_ERROR (\S+)f", (tmp_path / "src/policy.h").read_text())[1]
    assert fields["error"] == float(macro) == pytest.approx(c.report.max_error, rel=0.05)
    assert fields["tolerance"] == TOLERANCE and f"{c.report.max_error:.2g}" in str(c.report)


def test_the_tolerance_buys_speed_or_precision_and_is_never_exceeded(tmp_path):
    model, x, sizes = steep(), 10 * normal(1000, 13), []
    for tolerance in (1, TOLERANCE):
        c = compiled(model, tmp_path / str(tolerance), tolerance=tolerance)
        assert max(c.report.max_error, error(c, model, x)) <= tolerance
        sizes.append((c.report.weight_bytes, c.report.max_error))
    assert sizes[0][0] < sizes[1][0] and sizes[0][1] > TOLERANCE
    words = ["int16 is off by", "tolerance is 1e-08", "times the usual size", "tolerance="]
    assert_refused(lambda: export(model, tmp_path / "no", tolerance=1e-8), hd.ArgumentError, words)
    assert not (tmp_path / "no").exists()


def test_verify_takes_the_exports_tolerance(cli):
    steep().save("steep")
    np.save("x.npy", 10 * normal(500, 13))
    cli("export", "steep", "out", "--precision", "int16", "--tolerance", 0.5)
    fields = cli("verify", "steep", "out", "--inputs", "x.npy")
    assert TOLERANCE < fields["max_error"] < fields["allowed_error"] == pytest.approx(0.5)
    cli("verify", "steep", "out", "--inputs", "x.npy", "--tolerance", TOLERANCE, code=1)
    refusal = cli("export", "steep", "out", "--precision", "int16", "--tolerance", 1e-8, code=2)
    assert refusal["error"]["message"].endswith(
        "a larger --tolerance and verify the export on recorded inputs"
    )


def test_small_outputs_are_judged_by_their_own_size(cli, tmp_path):
    model = mlp()
    for name in ("weights", "biases"):
        model.parameters[f"2.{name}"][0] *= 1e-6
    assert error(compiled(model, tmp_path / "out"), model, normal(500, 13)) < TOLERANCE
    model.parameters["2.weights"][0] *= 1.1
    model.save("changed")
    checks = cli("verify", "changed", "out", code=1)["checks"]
    assert [check["name"] for check in checks if not check["passed"]] == ["model", "outputs"]


@pytest.mark.parametrize("count", [1, 3])
def test_huge_weights_leave_bits_for_the_rest_of_their_row(count, tmp_path):
    """While their inputs are 0, the outputs are far smaller than those that the export measures against."""
    model, x = mlp(), normal(500, 13)
    model.parameters["0.weights"][2, :count], x[:, :count] = 1e4, 0
    assert error(compiled(model, tmp_path), model, x) < TOLERANCE


def test_a_dead_units_uneven_weights_cost_nothing(tmp_path):
    model = mlp()
    before = export(model, tmp_path).weight_bytes
    model.parameters["1.weights"][2] *= np.r_[1e-10, [1e-20] * 31]
    assert export(model, tmp_path).weight_bytes < 1.1 * before


@pytest.mark.parametrize("glitches", [slice(4, 5), slice(5, 6), slice(100, 110)])
def test_a_glitch_in_the_calibration_changes_nothing(glitches, tmp_path):
    model, log = mlp(), normal(2000, 13)
    clean = export(model, tmp_path / "clean", calibration=log)
    log[glitches, 3] = 1e5
    assert export(model, tmp_path / "glitch", calibration=log).max_error == pytest.approx(
        clean.max_error, rel=0.5
    )
    files = contents(tmp_path / "glitch")
    assert files["src/policy.c"] == contents(tmp_path / "clean")["src/policy.c"]
    assert json.loads(files["src/policy.manifest.json"])["usual"][0]["spread"] == pytest.approx(
        [1] * 13, rel=0.15
    )


def test_held_out_rows_show_what_generated_inputs_cannot(tmp_path):
    """Two large inputs that move together, and their small difference."""
    model = hd.Model(nn.Dense(1), 2)
    model.parameters["weights"], model.parameters["biases"] = [[1, -1]], [0]
    log, fresh = (100 * normal(1000, 1, seed=seed) + 0.05 * normal(1000, 2, seed=seed + 2) for seed in (0, 1))
    assert error(compiled(model, tmp_path / "without"), model, fresh) > TOLERANCE
    assert error(compiled(model, tmp_path / "with", calibration=log), model, fresh) < TOLERANCE


@pytest.mark.parametrize(
    ("layers", "weights", "biases"),
    [
        (nn.Sequential(nn.Dense(16, "tanh"), nn.Dense(2)), "0.weights", "0.biases"),
        (nn.Sequential(nn.GRU(16), nn.Dense(2)), "0.weights_input", "0.biases_input"),
        (nn.Sequential(nn.Dense(16), nn.BatchNorm(), nn.Dense(2)), "0.weights", "1.running_mean"),
    ],
)
def test_biases_that_cancel_an_offset_need_to_know_the_inputs(layers, weights, biases, tmp_path):
    model, offset = hd.Model(layers, 3), np.array([0, 1000, 0])
    model.parameters[biases] += (1 if "mean" in biases else -1) * model.parameters[weights] @ offset
    assert_refused(lambda: export(model, tmp_path), hd.ArgumentError, ["biases", "calibration="])
    x = offset + normal(500, 3)
    c = compiled(model, tmp_path / "calibrated", calibration=offset + normal(500, 3, seed=1))
    assert error(c, model, x) < TOLERANCE
    signals = hd.Signal("a"), hd.Signal("pressure", range=(998, 1002)), hd.Signal("b")
    model.metadata = hd.Metadata(inputs=signals)
    assert error(compiled(model, tmp_path / "stated"), model, x) < TOLERANCE


def test_an_outputs_offset_excuses_no_error(tmp_path):
    model = hd.Model(nn.Sequential(nn.Dense(8, "tanh"), nn.Dense(8), nn.Dense(1)), 4)
    model.parameters["1.biases"] += 1000
    got, want = both(compiled(model, tmp_path), model, 10 * normal(1000, 4))
    assert np.abs(want).min() > 50 * np.ptp(want) and np.abs(got - want).max() < TOLERANCE * np.ptp(want)


def test_constant_zero_and_mostly_zero_outputs_pass(tmp_path):
    model = hd.Model(nn.Sequential(nn.Dense(16, "elu"), nn.Dense(256, "relu")), 8)
    model.parameters["1.weights"][:2], model.parameters["1.biases"][:2] = 0, [0.3, 0]
    c = compiled(model, tmp_path)
    got, want = both(c, model, normal(200, 8))
    assert c.report.weight_bytes < 3 * model.parameters["1.weights"].size
    assert np.abs(got - want).max() < TOLERANCE * want.max() and not got[:, 1].any()


@pytest.mark.parametrize("then", [(), (nn.ScaleShift(scale=0.5, shift=-1),)], ids=["index", "action"])
def test_a_choice_may_differ_only_at_a_near_tie(then, tmp_path):
    scores = hd.Model(nn.Sequential(nn.Dense(64, "tanh"), nn.Dense(6)), 8)
    model = hd.Model(nn.Sequential(*scores.layers.layers, nn.ArgMax(), *then), 8)
    for name in scores.parameters:
        model.parameters[name] = scores.parameters[name]
    x = normal(5000, 8)
    got, want = both(compiled(model, tmp_path), model, x)
    best = np.sort(scores(x))[:, -2:]
    clear = np.diff(best)[:, 0] > TOLERANCE * np.abs(best).max()
    assert clear.mean() > 0.9 and (got[clear] == want[clear]).all()


def test_a_chaotic_model_is_refused_and_float32_is_not_advised(tmp_path):
    model = hd.Model(nn.GRU(16), 2)
    model.parameters["weights_hidden"] *= 30
    words = ["float32 is off by", "closed loop"]
    assert_refused(lambda: export(model, tmp_path), hd.ArgumentError, words)
    assert export(model, tmp_path, tolerance=2).max_error > 0.5


def test_a_logarithm_is_measured_where_it_is_defined(tmp_path):
    model = hd.Model(nn.Sequential(nn.Log(), nn.GRU(8)), 30)
    c = compiled(model, tmp_path)
    assert error(c, model, np.abs(normal(300, 30))) < 2 * c.report.max_error < TOLERANCE


def test_steps_outside_a_functions_domain_are_left_out_as_the_c_leaves_them(tmp_path):
    """The root fails after the GRU has run, so the library's state would go on and the C's does not."""
    branches = nn.Parallel(nn.Sequential(nn.GRU(8)), nn.Sequential(nn.Sqrt()))
    model = hd.Model(branches, [(3,), (1,)])
    report = export(model, tmp_path)
    assert 0 < report.max_error < TOLERANCE and report.warnings == ()


def test_error_codes_for_usual_inputs_are_reported(tmp_path):
    """The library's tanh makes an overflow finite, and the C returns an error."""
    model = hd.Model(nn.Sequential(nn.Exp(), nn.Activation("tanh")), 1)
    with pytest.warns(UserWarning, match=r"error code in \d+ of \d+ steps"):
        export(model, tmp_path, calibration=60 * normal(500, 1))
    calibration = 200 + normal(500, 1)
    assert_refused(
        lambda: export(model, tmp_path, calibration=calibration), hd.NotFiniteError, ["error code"]
    )


def test_indices_stay_indices_at_every_scale(tmp_path):
    model = hd.Model(nn.Sequential(nn.Embedding(7, 4), nn.Flatten(), nn.GRU(8)), 2)
    x = np.random.default_rng(0).integers(7, size=(200, 2))
    for name, calibration in {"without": None, "with": x}.items():
        assert error(compiled(model, tmp_path / name, calibration=calibration), model, x) < TOLERANCE


def test_threads_do_not_change_the_bytes(tmp_path):
    model, before = (
        hd.Model(nn.Sequential(nn.Standardize(), nn.LSTM(16), nn.Dense(2)), 5),
        hd.get_num_threads(),
    )
    try:
        for threads in (1, 3):
            hd.set_num_threads(threads)
            export(model, tmp_path / str(threads), calibration=normal(100, 3, 5))
    finally:
        hd.set_num_threads(before)
    assert contents(tmp_path / "1") == contents(tmp_path / "3")


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        *(({"tolerance": value}, hd.ArgumentError, ["tolerance"]) for value in (0, -1, np.nan, 1e300, "1")),
        ({"calibration": normal(1, 13)}, hd.ArgumentError, ["calibration", "no input varies"]),
        ({"calibration": "x.npy"}, hd.ArgumentError, ["calibration", "numbers"]),
        ({"calibration": normal(5, 12)}, hd.ShapeError, ["calibration", "13", "[5, 12]"]),
        ({"calibration": np.r_[normal(9, 13), np.full((1, 13), np.inf)]}, hd.NotFiniteError, ["element 117"]),
        ({"precision": "float32", "tolerance": 0.1}, hd.ArgumentError, ["tolerance", "only for"]),
    ],
)
def test_bad_options_are_refused(options, kind, words, tmp_path):
    assert_refused(lambda: hd.export_esp32(mlp(), tmp_path, **{"precision": "int16"} | options), kind, words)


def two_paths():
    """The second output ignores the first input, so it stays small however large that gets."""
    model = hd.Model(nn.Dense(2), 8)
    model.parameters["weights"][1, 0] = 0
    return model


SENSITIVE = {
    "two paths": two_paths,
    "tanh": lambda: hd.Model(nn.MLP(4, (32, 32), "tanh"), 8),
    "gru": lambda: hd.Model(nn.Sequential(nn.GRU(16), nn.Dense(2)), 8),
    "conv": lambda: hd.Model(nn.Sequential(nn.Unflatten((2, 2, 2)), nn.Conv2d(16, 2, activation="tanh")), 8),
}


@pytest.mark.parametrize("name", SENSITIVE)
def test_a_huge_input_gives_the_answer_or_an_error_code(name, tmp_path):
    model = SENSITIVE[name]()
    c, exact, codes = compiled(model, tmp_path), model.to(dtype="float64"), {}
    for size in (30, 1e3, 1e5, 1e9):
        for x in (normal(200, 8) * np.float32([size] + 7 * [1]), normal(200, 8) * np.float32(size)):
            want = exact(x[None]).reshape(200, -1)
            for row, wanted in zip(x, want, strict=True):
                c.reset()
                code, y = c.step(row)
                codes.setdefault(size, set()).add(code)
                assert np.isnan(y).all() if code else (abs(y - wanted) <= TOLERANCE * abs(want).max(0)).all()
    assert 0 in codes[30] and codes[1e9] == {7}
