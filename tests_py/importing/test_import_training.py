"""An imported model trains as its source does, or not at all."""

import copy
import io

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from support import assert_close, assert_refused, normal
from torch import nn as tn
from torch.nn import functional as f

import hyperdrone as hd
from hyperdrone import nn

pytestmark = pytest.mark.filterwarnings("error:the model is frozen")


class Net(tn.Module):
    def __init__(self, function, buffers=None, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)
        for name, shape in (buffers or {}).items():
            self.register_buffer(name, torch.randn(shape))

    def forward(self, x):
        return self.function(self, x)


def fixed(module, *names):
    for name, parameter in module.named_parameters():
        parameter.requires_grad_(bool(names) and name not in names)
    return module


def zero_bias(layer):
    tn.init.zeros_(layer.bias)
    return layer


def tied(*names):
    a, b = tn.Linear(4, 4), tn.Linear(4, 4)
    for name in names:
        setattr(b, name, getattr(a, name))
    return tn.Sequential(a, tn.Tanh(), b)


def unrolled(m, x):
    state = None
    for t in range(x.shape[1]):
        state = m.cell(x[:, t], state)
    return state[0] if isinstance(state, tuple) else state


def without_gradient(m, x):
    with torch.no_grad():
        x = m.a(x)
    return m.b(x)


def vector(*shape):
    return tn.Parameter(torch.randn(*shape))


ROW, WINDOW, IMAGE = (4,), (3, 4), (2, 5, 5)
TRAINABLE = {
    "buffer as a matrix": (
        lambda: Net(lambda m, x: m.a(x).tanh() @ m.k, {"k": (3, 2)}, a=tn.Linear(4, 3)),
        ROW,
    ),
    "literal matrix": (lambda: Net(lambda m, x: m.a(x) @ torch.eye(3).flip(0).to(x), a=tn.Linear(4, 3)), ROW),
    "frozen layer": (lambda: tn.Sequential(tn.Linear(4, 5), fixed(tn.Linear(5, 5)), tn.Linear(5, 2)), ROW),
    "frozen weight": (lambda: fixed(tn.Linear(4, 2), "weight"), ROW),
    "no bias": (lambda: tn.Linear(4, 2, bias=False), ROW),
    "buffer as a bias": (lambda: Net(lambda m, x: m.a(x) + m.k, {"k": 2}, a=tn.Linear(4, 2, False)), ROW),
    "zero bias, then a buffer": (
        lambda: Net(lambda m, x: m.a(x) + m.k, {"k": 2}, a=zero_bias(tn.Linear(4, 2))),
        WINDOW,
    ),
    "new layer norm, then a buffer": (
        lambda: Net(lambda m, x: m.a(x) * m.k, {"k": 4}, a=tn.LayerNorm(4)),
        ROW,
    ),
    "layer norm without bias": (lambda: tn.LayerNorm(4, bias=False), ROW),
    "layer norm with its own gain": (
        lambda: Net(lambda m, x: f.layer_norm(x, [4]) * m.g + m.b, g=vector(4), b=vector(4)),
        ROW,
    ),
    "observation statistics": (
        lambda: Net(lambda m, x: m.a((x - m.k) / m.k.exp()), {"k": 4}, a=tn.Linear(4, 2)),
        ROW,
    ),
    "joined vectors": (
        lambda: Net(
            lambda m, x: m.a(torch.cat([x, m.k.expand(len(x), 2), m.v.expand(len(x), 2)], 1)),
            {"k": 2},
            a=tn.Linear(8, 2),
            v=vector(2),
        ),
        ROW,
    ),
    "reused layer": (lambda: Net(lambda m, x: m.a(m.a(x).tanh()).tanh(), a=tn.Linear(4, 4)), ROW),
    "reused with other activations": (
        lambda: Net(lambda m, x: m.a(m.a(x).relu()), a=tn.Linear(4, 4, False)),
        ROW,
    ),
    "reused on two halves": (lambda: Net(lambda m, x: m.a(x[:, :2]) * m.a(x[:, 2:]), a=tn.Linear(2, 3)), ROW),
    "tied layers": (lambda: tied("weight", "bias"), ROW),
    "equal layers": (lambda: tn.Sequential(a := tn.Linear(4, 4), copy.deepcopy(a)), ROW),
    "detached encoder": (
        lambda: Net(lambda m, x: m.b(m.a(x).detach()), a=tn.Linear(4, 3), b=tn.Linear(3, 2)),
        ROW,
    ),
    "encoder without gradient": (lambda: Net(without_gradient, a=tn.Linear(4, 3), b=tn.Linear(3, 2)), ROW),
    "frozen gain": (lambda: tn.Sequential(tn.Linear(4, 3), fixed(tn.PReLU(3)), fixed(tn.RMSNorm(3))), ROW),
    "batch norms": (
        lambda: tn.Sequential(
            tn.BatchNorm2d(2),
            tn.Conv2d(2, 3, 3, bias=False),
            tn.BatchNorm2d(3, affine=False),
            tn.Tanh(),
            fixed(tn.BatchNorm2d(3)),
            tn.Flatten(),
            tn.Linear(27, 2),
        ),
        IMAGE,
    ),
    "batch norm in evaluation mode": (lambda: tn.Sequential(tn.Linear(4, 3), tn.BatchNorm1d(3).eval()), ROW),
    "reused batch norm": (lambda: tn.Sequential(a := tn.BatchNorm1d(4), tn.Tanh(), a), ROW),
    "reused convolution": (lambda: tn.Sequential(a := tn.Conv2d(2, 2, 2), tn.ReLU(), a), IMAGE),
    "gru without biases": (
        lambda: Net(lambda m, x: m.a(x)[0], a=tn.GRU(4, 3, bias=False, batch_first=True)),
        WINDOW,
    ),
    "lstm with a frozen part": (
        lambda: Net(lambda m, x: m.a(x)[0], a=fixed(tn.LSTM(4, 3, batch_first=True), "bias_hh_l0")),
        WINDOW,
    ),
    "unrolled gru": (lambda: Net(unrolled, cell=tn.GRUCell(4, 3)), WINDOW),
    "unrolled lstm": (lambda: Net(unrolled, cell=tn.LSTMCell(4, 3)), WINDOW),
}
UNTRAINABLE = {
    "tied weights alone": (lambda: tied("weight"), "'0.weight' is tied"),
    "transposed tie": (
        lambda: Net(lambda m, x: m.a(x) @ m.a.weight, a=tn.Linear(4, 3)),
        "'a.weight' is tied",
    ),
    "learned gain": (
        lambda: Net(lambda m, x: m.a(x) * m.g, a=tn.Linear(4, 2), g=tn.Parameter(torch.ones(2))),
        "'g'",
    ),
    "prelu": (lambda: tn.Sequential(tn.Linear(4, 3), tn.PReLU()), "'1.weight'"),
    "weight norm": (lambda: tn.utils.parametrizations.weight_norm(tn.Linear(4, 2)), "original0"),
    "masked weights": (lambda: Net(lambda m, x: x @ (m.w * (m.k > 0)), {"k": (4, 3)}, w=vector(4, 3)), "'w'"),
    "one bias for all": (
        lambda: Net(lambda m, x: x @ m.w + m.b, w=vector(4, 3), b=vector(1)),
        "'b' is repeated",
    ),
    "one path detached": (
        lambda: Net(lambda m, x: (y := m.a(x)) + y.tanh().detach(), a=tn.Linear(4, 2)),
        "gradient of 'a[.]",
    ),
    "other momentum": (
        lambda: tn.Sequential(tn.Linear(4, 4), tn.BatchNorm1d(4, momentum=0.5)),
        "momentum is 0.5",
    ),
}


def train(model, x, target, steps=3):
    optimizer = hd.optim.SGD(model, 0.1, momentum=0.9, weight_decay=0.1)
    for _ in range(steps):
        model.zero_gradient()
        model.backward(hd.losses.mse(model.forward(x), target)[1])
        optimizer.step()
    return model(x)


def assert_trains_alike(model, module, x):
    target = normal(*model(x).shape, seed=1, dtype="float64")
    optimizer = torch.optim.SGD(module.parameters(), 0.1, momentum=0.9, weight_decay=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        f.mse_loss(module(torch.from_numpy(x)), torch.from_numpy(target)).backward()
        optimizer.step()
    assert_close(train(model, x, target), module.eval()(torch.from_numpy(x)).detach().numpy(), "float64")


def made(make, shape):
    torch.manual_seed(0)
    return make().double(), normal(6, *shape, dtype="float64")


def through_onnx(model):
    file = io.BytesIO()
    hd.export_onnx(model, file)
    return hd.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("name", TRAINABLE)
def test_the_same_steps_give_the_same_outputs(name):
    module, x = made(*TRAINABLE[name])
    model = hd.from_torch(module, x[:1], capability="forward").to(capability="gradient")
    assert all(p.grad is None for p in module.parameters())
    assert_trains_alike(model, module, x)


def test_a_recurrent_model_learns_its_initial_state_but_gains_no_biases():
    def run(m, x):
        return m.a(x, m.h.expand(1, x.shape[1], 3).contiguous())[0]

    module, x = made(lambda: Net(run, a=tn.GRU(4, 3, bias=False), h=tn.Parameter(torch.zeros(3))), WINDOW)
    model = hd.from_torch(module, x)
    assert through_onnx(model.to(dtype="float32")).layers == model.layers
    assert_trains_alike(model, module, x)


def test_a_method_without_gradients_goes_by_requires_grad():
    module, x = made(*TRAINABLE["frozen layer"])
    agent = Net(torch.no_grad()(lambda m, x: m.a(x)), a=module)
    assert_trains_alike(hd.from_torch(agent, x[:1]), module, x)


def test_a_frozen_backbone_keeps_its_statistics_when_imported_in_evaluation_mode():
    module, x = made(lambda: tn.Sequential(fixed(tn.BatchNorm1d(4)), tn.Linear(4, 2)).eval(), ROW)
    assert_trains_alike(hd.from_torch(module, x[:1]), module, x)


@pytest.mark.parametrize("name", UNTRAINABLE)
def test_what_would_train_differently_evaluates_but_never_trains(name):
    make, words = UNTRAINABLE[name]
    module, x = made(make, ROW)
    with pytest.warns(UserWarning, match=words):
        model = hd.from_torch(module, x[:1])
    assert_close(model(x), module.eval()(torch.from_numpy(x)).detach().numpy(), "float64")
    file = io.BytesIO()
    hd.from_torch(module, x[:1], capability="forward").save(file)
    for each in (model, hd.load(io.BytesIO(file.getvalue())), through_onnx(model)):
        assert_refused(lambda each=each: hd.optim.Adam(each), hd.ArgumentError, ["frozen"])


def test_a_padding_row_is_not_trained():
    with pytest.warns(UserWarning, match="padding_idx"):
        hd.from_torch(tn.Embedding(50, 2, padding_idx=7), torch.zeros(1, 1, dtype=torch.int64))


@pytest.mark.parametrize("name", TRAINABLE)
def test_our_onnx_file_trains_as_its_model(name):
    module, x = made(*TRAINABLE[name])
    model = hd.from_torch(module, x[:1], dtype="float32")
    back, x = through_onnx(model), x.astype(np.float32)
    target = normal(*model(x).shape, seed=1)
    assert_close(train(back, x, target), train(model, x, target), "float32")


def test_a_layer_shared_between_vectors_and_tables_stays_tied_in_onnx():
    shared = nn.Shared(nn.Dense(2), "a")
    layers = nn.Sequential(shared, nn.Flatten(), nn.Dense(2, "tanh"), shared)
    model, x, target = hd.Model(layers, (3, 2), dtype="float64"), normal(5, 3, 2), normal(5, 2)
    back = through_onnx(model)
    assert_close(train(back, x, target), train(model, x, target), "float64")


def foreign(nodes, **initializers):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, ["n", 4]) for name in "xy")
    tensors = [numpy_helper.from_array(array, name) for name, array in initializers.items()]
    graph = helper.make_graph(nodes, "g", [x], [y], tensors)
    return io.BytesIO(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), [output], **attributes)


def literal(name, array):
    return node("Constant", "", name, value=numpy_helper.from_array(array))


W, V = (normal(4, 4, seed=seed, dtype="float64") for seed in (2, 3))


def parameters(**arrays):
    return {name: tn.Parameter(torch.tensor(array)) for name, array in arrays.items()}


def test_an_onnx_initializer_used_twice_is_tied_and_a_constant_node_is_frozen():
    nodes = [
        literal("v", V),
        node("Gemm", "x w b", "p"),
        node("MatMul", "p v", "q"),
        node("Gemm", "q w b", "y"),
    ]
    module = Net(
        lambda m, x: (x @ m.w + m.b) @ torch.tensor(V) @ m.w + m.b, **parameters(w=W / 4, b=np.zeros(4))
    )
    model = hd.load(foreign(nodes, w=W / 4, b=np.zeros(4)))
    assert_trains_alike(model, module, normal(6, 4, dtype="float64"))


def test_new_biases_that_an_exporter_merged_are_not_tied_and_absent_ones_stay_zero():
    nodes = [node("Gemm", "x w b", "p"), node("Gemm", "p v b", "q"), node("MatMul", "q u", "y")]
    weights, zeros = {"w": W / 4, "v": V / 4, "u": W.T / 4}, np.zeros(4)
    module = Net(lambda m, x: ((x @ m.w + m.a) @ m.v + m.b) @ m.u, **parameters(**weights, a=zeros, b=zeros))
    assert_trains_alike(hd.load(foreign(nodes, **weights, b=zeros)), module, normal(6, 4, dtype="float64"))


def test_an_onnx_file_without_initializers_trains_its_constant_nodes():
    model = hd.load(foreign([literal("w", W), node("MatMul", "x w", "y")]))
    assert_trains_alike(model, Net(lambda m, x: x @ m.w, **parameters(w=W)), normal(6, 4, dtype="float64"))


def test_a_transposed_tie_in_onnx_never_trains():
    with pytest.warns(UserWarning, match="'w' is tied"):
        model = hd.load(foreign([node("Gemm", "x w", "p"), node("Gemm", "p w", "y", transB=1)], w=W))
    assert_refused(lambda: hd.optim.SGD(model), hd.ArgumentError, ["frozen"])
