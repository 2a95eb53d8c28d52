"""Copies of a sampling model draw noise of their own, which the seed decides. Files resume the stream."""

import copy
import io
import pickle

import numpy as np
import pytest
from forking import in_child, isolated
from support import assert_same

import hyperdrone as hd
from hyperdrone import nn

X = np.zeros((500, 2), np.float32)


def sampler(**settings):
    return hd.Model(nn.Sequential(nn.Dense(2), nn.TD3Sampling(0.1)), (2,), **settings)


def draw(model):
    return (model(X, mode="rollout") - model(X)).ravel()


def assert_independent(draws):
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 0.15


def family(seed):
    model = sampler(seed=seed)
    blob = pickle.dumps(model)
    children = [model.to(), model.to(), copy.copy(model), copy.deepcopy(model)]
    children += [pickle.loads(blob), pickle.loads(blob), pickle.loads(pickle.dumps(model))]
    return [draw(member) for member in (model, *children, *(child.to() for child in children))]


def test_copies_and_pickles_differ_and_repeat_with_the_seed():
    assert_independent(family(1) + family(2))
    assert_same(family(1), family(1))


def test_a_copy_leaves_the_originals_noise_alone():
    model = sampler()
    model.to(), pickle.dumps(model)
    assert_same(draw(model), draw(sampler()))


def forked_family():
    model = sampler()
    draws = [in_child(lambda: draw(model)) for _ in range(3)]
    # Grandchildren, of a child that has not used the model and of one that has.
    draws += in_child(lambda: [in_child(lambda: draw(model)) for _ in range(2)] + [draw(model)])
    draws += in_child(lambda: [draw(model)] + [in_child(lambda: draw(model)) for _ in range(2)])
    draws += [draw(model.to()), draw(model)]
    assert_independent(draws)
    print(np.sum(draws, axis=1).tolist())


def test_forks_differ_and_repeat_with_the_seed():
    assert isolated(forked_family) == isolated(forked_family)


@pytest.mark.parametrize("matmul", [None, "float32", "bfloat16"])
def test_a_file_resumes_the_stream_and_those_of_later_copies(matmul):
    model, file = sampler(matmul=matmul), io.BytesIO()
    draw(model), model.to()
    model.save(file)
    loaded = hd.load(io.BytesIO(file.getvalue()), matmul=matmul)
    assert_same(draw(loaded.to()), draw(model.to()))
    assert_same(draw(loaded), draw(model))


def test_workers_that_load_one_file_branch_by_number(tmp_path):
    sampler().save(tmp_path / "model.safetensors")

    def worker(n):
        model = hd.load(tmp_path / "model.safetensors")
        model.branch_noise(n)
        return draw(model)

    assert_independent([draw(sampler()), *map(worker, range(4))])
    assert_same(worker(2), worker(2))
