"""Ctrl-C. Most calls here would take minutes, so that no test depends on a fine timing."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from forking import isolated
from support import assert_all_same, assert_refused, assert_same, copies, normal, run_python

import hyperdrone as hd
from hyperdrone import nn

PATIENCE = 10  # seconds


@pytest.fixture(autouse=True)
def pythons_handler():
    """A shell's background jobs start with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def press(when=lambda: True, delay=0.1):
    """Start a thread that sends Ctrl-C a moment after a condition is met."""

    def send():
        while not when():
            time.sleep(0.001)
        time.sleep(delay)
        os.kill(os.getpid(), signal.SIGINT)

    thread = threading.Thread(target=send, daemon=True)
    thread.start()
    return thread


def interrupt(call, when=lambda: True, error=KeyboardInterrupt):
    """Press Ctrl-C during a call, and say whether that stopped Go short of the call's end."""
    start, stopped = time.monotonic(), hd._bridge.native.stopped_calls()
    with pytest.raises(error):
        sender = press(when)
        try:
            call()
        finally:
            sender.join()  # Keeps a late signal inside this block.
    assert time.monotonic() - start < PATIENCE
    return hd._bridge.native.stopped_calls() > stopped


def assert_stops(call, when=lambda: True, error=KeyboardInterrupt):
    assert interrupt(call, when, error), "the call ran to its end"


def endless_convolution(**options):
    """Return a model of one node, and an input on which that takes 10¹³ multiply-adds."""
    model = hd.Model(nn.Conv2d(32, 63, padding=31), (256, 256, 32), **options)
    return model, np.zeros((40, 256, 256, 32), model.dtype)


@pytest.mark.parametrize("options", [{}, {"dtype": "float64"}, {"capability": "forward"}], ids=str)
def test_one_huge_convolution_stops(options):
    model, x = endless_convolution(**options)
    assert_stops(lambda: model(x))
    if model.capability == "gradient":
        assert_stops(lambda: model.forward(x))


@pytest.mark.parametrize(
    ("layers", "shape", "options"),
    [
        (nn.Dense(4096), (1 << 15, 4096), {"dtype": "float64"}),
        (nn.GRU(2048), (1 << 15, 1, 4), {}),
        (nn.LSTM(256), (1 << 12, 32, 256), {"dtype": "float64"}),
        (nn.MaxPool2d(401, stride=1), (4, 800, 800, 16), {}),
    ],
    ids=["dense", "steps", "bands", "pooling"],
)
def test_the_model_works_as_before_after_a_stop(layers, shape, options):
    row = shape[1:] if len(shape) == 4 else shape[-1:]
    model = hd.Model(layers, row, **options)
    x = np.zeros(shape, model.dtype)
    small = x[:0] if len(shape) == 4 else normal(2, *shape[1:])
    expected = model.forward(small)
    assert_stops(lambda: model.forward(x))
    assert_refused(model.output, hd.CallOrderError, ["forward pass"])
    assert_same(model.forward(small), expected)
    assert_same(model(small), expected)


@pytest.mark.parametrize(
    ("layer", "shapes"),
    [
        (nn.MaxPool2d(601, stride=1), [(1200, 1200, 1)]),
        (nn.AvgPool2d(601, stride=1), [(1200, 1200, 1)]),
        (nn.DynamicConv2d(601), [(1200, 1200, 1), (1, 601, 601)]),
        (nn.DynamicConv2d(301), [(600, 600, 2), (8, 2, 301, 301)]),
        (nn.MaxPool2d((1, 1 << 18), stride=1), [(1, 1 << 19, 1)]),
    ],
    ids=["maximum", "average", "depthwise", "dynamic", "one line"],
)
def test_large_windows_without_parameters_stop(layer, shapes):
    model, x = hd.Model(layer, shapes, dtype="float64"), tuple(np.zeros(shape) for shape in shapes)
    assert_stops(lambda: model(x if len(x) > 1 else x[0]))


def stop_a_forward():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    model, x = endless_convolution()
    assert_stops(lambda: model.forward(x))


def test_the_generic_level_stops():
    isolated(stop_a_forward, HYPERDRONE_CPU="generic")


def test_a_stopped_pass_leaves_the_state_and_the_running_statistics():
    layers = nn.Sequential(nn.BatchNorm(), nn.GRU(4), nn.GRU(2048))
    model, x = hd.Model(layers, 4), normal(1 << 14, 2, 4)
    parameters, state, expected = copies(model.parameters), model.initial_state(2), model(x[:3])
    # The last layer is under way long after the others have made their changes.
    assert_stops(lambda: model.forward(x, state=state), lambda: model.parameters["0.running_mean"].any())
    assert_all_same(model.parameters, parameters)
    out = np.zeros((len(x), 2, 2048), np.float32)
    assert_stops(lambda: model(x, state=state, out=out), out[0].any)
    assert_same(model(x[:3], state=state), expected)


def test_a_stopped_backward_bars_the_next_step():
    model, x = hd.Model(nn.Dense(1024), 1024, dtype="float64"), normal(2048, 1024, dtype="float64")
    optimizer, dy = hd.optim.SGD(model, lr=0), model.forward(x)

    def accumulate():
        for _ in range(500):
            model.backward_full(dy)

    def stop_and_step():
        for _ in range(5):  # The signal may just fall between two passes.
            model.zero_gradient()
            interrupt(accumulate, model.gradients["biases"].any)
            optimizer.step()
            model.forward(x)

    assert_refused(stop_and_step, hd.CallOrderError, ["interrupted", "zero_gradient"])
    model.zero_gradient()
    optimizer.step()


def test_calls_that_wait_for_another_thread_stop_and_that_thread_does_not():
    # A thread cannot be stopped, so this one is left to the end of its process.
    code = """
        import os, signal, threading
        import hyperdrone as hd, numpy as np
        from test_interrupt import assert_stops, interrupt
        signal.signal(signal.SIGINT, signal.default_int_handler)
        hd.set_num_threads(1)
        model = hd.Model(hd.nn.Sequential(hd.nn.BatchNorm(), hd.nn.GRU(2048)), 4)
        x = np.ones((1 << 14, 8, 4), np.float32)
        state, optimizer = model.initial_state(1), hd.optim.SGD(model, lr=0)
        mean = model.parameters["0.running_mean"]
        thread = threading.Thread(target=model.forward, args=(x,), daemon=True)
        thread.start()
        while not mean.any():
            pass
        for call in (
            lambda: model.evaluate_step(x[0, :1], state), optimizer.step,
            lambda: optimizer.lr, lambda: model.save(os.devnull), lambda: model.to(dtype="float64"),
        ):
            assert_stops(call)
        interrupt(lambda: model.forward(x[:2]))  # This one waits in Python.
        del optimizer, state
        print(thread.is_alive(), flush=True)
        os._exit(0)
    """
    assert run_python(code) == "True\n"


def test_a_handler_runs_outside_the_lock_and_its_error_ends_the_call():
    model, x = endless_convolution()

    def handler(*_):
        raise SystemExit(model.gradient_norm())

    signal.signal(signal.SIGINT, handler)
    assert_stops(lambda: model.forward(x), error=SystemExit)


@pytest.mark.parametrize("ignored", [False, True])
def test_signals_that_raise_nothing_change_no_result(ignored):
    layers = nn.Sequential(nn.BatchNorm(), nn.GRU(128), nn.Dense(4), nn.SampleAndSquash())
    x, handled, done = normal(60, 32, 4), [], threading.Event()

    def train():
        model = hd.Model(layers, 4, dtype="float64")
        state = model.initial_state(32)
        y = model.forward(x, state=state)
        dx = model.backward_full(y)
        hd.optim.SGD(model, lr=0.1).step()
        return {"y": y, "dx": dx, "next": model(x, state=state, mode="rollout"), **model.state_dict()}

    def pester():
        while not done.wait(0.003):
            os.kill(os.getpid(), signal.SIGINT)

    expected, thread = train(), threading.Thread(target=pester)
    signal.signal(signal.SIGINT, signal.SIG_IGN if ignored else lambda *_: handled.append(True))
    thread.start()
    try:
        actual = train()
    finally:
        done.set()
        thread.join()
    assert_all_same(actual, expected)
    assert bool(handled) != ignored


def test_an_orthogonal_start_stops():
    assert_stops(lambda: hd.Model(nn.Dense(6000, init="orthogonal"), 6000, capability="forward"))


def test_statistics_and_calibration_stop_and_leave_nothing(tmp_path):
    model = hd.Model(nn.Sequential(nn.GRU(1024), nn.Standardize()), 4)
    x, parameters = normal(1 << 15, 1, 4), copies(model.parameters)
    assert_stops(lambda: model.update_statistics(x))
    assert_all_same(model.parameters, parameters)
    assert_stops(lambda: hd.export_esp32(model, tmp_path, target="generic", precision="int16", calibration=x))
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_stops():
    code = """
        import os, signal
        from test_interrupt import assert_stops, endless_convolution
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model, x = endless_convolution()
        if os.fork() == 0:
            model.zero_gradient()
            assert_stops(lambda: model(x))
            print("stopped", flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(code) == "stopped\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_another_thread_may_fork_during_a_watched_call():
    code = """
        import os, signal, threading, time
        import hyperdrone as hd, numpy as np
        from forking import in_child
        from test_interrupt import assert_stops, endless_convolution
        signal.signal(signal.SIGINT, signal.default_int_handler)
        idle, (model, x) = hd.Model(hd.nn.Dense(2), 3), endless_convolution()
        y = idle([1, 2, 3])

        def child():
            assert (idle([1, 2, 3]) == y).all()
            assert_stops(lambda: model(x))
            return "stopped"

        def fork():
            time.sleep(0.1)
            try:
                print(in_child(child))
            except Exception as error:  # The parent must get its Ctrl-C all the same.
                print(repr(error))
            return True

        # A pass, and then a control call. The parent's own stop follows the child's.
        assert_stops(lambda: model(x), fork)
        assert_stops(lambda: hd.Model(hd.nn.Dense(6000, init="orthogonal"), 6000, capability="forward"), fork)
    """
    assert run_python(code) == "stopped\n" * 2
