"""Arrays of any layout, dtype and shape give the right result or an error of ours, and stay unchanged."""

import functools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from awkward import (
    LAYOUTS,
    Untouched,
    arrays,
    assert_near,
    examples,
    laid_out,
    misfits,
    other_shapes,
    rarely,
    refuses,
    values_of,
)
from cases import CASES, as_tuple
from hypothesis import given
from hypothesis import strategies as st
from reference import Reference, tensor
from support import assert_all_same, assert_refused, assert_same, copies, normal

import hyperdrone as hd
from hyperdrone import nn

dtypes = st.sampled_from(["float32", "float64"])
sizes = st.sampled_from([2, 1, 3, 0])
SMALL = [name for name, case in CASES.items() if math.prod(case.leading) < 30 and name != "conv_winograd"]


def batches(least=0):
    return st.lists(sizes, min_size=least, max_size=3).map(tuple)


@examples(100)
@given(st.data(), st.sampled_from(SMALL), dtypes)
def test_every_layout_gives_the_bits_of_a_plain_array(data, name, dtype):
    """test_parity.py holds the plain arrays' results to PyTorch's."""
    case = CASES[name]
    model, plain = case.build(dtype), case.build(dtype)
    x, dy, forward, backward = case.data(model)
    x, dy = tuple(data.draw(laid_out(part)) for part in x), data.draw(arrays(dy.shape, dtype))
    forward, backward = ({key: data.draw(laid_out(v)) for key, v in d.items()} for d in (forward, backward))
    untouched = Untouched(*x, dy, *forward.values(), *backward.values())

    def passes(model, read):
        inputs, options = tuple(map(read, x)), {key: read(value) for key, value in forward.items()}
        inputs = inputs if len(inputs) > 1 else inputs[0]
        results = model(inputs, **options), model.forward(inputs, **options)
        dx = model.backward_full(read(dy), **{key: read(value) for key, value in backward.items()})
        return dict(enumerate([*results, *as_tuple(dx)])) | copies(model.gradients)

    assert_all_same(passes(model, lambda x: x), passes(plain, lambda x: values_of(x, dtype)))
    untouched.check()


@examples(100)
@given(st.data(), st.sampled_from(["policy", "rank_3_input", "critic", "dynamic_full", "vision"]), batches())
def test_the_shape_of_an_input_decides_whether_it_is_taken(data, name, leading):
    model = CASES[name].build()
    shapes = [leading + row for row in model.input_shapes]
    if data.draw(st.booleans()):
        shapes[-1] = data.draw(other_shapes(shapes[-1]))
    x = tuple(data.draw(arrays(shape, "float32")) for shape in shapes)
    found = shapes[0][: max(0, len(shapes[0]) - len(model.input_shapes[0]))]
    fits = shapes == [found + row for row in model.input_shapes] and len(found) >= 2 * model.recurrent
    assert refuses(model, x if len(x) > 1 else x[0]) != fits
    if fits and math.prod(found):
        assert_near(model(x), Reference(model)(tuple(values_of(part, "float32") for part in x)), "float32")


SQUARE = nn.Sequential(nn.Dense(8, "tanh"), nn.SampleAndSquash())
calls = st.sampled_from(["evaluate", "forward", "evaluate_step"])


def caller(model, name, rows):
    state = [model.initial_state(rows)] if name == "evaluate_step" else []
    return lambda x, **options: getattr(model, name)(x, *state, **options)


@examples(100)
@given(calls, st.sampled_from(list(LAYOUTS)), st.integers(1, 3), dtypes, dtypes)
def test_out_is_written_only_if_it_is_plain(name, layout, rows, dtype, out_dtype):
    model, x = hd.Model(nn.Dense(3, "tanh"), 4, dtype=dtype), normal(rows, 4, dtype=dtype)
    out = LAYOUTS[layout](np.ones((rows, 3), out_dtype))
    untouched = Untouched(out)
    if refuses(caller(model, name, rows), x, out=out):
        assert layout != "plain" or dtype != out_dtype
        untouched.check()
    else:
        assert_near(out, Reference(model)(x), dtype)


@examples(100)
@given(calls, st.integers(1, 3), st.booleans(), st.lists(st.integers(0, 26), min_size=3, max_size=3))
def test_out_may_not_overlap_the_input_or_the_noise(name, rows, samples, starts):
    model, memory = hd.Model(SQUARE if samples else nn.Dense(4), 4), normal(40)
    x, noise, out = (memory[start : start + 4 * rows].reshape(rows, 4) for start in starts)
    options = {"noise": noise} if samples else {}
    expected, before = Reference(model)(x, **options), memory.copy()
    overlaps = any(np.shares_memory(out, other) for other in (x, *options.values()))
    assert refuses(caller(model, name, rows), x, out=out, **options) == overlaps
    if not overlaps:
        assert_near(out, expected, "float32")
        out[...] = before[starts[2] : starts[2] + out.size].reshape(out.shape)
    assert_same(memory, before)


@pytest.mark.parametrize("name", ["evaluate", "forward", "evaluate_step"])
@pytest.mark.parametrize("rows", [1, 2])
def test_the_parameters_may_be_an_input_but_not_the_output(name, rows):
    model = hd.Model(nn.Dense(4, "tanh"), 4)
    own, before = model.parameters["weights"].T[:rows], model.state_dict()
    assert_refused(lambda: caller(model, name, rows)(normal(rows, 4), out=own), hd.ArgumentError, ["shares"])
    assert_near(caller(model, name, rows)(own), Reference(model)(own), "float32")
    assert_all_same(model.parameters, before)


@pytest.mark.parametrize("name", ["dy", "d_log_prob"])
def test_a_backward_pass_may_not_read_the_gradients_that_it_writes(name):
    model, given = hd.Model(SQUARE, 4), {"x": normal(4, 4), "dy": normal(4, 4), "d_log_prob": normal(4)}
    model.backward(model.forward(given["x"]))
    before, own = copies(model.gradients), model.gradients["0.weights"].T.ravel()
    given[name] = own[: given[name].size].reshape(given[name].shape)
    model.forward(given.pop("x"))
    assert_refused(lambda: model.backward_full(**given), hd.ArgumentError, ["shares memory", "gradients"])
    model.backward_input(**given)
    assert_all_same(model.gradients, before)


LOSSES = {
    "mse": functools.partial(F.mse_loss, reduction="none"),
    "huber": functools.partial(F.huber_loss, reduction="none"),
    "cross_entropy": lambda y, labels: -y.log_softmax(-1).gather(-1, labels.long()[..., None]),
}


@examples(150)
@given(st.data(), st.sampled_from(list(LOSSES)), batches(), st.integers(2, 4), dtypes)
def test_losses(data, name, leading, width, dtype):
    draw, loss, shape = data.draw, getattr(hd.losses, name), (*leading, width)
    y, wrong = draw(arrays(shape, dtype)), rarely(draw)
    rows, flags = misfits(leading, dtype, [(*leading, 1)]), normal(*leading, seed=draw(sizes)) > -1
    if name == "cross_entropy":
        target = draw(
            rows if wrong else laid_out((normal(*leading) > 0).astype(draw(dtypes | st.just("u1"))))
        )
    else:
        target = draw(misfits(shape, dtype) if wrong else arrays(shape, dtype))
    weights = draw(st.none() | laid_out(flags) | laid_out(flags * np.abs(normal(*leading))))
    if rarely(draw):
        weights, wrong = draw(rows), True
    untouched = Untouched(y, target, weights)
    if wrong:
        assert refuses(loss, y, target, weights=weights)
    else:
        value, gradient = loss(y, target, weights=weights)
        dtype = "float32" if np.asarray(y).dtype.char == "f" else "float64"
        ours = tensor(values_of(y, dtype)).requires_grad_()
        w = torch.ones(leading) if weights is None else tensor(values_of(weights, dtype))
        expected = (LOSSES[name](ours, tensor(values_of(target, dtype))).mean(-1) * w).sum() / (w.sum() or 1)
        assert gradient.dtype == dtype
        assert_near(value, expected.item(), dtype)
        assert_near(gradient, torch.autograd.grad(expected, ours)[0].numpy(), dtype)
    untouched.check()


@examples(60)
@given(st.data(), batches(1), dtypes)
def test_statistics(data, leading, dtype):
    model, first = hd.Model(nn.Standardize(), 5, dtype=dtype), normal(4, 5, dtype=dtype)
    model.update_statistics(first)
    x = data.draw(arrays((*leading, 5), dtype) | arrays(data.draw(other_shapes((*leading, 5))), dtype))
    untouched, fits = Untouched(x), np.shape(x)[-1:] == (5,)
    assert refuses(model.update_statistics, x) != fits
    rows = np.concatenate([first, *[values_of(x, dtype).reshape(-1, 5) for _ in range(fits)]], dtype=float)
    assert_near(model.parameters["mean"], rows.mean(0), dtype)
    assert_near(model.parameters["precision"], 1 / rows.std(0), dtype)
    untouched.check()


@pytest.mark.filterwarnings("ignore::UserWarning")
@examples(30)
@given(data=st.data(), kind=st.sampled_from([nn.Dense, nn.GRU]), leading=batches(1))
def test_calibration(tmp_path_factory, data, kind, leading):
    model, folder = hd.Model(kind(2), 5), tmp_path_factory.mktemp("calibration")
    x = data.draw(
        arrays((*leading, 5), "float32") | arrays(data.draw(other_shapes((*leading, 5))), "float32")
    )
    shape, untouched = np.shape(x), Untouched(x)

    def export(name, x):
        hd.export_esp32(model, folder / name, precision="int16", calibration=x, sources_only=True, quiet=True)
        return {path.name: path.read_text() for path in (folder / name / "src").iterdir()}

    fits = shape[-1:] == (5,) and 0 not in shape and len(shape) > model.recurrent
    if fits and np.ptp(values_of(x, "float32").reshape(-1, 5), axis=0).any():
        assert export("given", x) == export("plain", values_of(x, "float32"))
    else:
        assert refuses(export, "given", x) and not any(folder.iterdir())
    untouched.check()
