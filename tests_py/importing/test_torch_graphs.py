"""TorchScript and .pt2 files against the modules that wrote them, or against torch's own loader."""

import io
import json
import subprocess
import sys
import warnings
import zipfile
from typing import Optional

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from policies import policy_path
from support import assert_close, assert_refused, fit, normal
from torch import Tensor, nn
from torch_actors import mlp, with_random_norms

import hyperdrone as hd
from hyperdrone._formats.torch_graph.kernels import KERNELS
from hyperdrone._formats.torch_in.operators import OPERATORS

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def saved(how, module, *example):
    """PyTorch 2.16 has TorchScript only under private names."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if how in ("script", "trace", "freeze"):
            made = (
                torch.jit._trace.trace(module, example, check_trace=False)
                if how == "trace"
                else torch.jit._script.script(module)
            )
            torch.jit._serialization.save(torch.jit._freeze.freeze(made) if how == "freeze" else made, file)
        else:
            free = [{0: torch.export.Dim("batch")}] * len(example) if how == "dynamic" else None
            program = torch.export.export(module, example, dynamic_shapes=free and tuple(free))
            torch.export.save(program.run_decompositions() if how == "decomposed" else program, file)
    return file.getvalue()


def load(data, **options):
    return hd.load(io.BytesIO(data), **options)


def in_torch(data):
    return torch._C.import_ir_module_from_buffer(
        torch._C.CompilationUnit(), data, torch.device("cpu"), {}, False
    )


def refused(data, *words, **options):
    assert_refused(lambda: load(data, **options), hd.FileError, words)


def assert_matches(model, module, *shape):
    x = (normal(9, *shape).T * np.geomspace(0.1, 30, 9)).T.astype("float32")
    with torch.no_grad():
        assert_close(model(x), module.eval().double()(torch.from_numpy(x).double()), "float32")


def assert_same_episode(model, step, width=6, steps=100):
    x, state = normal(steps, 1, width), model.initial_state(1)
    with torch.no_grad():
        wanted = np.stack([step(torch.from_numpy(row)).numpy().copy() for row in x])
    assert model.recurrent
    assert_close(np.stack([model.evaluate_step(row, state) for row in x]), wanted, "float32")


class Normalizer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(1, 6))
        self.register_buffer("std", torch.rand(1, 6))

    def forward(self, x):
        if self.training:
            self.mean += 0.1 * (x.mean(0, keepdim=True) - self.mean)
        return (x - self.mean) / (self.std + 0.01)


class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        self.normalizer, self.actor = Normalizer(), mlp(6, 8, 3, activation=nn.ELU)

    def forward(self, x):
        return self.actor(self.normalizer(x)).clamp(-2.0, float("inf"))


class WithGRU(nn.Module):
    def __init__(self, layers=1):
        super().__init__()
        self.normalizer, self.rnn, self.actor = Normalizer(), nn.GRU(6, 5, layers), mlp(5, 7, 2)
        self.register_buffer("hidden_state", torch.zeros(layers, 1, 5))

    def forward(self, x):
        y, h = self.rnn(self.normalizer(x).unsqueeze(0), self.hidden_state)
        self.hidden_state[:] = h
        return self.actor(y.squeeze(0))


class WithLSTM(WithGRU):
    def __init__(self, layers=1):
        super().__init__(layers)
        self.rnn = nn.LSTM(6, 5, layers)
        self.register_buffer("cell_state", torch.zeros(layers, 1, 5))

    def forward(self, x):
        y, (h, c) = self.rnn(self.normalizer(x).unsqueeze(0), (self.hidden_state, self.cell_state))
        self.hidden_state[:] = h
        self.cell_state.copy_(c)
        return self.actor(y.squeeze(0))

    @torch._jit_internal.export
    def reset(self):
        self.hidden_state[:] = 0.0
        self.cell_state.zero_()


class Assigning(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.h, self.calls = nn.GRUCell(6, 5), torch.zeros(1, 5), 0

    def forward(self, x):
        self.calls += 1
        self.h = self.cell(x, self.h).detach()
        return 2 * self.h


@pytest.mark.parametrize("how", ["script", "trace", "freeze", "export", "dynamic", "decomposed"])
def test_an_actor_with_a_normaliser(how):
    module = Actor().eval()
    model = load(saved(how, module, torch.zeros(2, 6)))
    assert model.input_shapes == ((6,),) and model.dtype == "float32"
    assert_matches(model, module, 6)


def test_a_module_saved_in_training_mode_is_evaluated():
    module = nn.Sequential(Actor(), nn.Dropout())
    assert_matches(load(saved("script", module)), module, 6)
    refused(saved("trace", nn.Sequential(nn.Linear(6, 2), nn.Dropout()), torch.zeros(1, 6)), "eval()")


def test_float64_stays():
    module, x = Actor().double().eval(), normal(4, 6, dtype="float64")
    assert_close(load(saved("script", module))(x), module(torch.from_numpy(x)).detach(), "float64")


def writes(y):
    before, out = y[:, 1:4], torch.zeros_like(y)
    y[:, :2] *= 3
    y[:, 3] = y[:, 5].tanh()
    y.view(-1, 2, 3).relu_()
    out[:, [4, 0, 1]] = y[:, 3:]
    return torch.cat([before, y, out], 1)


def activations(y):
    functions = [F.relu, F.relu6, F.selu, F.celu, F.silu, F.mish, F.gelu, F.softplus, F.softsign, F.hardswish]
    functions += [F.hardsigmoid, F.logsigmoid, F.leaky_relu, F.glu, F.normalize, torch.sin, torch.cos]
    return torch.cat([*(f(y) for f in functions), F.gelu(y, approximate="tanh"), y.softmax(-1)], -1)


def arithmetic(y):
    a, b = y.chunk(2, 1)
    parts = [1 - torch.add(-a / 3, b, alpha=2), a.min(torch.ones(3)), torch.cross(a, b, dim=1) / 30]
    parts += [a.atan2(b), (a.square() + 1).rsqrt(), y.max(1, keepdim=True)[0], y.min(1, keepdim=True)[0]]
    return torch.cat([*parts, y.mean(1, True), y.norm(dim=1, keepdim=True), y.narrow(1, -3, 2)], 1)


def others(y):
    spread = [
        y.var(1, keepdim=True) / 30,
        y.std(1, unbiased=False, keepdim=True),
        y.std(1, correction=2)[:, None],
    ]
    return torch.cat([*spread, y.roll(2, 1), y.roll(-6, 1), y.tile(2), F.rms_norm(y, [6], eps=0.1)], 1)


def moves(y):
    turned = y.unflatten(1, (2, 3)).permute(0, 2, 1).contiguous().view(y.size(0), -1).flip(1)
    return torch.cat([turned, torch.stack(y.unbind(1)[::2], 1), y[..., [4, 2]], *y.split([1, 5], 1)[::-1]], 1)


@pytest.mark.parametrize("how", ["trace", "dynamic"])
@pytest.mark.parametrize("function", [writes, activations, arithmetic, others, moves])
def test_operations(function, how):
    class Module(nn.Linear):
        def forward(self, x):
            return function(super().forward(x))

    module = Module(6, 6)
    assert_matches(load(saved(how, module, torch.zeros(2, 6))), module, 6)


CONSTANTS = {
    "above a floor": lambda m: 1e-3 / torch.where(m.std > 1e-3, m.std, 1.0),
    "equal": lambda m: m.std == 1e-3,
    "cast to integers": lambda m: (m.tenths * 10).long(),
    "floor": lambda m: (m.tenths * 10).floor() + m.tenths // 0.1 + m.tenths % 0.1,
    "half": lambda m: m.noise.half().float() + m.noise.bfloat16().float(),
    "rounded parameter": lambda m: m.bias.bfloat16().float(),
    "softplus": lambda m: F.softplus(m.noise, 2, 0.1),
    "pad": lambda m: sum(F.pad(m.noise[None, :3], (2, 1), k) for k in ("reflect", "replicate", "circular")),
    "divisor": lambda m: F.avg_pool2d(m.noise.view(1, 2, 3), 2, 1, divisor_override=3).sum(),
    "batch statistics": lambda m: F.batch_norm(m.noise.view(3, 2), None, None, training=True).flatten(),
    "norm": lambda m: m.noise.norm(-torch.inf),
    "sum of integers": lambda m: (m.tenths * 3).sum(dtype=torch.int64),
    "bytes": lambda m: m.bytes.sqrt() + m.bytes.exp().log() + m.bytes.sigmoid() + m.bytes.rsqrt(),
    "mask of bytes": lambda m: m.noise[(m.tenths > 0.4).byte()].sum(),
    "filled integers": lambda m: m.bytes.masked_fill(m.tenths > 0.4, 2.5),
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_operations_on_constants_which_no_check_at_load_covers(name):
    class Module(nn.Linear):
        def forward(self, x):
            return super().forward(x) * CONSTANTS[name](self)

    module, x = Module(6, 6), normal(4, 6)
    module.register_buffer("noise", torch.randn(6))
    module.register_buffer("std", torch.tensor([0, 0, 0.5, 1, 2, 0]).clamp(min=1e-3))
    module.register_buffer("tenths", torch.tensor([0.7, 0.9, 0.3, 0.1, 1, 0.5]))
    module.register_buffer("bytes", torch.tensor([2, 3, 5, 7, 13, 20], dtype=torch.uint8))
    model = load(saved("trace", module, torch.zeros(2, 6)), capability="forward")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch's, about a mask of bytes
        assert_close(model(x), module(torch.from_numpy(x)).detach(), "float32")


def test_each_kernel_has_a_translation_or_is_only_for_constants():
    constants = {"floor", "logical_not", "bitwise_not", "eq", "ne", "remainder", "triu", "tril"}
    assert KERNELS.keys() - OPERATORS.keys() == constants


@pytest.mark.parametrize("how", ["script", "trace", "decomposed"])
def test_an_image_network(how):
    module = nn.Sequential(
        nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2),
        nn.AvgPool2d(2, 1, 1, count_include_pad=False), nn.AdaptiveAvgPool2d(1), nn.Flatten(),
        nn.LayerNorm(4), nn.Linear(4, 2),
    )  # fmt: skip
    data = saved(how, with_random_norms(module).eval(), torch.zeros(1, 3, 15, 20))
    if how == "script":
        refused(data, "input_shape=", "--input-shape")
        refused(data, "[1, 2, 15, 20]", "3 channels", input_shape=(1, 2, 15, 20))
    assert_matches(load(data, input_shape=(1, 3, 15, 20) if how == "script" else None), module, 3, 15, 20)


@pytest.mark.parametrize("how", ["script", "trace", "export"])
def test_attention(how):
    module = with_random_norms(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)).eval()
    assert_matches(load(saved(how, module, torch.zeros(1, 4, 8)), input_shape=(1, 4, 8)), module, 4, 8)


@pytest.mark.parametrize("how", ["script", "freeze", "export", "decomposed"])
@pytest.mark.parametrize(("kind", "layers"), [(WithGRU, 1), (WithLSTM, 1), (WithLSTM, 2)])
def test_state_in_buffers(kind, layers, how):
    module = kind(layers).eval()
    assert_same_episode(load(saved(how, module, torch.zeros(1, 6))), module)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_module_in_half_precision_from_a_gpu_computes_in_float32(dtype):
    module = WithLSTM().eval().to(dtype)
    data = rewritten(saved("script", module), lambda _, b: b.replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:0"))
    assert b"cuda:0" in data
    model = load(data)
    # torch adds the normaliser's epsilon in the module's dtype.
    module.normalizer.std = (module.normalizer.std + 0.01).float() - 0.01
    assert_same_episode(model, module.float())


def test_leftover_state_gives_way_to_the_reset_method():
    module = WithLSTM().eval().requires_grad_(False)
    module(torch.ones(1, 6))
    data = saved("script", module)
    with pytest.warns(UserWarning, match=r'"hidden_state", "cell_state".*after reset\(\)'):
        model = load(data)
    theirs = in_torch(data)
    theirs.reset()
    assert_same_episode(model, theirs.forward)


def test_without_a_reset_method_the_saved_state_is_the_first():
    data = saved("trace", WithGRU(2).eval().requires_grad_(False), torch.ones(1, 6))
    with pytest.warns(UserWarning, match="other than zero"):
        model = load(data)
    assert_same_episode(model, in_torch(data).forward)


def test_state_that_is_assigned_and_a_counter():
    module = Assigning()
    data = saved("script", module)
    refused(data, "not_state='calls'")
    assert_same_episode(load(data, not_state="calls"), module)


def test_a_traced_cell():
    class Module(WithLSTM):
        def __init__(self):
            super().__init__()
            self.rnn = nn.LSTMCell(6, 5)

        def forward(self, x):
            h, c = self.rnn(x, (self.hidden_state[0], self.cell_state[0]))
            self.hidden_state[:], self.cell_state[:] = h, c
            return self.actor(h)

    data = saved("trace", Module().eval().requires_grad_(False), torch.ones(1, 6))
    with pytest.warns(UserWarning, match="leftover"):
        model = load(data)
    theirs = in_torch(data)
    theirs.reset()
    assert_same_episode(model, theirs.forward)


def test_state_that_starts_as_none_is_refused_even_with_not_state():
    class Module(WithGRU):
        h: Optional[Tensor]  # noqa: UP045 (TorchScript reads this)

        def forward(self, x):
            y, h = self.rnn(x.unsqueeze(0), self.h)
            self.h = h
            return y[0]

    module = Module()
    module.h = None
    refused(saved("script", module), "second call differs", "buffer", not_state="h")


def test_state_in_a_constant_of_a_trace_is_refused():
    module = WithGRU().eval().requires_grad_(False)
    del module.hidden_state
    module.hidden_state = torch.zeros(1, 1, 5)
    refused(saved("trace", module, torch.ones(1, 6)), "register_buffer")


def test_state_in_arguments():
    class Module(WithLSTM):
        def forward(self, x, state: tuple[Tensor, Tensor], gain: float = 2.0):
            y, state = self.rnn(x.unsqueeze(0), state)
            return gain * self.actor(y[0]), state

    module, state = Module(), (torch.zeros(1, 1, 5),) * 2
    data = saved("script", module)

    def step(x):
        nonlocal state
        y, state = module(x, state)
        return y

    refused(data, "x, state[0], state[1]", "input_shape=")
    assert_refused(lambda: load(data, input_shape=(1, 6)), hd.ArgumentError, ["state[1]"])
    assert_same_episode(load(data, input_shape=[(1, 6), (1, 1, 5), (1, 1, 5)]), step)


@pytest.mark.parametrize("batch_first", [False, True])
def test_sequences(batch_first):
    class Module(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = nn.LSTM(6, 5, batch_first=batch_first)

        def forward(self, x):
            return self.rnn(x)[0]

    module, x = Module(), normal(20, 3, 6)
    shape = (1, 4, 6) if batch_first else (1, 1, 6)
    model = load(saved("script", module), input_shape=shape, time_major=batch_first)
    module.rnn.batch_first = False
    assert_close(model.evaluate(x), module(torch.from_numpy(x)).detach(), "float32")


def test_other_state_is_refused():
    class History(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.frames = nn.Linear(12, 2), torch.zeros(1, 12)

        def forward(self, x):
            self.frames = torch.cat([self.frames[:, 6:], x], 1)
            return self.fc(self.frames)

    class Shared(WithLSTM):
        def __init__(self):
            super().__init__()
            self.cell_state = self.hidden_state[:]

    refused(saved("script", History()), '"frames" changes between calls')
    refused(saved("script", Shared()), "shares its memory")


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor, self.critic = mlp(6, 4, 2), nn.Linear(6, 1)

    def forward(self, x):
        mean = self.actor(x)
        return {"value": self.critic(x).cumsum(1), "mean": mean, "sample": mean + torch.randn_like(mean)}


@pytest.mark.parametrize("how", ["script", "export"])
def test_only_the_chosen_output_has_to_be_supported(how):
    module, x = Heads(), normal(3, 6)
    data = saved(how, module, torch.zeros(1, 6))
    refused(data, "several outputs", "'mean' [")
    refused(data, "cumsum", "not supported", outputs="value")
    refused(data, "randn_like", "deterministic", outputs=2)
    assert_close(load(data, outputs="mean")(x), module.actor(torch.from_numpy(x)).detach(), "float32")


def scripted(body):
    """A file with this forward method, and a layer `fc` from 6 to 6 values."""

    class Module(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(6, 6)

        def forward(self, x):
            return self.fc(x)

    def replace(name, text):
        if b"fc : " not in text or not name.endswith(".py"):
            return text
        head = text.decode().partition("    x: Tensor) -> Tensor:\n")
        return ("".join(head[:2]) + "".join(f"    {line}\n" for line in body.splitlines())).encode()

    module = Module()
    return rewritten(saved("script", module), replace), module


def rewritten(data, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return file.getvalue()


def test_the_forms_of_torch_1():
    data, module = scripted(
        """\
bias = self.fc.bias
if torch.eq(torch.dim(x), 2):
  _0 = torch.__isnot__(bias, None)
else:
  _0 = False
if _0:
  y = torch.addmm(ops.prim.unchecked_unwrap_optional(bias), x, torch.t(self.fc.weight), beta=1, alpha=1)
else:
  y = torch.add_(torch.matmul(x, torch.t(self.fc.weight)), bias, alpha=1)
rows = ops.prim.NumToTensor(torch.size(y, 0))
return torch.view(torch.slice(y, 0, 0, 9223372036854775807, 1), [int(rows), -1])"""
    )
    assert_matches(load(data), module, 6)


def test_the_width_is_found_behind_slices_and_never_guessed():
    data, _ = scripted("return (self.fc).forward(torch.slice(x, 1, 3), )")
    assert load(data).input_shapes == ((9,),)
    data, _ = scripted("return (self.fc).forward(torch.slice(x, 1, 0, 6), )")
    refused(data, "several widths", "input_shape=")
    assert load(data, input_shape=(1, 11)).input_shapes == ((11,),)


@pytest.mark.parametrize("shape", [6, (), (1, 0), (1, 6.0), [(1, 6), 3], "1,6", (True, 6)])
def test_a_bad_input_shape(shape):
    assert_refused(lambda: load(b"", input_shape=shape), hd.ArgumentError, ["input_shape"])


Y = "y = (self.fc).forward(x, )\n"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (Y + "return torch.cumsum(y, 1)", ["cumsum", "not supported"]),
        (Y + "return torch.softmax(y, 0)", ["mixes the rows", "input_shape=(1, 6)"]),
        (Y + "return torch.div(y, torch.size(y, 0))", ["size of the batch", "input_shape=(1, 6)"]),
        (Y + "if bool(torch.gt(torch.sum(y), 0)):\n  y = torch.neg(y)\nreturn y", ["control flow"]),
        (Y + "_0 = torch.relu_(torch.flatten(y, 1))\nreturn y", ["memory layout"]),
        (Y + "_0 = torch.zero_(torch.diagonal(y))\nreturn y", ["diagonal"]),
        (Y + "_0 = torch.sign_(y)\nreturn y", ["sign"]),
        (Y + "return ops.mine.fancy(y)", ["ops.mine.fancy"]),
        ("return __import__('os').getcwd()", ["__import__"]),
        ("import os\nreturn x", ["Import"]),
        ("return x.__class__", ["__class__"]),
        ("while True:\n  pass\nreturn x", ["500000 steps"]),
        (
            "for i in range(300000):\n  pass\nreturn torch.view(torch.slice(x, 1, 0, 1), [1, 7919])",
            ["too large to try"],
        ),
        ("a = torch.zeros([1, 1, 2000, 2000])\nreturn torch.conv2d(a, a)", ["steps"]),
        ("return torch.erf(torch.expand(torch.zeros([1]), [6000, 6000]))", ["steps"]),
        ("for i in range(300):\n  x = torch.detach(x)\nwhile True:\n  a = torch.dim(x)\nreturn x", ["steps"]),
        ("return (self).forward(x, )", ["limit of 64"]),
        ("return torch.zeros([100000, 100000])", ["too large"]),
        ("return torch.add(torch.zeros([100000, 1]), torch.zeros([100000]))", ["too large"]),
        ("a = [1]\nwhile True:\n  a = torch.add(a, a)\nreturn x", ["steps"]),
        ("a = 3\nwhile True:\n  a = torch.mul(a, a)\nreturn x", ["overflows"]),
        ("a = [x]\nfor i in range(60):\n  a = [a, a]\nreturn a", ["100000 values"]),
        ("return x" + ".a" * 100_000, ["nested too deeply"]),
        ("#" * (3 << 20), ["code is longer"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_refusals_and_limits(body, words):
    refused(scripted(body)[0], *words)


@pytest.mark.parametrize("how", ["script", "trace", "export"])
def test_training_changes_what_it_would_in_torch(how):
    class Module(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder, self.fixed, self.head = nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(12, 2)
            self.normalizer = Normalizer()
            self.fixed.requires_grad_(False)

        def forward(self, x):
            x = self.normalizer(x)
            return self.head(torch.cat([self.encoder(x).detach().tanh(), self.fixed(x).tanh()], 1))

    module, x, target = Module().eval(), normal(8, 6), normal(8, 2)
    model = load(saved(how, module, torch.zeros(1, 6)))
    fit(model, hd.optim.SGD(model, 0.1), x, target, steps=3)
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        F.mse_loss(module(torch.from_numpy(x)), torch.from_numpy(target)).backward()
        optimizer.step()
    assert_matches(model, module, 6)


@pytest.mark.parametrize("how", ["script", "export"])
def test_no_grad(how):
    class Module(Actor):
        def forward(self, x):
            with torch.no_grad():
                x = self.normalizer(x)
            return self.actor(x)

    module = Module().eval()
    assert_matches(load(saved(how, module, torch.zeros(1, 6))), module, 6)


def test_the_layout_of_pt2_before_torch_2_8():
    module, state, file = Actor().eval(), io.BytesIO(), io.BytesIO()
    torch.save(module.state_dict(keep_vars=True), state)
    with zipfile.ZipFile(io.BytesIO(saved("export", module, torch.zeros(1, 6)))) as new:
        program = new.read(next(name for name in new.namelist() if name.endswith("models/model.json")))
    with zipfile.ZipFile(file, "w") as old:
        old.writestr("serialized_exported_program.json", program)
        old.writestr("serialized_state_dict.pt", state.getvalue())
    assert_matches(load(file.getvalue()), module, 6)


def test_the_real_policy_of_a_g1():
    data = policy_path("torchscript_g1_lstm.pt").read_bytes()
    assert_same_episode(load(data), in_torch(data).forward, width=47, steps=500)


def test_the_command_line_needs_neither_torch_nor_onnx(tmp_path):
    module = Actor().eval()
    for how in ("script", "export"):
        (tmp_path / how).write_bytes(saved(how, module, torch.zeros(1, 6)))
    program = """
import runpy, sys
sys.modules["torch"] = sys.modules["onnx"] = None
runpy.run_module("hyperdrone", run_name="__main__")"""
    for how in ("script", "export"):
        out = tmp_path / f"{how}.safetensors"
        command = ["convert", tmp_path / how, out, "--input-shape", "1,6"]
        subprocess.run([sys.executable, "-c", program, *command], check=True)
        assert_matches(hd.load(out), module, 6)


def damaged_json(random, text):
    root = json.loads(text)
    owner, key = [root], 0
    while isinstance(owner[key], dict | list) and owner[key] and random.random() < 0.93:
        owner = owner[key]
        keys = [k for k in owner if k != "metadata"] if isinstance(owner, dict) else range(len(owner))
        key = max(random.choice(len(keys), 2), key=lambda i: len(str(owner[keys[i]]))) if keys else 0
        key = keys[key] if keys else "metadata"
    owner[key] = [None, -1, 0, 2, 1 << 62, "x", [], {}, 0.5, True][random.integers(10)]
    return json.dumps(root).encode()


def damaged(random, name, text):
    if name.endswith(".json"):
        return damaged_json(random, text)
    if name.endswith(".py"):  # Whole words, so that most of it still parses.
        words = text.replace(b"(", b"( ").replace(b",", b" ,").replace(b")", b" )").split(b" ")
        i, j = random.choice([k for k, word in enumerate(words) if word.strip()], 2)
        return b" ".join([*words[:i], words[j], *words[i + 1 :]])
    changed = bytearray(text)
    changed[random.integers(len(text))] = random.integers(256)
    return bytes(changed)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("how", ["script", "export"])
def test_damaged_files_load_or_give_a_file_error(how, trials=50):
    data, random = saved(how, WithLSTM().eval(), torch.zeros(1, 6)), np.random.default_rng(0)
    for size in random.integers(len(data), size=20):
        refused(data[:size])
    names = [
        n for n in zipfile.ZipFile(io.BytesIO(data)).namelist() if n.endswith((".py", ".json", "data.pkl"))
    ]
    errors = 0
    for victim in random.choice(names, trials):
        try:
            load(
                rewritten(
                    data, lambda n, text, victim=victim: damaged(random, n, text) if n == victim else text
                )
            )
        except hd.FileError:
            errors += 1
    assert errors > trials / 4
