"""CUDA in a forked child."""

import gc
import pickle

from cuda_support import require_gpu
from forking import assert_names_spawn, in_child, isolated
from numpy.testing import assert_equal
from support import assert_close, normal

import hyperdrone as hd
from hyperdrone import nn


def after_use():
    host, x = hd.Model(nn.GRU(4), 3), normal(2, 1, 3)
    model = host.to("cuda")
    state, optimizer, view = model.initial_state(1), hd.optim.Adam(model), model.parameters["weights_input"]
    pickled, y, spare = pickle.dumps(model), model(x), [host.to("cuda")]

    def refused():
        assert_names_spawn(
            *(lambda: model(x), lambda: model.evaluate_step(x[0], state), lambda: model.forward(x)),
            *(state.reset, optimizer.step, view.copy, view.__dlpack__, lambda: host.copy_from(model)),
            *(lambda: model.to("cpu"), lambda: host.to("cuda"), lambda: pickle.loads(pickled)),
        )
        assert hd.devices() == ["cpu"]
        spare.clear()
        gc.collect()
        return host(x)

    assert_equal(in_child(lambda: (refused(), in_child(refused))), (host(x),) * 2)
    assert_equal(model(x), y)


def before_use():
    host, x = hd.Model(nn.Dense(4), 3), normal(2, 3)
    assert_close(in_child(lambda: host.to("cuda")(x)), host(x), "float32")


def test_a_child_is_refused_the_gpu_that_its_parent_used():
    require_gpu()
    isolated(after_use)


def test_a_child_may_be_the_first_to_use_a_gpu():
    require_gpu()
    isolated(before_use)
