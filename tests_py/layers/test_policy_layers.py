"""Standardize's statistics, SampleAndSquash's noise and Embedding's long sums."""

import numpy as np
import pytest
from cases import CASES
from reference import Reference
from support import assert_all_same, assert_close, assert_same, normal

import hyperdrone as hd
from hyperdrone import nn


def test_zero_precision_only_subtracts(dtype):
    model = hd.Model(nn.Standardize(clip=5), (3,), dtype=dtype)
    model.load_state_dict({"mean": [1, 1, 1], "precision": [0, 2, 4]})
    assert model.forward([3, 3, 3]).tolist() == [2, 4, 5]
    assert model.backward_input([1, 1, 1]).tolist() == [1, 2, 0]


def test_clipping_does_not_hide_nan(dtype):
    assert np.isnan(hd.Model(nn.Standardize(clip=1), (19,), dtype=dtype)(np.full(19, np.nan))).all()


@pytest.mark.parametrize("shape", [(3,), (2, 3)])
def test_statistics_describe_all_rows_so_far(shape, dtype):
    model, seen = hd.Model(nn.Standardize(), shape, dtype=dtype), np.empty((0, 3))
    model.parameters["mean"] = 7
    for i, leading in enumerate([(5,), (), (40, 3), (0,), (1000,)]):
        batch = ((normal(*leading, *shape) + i) * [0.01, 1, 300] + [0, -5, 100]).astype(dtype)
        model.update_statistics(batch, prior_rows=None if i else 0)
        seen = np.concatenate([seen, batch.reshape(-1, 3)])
        assert_close(model.parameters["mean"], seen.mean(0), dtype)
        assert_close(model.parameters["precision"] * seen.std(0), np.ones(3), dtype)


def test_a_constant_feature_is_only_shifted(dtype):
    model = hd.Model(nn.Standardize(), (2,), dtype=dtype)
    for rows in (7, 30, 11):
        model.update_statistics(normal(rows, 2, dtype=dtype) * [0, 1] + [0.1, 0])
    assert model.parameters["precision"][0] == 1
    assert_close(model([1.1, 0])[0], 1.0, dtype)


def test_rounding_noise_counts_as_constant():
    model, g = hd.Model(nn.Standardize(), (1,)), np.float32(9.81)
    model.update_statistics([[g], [np.nextafter(g, np.float32(10))]] * 50)
    assert model.parameters["precision"][0] == 1


def test_single_rows_still_count_after_a_million():
    model = hd.Model(nn.Standardize(), (1,))
    model.parameters["mean"] = 100
    for i in range(2000):
        model.update_statistics([102], prior_rows=None if i else 10**6)
    assert_close(model.parameters["mean"], [100 + 2 * 2000 / 1_002_000], "float32")


def test_polyak_blends_a_precision_of_zero_as_one():
    source, target = hd.Model(nn.Standardize(), (3,)), hd.Model(nn.Standardize(), (3,))
    source.parameters["precision"], target.parameters["precision"] = [0, 0, 3], [3, 0, 0]
    target.polyak_update(source, 0.5)
    assert target.parameters["precision"].tolist() == [2, 0, 2]


def test_an_inner_standardize_sees_what_reaches_it(dtype):
    model, x = CASES["standardize_inside"].build(dtype), normal(50, 3)
    inner = x.astype(float) @ model.parameters["0.weights"].T + model.parameters["0.biases"]
    model.update_statistics(x, prior_rows=0)
    assert_close(model.parameters["1.mean"], inner.mean(0), dtype)
    assert_close(model.parameters["1.precision"], 1 / inner.std(0), dtype)


def test_statistics_continue_in_a_copy_and_after_loading(tmp_path):
    model = hd.Model(nn.Standardize(), (3,))
    model.update_statistics(normal(50, 3))
    model.save(tmp_path / "model")
    others = [model.to(), hd.load(tmp_path / "model")]
    for each in (model, *others):
        each.update_statistics(normal(5, 3) + 4)
        assert_all_same(each.parameters, model.parameters)


@pytest.mark.parametrize("counted_before", [False, True])
def test_loaded_statistics_have_no_count_and_need_prior_rows(counted_before):
    old, new = normal(50, 3), normal(5, 3) + 4
    model = hd.Model(nn.Standardize(), (3,))
    if counted_before:
        model.update_statistics(normal(4, 3))
    model.load_state_dict({"mean": old.mean(0), "precision": 1 / old.std(0)})
    with pytest.raises(hd.ArgumentError, match="prior_rows"):
        model.update_statistics(new)
    model.update_statistics(new, prior_rows=50)
    assert_close(model.parameters["precision"], 1 / np.concatenate([old, new]).std(0), "float32")


def test_log_std_is_clamped_and_gets_no_gradient_there(dtype):
    model = hd.Model(nn.SampleAndSquash(), (2,), dtype=dtype)
    x = np.array([[0.25, log_std] for log_std in (-50, -20.5, -19.5, 0, 1.5, 2.5, 90)])
    noise, dy, d_log_prob = np.full((7, 1), 0.125), normal(7, 1), normal(7)
    reference = Reference(model)
    assert_close(model.forward(x, noise=noise), reference(x, noise=noise), dtype)
    assert_close(model.log_prob(), reference.log_prob.detach().numpy(), dtype)
    dx = model.backward_input(dy, d_log_prob=d_log_prob)
    assert_close(dx, reference.backward(dy, d_log_prob)[0][0], dtype)
    assert (dx[:, 1] != 0).tolist() == [False, False, True, True, True, False, False]


def test_modes_decide_whether_there_is_noise():
    model, x = hd.Model(nn.SampleAndSquash(), (4,)), normal(9, 4) / 2
    mean, state = np.tanh(x[:, :2].astype(float)), model.initial_state(9)
    for y in (model(x), model.evaluate_step(x, state), model.forward(x, mode="evaluation")):
        assert_close(y, mean, "float32")
    noisy = [model.forward(x), model.forward(x), model(x, mode="default"), model(x, mode="rollout")]
    noisy.append(model.evaluate_step(x, state, mode="rollout"))
    assert len({y.tobytes() for y in noisy}) == len(noisy)
    assert all(np.abs(y - mean).max() > 0.1 for y in noisy)


def test_a_rollout_is_the_same_with_and_without_conversion():
    def fly(form):
        model = hd.Model(nn.Sequential(nn.GRU(4), nn.SampleAndSquash()), (3,))
        x, state = normal(5, 2, 3, dtype="float32"), model.initial_state(2)
        steps = [model.evaluate_step(form(step), state, mode="rollout") for step in x]
        return np.stack([steps, model(form(x), mode="rollout")])

    assert_same(fly(np.asarray), fly(np.ndarray.tolist))


def test_supplied_noise_is_applied_without_a_mode():
    model, x, noise = hd.Model(nn.SampleAndSquash(), (4,)), normal(9, 4), normal(9, 2)
    for y in (model(x, noise=noise), model.evaluate_step(x, model.initial_state(9), noise=noise)):
        assert_close(y, Reference(model)(x, noise=noise), "float32")


def first_noise(seed):
    return np.arctanh(hd.Model(nn.SampleAndSquash(), (32,), seed=seed, dtype="float64").forward(np.zeros(32)))


def test_the_seed_decides_the_noise():
    first, same, other = (first_noise(seed) for seed in (5, 5, 6))
    assert_same(first, same)
    assert not np.array_equal(first, other)


def test_every_draw_varies_with_the_seed():
    spread = np.std([first_noise(seed) for seed in range(200)], axis=0)
    assert np.flatnonzero(np.abs(spread - 1) > 0.25).tolist() == []


def test_drawn_noise_is_standard_normal_and_is_what_backward_uses():
    model, x = hd.Model(nn.SampleAndSquash(), (4,), dtype="float64"), np.zeros((50_000, 4))
    noise = np.arctanh(model.forward(x))
    # Each bound is about five standard errors.
    assert np.abs(noise.mean(0)).max() < 0.023
    assert np.abs(np.cov(np.hstack([noise[1:], noise[:-1]]).T) - np.eye(4)).max() < 0.032
    assert abs((noise**4).mean() - 3) < 0.16

    reference, dy, d_log_prob = Reference(model), normal(50_000, 2), normal(50_000)
    reference(x, noise=noise)
    model(x, mode="rollout")
    assert_close(model.log_prob(), reference.log_prob.detach().numpy(), "float64")
    dx = model.backward_input(dy, d_log_prob=d_log_prob)
    assert_close(dx, reference.backward(dy, d_log_prob)[0][0], "float64")


def test_supplied_noise_may_change_after_forward():
    case = CASES["squash"]
    model = case.build()
    x, dy, forward, backward = case.data(model)
    model.forward(x, **forward)
    dx = model.backward_input(dy, **backward)
    forward["noise"][...] = 0
    assert_same(model.backward_input(dy, **backward), dx)


def test_an_embedding_sums_a_million_hits_of_one_index():
    model, x = hd.Model(nn.Embedding(4, 2), (1,)), np.zeros((2**20, 1), "float32")
    x[::100], x[5] = 1, 3
    model.gradients["weights"], dy = 1, np.float32([0.1, -0.3])
    model.backward(np.broadcast_to(dy, model.forward(x).shape))
    expected = 1 + np.bincount(x[:, 0].astype(int))[:, None] * dy.astype(float)
    np.testing.assert_allclose(model.gradients["weights"], expected, rtol=5e-5)
