"""Models on a GPU, with numpy arrays, against PyTorch and the CPU device."""

import copy
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import bfloat16_cases
import numpy as np
import pytest
from bfloat16_reference import assert_rounds, robust
from cases import CASES, POLICY, RESNET18, run_passes
from cuda_support import EMULATED, counter, only_emulated, require_gpu, require_second_gpu
from reference import assert_passes_match
from support import (
    assert_all_close,
    assert_all_same,
    assert_close,
    assert_refused,
    assert_same,
    copies,
    fit,
    lets_others_run,
    normal,
)

import hyperdrone as hd
from hyperdrone import nn

OPTIMIZERS = {
    "adam": lambda model: hd.optim.Adam(model, 1e-2, eps=1e-3, weight_decay=0.1, clip_norm=0.5),
    "rltools": lambda model: hd.optim.Adam.rltools(model, bias_lr_factor=2, weight_decay=0.01),
    "sgd": lambda model: hd.optim.SGD(model, 0.05, momentum=0.9, nesterov=True, clip_value=0.1),
}


@pytest.fixture(autouse=True)
def gpu():
    require_gpu()


def policy(device="cuda", **settings):
    return hd.Model(POLICY, (5,), device=device, **settings)


def train(model, optimizer, steps):
    x = normal(4, 3, 5)
    return fit(model, optimizer, x, np.tanh(x[..., :4]), steps, reset=normal(4, 3) > 1)


@pytest.mark.parametrize("name", CASES)
def test_every_pass_matches_torch(name):
    assert_passes_match(run_passes(CASES[name], "float32", device="cuda"), CASES[name], "float32")


@pytest.mark.parametrize("name", bfloat16_cases.CASES)
def test_every_bfloat16_product_rounds_as_in_torch(name):
    assert_rounds(run_passes(robust(name), "float32", device="cuda", matmul="bfloat16"), name)


@pytest.mark.skipif(EMULATED, reason="it needs a real GPU")
def test_resnet18_matches_the_cpu():
    model = RESNET18.build()
    x = RESNET18.inputs(model)
    assert_close(model.to("cuda")(x), model.to(dtype="float64")(x), "float32")


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_matches_the_cpu(name):
    model = policy()
    on_cpu = model.to("cpu", dtype="float64")
    losses, expected = (train(m, OPTIMIZERS[name](m), 12) for m in (model, on_cpu))
    assert expected[-1] < expected[0]
    assert_close(losses, expected, "float32")
    assert_all_close(model.parameters, on_cpu.parameters, "float32")


def test_a_model_names_its_gpu():
    model = policy()
    assert hd.devices()[:2] == ["cpu", "cuda:0"]
    assert model.device == model.to().device == policy("cpu").to("cuda:0").device == "cuda:0"
    assert model.summary() == policy("cpu").summary().replace("cpu", "cuda:0")
    assert model.select(hd.selectors.Category("biases")) == policy("cpu").select(
        hd.selectors.Category("biases")
    )
    assert type(model(normal(2, 3, 5))) is np.ndarray
    assert_refused(lambda: policy(dtype="float64"), hd.DeviceError, ["cuda:0", "float64"])
    assert_refused(lambda: policy("cuda:99"), hd.DeviceError, ["cuda:99"])


def test_a_second_gpu():
    require_second_gpu()
    model, x = policy(), normal(2, 3, 5)
    for other in (model.to("cuda:1"), pickle.loads(pickle.dumps(policy("cuda:1")))):
        assert other.device == other.parameters["0.biases"].device == "cuda:1"
        assert other.abs_diff(model) == 0
        assert_close(other(x), model(x), "float32")


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_checkpoints_move_between_devices(first, second, tmp_path):
    model = policy(first)
    optimizer = OPTIMIZERS["adam"](model)
    train(model, optimizer, 2)
    model.save(tmp_path / "model")
    optimizer.save(tmp_path / "optimizer")
    loaded = hd.load(tmp_path / "model", device=second)
    resumed = OPTIMIZERS["adam"](loaded)
    resumed.load(tmp_path / "optimizer")
    assert loaded.device.startswith(second)
    assert_all_same(loaded.state_dict(), model.state_dict())
    assert_close(train(loaded, resumed, 2), train(model, optimizer, 2), "float32")
    assert_all_close(loaded.parameters, model.parameters, "float32")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_stay_on_the_gpu_and_go_on_alike(clone):
    model = policy()
    optimizer = OPTIMIZERS["adam"](model)
    train(model, optimizer, 2)
    other, other_optimizer = clone((model, optimizer))
    assert other.device == "cuda:0"
    assert_all_same(copies(other.gradients), copies(model.gradients))
    assert train(other, other_optimizer, 2) == train(model, optimizer, 2)
    assert_same(clone(model.parameters["0.weights"]), other.state_dict()["0.weights"])


@pytest.mark.parametrize("precision", ["float32", "int16"])
def test_an_export_is_that_of_the_cpu_model(precision, tmp_path):
    files, calibration = [], normal(20, 4, 5) if precision == "int16" else None
    for device in ("cpu", "cuda"):
        folder = tmp_path / device
        report = hd.export_esp32(
            policy(device), folder, precision=precision, calibration=calibration, quiet=True
        )
        files.append({name: (folder / name).read_bytes() for name in report.files})
    assert files[0] == files[1]


def test_whole_model_operations_match_the_cpu():
    results = []
    for device in ("cuda", "cpu"):
        model, other = policy(device), policy("cpu", seed=1)
        train(other, hd.optim.SGD(other, 0), 1)
        model.copy_gradient(other)
        model.add_gradient(other)
        model.polyak_update(other, 0.75)
        numbers = {"norm": model.clip_gradient_norm(0.1), "difference": other.abs_diff(model)}
        results.append(numbers | model.state_dict() | {f"d{k}": v.copy() for k, v in model.gradients.items()})
        assert not model.is_nan()
        model.gradients["0.biases"][1] = np.nan
        assert model.is_nan()
        assert_refused(hd.optim.Adam(model).step, hd.NotFiniteError, [])
    assert_all_close(*results, "float32")


def test_writes_to_a_parameter_reach_the_gpu():
    model, on_cpu = policy(), policy("cpu")
    for parameters in (model.parameters, on_cpu.parameters):
        view = parameters["1.weights_hidden"]
        view *= 2
        view[1] = 3
        view[2:5, ::2] = normal(3, 8)
        view[0, 1] += 1
        view[view < -0.3] *= 0.5
        np.clip(view, -0.2, 0.4, out=view)
        np.add.at(view, ([0, 0], [1, 1]), 0.5)
        parameters["0.biases"] += parameters["0.weights"][:, 0]
        parameters["2.weights"] = normal(4, 16)
    assert_all_same(model.state_dict(), on_cpu.state_dict())
    assert_close(model(normal(2, 3, 5)), on_cpu(normal(2, 3, 5)), "float32")
    on_cpu.load_state_dict(policy(seed=2).parameters)
    assert_all_same(on_cpu.state_dict(), policy("cpu", seed=2).state_dict())


def test_a_parameter_reads_as_a_copy_that_takes_no_lost_write():
    view, expected = policy().parameters["0.weights"], policy("cpu").parameters["0.weights"]
    assert (view.shape, view.ndim, view.size, view.dtype, len(view)) == ((16, 5), 2, 80, np.float32, 16)
    assert_same(1 - view @ expected.T, 1 - expected.copy() @ expected.T)
    assert "cuda:0" in repr(view)
    for read_only in (np.asarray(view), view[...], view[0], next(iter(view))):
        with pytest.raises(ValueError, match="read-only"):
            read_only[0] = 1
    for own in (view.copy(), np.array(view)):
        assert_same(own, expected)
        assert own.flags.writeable and own.flags.c_contiguous
    with pytest.raises(ValueError, match="copy"):
        np.asarray(view, copy=False)


def test_a_parameter_may_be_an_argument():
    weights = hd.Model(nn.Dense(2), (3,), device="cuda").parameters["weights"]
    loss, gradient = hd.losses.mse(weights, np.zeros((2, 3)))
    assert loss == pytest.approx(np.mean(np.square(weights)))
    np.testing.assert_allclose(np.asarray(gradient), weights / 3, rtol=1e-6)


def test_a_forward_model_refuses_writes():
    parameters = policy(capability="forward").parameters
    view = parameters["0.biases"]
    for write in (
        lambda: view.__setitem__(0, 1),
        lambda: view.__iadd__(1),
        lambda: parameters.__setitem__("0.biases", 1),
    ):
        assert_refused(write, hd.CapabilityError, ["read-only", "forward"])


def test_threads_share_a_model():
    model, inputs = policy(), [normal(2, 3, 5, seed=i) for i in range(4)] * 5
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model, inputs))
    assert_same(results, [model(x) for x in inputs])


def test_even_the_smallest_calls_let_other_threads_run(no_preemption):
    model, on_cpu, x = policy(), policy("cpu"), normal(1, 1, 5)
    state, optimizer = model.initial_state(1), hd.optim.SGD(model)
    model.forward(x)
    calls = [
        *(lambda: model(x), lambda: model.evaluate_step(x[0], state), model.output, lambda: model.forward(x)),
        *(state.reset, model.gradient_norm, optimizer.step, lambda: on_cpu.copy_from(model)),
    ]
    for call in calls:
        assert lets_others_run(call, 100_000)


@only_emulated
def test_memory_goes_back_with_the_last_user():
    def falls_below(limit):
        # Memory is freed on another thread. The limit on the wait only ends a failing test.
        for _ in range(3000):
            if counter("live_bytes") < limit:
                return True
            time.sleep(0.01)
        return False

    size = 4 * 500 * 500
    model = hd.Model(nn.Dense(500), (500,), device="cuda", capability="forward")
    view, expected, held = model.parameters["weights"], model.state_dict()["weights"], counter("live_bytes")
    capsule = view.__dlpack__(max_version=(1, 0))
    del model
    assert_same(view.copy(), expected)
    del view
    held = min(held, counter("live_bytes"))
    del capsule
    assert falls_below(held - size + 1)

    optimizer = hd.optim.Adam(hd.Model(nn.Dense(500), (500,), device="cuda"))
    held = counter("live_bytes")
    del optimizer
    assert falls_below(held - 4 * size + 1)
