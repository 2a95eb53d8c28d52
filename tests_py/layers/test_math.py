"""The elementary functions, norms and cross products, beyond the rows of cases.CASES."""

import itertools
import math

import numpy as np
import pytest
from cases import FRAMES, FUNCTIONS, LENGTHS, Case, as_tuple, run_passes
from reference import Reference, assert_passes_match
from support import TOLERANCE, assert_close, assert_refused, normal

import hyperdrone as hd
from hyperdrone import nn

EDGES = [0.0, -0.0, 1.0, -1.0, 1e-12, -1e-12, 0.3, math.pi, -7.5, 80.0, 1e6, -1e12]


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_match_torch(seed):
    random = np.random.default_rng(seed)
    shape = (*random.integers(1, 4, random.integers(3)).tolist(), int(random.integers(2, 40)))
    leading = tuple(random.integers(1, 5, random.integers(3)).tolist())
    case = Case(nn.Parallel(FUNCTIONS, LENGTHS, FRAMES), shape, leading)
    assert_passes_match(run_passes(case, "float64"), case, "float64")


def assert_each_element_matches(layer, x, dtype):
    x = tuple(np.asarray(part, dtype) for part in x)
    model = hd.Model(layer, [part.shape[1:] for part in x], dtype=dtype)
    reference, y = Reference(model), model.forward(x)
    dy = 1 + np.arange(y.size, dtype=dtype).reshape(y.shape) % 3
    expected = [reference(x), *reference.backward(dy)[0]]
    for actual, wanted in zip([y, *as_tuple(model.backward_input(dy))], expected, strict=True):
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(actual, wanted.astype(dtype), TOLERANCE[dtype], 1e-37)


@pytest.mark.parametrize(
    "layer",
    [nn.Exp(), nn.Log(), nn.Sqrt(), nn.Sin(), nn.Cos(), nn.Abs(), *map(nn.Power, (-2, -1, 0.5, 1, 2, 3))],
    ids=repr,
)
def test_functions_at_their_edges(layer, dtype):
    assert_each_element_matches(layer, [np.array(EDGES)[:, None]], dtype)


@pytest.mark.parametrize("exponent", [-16, -7, -0.5, 5, 6, 16])
def test_powers(exponent, dtype):
    assert_each_element_matches(nn.Power(exponent), [np.linspace(0.3, 3, 9)[:, None]], dtype)


def test_atan2_on_the_axes_and_at_the_origin(dtype):
    points = np.array(list(itertools.product(EDGES, EDGES)))
    assert_each_element_matches(nn.Atan2(), [points[:, :1], points[:, 1:]], dtype)


@pytest.mark.parametrize("order", [1, 2, math.inf])
def test_norms_at_zero_and_with_ties(order, dtype):
    x = [[0, 0, 0], [0, -2, 0], [3, -3, 1], [1e-14, 0, -2e-14]]
    assert_each_element_matches(nn.Norm(order), [x], dtype)
    assert_each_element_matches(nn.Normalize(order), [[x[0], x[3]]], dtype)


@pytest.mark.parametrize("layer", [*LENGTHS.branches], ids=repr)
def test_nan_fills_its_own_row(layer):
    y = hd.Model(layer, (3,))([[1, np.nan, 2], [1, 2, 3]])
    assert np.isnan(y[0]).all() and np.isfinite(y[1]).all()


@pytest.mark.parametrize(
    ("layer", "shapes", "kind", "words"),
    [
        *((nn.Power(p), (3,), hd.ArgumentError, ["power", "exponent"]) for p in (0, 1.5, 17)),
        (nn.Normalize(eps=-1), (3,), hd.ArgumentError, ["normalize", "eps"]),
        (nn.Cross(), [(2,), (2,)], hd.ShapeError, ["cross", "[..., 3]", "[2]"]),
        (nn.Cross(), (3,), hd.ShapeError, ["cross", "2 inputs"]),
        (nn.Atan2(), [(2, 3), (1, 3)], hd.ShapeError, ["atan2", "[2, 3]", "[1, 3]"]),
        (nn.Sin(), [(3,), (3,)], hd.ShapeError, ["sin", "1 input"]),
    ],
)
def test_refusals(layer, shapes, kind, words):
    assert_refused(lambda: hd.Model(layer, shapes), kind, words)


@pytest.mark.parametrize("order", [0, 3, -math.inf, "fro", True, None, [2]])
def test_other_norms_are_refused(order):
    assert_refused(lambda: nn.Norm(order), hd.ArgumentError, ["ord", "1, 2 or math.inf"])


def test_rltools_export_refuses_each_by_name(tmp_path):
    layers = nn.Sequential(nn.Dense(3), nn.Sin(), nn.Normalize(), nn.Power(2), nn.Sum())
    words = ["1 (sin)", "2 (normalize)", "3 (power)", "4 (sum)"]
    assert_refused(
        lambda: hd.export_rltools(hd.Model(layers, (3,)), tmp_path / "a.tar"), hd.ArgumentError, words
    )


@pytest.mark.parametrize("first", [[nn.Activation("relu")], [nn.Dense(19, "relu")]])
def test_a_relu_guards_a_root_as_in_pytorch(first, dtype):
    model = hd.Model(nn.Sequential(*first, nn.Sqrt()), (19,), dtype=dtype)
    x, reference = normal(4, 19).round(1), Reference(model)
    assert (model.forward(x) == 0).any()
    (expected,), _ = reference.backward(np.ones_like(reference(x)))
    assert_close(model.backward_full(np.ones_like(x)), expected, dtype)


def test_an_eps_that_float32_takes_for_zero_is_refused():
    with pytest.raises(hd.ArgumentError, match="eps"):
        hd.Model(nn.Normalize(eps=1e-50), (3,))
