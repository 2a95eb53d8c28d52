"""Other libraries' arrays on a GPU, in and out."""

import contextlib
import gc
import os
import sys
from types import SimpleNamespace

import cuda_producers as producers
import numpy as np
import pytest
from cases import CASES, POLICY, as_tuple
from cuda_producers import Array, Legacy, consume, release, using
from cuda_support import EMULATED, counter, only_emulated, require_gpu, require_second_gpu
from support import assert_all_same, assert_close, assert_refused, assert_same, copies, normal, run_python

import hyperdrone as hd
from hyperdrone import nn

KINDS = {
    "versioned": Array,
    "legacy": producers.LegacyArray,
    "torch stand-in": producers.TorchTensor,
    "cupy stand-in": producers.CuPyArray,
    "jax stand-in": producers.JaxArray,
}
REAL = ["torch", "cupy", "jax"]
CONVERTING = [*REAL, *(f"{name} stand-in" for name in REAL)]
WRITABLE = [name for name in [*KINDS, *REAL] if "jax" not in name]


def real(name):
    if EMULATED:
        pytest.skip("there is no real GPU")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip(name)
    if name == "torch":
        if not module.cuda.is_available():
            pytest.skip("this torch cannot use the GPU")
        return SimpleNamespace(
            array=lambda values, gpu=0: module.tensor(values, device=f"cuda:{gpu}"),
            read=lambda tensor: tensor.cpu().numpy(),
            result=module.Tensor,
            other_stream=lambda: module.cuda.stream(module.cuda.Stream()),
        )
    if name == "cupy":

        def array(values, gpu=0):
            with module.cuda.Device(gpu):
                return module.array(values)

        return SimpleNamespace(
            array=array,
            read=module.asnumpy,
            result=module.ndarray,
            other_stream=lambda: module.cuda.Stream(non_blocking=True),
        )
    if module.default_backend() != "gpu":
        pytest.skip("this JAX cannot use the GPU")
    return SimpleNamespace(
        array=lambda values, gpu=0: module.device_put(values, module.devices()[gpu]),
        read=np.asarray,
        result=module.Array,
        other_stream=contextlib.nullcontext,
    )


@pytest.fixture(autouse=True)
def balanced_deleters():
    require_gpu()
    before = set(producers.exports)
    yield
    if set(producers.exports) != before:
        gc.collect()
    assert set(producers.exports) <= before


@pytest.fixture(params=[*KINDS, *REAL])
def library(request, monkeypatch):
    if request.param in REAL:
        return real(request.param)
    kind, name = KINDS[request.param], request.param.split()[0]
    if name in producers.STAND_INS:
        monkeypatch.setitem(sys.modules, name, producers.STAND_INS[name])
    result = kind if name in producers.STAND_INS else type(dense().parameters["weights"])
    return SimpleNamespace(
        array=kind, read=producers.read, result=result, other_stream=lambda: using(stream=1)
    )


def only(names):
    return pytest.mark.parametrize("library", names, indirect=True)


def dense(device="cuda", **settings):
    return hd.Model(nn.Dense(3, "tanh"), (5,), device=device, **settings)


def assert_result(library, actual, expected):
    assert isinstance(actual, library.result)
    assert_same(library.read(actual), expected)


@pytest.mark.parametrize("name", ["recurrent_actor", "critic"])
def test_every_argument_may_be_on_the_gpu(library, name):
    case = CASES[name]
    model, other = case.build(device="cuda"), case.build(device="cuda")
    x, dy, forward, backward = case.data(model)
    moved = [{key: library.array(value) for key, value in options.items()} for options in (forward, backward)]
    if "reset" in forward:
        moved[0]["reset"] = library.array(forward["reset"].astype(np.float32))
    assert_result(library, model(tuple(map(library.array, x))), other(x))
    assert_result(
        library, model.forward(tuple(map(library.array, x)), **moved[0]), other.forward(x, **forward)
    )
    assert_result(library, model.output(), other.output())
    if case.has_log_prob:
        assert_result(library, model.log_prob(), other.log_prob())
    actual, expected = model.backward_full(library.array(dy), **moved[1]), other.backward_full(dy, **backward)
    for pair in zip(as_tuple(actual), as_tuple(expected), strict=True):
        assert_result(library, *pair)
    assert_all_same(copies(model.gradients), copies(other.gradients))


def test_steps_states_and_statistics(library):
    layers = nn.Sequential(nn.Standardize(), POLICY)
    model, other = (hd.Model(layers, (5,), device="cuda") for _ in range(2))
    x, mask = normal(4, 3, 5), np.float32([0, 1, 0])
    model.update_statistics(library.array(x))
    other.update_statistics(x)
    state, other_state = model.initial_state(3), other.initial_state(3)
    for step in x:
        assert_result(
            library, model.evaluate_step(library.array(step), state), other.evaluate_step(step, other_state)
        )
        state.reset(library.array(mask))
        other_state.reset(mask)


def test_results_follow_the_input_and_not_dy(library):
    model, x, dy = dense(), normal(4, 5), normal(4, 3)
    model.forward(x)
    expected = model.backward_input(library.array(dy))
    assert type(expected) is np.ndarray
    model.forward(library.array(x))
    assert_result(library, model.backward_input(dy), expected)


@pytest.mark.parametrize("shape", [(5,), (1, 5), (1, 1, 5), (0, 5), (2, 0, 5)])
def test_single_rows_and_empty_batches(library, shape):
    model, x = dense(), normal(*shape)
    assert_result(library, model.forward(library.array(x)), model(x))
    assert tuple(model.backward_full(library.array(model(x))).shape) == shape


@pytest.mark.parametrize("loss", [hd.losses.mse, hd.losses.huber, hd.losses.cross_entropy])
@pytest.mark.parametrize("weighted", [False, True])
def test_losses_are_computed_where_the_prediction_is(library, loss, weighted):
    y, weights = 2 * normal(9, 5), np.abs(normal(9, 1)) if weighted else None
    target = (
        np.arange(9, dtype=np.float32)[:, None] % 5
        if loss is hd.losses.cross_entropy
        else normal(9, 5, seed=1)
    )
    expected, expected_gradient = loss(y.astype(np.float64), target, weights=weights)
    for move in (library.array, np.asarray):
        value, gradient = loss(library.array(y), move(target), weights=move(weights) if weighted else None)
        assert isinstance(gradient, library.result)
        assert_close(value, expected, "float32")
        assert_close(library.read(gradient), expected_gradient, "float32")
    assert_refused(lambda: loss(y, library.array(target)), hd.ArgumentError, ["cuda:0", "prediction", "cpu"])


@only(WRITABLE)
def test_out_is_written_in_place(library):
    model, x = dense(), normal(4, 5)
    for given in (x, library.array(x)):
        out = library.array(np.zeros((4, 3), np.float32))
        assert model(given, out=out) is out
        assert_same(library.read(out), model(x))
    assert_same(model(library.array(x), out=np.zeros((4, 3), np.float32)), model(x))
    for unfit in (np.zeros((4, 3)), np.zeros((3, 4), np.float32).T):
        assert_refused(lambda: model(x, out=library.array(unfit)), hd.ArgumentError, ["out", "float32"])  # noqa: B023


@only(["jax", "jax stand-in"])
def test_a_jax_array_is_no_out(library):
    out = library.array(normal(4, 3))
    assert_refused(lambda: dense()(normal(4, 5), out=out), hd.ArgumentError, ["out", "JAX"])


@only(CONVERTING)
def test_a_library_converts_its_own_arrays(library):
    model, x = dense(), np.round(4 * normal(4, 5))
    for values in (x.astype(np.float16), x.astype(np.int32), np.asfortranarray(x)):
        assert_result(library, model(library.array(values)), model(x))
    complex_x = library.array(x.astype(np.complex64))
    assert_refused(lambda: model(complex_x), hd.ArgumentError, ["input", "real numbers"])
    recurrent, x, reset = hd.Model(POLICY, (5,), device="cuda"), normal(4, 3, 5), normal(4, 3) > 0
    assert_same(recurrent(x, reset=library.array(reset)), recurrent(x, reset=reset))


@only(["torch", "torch stand-in"])
def test_a_tensor_that_requires_a_gradient_is_read_but_not_written(library):
    model, x, out = dense(), library.array(normal(4, 5)), library.array(normal(4, 3))
    x.requires_grad = out.requires_grad = True
    assert_result(library, model(x), model(normal(4, 5)))
    assert_refused(lambda: model(x, out=out), hd.ArgumentError, ["out", "gradient"])


def test_another_producer_must_convert_for_itself():
    model, x = dense(), normal(4, 5)
    for values in (x.astype(np.float64), x.astype(np.int32), np.asfortranarray(x)):
        assert_refused(lambda: model(Array(values)), hd.ArgumentError, ["input", "float32", "contiguous"])  # noqa: B023
    out, future = Array(normal(4, 3)), Array(x)
    out.flags, future.major = 1, 2
    assert_refused(lambda: model(x, out=out), hd.ArgumentError, ["out", "writable"])
    assert_refused(lambda: model(future), hd.ArgumentError, ["input", "version"])
    assert_refused(lambda: model.forward(Array(normal(4, 6))), hd.ShapeError, ["5", "6"])


def test_parameters_and_calibration_are_copied_to_the_host(library, tmp_path):
    values, x = dense("cpu", seed=3).state_dict(), normal(50, 5)
    for model in (dense(), dense("cpu")):
        model.parameters["biases"] = library.array(normal(3))
        assert_same(model.parameters["biases"].copy(), normal(3))
        model.load_state_dict({name: library.array(value) for name, value in values.items()})
        assert_all_same(model.state_dict(), values)
    reports = [
        hd.export_esp32(model, tmp_path, precision="int16", calibration=data, quiet=True)
        for data in (x, library.array(x))
    ]
    assert reports[0] == reports[1]


def test_a_cpu_model_refuses_an_array_on_a_gpu(library, dtype):
    x = library.array(normal(4, 5))
    assert_refused(lambda: dense("cpu", dtype=dtype)(x), hd.ArgumentError, ["input", "cuda:0", "cpu"])


def test_a_gpu_that_is_not_the_current_one(library):
    require_second_gpu()
    model, x = dense("cuda:1"), normal(4, 5)
    y = model(library.array(x, 1))
    assert tuple(y.__dlpack_device__()) == (2, 1)
    assert_result(library, y, model(x))
    assert_refused(lambda: model(library.array(x)), hd.ArgumentError, ["input", "cuda:0", "cuda:1"])


def test_calls_follow_the_current_stream(library):
    model, x = dense(), normal(4, 5)
    expected = model(x)  # first, as it would run whatever is queued
    with library.other_stream():
        assert_result(library, model(library.array(x)), expected)


@only(KINDS)
def test_an_input_is_copied_before_it_is_overwritten(library):
    model, other, dy = dense(), dense(), normal(4, 3)
    x = library.array(normal(4, 5))
    model.forward(x)
    other.forward(normal(4, 5))
    other.backward(dy)
    expected = other.gradients["weights"].copy()
    # As an allocator does when the array has been dropped, on the stream that it came from.
    x.fill(0)
    with using(stream=1):
        model.backward(library.array(dy))
    assert_same(model.gradients["weights"].copy(), expected)


def test_forward_lets_go_of_its_input():
    model, before = dense(), len(producers.exports)
    model.forward(Array(normal(4, 5)))
    assert len(producers.exports) == before


@only_emulated
@only(["torch stand-in", "cupy stand-in"])
def test_a_pass_neither_waits_nor_copies_nor_allocates(library):
    model, x, dy, out = dense(), *(library.array(normal(4, n)) for n in (5, 3, 3))
    names = ("synchronizations", "bytes_to_device", "bytes_to_host", "allocations")
    for _ in range(4):
        before = [counter(name) for name in names]
        model.zero_gradient()
        model.forward(x, out=out)
        model.backward(dy)
    assert [counter(name) for name in names] == before


def test_an_exported_parameter_is_the_models_own_memory():
    model, source = dense(), dense(seed=1)
    expected = source.state_dict()["weights"]
    model.copy_from(source)
    managed = consume(model.parameters["weights"])
    view = Array.viewing(managed)
    assert managed.flags == 0 and view.strides == (1, 3)
    assert_same(view.read(), expected)
    view.fill(2 * expected)
    view.wait()
    assert_same(model.state_dict()["weights"], 2 * expected)
    del model, source
    assert_same(view.read(), 2 * expected)
    release(managed)


def test_exports_that_copy_or_are_read_only():
    frozen, own = dense(capability="forward").parameters["weights"], dense().parameters["weights"]
    shared, legacy, copied = consume(frozen), consume(frozen, Legacy), consume(own, copy=True)
    assert (shared.flags, copied.flags) == (1, 2) and legacy.tensor.data != shared.tensor.data
    for managed in (shared, legacy, copied):
        assert_same(Array.viewing(managed).read(), own.copy())
        release(managed)
    for options in ({"copy": False}, {"dl_device": (2, 1)}, {"dl_device": (1, 0), "copy": False}):
        with pytest.raises(BufferError):
            frozen.__dlpack__(**options)
    assert_same(np.from_dlpack(own, device="cpu"), own.copy())


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_a_real_library_views_a_parameter(name):
    library, model = real(name), dense()
    view, before = sys.modules[name].from_dlpack(model.parameters["weights"]), model.state_dict()["weights"]
    view *= 2
    assert_same(library.read(view), 2 * before)
    assert_same(model.state_dict()["weights"], 2 * before)


def test_a_busy_torch_stream_is_waited_for():
    library, model, x = real("torch"), dense(), normal(4, 5)
    expected = model(x)
    with library.other_stream():
        late, source = library.array(0 * x), library.array(x)
        sys.modules["torch"].cuda._sleep(10**8)
        late.copy_(source)
        assert_result(library, model(late), expected)


def test_a_deleter_may_run_after_the_interpreter_has_ended():
    code = """
        import ctypes, hyperdrone as hd
        from cuda_producers import consume
        model = hd.Model(hd.nn.Dense(3), (5,), device="cuda")
        unused, managed = model.parameters["biases"].__dlpack__(), consume(model.parameters["weights"])
        assert getattr(ctypes.CDLL(None), "__cxa_atexit")(managed.deleter, ctypes.byref(managed), None) == 0
        print("done")
    """
    assert run_python(code) == "done\n"


@only(KINDS)
def test_several_outputs_and_an_unroll_take_and_give_arrays_on_the_gpu(library):
    heads = nn.Parallel(nn.Dense(3), nn.Sequential(nn.Dense(4), nn.Unflatten((2, 2))), separate=True)
    model, other = (hd.Model(nn.Sequential(nn.GRU(4), heads), (5,), device=d) for d in ("cuda", "cpu"))
    x, dy = normal(2, 4, 5), normal(2, 4, 3)
    expected, unroll = other.forward(x), model.unroll()
    for results in (model(x), map(library.read, model(library.array(x)))):
        for ours, theirs in zip(results, expected, strict=True):
            assert_close(ours, theirs, "float32")
    for t, step in enumerate(x):
        assert_close(library.read(unroll.forward(library.array(step))[1]), expected[1][t], "float32")
    dx = [library.read(unroll.backward((library.array(d), None))) for d in dy[::-1]]
    assert_close(dx[::-1], other.backward_full((dy, None)), "float32")
    for name, gradient in other.gradients.items():
        assert_close(model.gradients[name].copy(), gradient, "float32", name)
