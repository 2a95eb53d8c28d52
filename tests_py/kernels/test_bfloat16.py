"""matmul="bfloat16": the rounding of every product, and how the setting travels."""

import copy
import io
import pickle

import numpy as np
import pytest
from bfloat16_cases import CASES
from bfloat16_reference import assert_rounds, robust
from cases import Case, run_passes
from cpu_levels import SUPPORTED
from support import assert_all_same, assert_refused, assert_same, fit, normal, run_python

import hyperdrone as hd
from hyperdrone import nn

POLICY = nn.Sequential(nn.Dense(32, "relu"), nn.GRU(16), nn.Dense(2))


def policy(**settings):
    return hd.Model(POLICY, (5,), **settings)


@pytest.mark.parametrize("level", SUPPORTED)
def test_every_product_rounds_as_in_torch(level, tmp_path):
    code = """
        import pathlib, pickle, sys
        from cases import run_passes
        file = pathlib.Path(sys.argv[1])
        cases = pickle.loads(file.read_bytes())
        file.write_bytes(pickle.dumps([run_passes(case, "float32", matmul="bfloat16") for case in cases]))
    """
    file = tmp_path / "exchange"
    file.write_bytes(pickle.dumps(list(map(robust, CASES))))
    run_python(code, file, HYPERDRONE_CPU=level)
    for name, results in zip(CASES, pickle.loads(file.read_bytes()), strict=True):
        assert_rounds(results, name)


@pytest.mark.parametrize("name", CASES)
def test_the_comparison_notices_full_precision(name):
    with pytest.raises(AssertionError, match="at scale"):
        assert_rounds(run_passes(robust(name), "float32"), name)


@pytest.mark.parametrize("name", CASES)
def test_a_forward_model_rounds_too(name):
    """In float32 it has paths of its own, such as folded weights."""
    case = robust(name)
    model = case.build(matmul="bfloat16", capability="forward")
    x, _, forward, _ = case.data(model)
    results = run_passes(case, "float32", matmul="bfloat16")
    for call in ("first", "second"):
        results[call] = {"evaluated": model.evaluate(x, **forward)}
    if "one row" in name:
        state = model.initial_state(1)
        results["steps"] = {"evaluated": np.stack([model.evaluate_step(step, state) for step in x[0]])}
        results["vector"] = {"evaluated": results["steps"]["evaluated"].copy()}
        results["vector"]["evaluated"][0, 0] = model.evaluate_step(x[0][0, 0], model.initial_state(1))
    assert_rounds(results, name)


@pytest.mark.parametrize(
    "case", [Case(nn.DynamicConv2d(3), [(5, 5, 4), (4, 3, 3)]), Case(nn.LearnedVector(4), (3,))]
)
def test_what_is_no_matrix_product_stays_float32(case):
    rounded = run_passes(case, "float32", matmul="bfloat16")
    for call, quantities in run_passes(case, "float32").items():
        assert_all_same(rounded[call], quantities)


@pytest.mark.parametrize("rows", [1, 40])
def test_nan_stays_nan(rows):
    x = normal(rows, 32)
    x.view(np.uint32)[0, 3] = 0x7F800001  # all of its payload is in the half that is dropped
    y = hd.Model(nn.Dense(32), (32,), matmul="bfloat16").evaluate(x)
    assert np.isnan(y[0]).all() and np.isfinite(y[1:]).all()


def test_training_converges_as_in_float32():
    x, models = normal(4, 16, 5), (policy(), policy(matmul="bfloat16"))
    full, rounded = (fit(m, hd.optim.Adam(m, 1e-2), x, np.tanh(x[..., :2]), 150) for m in models)
    assert full != rounded
    assert rounded[-1] < min(rounded[0] / 100, 2 * full[-1])


def test_copies_keep_the_setting():
    model, x = policy(matmul="bfloat16"), normal(3, 2, 5)
    assert "matmul bfloat16" in repr(model)
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), model.to(capability="forward")):
        assert other.matmul == "bfloat16"
        assert_same(other.evaluate(x), model.evaluate(x))
    assert_same(model.to(matmul="float32").evaluate(x), policy().evaluate(x))
    assert (policy().matmul, policy().to(dtype="float64").matmul) == ("float32", "float64")
    assert model.to(dtype="float64", matmul="float64").matmul == "float64"


def test_bad_settings_are_refused():
    both = ["bfloat16", "float64"]
    assert_refused(lambda: policy(dtype="float64", matmul="bfloat16"), hd.ArgumentError, both)
    assert_refused(lambda: policy(matmul="bfloat16").to(dtype="float64"), hd.ArgumentError, both)
    assert_refused(lambda: policy(dtype="float64", matmul="float32"), hd.ArgumentError, ["matmul", "float64"])
    for value in ("float16", "full", 16, np.zeros(2)):
        assert_refused(lambda value=value: policy(matmul=value), hd.ArgumentError, ["matmul", "bfloat16"])


def test_a_float32_export_loads_back_as_bfloat16(tmp_path):
    model, onnx, x = policy(matmul="bfloat16"), io.BytesIO(), normal(3, 2, 5)
    hd.export_onnx(model.to(matmul="float32"), onnx)
    hd.export_rltools(model.to(matmul="float32"), tmp_path / "policy.tar")
    for file in (io.BytesIO(onnx.getvalue()), tmp_path / "policy.tar"):
        assert_same(hd.load(file, matmul="bfloat16").evaluate(x), model.evaluate(x))
