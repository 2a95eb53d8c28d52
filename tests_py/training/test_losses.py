"""The losses with weights and masks, against PyTorch."""

import functools

import numpy as np
import pytest
import torch.nn.functional as F
from reference import tensor
from support import assert_close, assert_refused, assert_same, normal

import hyperdrone as hd


def cross_entropy_rows(y, labels):
    rows = F.cross_entropy(y.reshape(-1, y.shape[-1]), labels.long().ravel(), reduction="none")
    return rows.reshape(labels.shape)


LOSSES = {
    "mse": (hd.losses.mse, lambda y, t: F.mse_loss(y, t, reduction="none").mean(-1)),
    "huber": (hd.losses.huber, lambda y, t: F.huber_loss(y, t, reduction="none").mean(-1)),
    "huber_delta": (
        functools.partial(hd.losses.huber, delta=0.3),
        lambda y, t: F.huber_loss(y, t, reduction="none", delta=0.3).mean(-1),
    ),
    "cross_entropy": (hd.losses.cross_entropy, cross_entropy_rows),
}


def data(name, shape, dtype):
    y = 2 * normal(*shape, dtype=dtype)
    if name == "cross_entropy":
        return y, np.random.default_rng(0).integers(shape[-1], size=shape[:-1])
    return y, normal(*shape, seed=1, dtype=dtype)


@pytest.mark.parametrize("weighting", ["none", "weights", "mask"])
@pytest.mark.parametrize("shape", [(5,), (9, 1), (7, 3), (5, 3, 19), (3, 1031), (20_011, 4)], ids=str)
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_matches_torch(name, shape, weighting, dtype):
    (ours, rows), (y, target) = LOSSES[name], data(name, shape, dtype)
    sizes = np.abs(normal(*shape[:-1], seed=2))
    weights = {"none": None, "weights": sizes, "mask": sizes >= np.median(sizes)}[weighting]
    leaf, w = tensor(y).requires_grad_(), tensor(np.ones(shape[:-1]) if weights is None else weights)
    expected = (w * rows(leaf, tensor(target))).sum() / w.sum()
    expected.backward()
    loss, gradient = ours(y, target, weights=weights)
    assert type(loss) is float and gradient.dtype == dtype
    assert_close(loss, expected.item(), dtype)
    assert_close(gradient, leaf.grad.numpy(), dtype)


@pytest.mark.parametrize("name", LOSSES)
def test_a_mask_hides_padding_and_only_padding(name, dtype):
    loss, (y, target), mask = LOSSES[name][0], data(name, (6, 19), dtype), np.arange(6) % 3 > 0
    value, gradient = loss(y, target, weights=mask)
    y[~mask], target[~mask] = np.nan, -100
    padded = loss(y, target, weights=mask[:, None])
    assert padded[0] == value
    assert_same(padded[1], gradient)
    nothing = loss(y, target, weights=np.zeros(6))
    assert nothing[0] == 0 and not nothing[1].any()
    y[1, 18] = np.nan
    value, gradient = loss(y, target, weights=mask)
    assert np.isnan(value) and np.isnan(gradient[1, 18])


def test_cross_entropy_takes_huge_logits_and_excluded_classes(dtype):
    loss, gradient = hd.losses.cross_entropy(np.array([[1e4, -1e4, 0], [5, 5, -np.inf]], dtype), [1, 0])
    assert_close(loss, (2e4 + np.log(2)) / 2, dtype)
    assert_close(gradient, [[0.5, -0.5, 0], [-0.25, 0.25, 0]], dtype)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        *(
            (
                lambda y, label=label: hd.losses.cross_entropy(y, [0, label]),
                hd.ArgumentError,
                ["labels", "row 1"],
            )
            for label in (-1, 3, 0.5, np.nan)
        ),
        (lambda y: hd.losses.cross_entropy(y, y), hd.ShapeError, ["labels"]),
        (lambda y: hd.losses.huber(y, y, delta=0), hd.ArgumentError, ["delta"]),
        (lambda y: hd.losses.huber(y, y[0]), hd.ShapeError, ["target"]),
        (lambda y: hd.losses.mse(y, y, weights=[1, 1, 1]), hd.ShapeError, ["weights"]),
        (lambda y: hd.losses.mse(y, y, weights=[1, -1]), hd.ArgumentError, ["weights"]),
        (lambda y: hd.losses.mse(y, y, weights=[1, np.nan]), hd.ArgumentError, ["weights"]),
    ],
)
def test_bad_arguments_are_refused(call, kind, words):
    assert_refused(lambda: call(normal(2, 3)), kind, words)
