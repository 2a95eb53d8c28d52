"""Arrays are read in place, and nothing of the caller's is ever overwritten."""

import gc
import sys
import weakref

import numpy as np
import pytest
import torch
from awkward import DTYPES, LAYOUTS
from cases import CASES
from support import address, assert_all_same, assert_close, assert_same, copies, normal, require, run_python

import hyperdrone as hd
from hyperdrone import nn

FORMS = {
    **{name: form for name, form in LAYOUTS.items() if name not in ("plain", "broadcast", "overlapping")},
    **{name: lambda x, name=name: x.astype(name) for name in DTYPES if name not in ("uint8", "bool")},
    "off_the_vector_boundary": lambda x: np.append(x.dtype.type(0), x)[1:].reshape(x.shape),
    "torch_with_grad": lambda x: torch.tensor(x, requires_grad=True),
    "torch_bfloat16": lambda x: torch.tensor(x).bfloat16(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_converted_arrays_give_the_same_results(form, dtype):
    # Small integers, which every form holds exactly.
    x, dy = (np.rint(2 * normal(4, 3, width, dtype=dtype)) for width in (22, 4))

    def results(form):
        model = CASES["policy"].build(dtype)
        y = model.forward(form(x))
        found = {"forward": y, "evaluate": model(form(x)), "dx": model.backward_full(form(dy))}
        found["step"] = model.evaluate_step(form(x[0]), model.initial_state(3))
        return found | {"mse": hd.losses.mse(y, form(dy))[1]} | copies(model.gradients)

    expected = results(np.asarray)  # first, since a form may make the arrays read-only
    assert_all_same(results(form), expected)


@pytest.mark.parametrize("form", [np.asarray, torch.tensor])
def test_a_tuple_of_one_array_is_one_input_not_a_batch_of_one(form):
    model, x = hd.Model(nn.Dense(2), (3,)), normal(4, 3)
    assert_same(model((form(x),)), model(x))


def test_backward_outlasts_the_move_of_a_tensor_to_shared_memory():
    model, x = hd.Model(nn.Dense(1), (100,)), torch.ones(100, 100)
    y = model.forward(x)
    x.share_memory_()
    _in_its_place = [torch.full_like(x, 7) for _ in range(10)]
    model.backward(np.ones_like(y))
    assert (model.gradients["weights"] == 100).all()


def test_views_keep_their_address_and_see_every_change(dtype):
    model = CASES["policy"].build(dtype)
    held = [dict(model.parameters), dict(model.gradients)]
    before = model.state_dict()
    model.backward(model.forward(normal(3, 2, 22)))
    hd.optim.Adam(model).step()
    model.load_state_dict(model.state_dict())
    for old, views in zip(held, (model.parameters, model.gradients), strict=True):
        for name, view in views.items():
            assert address(view) == address(old[name]) and address(view) % 64 == 0
            assert not view.flags.owndata
    assert held[1]["0.weights"].any()
    assert not np.array_equal(held[0]["0.weights"], before["0.weights"])


def test_a_write_to_a_view_takes_effect_at_once(dtype):
    model, x = hd.Model(nn.Dense(19), (7,), dtype=dtype), normal(30, 7)
    weights, biases = model.parameters.values()
    for seed in range(3):
        weights[...] = normal(19, 7, seed=seed)
        expected = x.astype(float) @ weights.T + biases
        for y in (model(x), model.forward(x), [model(row) for row in x]):
            assert_close(y, expected, dtype)


def test_copies_share_nothing():
    model = CASES["policy"].build()
    for other in (model.state_dict(), model.to().parameters):
        assert not any(np.shares_memory(other[name], view) for name, view in model.parameters.items())


def test_out_is_filled_and_nothing_around_it(dtype):
    model, x = CASES["policy"].build(dtype), normal(3, 5, 22, dtype=dtype)
    calls = [
        lambda **out: model(x, **out),
        lambda **out: model(x.tolist(), **out),
        lambda **out: model.forward(x, **out),
        lambda **out: model.evaluate_step(x[0], model.initial_state(5), **out),
    ]
    for call in calls:
        expected = call()
        block = np.full(expected.size + 66, np.nan, dtype)
        out = block[33:-33].reshape(expected.shape)
        assert call(out=out) is out
        assert_same(out, expected)
        assert np.isnan(block[:33]).all() and np.isnan(block[-33:]).all()


def test_evaluate_holds_nothing():
    model, x = hd.Model(nn.Dense(1), (3,)), normal(2, 3)
    alive = [weakref.ref(x), weakref.ref(model(x))]
    del x
    assert [reference() for reference in alive] == [None, None]


@pytest.mark.parametrize("name", CASES)
def test_no_call_changes_its_inputs_or_an_earlier_result(name):
    case = CASES[name]
    model = case.build()
    x, dy, forward, backward = case.data(model)
    target = dy + 1
    arrays = [*x, dy, target, *forward.values(), *backward.values()]
    before = [array.copy() for array in arrays]
    for call in (
        lambda: model(x),
        lambda: model.forward(x, **forward),
        lambda: model.backward_input(dy, **backward),
        lambda: model.backward_full(dy, **backward),
        lambda: hd.losses.mse(dy, target)[1],
    ):
        result = call()
        arrays += result if isinstance(result, tuple) else [result]
        before += [array.copy() for array in arrays[len(before) :]]
    model.backward(dy, **backward)
    other = case.inputs(model, seed=1)
    model.backward_full(model(other) + model.forward(other))
    for array, expected in zip(arrays, before, strict=True):
        assert_same(array, expected)


def test_views_and_states_outlive_their_model():
    model = hd.Model(nn.GRU(300), (300,))
    model.gradients["weights_input"] = 3
    views = [model.parameters["weights_input"], model.gradients["weights_input"]]
    before = [view.copy() for view in views]
    state, optimizer = model.initial_state(), hd.optim.Adam(model, lr=0)
    alive = weakref.ref(model)
    del model
    optimizer.step()
    del optimizer
    gc.collect()
    assert alive() is None
    state.reset()
    del state
    # Enough to make Go collect, and reuse whatever was freed.
    for seed in range(1, 30):
        hd.Model(nn.GRU(300), (300,), seed=seed)
    for view, expected in zip(views, before, strict=True):
        assert_same(view, expected)


def test_a_forward_models_views_are_read_only():
    model = CASES["policy"].build(capability="forward")
    for name, view in model.parameters.items():
        with pytest.raises(ValueError, match="read-only"):
            view[...] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.flags.writeable = True
        with pytest.raises(hd.CapabilityError, match="read-only"):
            model.parameters[name] = 0


@pytest.mark.parametrize(
    ("statement", "least", "most"),
    [
        ("model(x, out=out)", 0, 0.4),
        ("model.evaluate_step(x, model.initial_state(len(x)), out=out)", 0, 0.4),
        ("y = model(x)", 0.9, 1.4),
        ("narrow.backward(narrow.forward(x))", 0.9, 1.4),
        ("dx = narrow.backward_input(narrow.forward(x))", 1.9, 2.4),
        ("for _ in range(400): hd.Model(hd.nn.Dense(256), 256).parameters", 0, 0.9),
        # A conversion must show, or the measurement proves nothing.
        ("model(x[::-1], out=out)", 0.9, 1.4),
    ],
)
def test_peak_memory_in_units_of_one_large_array(statement, least, most):
    require(sys.platform == "linux", "Linux's /proc")
    # Not ru_maxrss, which starts from the parent's peak.
    code = f"""
        import numpy as np
        import hyperdrone as hd
        def peak():
            return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        model, narrow = hd.Model(hd.nn.MLP(128, (4,)), 128), hd.Model(hd.nn.Dense(1), 128)
        x, out = np.ones((2, 250_000, 128), np.float32)
        before = peak()
        {statement}
        print((peak() - before) / x.nbytes)
    """
    assert least <= float(run_python(code)) <= most
