"""Unity ML-Agents' ONNX files, in the forms that its versions write."""

import io

import numpy as np
import pytest
from exported import Exported
from onnx_graphs import Graph, assert_near, load, refusal, runtime

import hyperdrone as hd

SAMPLED, LOG_PROBABILITIES, ONE_ACTION = "sampled", "log-probabilities", "one action"
NEWEST = "deterministic"
FORMS = [NEWEST, SAMPLED, LOG_PROBABILITIES]


def agent(form=NEWEST, size=0, branches=(), memory=False, sac=False):
    """Return the file, and one with the same weights that gives the mean, the logits and the memory."""
    g, outputs, plain = Graph(opset=9), {}, []

    def part(x, axis, start, end):
        return g.Slice(x, axes=[axis], starts=[start], ends=[end])

    # obs_1 is as wide as the action, and so could be mistaken for state.
    x = g.Concat(g.input("batch", 5, name="obs_0"), g.input("batch", 2, name="obs_1"), axis=1)
    masks = g.input("batch", sum(branches), name="action_masks") if branches else None
    x = g.dense(x, 7, 8)
    x = g.Mul(x, g.Sigmoid(x))
    if memory:
        state = g.Transpose(g.input("batch", 1, 16, name="recurrent_in"), perm=[1, 0, 2])
        arrays = g.weights(1, 32, 8), g.weights(1, 32, 8), g.weights(1, 64)
        halves = part(state, 2, 0, 8), part(state, 2, 8, 16)
        y, h, c = g.LSTM(g.Unsqueeze(x, axes=[0]), *arrays, "", *halves, outputs=3, hidden_size=8)
        x = g.Reshape(y, [-1, 8])
    outputs["version_number"] = g.Identity([3.0])
    outputs["memory_size"] = g.Identity([16.0 * memory])
    if size:
        mean = g.Mul(g.dense(x, 8, size), 4.0)
        sample = g.Add(mean, g.Mul(g.RandomNormalLike(mean), g.Exp(g.weights(1, size))))
        bound = g.Tanh if sac else lambda y: g.Div(g.Clip(y, min=-3.0, max=3.0), 3.0)
        outputs["action" if form == ONE_ACTION else "continuous_actions"] = bound(sample)
        outputs["continuous_action_output_shape"] = g.Identity([float(size)])
        if form == NEWEST:
            outputs["deterministic_continuous_actions"] = mean if sac else bound(mean)
        plain.append(mean)
    if branches:
        probabilities = []
        for end, count in zip(np.cumsum(branches).tolist(), branches, strict=True):
            plain.append(logits := g.dense(x, 8, count))
            mask = part(masks, 1, end - count, end)
            blocked = g.Mul(g.Add(g.Mul(mask, -1.0), 1.0), 1e8)
            probabilities.append(g.Softmax(g.Sub(g.Mul(logits, mask), blocked), axis=1))
        if form == ONE_ACTION:
            probabilities = [g.Softmax(g.Log(g.Add(p, 1e-7)), axis=1) for p in probabilities]
        drawn = form in (NEWEST, SAMPLED)
        actions = [
            g.Multinomial(g.Log(p), dtype=7) if drawn else g.Log(g.Add(p, 1e-7)) for p in probabilities
        ]
        outputs["action" if form == ONE_ACTION else "discrete_actions"] = g.Concat(*actions, axis=1)
        if form == NEWEST:
            outputs["deterministic_discrete_actions"] = g.Concat(
                *(g.ArgMax(p, axis=1) for p in probabilities), axis=1
            )
    if memory:
        outputs["recurrent_out"] = g.Transpose(g.Concat(h, c, axis=2), perm=[1, 0, 2])
        plain.append(outputs["recurrent_out"])
    proto, oracle = g.proto(*outputs), g.proto(*plain)
    names = {value: name for name, value in outputs.items()}
    for node in proto.graph.node:
        node.input[:], node.output[:] = (
            [names.get(n, n) for n in each] for each in (node.input, node.output)
        )
    return proto, oracle


def observations(random, branches, rows=50):
    arrays = [2 * random.standard_normal((rows, 5)), 2 * random.standard_normal((rows, 2))]
    if branches:
        masks = [random.random((rows, count)) < 0.7 for count in branches]
        for mask in masks:
            mask[~mask.any(1), -1] = True
        arrays.append(np.hstack(masks))
    return tuple(x.astype(np.float32) for x in arrays)


def best_allowed(logits, masks):
    parts = np.split(masks, np.cumsum([each.shape[1] for each in logits])[:-1], axis=1)
    return np.stack([np.where(m, x, -np.inf).argmax(1) for x, m in zip(logits, parts, strict=True)], 1)


@pytest.mark.parametrize(
    ("form", "size", "branches", "memory"),
    [
        *((form, 2, (), False) for form in (*FORMS, ONE_ACTION)),
        *((form, 0, (3, 2, 4), False) for form in (*FORMS, ONE_ACTION)),
        *((form, 2, (3, 2), memory) for form in FORMS for memory in (False, True)),
        (NEWEST, 0, (4,), True),
    ],
)
def test_the_deterministic_action_needs_no_argument(form, size, branches, memory):
    proto, oracle = agent(form, size, branches, memory)
    model, run, random = load(proto), runtime(oracle), np.random.default_rng(0)
    assert [s.name for s in model.metadata.inputs] == ["obs_0", "obs_1", *["action_masks"] * bool(branches)]
    state, theirs = (model.initial_state(50), [np.zeros((50, 1, 16), np.float32)]) if memory else (None, [])
    for _ in range(3):
        x = observations(random, branches)
        y = model.evaluate_step(x, state) if memory else model(x)
        actions, wanted = list(y) if size and branches else [y], run(*x, *theirs)
        theirs = [wanted.pop()] if memory else []
        if size:
            assert_near(actions.pop(0), np.clip(wanted.pop(0), -3, 3) / 3)
        if branches:
            np.testing.assert_array_equal(actions[0], best_allowed(wanted, x[2]))


def test_the_masks_large_constant_costs_the_firmware_no_precision(tmp_path):
    proto, oracle = agent(branches=(3, 4))
    x, exported = observations(np.random.default_rng(0), (3, 4)), Exported(load(proto), tmp_path)
    assert exported.self_test() == 0
    np.testing.assert_array_equal(exported.episode(np.hstack(x)), best_allowed(runtime(oracle)(*x), x[2]))


def test_sac_is_refused_where_the_file_has_two_different_actions():
    proto, oracle = agent(size=2, sac=True)
    x = observations(np.random.default_rng(0), ())
    (mean,) = runtime(oracle)(*x)
    with pytest.raises(hd.ArgumentError, match=r"SAC.*lacks the tanh.*outputs='continuous_actions'"):
        load(proto)
    assert_near(load(proto, outputs="continuous_actions")(x), np.tanh(mean))
    assert_near(load(proto, outputs="deterministic_continuous_actions")(x), mean)
    assert_near(load(agent(SAMPLED, size=2, sac=True)[0])(x), np.tanh(mean))


def test_log_probabilities_that_are_asked_for_stay_so():
    proto, _ = agent(LOG_PROBABILITIES, branches=(3, 2))
    x = observations(np.random.default_rng(0), (3, 2))
    assert_near(load(proto, outputs="discrete_actions")(x), runtime(proto)(*x)[2])


def test_other_forms_are_refused_with_what_to_do():
    proto, _ = agent(LOG_PROBABILITIES, branches=(3, 2))
    next(node for node in proto.graph.node if node.op_type == "Log").op_type = "Neg"
    with pytest.raises(hd.ArgumentError, match=r"branches.*outputs='discrete_actions'"):
        load(proto)
    proto, _ = agent(ONE_ACTION, size=2)
    proto.graph.input.add().CopyFrom(proto.graph.input[1])
    proto.graph.input[-1].name = "epsilon"
    with pytest.raises(hd.ArgumentError, match=r"'epsilon'.*outputs='action'.*zeros"):
        load(proto)
    proto.graph.input[-1].name = "memories"
    assert "later version" in refusal(proto)


def test_a_damaged_name_is_refused():
    proto, _ = agent(SAMPLED, branches=(3,))
    name = next(node for node in proto.graph.node if node.op_type == "Multinomial").input[0].encode()
    with pytest.raises(hd.FileError, match="damaged"):
        hd.load(io.BytesIO(proto.SerializeToString().replace(name, name[:-1] + b"\xff")))
