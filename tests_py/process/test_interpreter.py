"""Sharing an interpreter with torch and JAX, and leaving it."""

import subprocess
import sys
import textwrap

import pytest


def assert_exits_quietly(code):
    command = [sys.executable, "-W", "ignore:This process:DeprecationWarning", "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(("before", "after"), [("os", "torch, jax"), ("jax, torch", "os")])
def test_torch_and_jax_may_come_before_or_after(before, after):
    assert_exits_quietly(f"""
        import os
        os.environ["JAX_PLATFORMS"] = "cpu"
        import {before}, hyperdrone
        import numpy as np
        model = hyperdrone.Model(hyperdrone.nn.Dense(256), 256)
        x, weights = np.ones((256, 256), np.float32), model.parameters["weights"].T.copy()
        first = model(x)
        import {after}
        np.testing.assert_array_equal(model(x), first)
        for _ in range(2):
            y = model(x) - model.parameters["biases"]
            np.testing.assert_allclose(torch.from_numpy(x) @ torch.from_numpy(weights), y, atol=1e-5)
            np.testing.assert_allclose(jax.numpy.dot(x, weights), y, atol=1e-5)
    """)


ALIVE = """
    import atexit, os, signal, sys, threading, time
    import numpy as np
    import hyperdrone as hd
    model, x = hd.Model(hd.nn.GRU(64), 64), np.ones((20, 50, 64), np.float32)
    state, optimizer, view = model.initial_state(50), hd.optim.Adam(model), model.parameters["weights_input"]
    model.cycle, y = (model, state, optimizer, view), model.forward(x)
    atexit.register(model, x)
"""


def test_a_parent_and_its_children_exit_with_live_objects():
    assert_exits_quietly(f"""{ALIVE}
    class Late:
        def __del__(self, model=model, x=x):
            model(x)

    late = Late()
    for use in (False, True):
        if os.fork() == 0:
            signal.alarm(60)
            if use:
                optimizer.step()
            else:
                atexit.unregister(model)
                del Late.__del__
            sys.exit()
        assert os.wait()[1] == 0
    """)


def test_daemon_threads_may_be_in_any_call_at_exit():
    assert_exits_quietly(f"""{ALIVE}
    def repeat(call):
        call()
        started.wait()
        while True:
            call()

    calls = [
        *(lambda: model(x), lambda: model(x, state=state), lambda: model.forward(x), optimizer.step),
        *(lambda: hd.Model(hd.nn.Dense(1024), 1024), model.__getstate__, state.copy, hd.get_num_threads),
    ]
    started = threading.Barrier(len(calls) + 1)
    for call in calls:
        threading.Thread(target=repeat, args=[call], daemon=True).start()
    started.wait()

    class Slow:
        def __del__(self, sleep=time.sleep):
            sleep(0.2)  # so that the calls return to an interpreter that is ending

    sys.slow = Slow()
    """)
