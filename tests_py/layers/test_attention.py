"""Seeded random shapes of MatMul and Attention, against PyTorch."""

import io

import numpy as np
import pytest
import torch
from cases import Case, run_passes
from reference import assert_passes_match
from support import assert_close, assert_refused, normal

import hyperdrone as hd
from hyperdrone import nn


def random_case(kind, seed):
    random = np.random.default_rng(seed)
    leading = [(), (1,), (3,), (2, 3)][random.integers(4)]
    outer = tuple(random.integers(1, 4, random.integers(3)))
    flag = bool(random.integers(2))
    if kind == "matmul":
        m, k, n = random.choice([1, 2, 3, 5, 8, 16, 17, 33, 70], 3)
        layer = nn.MatMul(transpose_b=flag, scale=random.choice([1, -0.3]))
        return Case(layer, [(*outer, m, k), (*outer, n, k) if flag else (*outer, k, n)], leading)
    heads, size = random.integers(1, 5), random.choice([2, 3, 8, 17])
    queries, keys = random.choice([2, 3, 7, 18], 2)
    others = [(*outer, keys, random.integers(2, 20)) for _ in range(random.integers(3))]
    return Case(nn.Attention(heads, flag), [(*outer, queries, heads * size), *others], leading)


@pytest.mark.parametrize("kind", ["matmul", "attention"])
def test_random_shapes_match_torch(kind, dtype):
    for seed in range(30):
        case = random_case(kind, seed)
        try:
            assert_passes_match(run_passes(case, dtype), case, dtype)
        except AssertionError as error:
            error.add_note(f"seed {seed}: {case}")
            raise


def test_attention_starts_like_torchs_and_takes_its_parameters():
    torch.manual_seed(0)
    module, model = torch.nn.MultiheadAttention(64, 4, batch_first=True), hd.Model(nn.Attention(4), (5, 64))
    theirs = {name: p.detach().numpy() for name, p in module.named_parameters()}
    weights = dict(zip(("query", "key", "value"), np.split(theirs["in_proj_weight"], 3), strict=True))
    for name, values in (weights | {"output": theirs["out_proj.weight"]}).items():
        ours = model.parameters[f"{name}.weights"]
        assert np.abs(ours).max() == pytest.approx(np.abs(values).max(), rel=0.01)
        assert not model.parameters[f"{name}.biases"].any()
        ours[...] = values
    x = torch.from_numpy(normal(3, 5, 64))
    assert_close(model(x.numpy()), module.double()(*[x.double()] * 3)[0].detach().numpy(), "float32")


@pytest.mark.parametrize(
    ("layer", "shapes", "words"),
    [
        (nn.MatMul(), (2, 2), ["matmul", "2 inputs"]),
        (nn.MatMul(), [(3,), (3,)], ["[..., m, k]", "[3] and [3]"]),
        (nn.MatMul(), [(2, 3), (2, 3)], ["[..., k, n]", "[2, 3] and [2, 3]"]),
        (nn.MatMul(transpose_b=True), [(2, 3), (3, 2)], ["[..., n, k]", "[2, 3] and [3, 2]"]),
        (nn.MatMul(transpose_b=True), [(2, 3), (3,)], ["[2, 3] and [3]"]),
        (nn.MatMul(), [(2, 3, 3), (1, 3, 3)], ["equal leading axes"]),
        (nn.Softmax(causal=True), (4,), ["causal", "[4]"]),
        (nn.Attention(1), (4,), ["attention", "[..., tokens, features]"]),
        (nn.Attention(3), (2, 4), ["4 features among 3 heads"]),
        (nn.Attention(1), [(2, 4)] * 4, ["1 to 3 inputs"]),
        (nn.Attention(1), [(2, 4), (4,)], ["equal leading axes"]),
        (nn.Attention(1), [(2, 4), (3, 4), (2, 4)], ["a value for each key"]),
    ],
)
def test_impossible_shapes_are_refused(layer, shapes, words):
    assert_refused(lambda: hd.Model(layer, shapes), hd.ShapeError, words)


def test_rltools_refuses_both_by_name():
    model = hd.Model(nn.Sequential(nn.MatMul(), nn.Attention(1)), [(2, 3), (3, 2)])
    words = ["layer 0 (matmul)", "layer 1 (attention)", "no such layer"]
    assert_refused(lambda: hd.export_rltools(model, io.BytesIO(), format="tar"), hd.ArgumentError, words)
