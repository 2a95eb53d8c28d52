"""What a signal handler may do as a call into the core returns. A profile hook hits that moment."""

import copy
import gc
import io
import operator
import pickle
import sys
from contextlib import contextmanager

import pytest
from support import assert_all_same, assert_refused, assert_same, normal

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._bridge import native


@contextmanager
def after(function, handler):
    def hook(frame, event, called):
        if event == "c_return" and called is function:
            sys.setprofile(None)
            handler()

    sys.setprofile(hook)
    try:
        yield
    finally:
        sys.setprofile(None)


def raising(error):
    def handler():
        raise error

    return handler


@pytest.mark.parametrize("outer", ["forward", "backward"])
def test_a_training_call_inside_another_is_refused(outer):
    model, x = hd.Model(nn.Sequential(nn.Dense(8), nn.SampleAndSquash()), 4), normal(3, 4)
    refused, expected = [], model(x)

    def handler():
        for call in (model.forward, model.backward, model.backward_input, model.backward_full):
            assert_refused(lambda: call(x), hd.CallOrderError, ["signal handler"])  # noqa: B023
        for call in (model.output, model.log_prob, model.reset_forward_state):
            assert_refused(call, hd.CallOrderError, ["signal handler"])
        assert_same(model(x), expected)
        refused.append(True)

    model.forward(x)
    with after(getattr(native, outer), handler):
        getattr(model, outer)(x)
    assert refused
    model.backward(model.output())


@pytest.mark.parametrize("error", [hd.FileError, KeyboardInterrupt])
@pytest.mark.parametrize("mode", [None, "default"])
def test_a_finished_forward_stands_whatever_is_raised_after_it(error, mode):
    model, untouched = hd.Model(nn.Dense(2), 4), hd.Model(nn.Dense(2), 4)
    earlier, x, dy = normal(5, 4), normal(3, 4), normal(3, 2)
    model.forward(earlier)
    with pytest.raises(error), after(native.call if mode else native.forward, raising(error)):
        model.forward(x, mode=mode)
    expected = untouched.forward(x.copy())
    assert_same(model.output(), expected)
    assert_same(model.backward_full(dy), untouched.backward_full(dy))
    assert_all_same(model.gradients, untouched.gradients)


@pytest.mark.parametrize(
    "maker", ["NewModel", "ConvertModel", "Load", "InitialState", "CloneState", "NewOptimizer"]
)
def test_an_interrupt_leaves_no_new_object_without_an_owner(maker):
    model, file = hd.Model(nn.GRU(2), 2), io.BytesIO()
    model.save(file)
    make = {
        "NewModel": lambda: hd.Model(nn.GRU(2), 2),
        "ConvertModel": model.to,
        "Load": lambda: hd.load(io.BytesIO(file.getvalue())),
        "InitialState": model.initial_state,
        "CloneState": model.initial_state().copy,
        "NewOptimizer": lambda: hd.optim.SGD(model),
    }[maker]

    def next_slot():
        """The core reuses the slot that was freed last, which is a handle's low half."""
        return operator.index(model.initial_state()._handle) % 2**32

    gc.disable()  # Other tests' garbage would free slots.
    try:
        free = next_slot()
        with (
            pytest.raises(KeyboardInterrupt),
            after(getattr(native, f"core_{maker}"), raising(KeyboardInterrupt)),
        ):
            make()
        assert next_slot() == free
    finally:
        gc.enable()


def test_partial_gradients_stay_marked_wherever_they_go():
    model = hd.Model(nn.Dense(2), 4)
    model.backward(model.forward(normal(3, 4)))
    hd.optim.SGD(copy.deepcopy(model)).step()
    model._call(native.MARK_PARTIAL)  # as an interrupted backward pass does
    added, copied = model.to(), model.to()
    added.add_gradient(model)
    copied.copy_gradient(model)
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), copy.copy(model), added, copied):
        assert_all_same(other.gradients, model.gradients)
        optimizer = hd.optim.SGD(other)
        assert_refused(optimizer.step, hd.CallOrderError, ["zero_gradient"])
        other.zero_gradient()
        optimizer.step()
