"""`from_torch` against the modules themselves, on inputs that it has not seen."""

import copy
import random
import tempfile
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from exported import Exported
from support import assert_close, assert_refused, fit, normal
from torch import nn
from torch_actors import (
    AtariAgent,
    GaussianAgent,
    Lambda,
    SquashedActor,
    StateInArguments,
    StateInAttribute,
    StateInBuffers,
    mlp,
    with_random_norms,
)
from torchvision.models.mobilenetv2 import InvertedResidual
from torchvision.models.mobilenetv3 import mobilenet_v3_small
from torchvision.models.resnet import BasicBlock, resnet18

import hyperdrone as hd
from hyperdrone._formats.torch_in.operators import OPERATORS

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def after_linear(function):
    return lambda: Lambda(lambda m, x: function(m.fc(x)), fc=nn.Linear(6, 6))


def after_conv(*layers):
    return lambda: nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), *layers)


def written_in_place(y):
    before = y[:, 1:4]
    y[:, :2] *= 3
    y[:, 3] = y[:, 5].tanh()
    y.view(-1, 2, 3).relu_()
    return torch.cat([before, y], 1)


def filled(y):
    out = torch.empty(y.shape[0], 5, dtype=y.dtype)
    out[:, 3:] = y[:, :2].tanh()
    out[:, :3] = y[:, 3:]
    return out


def unrolled(m, x):
    state = None
    for step in x.unbind(1):
        state = m.cell(step, state)
    return state[0] if isinstance(state, tuple) else state


VECTOR, IMAGE = [(6,)], [(3, 8, 12)]
ACTIVATIONS = [nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU, nn.ELU, nn.LeakyReLU, nn.SiLU, nn.Softplus, nn.Mish]
CASES = {
    **{kind.__name__: (lambda kind=kind: mlp(6, 7, 2, activation=kind), VECTOR) for kind in ACTIVATIONS},
    "softsign": (after_linear(F.softsign), VECTOR),
    "gelu_tanh": (after_linear(lambda y: F.gelu(y, approximate="tanh")), VECTOR),
    "in-place silu": (after_linear(lambda y: F.silu(y, inplace=True)), VECTOR),
    "relu6": (after_linear(F.relu6), VECTOR),
    "leaky slope": (after_linear(lambda y: F.leaky_relu(y, 0.2)), VECTOR),
    "selu": (after_linear(F.selu), VECTOR),
    "celu": (after_linear(lambda y: F.celu(y, 0.5)), VECTOR),
    "glu": (after_linear(lambda y: F.logsigmoid(F.glu(y))), VECTOR),
    "repeat": (after_linear(lambda y: y.flip(1).repeat(1, 2) + torch.arange(12.0).repeat(len(y), 1)), VECTOR),
    "hardswish": (after_linear(F.hardswish), VECTOR),
    "softplus beta": (after_linear(lambda y: F.softplus(y, 2)), VECTOR),
    "softmax": (after_linear(lambda y: y.softmax(-1)), VECTOR),
    "arithmetic": (after_linear(lambda y: 1 - torch.add(-y / 3, y.tanh(), alpha=2) * y), VECTOR),
    "clamps": (after_linear(lambda y: y.clamp(min=-1).clamp(-y.new_ones(6), torch.arange(6.0))), VECTOR),
    "pieces": (after_linear(lambda y: torch.cat([*y.chunk(2, -1)[::-1], y.split([1, 5], 1)[1]], 1)), VECTOR),
    "indices": (after_linear(lambda y: torch.stack([y[:, -1], y[:, 0]], 1) + y[..., [4, 2]]), VECTOR),
    "views": (after_linear(lambda y: y.view(y.size(0), 2, 3).permute(0, 2, 1).reshape(len(y), -1)), VECTOR),
    "writes": (after_linear(written_in_place), VECTOR),
    "filled": (after_linear(filled), VECTOR),
    "squashed": (SquashedActor, VECTOR),
    "norms": (
        lambda: nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 5), nn.Dropout(), nn.LayerNorm(5)),
        VECTOR,
    ),
    "weight_norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(6, 2)), VECTOR),
    "spectral_norm": (lambda: nn.utils.spectral_norm(nn.Linear(6, 2)), VECTOR),
    "matmul": (lambda: Lambda(lambda m, x: x @ m.w.T, w=nn.Parameter(torch.randn(2, 6))), VECTOR),
    "one row": (lambda: nn.Sequential(nn.Flatten(), nn.Linear(6, 2)), [(1, 6)]),
    "pools": (after_conv(nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2), nn.Flatten()), IMAGE),
    "adaptive": (after_conv(nn.AdaptiveMaxPool2d((4, 3)), nn.AdaptiveAvgPool2d(1)), IMAGE),
    "resized": (after_conv(nn.Upsample(scale_factor=2, mode="bilinear"), nn.ZeroPad2d((1, 2, 0, 3))), IMAGE),
    "nearest": (after_conv(nn.Upsample(scale_factor=2)), IMAGE),
    "same": (lambda: nn.Conv2d(3, 2, (3, 5), padding="same"), IMAGE),
    "same dilated": (lambda: nn.Conv2d(3, 6, (2, 3), padding="same", dilation=(2, 3), groups=3), IMAGE),
    "temporal": (lambda: nn.Conv1d(4, 6, 3, 2, 2, dilation=2, groups=2), [(4, 11)]),
    "mobilenet v2 block": (lambda: InvertedResidual(3, 3, 1, 4), IMAGE),
    "block": (lambda: BasicBlock(3, 3), IMAGE),
    "downsampling block": (
        lambda: BasicBlock(3, 4, 2, nn.Sequential(nn.Conv2d(3, 4, 1, 2, bias=False), nn.BatchNorm2d(4))),
        IMAGE,
    ),
    "image and vector": (
        lambda: Lambda(
            lambda m, image, x: m.fc(torch.cat([m.conv(image).mean((2, 3)), x], -1)),
            conv=nn.Conv2d(3, 4, 3),
            fc=nn.Linear(10, 2),
        ),
        IMAGE + VECTOR,
    ),
    "history": (
        lambda: Lambda(lambda m, x: m.rnn(x)[0][:, -1], rnn=nn.GRU(6, 5, 2, batch_first=True)),
        [(4, 6)],
    ),
    "gru loop": (lambda: Lambda(unrolled, cell=nn.GRUCell(6, 5)), [(4, 6)]),
    "lstm loop": (lambda: Lambda(unrolled, cell=nn.LSTMCell(6, 5)), [(4, 6)]),
    "final state": (
        lambda: Lambda(lambda m, x: m.rnn(x)[1][0][-1], rnn=nn.LSTM(6, 5, batch_first=True)),
        [(4, 6)],
    ),
}


def expected(module, *inputs):
    with torch.no_grad():
        return module.double().eval()(*(torch.from_numpy(x).double() for x in inputs)).numpy()


def saturating(*shape):
    """Rows of ever larger values."""
    return (normal(*shape).T * np.geomspace(0.1, 30, shape[0])).T.astype("float32")


@pytest.mark.parametrize("name", CASES)
def test_matches_the_module(name):
    make, shapes = CASES[name]
    module = with_random_norms(make())
    # A batch of 1, or one that equals another axis.
    rows = 1 if len(name) % 2 else shapes[0][0]
    capability = "forward" if name in ("weight_norm", "spectral_norm") else "gradient"
    model = hd.from_torch(module, tuple(normal(rows, *shape) for shape in shapes), capability=capability)
    x = tuple(saturating(9, *shape) for shape in shapes)
    assert model.dtype == "float32" and not model.recurrent
    assert_close(model(x if len(x) > 1 else x[0]), expected(module, *x), "float32")


def test_a_chain_is_described_as_one():
    model = hd.from_torch(mlp(6, 7, 2), torch.zeros(1, 6))
    assert model.layers == hd.nn.Sequential(hd.nn.Dense(7, "tanh"), hd.nn.Dense(2))


def test_resnet18():
    module = with_random_norms(resnet18(num_classes=4))
    x = normal(2, 3, 32, 32)
    assert_close(hd.from_torch(module, x[:1])(x), expected(module, x), "float32")


def test_mobilenet_v3(tmp_path):
    module, x = with_random_norms(mobilenet_v3_small(num_classes=4, dilated=True)), normal(2, 3, 32, 32)
    model, want = hd.from_torch(module, x[:1], capability="forward"), expected(module, x)
    assert_close(model(x), want, "float32")
    hd.export_onnx(model, tmp_path / "model.onnx")
    assert_close(hd.load(tmp_path / "model.onnx", capability="forward")(x), want, "float32")


def test_float64_is_kept_and_placement_is_followed():
    module, x = mlp(6, 7, 2).double(), saturating(5, 6)
    assert_close(hd.from_torch(module, x)(x), expected(module, x), "float64")
    model = hd.from_torch(module, x, dtype="float32", capability="forward")
    assert (model.dtype, model.capability) == ("float32", "forward")


def test_distributions_and_further_results():
    agent, x = GaussianAgent(), saturating(5, 6)
    mean = hd.from_torch(agent.act, x)
    for model in mean, hd.from_torch(agent.act_and_judge, x, outputs="action"):
        assert_close(model(x), expected(agent.actor_mean, x), "float32")


def test_images_of_bytes_and_discrete_actions():
    agent = AtariAgent()
    x = np.random.default_rng(0).integers(0, 256, (20, 3, 12, 16), np.uint8)
    logits, action = hd.from_torch(agent, x[:1]), hd.from_torch(agent.act, x[:3])
    assert_close(logits(x), expected(agent, x), "float32")
    assert action(x).tolist() == expected(agent, x).argmax(1, keepdims=True).tolist()


def test_embedding():
    module = nn.Sequential(nn.Embedding(9, 4), nn.Flatten(), nn.Linear(8, 2))
    x = np.array([[8, 0], [3, 3], [1, 7]])
    assert_close(hd.from_torch(module, x[1:2])(x), module(torch.from_numpy(x)).detach(), "float32")


def test_dictionary_of_inputs():
    module = Lambda(lambda m, x: m.fc(torch.cat([x["b"], x["a"]], 1)), fc=nn.Linear(5, 2))
    a, b = normal(4, 2), normal(4, 3)
    model = hd.from_torch(module, {"a": a[:1], "b": b[:1]})
    assert_close(model((a, b)), expected(module.fc, np.hstack([b, a])), "float32")


def assert_same_episode(model, step, rows):
    state = model.initial_state(rows)
    for x in saturating(7, rows, 6):
        with torch.no_grad():
            assert_close(model.evaluate_step(x, state), step(torch.from_numpy(x)), "float32", scale=1)


def cell_step(m, x, state):
    state = m.cell(x, state)
    return m.fc(state[0] if isinstance(state, tuple) else state), state


STATEFUL = {
    "lstm": (StateInArguments, lambda rows: (torch.zeros(1, rows, 5), torch.zeros(1, rows, 5))),
    "two grus": (lambda: StateInArguments(nn.GRU, 2), lambda rows: torch.zeros(2, rows, 5)),
    "gru cell": (
        lambda: Lambda(cell_step, cell=nn.GRUCell(6, 5), fc=nn.Linear(5, 2)),
        lambda rows: torch.zeros(rows, 5),
    ),
    "lstm cell": (
        lambda: Lambda(cell_step, cell=nn.LSTMCell(6, 5, bias=False), fc=nn.Linear(5, 2)),
        lambda rows: (torch.zeros(rows, 5), torch.zeros(rows, 5)),
    ),
}


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("name", STATEFUL)
def test_state_in_arguments(name, rows):
    make, start = STATEFUL[name]
    module, state = make().eval(), start(3)

    def step(x):
        nonlocal state
        y, state = module(x, state)
        return y

    assert_same_episode(hd.from_torch(module, (torch.zeros(rows, 6), start(rows))), step, 3)


def test_state_of_a_batch_first_layer():
    module = nn.GRU(6, 5, batch_first=True)
    model, x = hd.from_torch(module, (normal(1, 1, 6), normal(1, 1, 5))), saturating(3, 4, 6)
    assert_close(model(x.swapaxes(0, 1)).swapaxes(0, 1), module(torch.from_numpy(x))[0].detach(), "float32")


def test_an_example_that_leaves_the_state_out():
    module, x = StateInArguments().eval(), normal(3, 6)
    assert_refused(lambda: hd.from_torch(module, (x, None)), hd.ArgumentError, ["pass the state", "outputs="])
    with pytest.warns(UserWarning, match="no memory"):
        model = hd.from_torch(module, (x, None), outputs=0)
    assert not model.recurrent
    assert_close(model(x), module(torch.from_numpy(x), None)[0].detach(), "float32")


def test_exported_program():
    module, x = mlp(6, 7, 2), saturating(5, 6)
    model = hd.from_torch(torch.export.export(module, (torch.zeros(2, 6),)).module(), x[:2])
    assert_close(model(x), expected(module, x), "float32")


def scripted(module):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        torch.jit._script.script(module).save(f"{folder}/policy.pt")
        return torch.jit._serialization.load(f"{folder}/policy.pt")


@pytest.mark.parametrize(
    "make",
    [
        StateInAttribute,
        lambda: StateInAttribute(nn.GRU, 2),
        StateInBuffers,
        lambda: scripted(StateInBuffers(2)),
    ],
    ids=["attribute", "two grus", "buffers", "torchscript"],
)
def test_state_that_the_module_keeps(make):
    module = make()
    model = hd.from_torch(module, normal(1, 6))
    assert module.training
    assert_same_episode(model, module.eval(), 1)
    assert_refused(lambda: hd.from_torch(module, normal(1, 6)), hd.ArgumentError, ["reset", "hidden_state"])


@pytest.mark.parametrize("shape", [(1, 1), (3, 3)])
def test_sequences(shape):
    module = Lambda(lambda m, x: m.fc(m.rnn(x)[0]), rnn=nn.LSTM(6, 5), fc=nn.Linear(5, 2))
    model, x = hd.from_torch(module, normal(*shape, 6)), saturating(8, 2, 6)
    assert model.recurrent
    assert_close(model(x), expected(module, x), "float32")


def test_refuses_what_holds_for_one_length_of_sequence():
    module = Lambda(lambda m, x: m.rnn(x)[0] / len(x), rnn=nn.GRU(6, 5))
    assert_refused(lambda: hd.from_torch(module, normal(4, 2, 6)), hd.ArgumentError, ["differs", "sequence"])


def test_the_check_tells_a_slight_mistake_from_rounding(monkeypatch):
    monkeypatch.setitem(OPERATORS, "gelu", lambda b, a, out: b("Gelu", a["self"], approximate="tanh"))
    module = mlp(6, 7, 2, activation=nn.GELU)
    assert_refused(lambda: hd.from_torch(module, np.zeros((1, 6))), hd.ArgumentError, ["differs"])


def test_leaves_everything_as_it_was():
    def function(m, x):
        m.last, m.calls = x, m.calls + 1
        m.log.append(torch.rand(1))
        m.total += x.sum()
        m.body[0].weight.data = m.body[0].weight.data.clamp(max=0.5)
        return m.body(x.mul_(2))

    body = nn.Sequential(nn.BatchNorm1d(6), nn.Dropout().eval())
    module = Lambda(function, body=body, calls=0, log=[], total=nn.Buffer(torch.zeros(1)))
    x, before, generator = torch.ones(2, 6), copy.deepcopy(module.state_dict()), torch.get_rng_state()
    hd.from_torch(module, x, not_state=["calls", "log"])
    assert [part.training for part in module.modules()] == [True, True, True, False]
    assert (module.calls, module.log, hasattr(module, "last")) == (0, [], False)
    assert all(torch.equal(before[name], tensor) for name, tensor in module.state_dict().items())
    assert torch.equal(generator, torch.get_rng_state()) and x.eq(1).all()
    body(x).sum().backward()
    torch.optim.SGD(body.parameters()).step()


def test_trains_saves_and_exports(tmp_path):
    module = StateInAttribute().eval()
    model, x = hd.from_torch(module, normal(1, 6)), saturating(6, 1, 6)
    with torch.no_grad():
        actions = np.stack([module(torch.from_numpy(step)) for step in x])
    assert_close(Exported(model, tmp_path).episode(x), actions[:, 0], "float32", scale=1)
    model.save(tmp_path / "policy.safetensors")
    model = hd.load(tmp_path / "policy.safetensors")
    assert_close(model(x), actions, "float32", scale=1)
    losses = fit(model, hd.optim.Adam(model, lr=0.01), x, actions + 1, 30)
    assert losses[-1] < losses[0] / 4


def smoothed(m, x):
    m.previous = (m.previous + m.fc(x)) / 2
    return m.previous


def counted(m, x):
    m.calls += 1
    return m.fc(x) * m.calls


REFUSALS = {
    "sampling": (lambda: GaussianAgent().explore, ["normal", "random", "deterministic"]),
    "dropout": (after_linear(F.dropout), ["dropout", "random"]),
    "distribution": (lambda: GaussianAgent().policy, ["Normal", "mean"]),
    "condition": (after_linear(lambda y: y if y.max() < 1e9 else -y), ["condition", "test_from_torch.py"]),
    "number": (after_linear(lambda y: y / y.abs().max().item()), ["Python number"]),
    "numpy": (after_linear(lambda y: torch.from_numpy(y.detach().numpy() * 2)), ["numpy()"]),
    "all at once": (
        lambda: nn.Sequential(nn.Linear(6, 6), nn.Softshrink(), nn.GroupNorm(2, 6), nn.Linear(6, 2)),
        ['"1" (Softshrink)', '"2" (GroupNorm)'],
    ),
    "across the batch": (after_linear(lambda y: y - y.mean(0)), ["mean", "batch"]),
    "batch size": (after_linear(lambda y: y / len(y)), ["differs", "size of the batch"]),
    "filter": (
        lambda: Lambda(smoothed, fc=nn.Linear(6, 2), previous=torch.zeros(2)),
        ['"previous"', "between calls"],
    ),
    "counter": (lambda: Lambda(counted, fc=nn.Linear(6, 2), calls=0), ["differs", "earlier calls"]),
    "chance outside torch": (after_linear(lambda y: y + random.random()), ["differs"]),
    "plain rnn": (lambda: nn.RNN(6, 2), ["rnn_tanh", "GRU and LSTM"]),
    "wrong example": (lambda: nn.Linear(5, 2), ["on the example", "RuntimeError"]),
    "lazy": (lambda: nn.LazyLinear(2), ["no values"]),
    "no module": (lambda: torch.tanh, ["torch.nn.Module"]),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refuses(name):
    make, words = REFUSALS[name]
    assert_refused(lambda: hd.from_torch(make(), normal(2, 6)), hd.ArgumentError, words)


@pytest.mark.parametrize(
    ("example", "kind", "words"),
    [
        (None, hd.ArgumentError, ["array"]),
        (np.array([["a"]]), hd.ArgumentError, ["real numbers"]),
        (np.zeros((0, 6)), hd.ShapeError, ["(0, 6)"]),
    ],
)
def test_refuses_examples(example, kind, words):
    assert_refused(lambda: hd.from_torch(nn.Linear(6, 2), example), kind, words)
