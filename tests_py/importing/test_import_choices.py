"""What only the user can say about a source: which output, which layout, and what is not state."""

import dataclasses
import io
import itertools
import json
from collections import deque, namedtuple
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from onnx_graphs import Graph, assert_near, load, refusal, runtime
from policies import policy_path
from support import assert_close, assert_refused, normal
from torch import nn
from torch.distributions import Normal
from torch_actors import Lambda, onnx_file, through_onnx

import hyperdrone as hd
from hyperdrone._cli.main import main

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ROUTES = pytest.mark.parametrize("route", [hd.from_torch, through_onnx])
Pair = namedtuple("Pair", "value action")
Fields = dataclasses.make_dataclass("Fields", ["value", "action"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def refused(route, module, example, words, **options):
    kind = hd.ArgumentError if route is hd.from_torch else hd.FileError
    assert_refused(lambda: route(module, example, **options), kind, words)


def run(module, *arrays):
    with torch.no_grad():
        return module(*map(torch.as_tensor, arrays))


def actor_critic(pack=lambda value, action: (value, action)):
    return Lambda(lambda m, x: pack(m.critic(x), m.actor(x)), critic=nn.Linear(5, 1), actor=nn.Linear(5, 2))


@pytest.mark.parametrize(
    ("pack", "name", "position"),
    [
        (lambda v, a: (v, a), "[1]", 1),
        (lambda v, a: [None, v, a], "[2]", 2),
        (lambda v, a: {"value": v, "action": a}, "action", 1),
        (lambda v, a: ({"value": v, "heads": {"action": a}}), "heads.action", 1),
        (lambda v, a: ((v, torch.cumsum(a, 1)), a), "[1]", 2),
        (lambda v, a: (Normal(v, 1), a), "[1]", 1),
        (Pair, "action", 1),
        (Fields, "action", 1),
    ],
)
def test_a_module_with_several_outputs(pack, name, position):
    module, x = actor_critic(pack), normal(4, 5)
    words = [f"{position}: {name!r} [batch, 2]", "outputs="]
    assert_refused(lambda: hd.from_torch(module, x), hd.ArgumentError, words)
    for outputs in (name, position, np.int64(position)):
        assert_close(hd.from_torch(module, x, outputs=outputs)(x), run(module.actor, x), "float32")


def test_what_is_not_a_tensor():
    module, x = actor_critic(lambda v, a: (None, a, {"version": 2})), normal(4, 5)
    assert_close(hd.from_torch(module, x)(x), run(module.actor, x), "float32")
    module = actor_critic(lambda v, a: (Normal(a, 1), v))
    assert_refused(lambda: hd.from_torch(module, x, outputs=0), hd.ArgumentError, ["Normal", "mean"])


def test_a_file_with_several_outputs(tmp_path, capsys):
    module, x, path = actor_critic(), normal(4, 5), tmp_path / "policy.onnx"
    proto = onnx.load_from_string(onnx_file(module, (torch.zeros(1, 5),), output_names=["value", "action"]))
    proto.graph.node[0].output[0] = proto.graph.output[0].name = "1"
    onnx.save(proto, path)
    assert_refused(lambda: hd.load(path), hd.FileError, ["0: '1' [1, 1], 1: 'action' [1, 2]", "--outputs"])
    for outputs, head in [("action", "actor"), (1, "actor"), (0, "critic"), ("1", "critic"), ("0", "critic")]:
        wanted = run(getattr(module, head), x)
        assert_close(hd.load(path, outputs=outputs)(x), wanted, "float32")
        if isinstance(outputs, str):
            assert main(["convert", str(path), str(tmp_path / f"{outputs}.tar"), "--outputs", outputs]) == 0
            assert_close(hd.load(tmp_path / f"{outputs}.tar")(x), wanted, "float32")
    capsys.readouterr()
    assert main(["inspect", str(path), "--json"]) == 2
    assert "--outputs" in json.loads(capsys.readouterr().out)["error"]["message"]


def test_dronet():
    path, x = policy_path("dronet_v2.onnx"), np.abs(normal(1, 1, 200, 200))
    for position, wanted in enumerate(runtime(onnx.load(path))(x)):
        assert_near(hd.load(path, outputs=position)(x), wanted.reshape(1, 1))


@ROUTES
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"outputs": "actions"}, ["no output 'actions'", "0: ", "1: "]),
        ({"outputs": 2}, ["no output 2"]),
        ({"outputs": -1}, ["no output -1"]),
        *(({"outputs": bad}, ["a name, a position"]) for bad in ([], [[0]], [0, None], True, 1.0, b"a")),
        ({"outputs": [0, "actions"]}, ["no output 'actions'"]),
        ({"time_major": 1}, ["True or False"]),
        ({"not_state": [1]}, ["list of names"]),
    ],
)
def test_wrong_choices(route, options, words):
    assert_refused(lambda: route(actor_critic(), (torch.zeros(1, 5),), **options), hd.ArgumentError, words)


@pytest.mark.parametrize("options", [{"time_major": True}, {"not_state": "h"}])
def test_other_formats_have_no_choices(options):
    file = io.BytesIO()
    hd.Model(hd.nn.Dense(2), (3,)).save(file)
    assert_refused(
        lambda: hd.load(io.BytesIO(file.getvalue()), **options), hd.ArgumentError, [*options, "ONNX"]
    )


@pytest.mark.parametrize(
    "options",
    [{"fast_tanh": False}, {"input_shape": (1, 3)}, {"vec_normalize": False}, {"activation": "elu"}],
    ids=" ".join,
)
def test_an_option_for_another_format_is_refused(options):
    hd.export_onnx(hd.Model(hd.nn.Dense(2), (3,)), file := io.BytesIO())
    assert_refused(
        lambda: hd.load(io.BytesIO(file.getvalue()), **options), hd.ArgumentError, [*options, "is not one"]
    )


def assert_same_episode(model, step):
    state = model.initial_state(1)
    for x in normal(6, 1, 5):
        assert_close(model.evaluate_step(x, state), step(x), "float32", scale=1)


@ROUTES
def test_state_is_counted_but_is_no_choice(route):
    def forward(m, x, critic, actor):
        critic, actor = m.critic(x, critic), m.actor(x, actor)
        return critic, m.value(critic), actor, m.action(actor)

    parts = {"critic": nn.GRUCell(5, 3), "actor": nn.GRUCell(5, 4)}
    module = Lambda(forward, **parts, value=nn.Linear(3, 1), action=nn.Linear(4, 2))
    example, state = (torch.zeros(1, 5), torch.zeros(1, 3), torch.zeros(1, 4)), [None, None]
    with pytest.raises(hd.Error, match=r"several outputs: 1: '[^']*' \[\w+, 1\], 3: '[^']*' \[\w+, 2\];"):
        route(module, example)
    for position in (0, 2):
        assert_refused(
            lambda p=position: route(module, example, outputs=p), hd.ArgumentError, ["is recurrent state"]
        )

    def step(x):
        state[0], _, state[1], action = module(torch.from_numpy(x), *state)
        return action.detach()

    assert_same_episode(route(module, example, outputs=3), step)


@ROUTES
def test_a_cell_that_gives_the_action_itself_is_not_taken_for_state(route):
    def forward(m, x, h):
        y, h = m.rnn(x, h)
        return m.value(y), y, h

    module = Lambda(forward, rnn=nn.GRU(5, 4), value=nn.Linear(4, 1))
    example, x = (torch.zeros(1, 1, 5), torch.zeros(1, 1, 4)), normal(6, 1, 5)
    refused(route, module, example, ["several outputs"])
    assert_close(route(module, example, outputs=1)(x), run(module.rnn, x)[0], "float32")


def test_what_only_another_output_keeps_does_not_matter():
    def forward(m, x):
        m.average = (m.average + m.critic(x)) / 2
        return m.average, m.actor(x)

    module = Lambda(forward, critic=nn.Linear(5, 1), actor=nn.Linear(5, 2), average=torch.zeros(1))
    x = normal(3, 5)
    assert_close(hd.from_torch(module, x, outputs=1)(x), run(module.actor, x), "float32")


@ROUTES
@pytest.mark.parametrize("outputs", [None, 0])
@pytest.mark.parametrize("kind", [nn.GRUCell, nn.LSTMCell, nn.GRU])
def test_a_done_mask_is_refused(route, outputs, kind):
    def forward(m, x, done, *state):
        state = [part * (1 - done) for part in state]
        state = m.cell(x, tuple(state)) if kind is nn.LSTMCell else [m.cell(x, *state)]
        state = state[0][1:] if kind is nn.GRU else state
        return m.head(state[0]), *state

    module, lead = Lambda(forward, cell=kind(5, 8), head=nn.Linear(8, 2)), (1, 1) if kind is nn.GRU else (1,)
    example = tuple(torch.zeros(*lead, n) for n in [5, 1, 8, 8][: 4 if kind is nn.LSTMCell else 3])
    refused(route, module, example, ["done mask", "state.reset"], outputs=outputs)


def test_an_input_that_looks_like_state(tmp_path):
    def forward(m, x, h):
        h = torch.tanh(m.fc(x) + h)
        return m.head(h), h

    module, x = Lambda(forward, fc=nn.Linear(5, 3), head=nn.Linear(3, 2)), (normal(4, 5), normal(4, 3))
    path, out = tmp_path / "policy.onnx", tmp_path / "policy.safetensors"
    path.write_bytes(onnx_file(module, tuple(map(torch.from_numpy, x)), input_names=["x", "h"]))
    assert_refused(lambda: hd.from_torch(module, x, outputs=0), hd.ArgumentError, ["not_state='example[1]'"])
    assert_refused(lambda: hd.load(path, outputs=0, not_state="x"), hd.FileError, ["not_state='h'"])
    assert main(["convert", str(path), str(out), "--outputs", "0", "--not-state", "h"]) == 0
    for model in hd.from_torch(module, x, outputs=0, not_state="example[1]"), hd.load(out):
        assert_close(model(x), run(module, *x)[0], "float32")


@ROUTES
def test_heads_with_the_shape_of_an_input_are_not_state(route):
    def forward(m, x, last_action):
        both = torch.cat([x, last_action], 1)
        return m.mean(both), m.log_std(both), m.next_observation(both)

    module = Lambda(forward, mean=nn.Linear(7, 2), log_std=nn.Linear(7, 2), next_observation=nn.Linear(7, 5))
    x = normal(4, 5), normal(4, 2)
    assert_close(route(module, tuple(map(torch.from_numpy, x)), outputs=0)(x), run(module, *x)[0], "float32")


def sequence(kind, end=lambda y: y, **settings):
    return Lambda(lambda m, x: end(m.head(m.rnn(x)[0])), rnn=kind(5, 8, **settings), head=nn.Linear(8, 2))


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("free", [False, True])
def test_a_file_for_one_step_without_state_has_no_memory(kind, batch_first, free):
    module, axes = sequence(kind, batch_first=batch_first), {"x": {int(not batch_first): "n"}} if free else {}
    data = onnx_file(module, (torch.zeros(1, 1, 5),), input_names=["x"], dynamic_axes=axes)
    model, session = hd.load(io.BytesIO(data)), runtime(onnx.load_from_string(data))
    assert not model.recurrent
    for x in normal(4, 1, 1, 5):
        assert_near(model(x), session(x)[0])
    x = normal(6, 1, 5)
    wanted = run(module, x.swapaxes(0, 1)).swapaxes(0, 1) if batch_first else run(module, x)
    assert_near(hd.load(io.BytesIO(data), time_major=True)(x), wanted)


def test_a_file_that_returns_state_and_takes_none():
    g = Graph()
    proto, x = g.proto(*g.cell("LSTM", g.input(1, 1, 5), 5, 4)), normal(3, 1, 5)
    with pytest.warns(UserWarning, match="no memory"):
        assert_near(load(proto)(x)[2:], runtime(proto)(x[2:])[0])


def test_a_module_that_takes_one_step_only_has_no_memory():
    module = Lambda(lambda m, x: m.rnn(x.view(1, 1, 5))[0], rnn=nn.GRU(5, 4))
    model, x = hd.from_torch(module, normal(1, 1, 5)), normal(3, 1, 5)
    assert not model.recurrent
    assert_close(model(x)[2:], run(module, x[2:]), "float32")


@ROUTES
def test_batch_first_with_state_needs_time_major(route):
    module, x = nn.GRU(5, 4, batch_first=True), normal(3, 7, 5)
    example = torch.zeros(2, 6, 5), torch.zeros(1, 2, 4)
    refused(route, module, example, ["[batch, time, ...]", "time_major=True"])
    model = route(module, example, time_major=True)
    assert_close(model(x.swapaxes(0, 1)).swapaxes(0, 1), run(module, x)[0], "float32")


@ROUTES
def test_the_last_step_needs_time_major(route):
    module, example, x = sequence(nn.LSTM, lambda y: y[-1]), (torch.zeros(6, 2, 5),), normal(7, 3, 5)
    refused(route, module, example, ["last step", "time_major=True"])
    assert_close(route(module, example, time_major=True)(x)[-1], run(module, x), "float32")


@ROUTES
def test_time_major_makes_a_window_recurrent(route):
    module, example, x = sequence(nn.GRU, batch_first=True), (torch.zeros(1, 6, 5),), normal(3, 6, 5)
    assert_close(route(module, example)(x), run(module, x), "float32")
    model = route(module, example, time_major=True)
    assert_close(model(x.swapaxes(0, 1)).swapaxes(0, 1), run(module, x), "float32")


def test_time_major_needs_a_cell():
    g = Graph()
    assert "time_major is for" in refusal(g.proto(g.Tanh(g.input("n", 6, 5))), time_major=True)


CHANGES = {
    "number": (0, lambda m: setattr(m, "own", m.own + 1)),
    "numpy number": (np.float32(0), lambda m: setattr(m, "own", m.own + 1)),
    "flag": (False, lambda m: setattr(m, "own", not m.own)),
    "list": ([], lambda m: m.own.append(None)),
    "deque": (deque(maxlen=50), lambda m: m.own.append(torch.zeros(1))),
    "dict": ({"calls": 0}, lambda m: m.own.update(calls=m.own["calls"] + 1)),
    "object": (SimpleNamespace(calls=0), lambda m: setattr(m.own, "calls", m.own.calls + 1)),
    "array": (np.zeros(1), lambda m: np.add(m.own, 1, out=m.own)),
    "count": (itertools.count(), lambda m: next(m.own)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_module_that_changes_itself(name):
    start, change = CHANGES[name]
    module, x = Lambda(lambda m, x: (change(m), m.fc(x))[1], fc=nn.Linear(5, 2), own=start), normal(3, 5)
    assert_refused(lambda: hd.from_torch(module, x), hd.ArgumentError, ['"own"', "not_state='own'"])
    assert_close(hd.from_torch(module, x, not_state="own")(x), run(module.fc, x), "float32")


@pytest.mark.parametrize("limit", [None, 10])
def test_a_change_on_the_first_call_only(limit):
    def forward(m, x):
        y = m.fc(x).clamp(-limit, limit) if m.started and limit else m.fc(x)
        m.started = True
        return y

    module, x = Lambda(forward, fc=nn.Linear(5, 2), started=False), normal(3, 5)
    if limit:
        assert_refused(lambda: hd.from_torch(module, x), hd.ArgumentError, ["differs", "earlier calls"])
    else:
        assert_close(hd.from_torch(module, x)(x), run(module.fc, x), "float32")


@ROUTES
@pytest.mark.parametrize("origin", [torch.tensor([5.25e6 + 0.2, 4.6e5], dtype=torch.float64), 5.25e6 + 0.2])
def test_observations_that_are_centred_in_float64(route, origin):
    module = Lambda(lambda m, x: m.fc(((x - origin) / 2).float()), fc=nn.Linear(2, 2))
    x = normal(9, 2, dtype="float64") + np.asarray(origin)
    model = route(module, (torch.from_numpy(x),))
    assert model.dtype == "float64"
    np.testing.assert_allclose(model(x), run(module, x), atol=1e-6)


def test_float64_elsewhere_leaves_the_dtype_alone():
    module = Lambda(lambda m, x: m.fc(x.float()) + torch.ones(2, dtype=torch.float64), fc=nn.Linear(2, 2))
    assert hd.from_torch(module, np.zeros((1, 2))).dtype == "float32"


def test_a_counter_in_the_class_is_refused_too():
    class Counting(torch.nn.Linear):
        calls = 0

        def forward(self, x):
            Counting.calls += 1
            return super().forward(x) * (1.0 if Counting.calls < 1000 else 0.5)

    with pytest.raises(hd.Error, match="calls"):
        hd.from_torch(Counting(3, 2), torch.zeros(1, 3))
