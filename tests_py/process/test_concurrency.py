"""Threads."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import numpy as np
import pytest
from cases import POLICY
from support import assert_all_same, assert_same, lets_others_run, normal, run_python

import hyperdrone as hd
from hyperdrone import nn


def test_threads_evaluate_one_model_at_once():
    model = hd.Model(POLICY, (22,))
    # Long enough to release the GIL, and all of different sizes.
    inputs = [normal(40, 30 + i, 22) for i in range(6)]

    def work(x):
        state = model.initial_state(x.shape[1])
        return np.stack([model(x), model(x, state=state), model(x, state=state)])

    expected = [work(x) for x in inputs]
    with ThreadPoolExecutor(6) as pool:
        for actual, wanted in zip(pool.map(work, inputs * 4), expected * 4, strict=True):
            assert_same(actual, wanted)


def test_evaluations_during_training_see_whole_steps_and_disturb_none():
    x = normal(600, 32)

    def train(after_step):
        model = hd.Model(nn.MLP(4, (64, 64)), (32,))
        optimizer = hd.optim.Adam(model)
        results = [after_step(model)]
        for _ in range(20):
            model.zero_gradient()
            model.backward(model.forward(x))
            optimizer.step()
            results.append(after_step(model))
        return model, results

    alone, versions = train(lambda model: model(x).tobytes())
    with ThreadPoolExecutor(3) as pool:
        shared, futures = train(lambda model: [pool.submit(model, x) for _ in range(4)])
    assert_all_same(shared.parameters, alone.parameters)
    assert all(future.result().tobytes() in versions for group in futures for future in group)


def tiny_calls(model):
    x, state, optimizer = normal(1, 1, 22), model.initial_state(1), hd.optim.SGD(model, lr=0)
    y = model(x)
    return [
        *(lambda: model(x), lambda: model.evaluate_step(x[0], state), lambda: model(x, mode="evaluation")),
        *(state.reset, model.zero_gradient, optimizer.step, model.gradient_norm, lambda: model.forward(x)),
    ], y


def test_long_calls_release_the_gil_and_tiny_ones_keep_it(no_preemption):
    model, x = hd.Model(POLICY, (22,)), normal(100, 100, 22)
    calls, y = tiny_calls(model)
    for call in (*calls, lambda: model.backward(y), lambda: hd.losses.mse(y, y)):
        assert not lets_others_run(call, 2000)
    dy, large = model.forward(x), normal(500, 500)
    for call in (lambda: model(x), lambda: model.forward(x), lambda: model.backward(dy)):
        assert lets_others_run(call, 10_000)
    assert lets_others_run(lambda: hd.losses.mse(large, large), 100_000)


def test_tiny_calls_release_the_gil_while_their_model_is_in_a_long_one(no_preemption):
    model, x, done = hd.Model(POLICY, (22,)), normal(200, 200, 22), threading.Event()
    (calls, _), (unrelated, _) = tiny_calls(model), tiny_calls(hd.Model(POLICY, (22,)))

    def hold_the_lock():
        while not done.is_set():
            model.forward(x)

    thread = threading.Thread(target=hold_the_lock)
    thread.start()
    try:
        # Each attempt starts while the other thread is inside its pass, or just back from it.
        for call in calls[:-1]:  # A second forward would wait for Python's own lock.
            assert any(lets_others_run(call, 1) for _ in range(1000))
        assert not any(lets_others_run(call, 100) for call in unrelated)
    finally:
        done.set()
        thread.join()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
@pytest.mark.parametrize("order", ["pin(); import hyperdrone as hd", "import hyperdrone as hd; pin()"])
def test_the_default_threads_follow_the_affinity(order):
    code = f"""
        import os
        pin = lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        {order}
        print(hd.get_num_threads())
    """
    assert run_python(code) == "1\n"


@pytest.mark.parametrize("read", [hd.Model.state_dict, lambda model: model.__getstate__()["gradients"]])
def test_copies_of_the_parameters_and_gradients_never_mix_two_steps(read):
    model = hd.Model(nn.MLP(4, (8, 8)), 4)
    sources, random = [model.to() for _ in range(8)], Random(0)
    for value, source in enumerate(sources, 1):
        for name in source.parameters:
            source.parameters[name] = source.gradients[name] = value

    def change():
        source = random.choice(sources)
        model.copy_from(source)
        model.copy_gradient(source)

    def between_any_two_calls(*_):
        pool.submit(change).result()

    change()
    with ThreadPoolExecutor(1) as pool:
        sys.setprofile(between_any_two_calls)
        try:
            arrays = read(model)
        finally:
            sys.setprofile(None)
    assert len(arrays) == len(model.parameters)
    assert len({value for array in arrays.values() for value in array.flat}) == 1
