"""Resident memory, measured in new processes."""

import json
import textwrap
from pathlib import Path

import pytest
from support import run_python

pytestmark = pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux's /proc")

PRELUDE = """
import json, os
import numpy as np
import hyperdrone as hd
from hyperdrone import nn

def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

def mark(name):
    marks[name] = resident() - start

hd.set_num_threads(1)
hd.Model(nn.Dense(1), (1,))([1])
WIDE, row = nn.Dense(4096), np.ones((1, 4096), "float32")
DEEP = nn.Sequential(*[nn.Conv2d(16, 3, 1, 1, "relu")] * 8, nn.AvgPool2d())
images = np.ones((64, 64, 64, 16), "float32")
marks, start = {}, resident()
"""
# In MiB: WIDE's parameters, one of DEEP's layers on the images, and the runtime's own ups and downs.
PARAMETERS, LAYER, SLACK = 64, 16, 12


def measure(code):
    return json.loads(run_python(PRELUDE + textwrap.dedent(code) + "\nprint(json.dumps(marks))"))


def test_only_capability_gradient_holds_gradients():
    marks = measure("""
        for capability in ("forward", "backward", "gradient"):
            model = hd.Model(WIDE, (4096,), capability=capability)
            model(row)
            if capability != "forward":
                model.backward_input(model.forward(row))
            if capability == "gradient":
                model.backward(row)
            mark(capability)
            model = model.to(capability="forward")
            mark(f"{capability} converted")
            del model
    """)
    assert marks.pop("gradient") == pytest.approx(2 * PARAMETERS, abs=SLACK)
    assert marks == pytest.approx(dict.fromkeys(marks, PARAMETERS), abs=SLACK)


def test_only_forward_holds_caches_and_a_reset_gives_them_back():
    marks = measure("""
        model = hd.Model(DEEP, (64, 64, 16), capability="forward")
        model(images)
        mark("evaluated")
        model = model.to(capability="gradient")
        model.backward(model.forward(images))
        mark("trained")
        model.reset_forward_state()
        mark("reset")
        model.forward(images)
        del model
        mark("dropped")
    """)
    assert marks["trained"] > 8 * LAYER
    assert max(marks["evaluated"], marks["reset"], marks["dropped"]) < SLACK, marks


def test_memory_comes_back_whichever_holder_goes_last():
    marks = measure("""
        for last in ("model", "optimizer", "view", "state"):
            model = hd.Model(WIDE, (4096,))
            held = {"model": model, "optimizer": hd.optim.Adam(model), "state": model.initial_state()}
            held["view"] = model.parameters["weights"]
            model.backward(model.forward(row))
            held["optimizer"].step()
            assert model.gradients["biases"].any()
            mark(f"{last} before")
            del model
            held = held[last]
            mark(f"{last} alone")
            del held
            mark(f"{last} after")
    """)
    alone = {"model": 2, "optimizer": 4, "view": 1, "state": 2}
    for last, blocks in alone.items():
        assert marks[f"{last} before"] == pytest.approx(4 * PARAMETERS, abs=SLACK), marks
        assert marks[f"{last} alone"] < blocks * PARAMETERS + SLACK, marks
        assert marks[f"{last} after"] < SLACK, marks


def test_large_results_are_recycled_within_a_bound():
    marks = measure("""
        import resource
        model = hd.Model(nn.Dense(1024), (1,))
        x = np.ones((1024, 1), "float32")
        def faults_of_three_results():
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
            results = [model(x), model(2 * x), model(3 * x)]
            faults = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before
            assert len({y[-1, -1] for y in results}) == 3 and all(y.flags.owndata for y in results)
            return faults
        marks["faults"] = min(faults_of_three_results() for _ in range(5))
        results = [model(np.ones((rows, 1), "float32")) for rows in range(3000, 3020)]
        first = results[0][0].copy()
        results[0].resize((2, 1024), refcheck=False)
        assert (results[0] == first).all()
        del results
        mark("dropped")
    """)
    assert marks["faults"] < 6 and marks["dropped"] < 32 + SLACK, marks
