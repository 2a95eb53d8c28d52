"""`outputs=` with a list, against PyTorch and onnxruntime."""

import io
import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from onnx_graphs import Graph, assert_near, load, runtime
from support import ROOT, assert_all_same, assert_close, assert_refused, assert_same, normal, require
from torch import nn
from torch_actors import Lambda, mlp, onnx_file, through_onnx

import hyperdrone as hd
from hyperdrone._cli import main
from hyperdrone._formats.lowering import walk

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ROUTES = pytest.mark.parametrize("route", [hd.from_torch, through_onnx])
DRONET = ROOT.parent / "shared" / "data" / "dronet_v2.onnx"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def run(module, *arrays):
    with torch.no_grad():
        return module(*map(torch.as_tensor, arrays))


def assert_each_close(actual, expected, dtype):
    assert type(actual) is tuple
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, dtype, scale=1)


def heads(n, hidden, actions):
    """Its outputs feed each other, and one of them is the input."""

    def forward(m, x):
        before = m.trunk(x)
        features = torch.tanh(before)
        mean = m.actor(features)
        log_std = m.log_std.expand_as(mean)
        return before, features, mean, torch.tanh(mean) * 2, m.critic(features), log_std, x

    parts = {"trunk": nn.Linear(n, hidden), "actor": nn.Linear(hidden, actions), "critic": mlp(hidden, 3, 1)}
    return Lambda(forward, **parts, log_std=nn.Parameter(torch.randn(1, actions))).double()


@ROUTES
@pytest.mark.parametrize("seed", range(8))
def test_any_list_gives_its_outputs_in_order(route, seed):
    random = np.random.default_rng(seed)
    n, hidden, actions, batch = map(int, random.integers(2, 7, 4))
    module, x = heads(n, hidden, actions), normal(5, n, dtype="float64")
    chosen = [3, 2, 1, 0, 6, 5, 4, 2] if seed == 0 else [*random.integers(7, size=1 + seed % 3), 2]
    model = route(module, (torch.zeros(batch, n, dtype=torch.float64),), outputs=chosen)
    assert_each_close(model(x), [run(module, x)[i].detach() for i in chosen], "float64")


def test_gradients_match_pytorch():
    module, x, chosen = heads(3, 4, 2), normal(5, 3, dtype="float64"), [4, 5, 3, 1, 4]
    model, given = hd.from_torch(module, x, outputs=chosen), torch.tensor(x, requires_grad=True)
    dy = tuple(normal(*y.shape, seed=i, dtype="float64") for i, y in enumerate(model.forward(x)))
    results = module(given)
    torch.autograd.backward([results[i] for i in chosen], list(map(torch.from_numpy, dy)))
    assert_close(model.backward_full(dy), given.grad, "float64")
    for theirs in module.parameters():
        values = theirs.detach().numpy().ravel()
        (name,) = (n for n, ours in model.parameters.items() if np.array_equal(ours.ravel(), values))
        assert_close(model.gradients[name].ravel(), theirs.grad.ravel(), "float64")


@ROUTES
def test_only_what_the_list_needs_is_imported(route):
    def forward(m, x):
        return m.actor(x), torch.cumsum(m.critic(x), 0), m.other(x)

    module = Lambda(forward, actor=nn.Linear(5, 2), critic=nn.Linear(5, 7), other=nn.Linear(5, 3))
    example = (torch.zeros(2, 5),)
    model = route(module, example, outputs=(2, 0))
    assert [view.shape for view in model.parameters.values()] == [(3, 5), (3,), (2, 5), (2,)]
    with pytest.raises(hd.Error, match=r"(?i)cumsum"):
        route(module, example, outputs=[0, 1])


def test_a_list_of_one_has_the_layers_of_its_item():
    module, x = heads(3, 4, 2), normal(5, 3, dtype="float64")
    one, bare = (hd.from_torch(module, x, outputs=outputs) for outputs in ([2], 2))
    assert one.layers.layer == bare.layers
    assert_same(one(x)[0], bare(x))


def test_names_become_signals():
    module = Lambda(lambda m, x: {"value": m.v(x), "action": m.a(x)}, v=nn.Linear(5, 1), a=nn.Linear(5, 2))
    model = hd.from_torch(module, normal(1, 5), outputs=["action", 0])
    assert model.metadata.outputs == (hd.Signal("action", 2), hd.Signal("value", 1))
    assert hd.from_torch(module, normal(1, 5), outputs=["action", "action"]).metadata.outputs == ()


@ROUTES
def test_a_discrete_action_beside_a_value(route):
    module = Lambda(lambda m, x: (m.a(x).argmax(-1), m.v(x)), v=nn.Linear(5, 1), a=nn.Linear(5, 4))
    x = normal(9, 5)
    action, value = run(module, x)
    model = route(module, (torch.zeros(1, 5),), outputs=[0, 1])
    assert_each_close(model(x), [action[:, None], value], "float32")


@ROUTES
def test_two_heads_with_a_memory_each(route):
    def forward(m, x, h, c, g):
        (h, c), g = m.actor(x, (h, c)), m.critic(x, g)
        return m.action(h), h, c, m.value(g), g

    cells = {"actor": nn.LSTMCell(5, 4), "critic": nn.GRUCell(5, 3)}
    module = Lambda(forward, **cells, action=nn.Linear(4, 2), value=nn.Linear(3, 1))
    x, h, c, g = example = tuple(torch.zeros(1, n) for n in (5, 4, 4, 3))
    model = route(module, example, outputs=[3, 0])
    state = model.initial_state(1)
    for x in normal(6, 1, 5):
        action, h, c, value, g = run(module, x, h, c, g)
        assert_each_close(model.evaluate_step(x, state), [value, action], "float32")
    assert_refused(lambda: route(module, example, outputs=[0, 4]), hd.ArgumentError, ["is recurrent state"])


def test_a_whole_sequence_beside_its_last_step():
    def forward(m, x):
        y = m.rnn(x)[0]
        return m.action(y), m.value(y[:, -1])

    parts = {"rnn": nn.GRU(5, 4, batch_first=True), "action": nn.Linear(4, 2), "value": nn.Linear(4, 1)}
    module, x = Lambda(forward, **parts).double(), normal(3, 6, 5, dtype="float64")
    action, value = hd.from_torch(module, x, outputs=[0, 1], time_major=True)(x.swapaxes(0, 1))
    assert_each_close((action.swapaxes(0, 1), value[-1]), run(module, x), "float64")


def test_an_image_beside_a_vector():
    def forward(m, x):
        y = m.conv(x)
        return y, m.head(torch.relu(y).flatten(1))

    module, x = Lambda(forward, conv=nn.Conv2d(2, 3, 3), head=nn.Linear(18, 2)), normal(4, 2, 4, 5)
    proto = onnx.load_from_string(onnx_file(module, (torch.from_numpy(x),)))
    assert_each_close(load(proto, outputs=[0, 1])(x), runtime(proto)(x), "float32")
    assert_each_close(hd.from_torch(module, x, outputs=[0, 1])(x), run(module, x), "float32")


def test_a_constant_without_rows_is_refused():
    module = Lambda(lambda m, x: (m.a(x), m.std), a=nn.Linear(5, 2), std=nn.Parameter(torch.ones(2)))
    words = ["result[1]", "does not depend on the inputs"]
    assert_refused(lambda: hd.from_torch(module, normal(2, 5), outputs=[0, 1]), hd.ArgumentError, words)


def test_a_detached_head_does_not_train_the_trunk():
    def forward(m, x):
        y = m.trunk(x)
        return m.a(y), m.v(y.detach())

    module = Lambda(forward, trunk=nn.Linear(5, 4), a=nn.Linear(4, 2), v=nn.Linear(4, 1))
    with pytest.warns(UserWarning, match="frozen.*detach"):
        hd.from_torch(module, normal(2, 5), outputs=[0, 1])


@pytest.mark.parametrize("route", ["onnx", "torch"])
def test_the_check_covers_a_small_output_beside_a_large_one(route, monkeypatch):
    tanh = walk._OPERATORS["Tanh"]
    monkeypatch.setitem(walk._OPERATORS, "Sigmoid", lambda node, x: tanh(replace(node, op="Tanh"), x))
    if route == "onnx":
        g = Graph()
        x = g.input("batch", 3)
        proto = g.proto(g.Mul(x, 1e12), small := g.Sigmoid(x))
        assert_refused(lambda: load(proto, outputs=[0, 1]), hd.FileError, ["differs", repr(small)])
    else:
        module = Lambda(lambda m, x: (x * 1e12, x.sigmoid()))
        call = lambda: hd.from_torch(module, normal(2, 3), outputs=[0, 1])  # noqa: E731
        assert_refused(call, hd.ArgumentError, ["differs", "'[1]'"])


def test_dronet():
    require(DRONET.exists(), DRONET.name)
    x, proto = np.abs(normal(1, 1, 200, 200)), onnx.load(DRONET)
    model = hd.load(DRONET, outputs=[1, proto.graph.output[0].name])
    for ours, theirs in zip(model(x), reversed(runtime(proto)(x)), strict=True):
        assert_near(ours, theirs.reshape(1, 1))


def actor_critic():
    critic = hd.nn.Sequential(hd.nn.Standardize(), hd.nn.Dense(1))
    actor = hd.nn.Sequential(hd.nn.Dense(4), hd.nn.Standardize(), hd.nn.Dense(2))
    model = hd.Model(hd.nn.Parallel(critic, actor, separate=True), (3,), dtype="float64")
    model.update_statistics(normal(20, 3))
    signals = [hd.Signal("value"), hd.Signal("roll", unit="rad"), hd.Signal("pitch")]
    model.metadata = hd.Metadata(outputs=signals, control_rate=50, log_std=[1, 2, 3])
    return model


@pytest.mark.parametrize("write", [hd.Model.save, hd.export_onnx])
def test_our_own_files(write):
    model, file, x = actor_critic(), io.BytesIO(), normal(4, 3)
    write(model, file)
    value, action = model(x)

    def chosen(outputs):
        return hd.load(io.BytesIO(file.getvalue()), outputs=outputs)

    assert_each_close(chosen(None)(x), [value, action], "float64")
    assert chosen(None).metadata == model.metadata
    assert_each_close(chosen([1, "value", "output_1", "0"])(x), [action, value, action, value], "float64")
    actor = chosen(1)
    assert_close(actor(x), action, "float64")
    assert actor.metadata == hd.Metadata(outputs=model.metadata.outputs[1:], control_rate=50, log_std=[2, 3])
    assert (1, 3) not in [view.shape for view in actor.parameters.values()]
    for wrong in ("roll", 2, -1):
        assert_refused(
            lambda w=wrong: chosen([0, w]), hd.ArgumentError, ["0: 'value' [1], 1: 'output_1' [2]"]
        )


def test_a_chosen_output_keeps_its_names_and_its_count_of_rows(tmp_path):
    model = actor_critic()
    model.save(tmp_path / "model")
    actor = hd.load(tmp_path / "model", outputs=[1])
    for each in (model, actor):
        each.update_statistics(normal(7, 3) + 1)
    assert_all_same(actor.state_dict(), {n: a for n, a in model.state_dict().items() if n.startswith("1.")})


def test_the_command_line(tmp_path, capsys):
    path = str(tmp_path / "model")
    actor_critic().save(path)
    for options, shapes in [
        ([], [[1], [2]]),
        (["--outputs", "1"], [[2]]),
        (["--outputs", "1,value"], [[2], [1]]),
        (["--outputs", "1", "--outputs", "0,0"], [[2], [1], [1]]),
    ]:
        assert main(["inspect", *options, path, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["output_shapes"] == shapes
    assert main(["inspect", path]) == 0
    assert "2 outputs: 0: [1], 1: [2]" in capsys.readouterr().out


def test_a_list_of_one_gives_a_tuple_also_after_saving(tmp_path):
    module, x = torch.nn.Linear(3, 2), normal(4, 3)
    model = hd.from_torch(module, x, outputs=[0])
    model.save(tmp_path / "model")
    for each in (model, hd.load(tmp_path / "model")):
        (y,) = each.forward(x)
        assert_close(y, module(torch.from_numpy(x)).detach(), "float32")
        assert_close(each.backward_input((y,)), y @ module.weight.detach().numpy(), "float32")
        assert type(each(x[0])) is type(each.output()) is tuple
    assert_close(hd.load(tmp_path / "model", outputs=0)(x), y, "float32")
