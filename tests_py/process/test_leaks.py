"""Long runs leave resident memory flat."""

import json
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

def refused(call, *arguments):
    try:
        call(*arguments)
    except hd.Error:
        return
    raise AssertionError("not refused")

x = np.ones((1, 2), "float32")
"""
ROUNDS = 20


def run_rounds(code):
    """Return the count of what the rounds did, and the MiB that they gained once warmed up."""
    loop = f"print(json.dumps([(one_round(), resident()) for _ in range({ROUNDS})]))"
    counts, sizes = zip(*json.loads(run_python(PRELUDE + code + loop)), strict=True)
    # Least values, since Go's heap rises and falls between collections.
    return sum(counts), min(sizes[-4:]) - min(sizes[2:6])


def test_ten_million_calls():
    calls, growth = run_rounds("""
plain, recurrent = hd.Model(nn.MLP(2, (4,)), (2,)), hd.Model(nn.GRU(2), (2,))
target, state, optimizer = plain.to(), recurrent.initial_state(), hd.optim.Adam(plain)
out, batch, wrong, converted = x.copy(), np.ones((3, 2), "float32"), np.ones(3, "float32"), x.astype(float)

def one_round():
    for _ in range(2500):
        for _ in range(55):
            plain(x)
            plain(x, out=out)
            recurrent.evaluate_step(x, state)
        for _ in range(4):
            plain.zero_gradient()
            plain.backward(hd.losses.mse(plain.forward(batch), batch)[1])
            optimizer.step()
            plain(batch)
        plain.forward(converted)
        plain.backward_full(x)
        target.polyak_update(plain, 0.99)
        plain.gradient_norm()
        plain.gradients["0.weights"]
        state.copy().reset([True])
        optimizer.lr = optimizer.lr
        refused(plain, wrong)
        refused(setattr, optimizer, "lr", -1)
    return 2500 * (55 * 3 + 4 * 6 + 11)
""")
    # Of the rarest kind there are 35,000 between the two measurements, so 60 bytes from each would show.
    assert calls == 10_000_000 and growth < 2


def test_a_hundred_thousand_models():
    models, growth = run_rounds("""
kinds = [nn.Dense(2), nn.GRU(2), *[nn.LearnedVector(2, 1.0)] * 5]  # The last is the quickest to build.

def one_round():
    for i in range(5000):
        model = hd.Model(kinds[i % 7], (2,))
        state = model.initial_state()
        model.evaluate_step(x, state)
        if i % 4 == 0:
            view = next(iter(model.parameters.values()))
            optimizer = hd.optim.Adam(model)
            model.backward(model.forward(x[None]))
            del model  # The others go later, and still work.
            optimizer.step()
            state.reset()
            assert view.any()
    return 5000
""")
    assert models == 100_000 and growth < 2


def test_garbage_does_not_grow_with_the_size_of_a_model():
    code = """
large, name = hd.Model(nn.LearnedVector(2**25), (1,)), "x" * 2**16
start = peak = resident()
for _ in range(500):
    refused(lambda: large.to(capability=name))
    peak = max(peak, resident())
print(peak - start)
"""
    assert float(run_python(PRELUDE + code)) < 64  # Go's own rule would allow the model's 256 MiB.
