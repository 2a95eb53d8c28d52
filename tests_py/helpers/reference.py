"""Runs a description in PyTorch, in float64, with one rule for each kind of layer.

A rule takes (layer, x, scope) and returns y. x is a tuple where the layer has several inputs.
"""

import functools
import math
from dataclasses import dataclass, field, replace

import numpy as np
import torch
import torch.nn.functional as F
from cases import as_tuple
from support import assert_close

from hyperdrone import nn

# Small tensors gain nothing from threads, and lose much on a busy machine.
torch.set_num_threads(1)


def tensor(array):
    return torch.from_numpy(np.array(array, dtype=np.float64))


def with_slope(value, x, slope):
    """Return value, but with the derivative that the specification prescribes."""
    return value.detach() + slope.detach() * (x - x.detach())


def fast_tanh(x):
    c = x.clamp(-3, 3)
    f = c * (27 + c**2) / (27 + 9 * c**2)
    return with_slope(f, x, 1 - f**2)


def fast_sigmoid(x):
    s = 0.5 + 0.5 * fast_tanh(x / 2)
    return with_slope(s, x, s * (1 - s))


_NOT_IN_TORCH = {
    "identity": lambda x: x,
    "fast_tanh": fast_tanh,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "gelu_rltools": lambda x: x / 2 * (1 + torch.tanh((x + 0.044715 * x**3) / math.sqrt(2 * math.pi))),
}


def activate(name, x):
    return (_NOT_IN_TORCH.get(name) or getattr(F, name))(x)


@dataclass
class Scope:
    """One layer's view of a call."""

    parameters: dict
    state: dict
    """Maps a recurrent layer's prefix to what it carries from call to call."""
    reset: np.ndarray | None
    noise: np.ndarray | None
    training: bool
    batch_axes: int
    extras: dict = field(default_factory=dict)
    prefix: str = ""
    owner: str = ""
    """The prefix of the parameters, which inside Shared is that of the first use."""
    frozen: tuple = ()
    """The prefix of each Frozen around the layer, and the names that it lists."""

    def __getitem__(self, name):
        parameter = self.parameters[self.owner + name]
        return parameter.detach() if self.freezes(name) else parameter

    def freezes(self, name):
        return any(not names or (self.prefix + name)[len(at) :] in names for at, names in self.frozen)

    @property
    def uses_batch(self):
        return self.training and not self.freezes("running_mean")

    def child(self, name):
        return replace(self, prefix=f"{self.prefix}{name}.", owner=f"{self.owner}{name}.")


def dense(layer, x, scope):
    return activate(layer.activation, F.linear(x, scope["weights"], scope["biases"]))


def sequential(layer, x, scope):
    for i, part in enumerate(layer.layers):
        x = apply(part, x, scope.child(i))
    return x


def mlp(layer, x, scope):
    hidden = [nn.Dense(units, layer.activation) for units in layer.hidden]
    return apply(nn.Sequential(*hidden, nn.Dense(layer.units, layer.output_activation)), x, scope)


def standardize(layer, x, scope):
    mean, precision = scope["mean"].detach(), scope["precision"].detach()
    y = (x - mean) * torch.where(precision == 0, 1, precision)
    return y if layer.clip is None else y.clamp(-layer.clip, layer.clip)


def sample_and_squash(layer, x, scope):
    mean, log_std = x.chunk(2, -1)
    std = log_std.clamp(-20, 2).exp()
    deviation = std * (0 if scope.noise is None else tensor(scope.noise))
    action = torch.tanh(mean + deviation)
    # Centred, because adding and subtracting the mean would round away a deviation of e⁻²⁰.
    density = torch.distributions.Normal(0, std).log_prob(deviation)
    scope.extras["log_prob"] = (density - torch.log(1 - action**2 + 1e-6)).sum(-1)
    return action


def fast_gru_cell(x, h, weights_input, weights_hidden, biases_input, biases_hidden):
    a_r, a_z, a_n = F.linear(x, weights_input, biases_input).chunk(3, -1)
    c_r, c_z, c_n = F.linear(h, weights_hidden, biases_hidden).chunk(3, -1)
    r, z = fast_sigmoid(a_r + c_r), fast_sigmoid(a_z + c_z)
    return (1 - z) * fast_tanh(a_n + r * c_n) + z * h


def reset_before_gru_cell(x, h, weights_input, weights_hidden, biases_input, biases_hidden):
    a_r, a_z, a_n = F.linear(x, weights_input, biases_input).chunk(3, -1)
    (w_r, w_z, w_n), (b_r, b_z, b_n) = weights_hidden.chunk(3), biases_hidden.chunk(3)
    r, z = torch.sigmoid(a_r + F.linear(h, w_r, b_r)), torch.sigmoid(a_z + F.linear(h, w_z, b_z))
    return (1 - z) * torch.tanh(a_n + F.linear(r * h, w_n, b_n)) + z * h


def carried(part):
    """No gradient flows into a state."""
    return part.detach()


def recur(layer, x, scope, cell, initial_names):
    """Run cell(x, parts, weights...) -> parts over time, under the rules for resets and state."""
    weights = [scope[name] for name in ("weights_input", "weights_hidden", "biases_input", "biases_hidden")]
    initial = [scope[name] if layer.learn_initial_state else scope[name].detach() for name in initial_names]
    steps = x.reshape(len(x), -1, x.shape[-1])
    parts, age = scope.state.get(scope.prefix, (initial, np.zeros(steps.shape[1], int)))
    outputs = []
    for t, step in enumerate(steps):
        fresh = age == (layer.auto_reset_after or -1)
        if scope.reset is not None:
            fresh |= scope.reset[t].ravel()
        mask = torch.from_numpy(fresh)[:, None]
        parts = cell(step, [torch.where(mask, *pair) for pair in zip(initial, parts, strict=True)], *weights)
        age = np.where(fresh, 0, age) + 1
        outputs.append(parts[0])
    scope.state[scope.prefix] = [carried(part) for part in parts], age
    return torch.stack(outputs).reshape(*x.shape[:-1], -1)


def gru(layer, x, scope):
    cell = fast_gru_cell if layer.fast_tanh else torch.gru_cell
    if layer.reset_before_linear:
        cell = reset_before_gru_cell
    return recur(layer, x, scope, lambda x, h, *weights: [cell(x, h[0], *weights)], ["initial_hidden_state"])


def lstm(layer, x, scope):
    return recur(layer, x, scope, torch.lstm_cell, ["initial_hidden_state", "initial_cell_state"])


def scan(layer, x, scope):
    steps = apply(layer.layer, x.movedim(-2, 0), replace(scope, state={}, reset=None))
    return steps.movedim(0, -2)


def on_images(f, x):
    """Apply f, which takes and gives [N, C, H, W], to [..., H, W, C]."""
    y = f(x.reshape(-1, *x.shape[-3:]).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    return y.reshape(*x.shape[:-3], *y.shape[1:])


def conv2d(layer, x, scope):
    def f(x):
        weights, window = scope["weights"].permute(0, 3, 1, 2), (layer.stride, layer.padding, layer.dilation)
        u = F.conv2d(x, weights, scope["biases"], *window, groups=layer.groups)
        if layer.normalization == "batch":
            running = scope["running_mean"].detach(), scope["running_var"].detach()
            return F.batch_norm(u, *running, scope["gamma"], scope["beta"], scope.uses_batch)
        return F.group_norm(u, 1, scope["gamma"], scope["beta"]) if layer.normalization == "layer" else u

    return activate(layer.activation, on_images(f, x))


def resnet_block(layer, x, scope):
    y = apply(nn.Conv2d(layer.channels, 3, layer.stride, 1, "relu", "batch"), x, scope.child("conv1"))
    y = apply(nn.Conv2d(layer.channels, 3, 1, 1, "identity", "batch"), y, scope.child("conv2"))
    if layer.stride != 1 or layer.channels != x.shape[-1]:
        skip = nn.Conv2d(layer.channels, 1, layer.stride, normalization="batch")
        x = apply(skip, x, scope.child("downsample"))
    return F.relu(y + x)


def resnet18(layer, x, scope):
    x = apply(nn.Conv2d(64, 7, 2, 3, "relu", "batch"), x, scope.child("stem"))
    x = apply(nn.MaxPool2d(3, 2, 1), x, scope)
    blocks = map(nn.ResNetBlock, [64, 64, 128, 128, 256, 256, 512, 512], [1, 1, 2, 1, 2, 1, 2, 1])
    x = apply(nn.Sequential(*blocks), x, scope.child("blocks"))
    return apply(nn.Dense(layer.classes), x.mean((-3, -2)), scope.child("head"))


def dynamic_conv2d(layer, inputs, scope):
    x, kernels = inputs
    depthwise = kernels.ndim == x.ndim
    weights = kernels.reshape(-1, 1 if depthwise else x.shape[-1], *kernels.shape[-2:])

    def f(x):
        # The samples become groups of channels in one image.
        merged, groups = x.reshape(1, -1, *x.shape[2:]), len(weights) if depthwise else len(x)
        y = F.conv2d(merged, weights, None, layer.stride, layer.padding, groups=groups)
        return y.reshape(len(x), -1, *y.shape[2:])

    return activate(layer.activation, on_images(f, x))


def max_pool2d(layer, x, scope):
    return on_images(lambda x: F.max_pool2d(x, layer.kernel, layer.stride, layer.padding), x)


def avg_pool2d(layer, x, scope):
    if layer.kernel is None:
        return x.mean((-3, -2))
    return on_images(lambda x: F.avg_pool2d(x, layer.kernel, layer.stride, layer.padding), x)


def upsample2d(layer, x, scope):
    return on_images(lambda x: F.interpolate(x, layer.size, layer.scale, "bilinear"), x)


def parallel(layer, x, scope):
    inputs, outputs = as_tuple(x), []
    for i, branch in enumerate(layer.branches):
        own = tuple(inputs[n] for n in (layer.inputs[i] if layer.inputs else [i if len(inputs) > 1 else 0]))
        outputs += as_tuple(apply(branch, own, scope.child(i)))
    y = tuple(outputs) if layer.separate else torch.cat(outputs, -1)
    return y if layer.head is None else apply(layer.head, y, scope.child("head"))


def graph(layer, x, scope):
    values = list(as_tuple(x))
    for i, (part, numbers) in enumerate(zip(layer.layers, layer.inputs, strict=True)):
        values.append(apply(part, tuple(values[n] for n in numbers), scope.child(i)))
    return values[-1] if layer.outputs is None else pick(values, layer.outputs)


def pick(values, numbers):
    return values[numbers[0]] if len(numbers) == 1 else tuple(values[n] for n in numbers)


def transpose(layer, x, scope):
    rank = len(layer.axes)
    return x.permute(*range(scope.batch_axes), *(scope.batch_axes + axis % rank for axis in layer.axes))


def pad2d(layer, x, scope):
    top, bottom, left, right = layer.padding
    return on_images(lambda x: F.pad(x, (left, right, top, bottom), value=layer.value), x)


def batch_norm(layer, x, scope):
    running = scope["running_mean"].detach(), scope["running_var"].detach()
    rows = x.reshape(-1, x.shape[-1])
    y = F.batch_norm(rows, *running, scope["gamma"], scope["beta"], scope.uses_batch, eps=layer.eps)
    return y.reshape(x.shape)


def td3_sampling(layer, x, scope):
    return (x if scope.noise is None else x + layer.std * tensor(scope.noise)).clamp(-1, 1)


def clip(layer, x, scope):
    return x.clamp(*(None if getattr(layer, n) is None else scope[n].detach() for n in ("low", "high")))


def layer_norm(layer, x, scope):
    return F.layer_norm(x, x.shape[-1:], scope["gamma"], scope["beta"], layer.eps)


def frozen(layer, x, scope):
    return apply(layer.layer, x, replace(scope, frozen=(*scope.frozen, (scope.prefix, layer.parameters))))


def shared(layer, x, scope):
    owner = scope.extras.setdefault(("shared", layer.key), scope.owner)
    return apply(layer.layer, x, replace(scope, owner=owner))


def future(rows, columns):
    return torch.ones(rows, columns, dtype=torch.bool).triu(1)


def softmax(layer, x, scope):
    return (x.masked_fill(future(*x.shape[-2:]), -math.inf) if layer.causal else x).softmax(-1)


def attention(layer, x, scope):
    x = as_tuple(x)
    q, k, v = (part.reshape(-1, *part.shape[-2:]).transpose(0, 1) for part in (x[0], x[:2][-1], x[-1]))
    names = ("query", "key", "value")
    y, _ = F.multi_head_attention_forward(
        *(q, k, v, q.shape[-1], layer.heads, None, torch.cat([scope[f"{name}.biases"] for name in names])),
        *(None, None, False, 0.0, scope["output.weights"], scope["output.biases"]),
        attn_mask=future(len(q), len(k)) if layer.causal else None,
        use_separate_proj_weight=True,
        **{f"{name[0]}_proj_weight": scope[f"{name}.weights"] for name in names},
    )
    return y.transpose(0, 1).reshape(x[0].shape)


RULES = {
    nn.Activation: lambda layer, x, scope: activate(layer.function, x),
    nn.Add: lambda layer, x, scope: activate(layer.activation, torch.add(*x)),
    nn.ArgMax: lambda layer, x, scope: x.argmax(-1, keepdim=True) + 0 * x[..., :1],
    nn.Attention: attention,
    nn.AvgPool2d: avg_pool2d,
    nn.BatchNorm: batch_norm,
    nn.Clip: clip,
    nn.Concatenate: lambda layer, x, scope: torch.cat(as_tuple(x), -1),
    nn.Conv2d: conv2d,
    nn.Divide: lambda layer, x, scope: torch.div(*x),
    nn.DynamicConv2d: dynamic_conv2d,
    nn.Embedding: lambda layer, x, scope: F.embedding(x.long(), scope["weights"]),
    nn.Flatten: lambda layer, x, scope: x.flatten(scope.batch_axes),
    nn.Frozen: frozen,
    nn.Graph: graph,
    nn.LSTM: lstm,
    nn.LayerNorm: layer_norm,
    nn.LearnedVector: lambda layer, x, scope: scope["values"].expand(*x.shape[: scope.batch_axes], -1),
    nn.MatMul: lambda layer, x, scope: (
        layer.scale * torch.matmul(x[0], x[1].mT if layer.transpose_b else x[1])
    ),
    nn.MaxPool2d: max_pool2d,
    nn.Multiply: lambda layer, x, scope: torch.mul(*x),
    nn.Pad2d: pad2d,
    nn.Parallel: parallel,
    nn.ResNet18: resnet18,
    nn.ResNetBlock: resnet_block,
    nn.Residual: lambda layer, x, scope: activate(layer.activation, x + apply(layer.layer, x, scope)),
    nn.ScaleShift: lambda layer, x, scope: x * scope["scale"].detach() + scope["shift"].detach(),
    nn.Select: lambda layer, x, scope: pick(as_tuple(apply(layer.layer, x, scope)), layer.outputs),
    nn.Shared: shared,
    nn.Slice: lambda layer, x, scope: x[..., layer.start : layer.stop],
    nn.Softmax: softmax,
    nn.TD3Sampling: td3_sampling,
    nn.Tagged: lambda layer, x, scope: apply(layer.layer, x, scope),
    nn.Transpose: transpose,
    nn.Unflatten: lambda layer, x, scope: x.unflatten(-1, layer.shape),
    nn.Upsample2d: upsample2d,
    nn.Abs: lambda layer, x, scope: x.abs(),
    nn.Atan2: lambda layer, x, scope: torch.atan2(*x),
    nn.Cos: lambda layer, x, scope: x.cos(),
    nn.Cross: lambda layer, x, scope: torch.linalg.cross(*x),
    nn.Exp: lambda layer, x, scope: x.exp(),
    nn.Log: lambda layer, x, scope: x.log(),
    nn.Mean: lambda layer, x, scope: x.mean(-1, keepdim=True),
    nn.Norm: lambda layer, x, scope: torch.linalg.vector_norm(x, float(layer.ord), -1, keepdim=True),
    nn.Normalize: lambda layer, x, scope: F.normalize(x, float(layer.ord), -1, layer.eps),
    nn.Power: lambda layer, x, scope: x**layer.exponent,
    nn.Sin: lambda layer, x, scope: x.sin(),
    nn.Sqrt: lambda layer, x, scope: x.sqrt(),
    nn.Subtract: lambda layer, x, scope: torch.sub(*x),
    nn.Sum: lambda layer, x, scope: x.sum(-1, keepdim=True),
    nn.Dense: dense,
    nn.GRU: gru,
    nn.MLP: mlp,
    nn.SampleAndSquash: sample_and_squash,
    nn.Scan: scan,
    nn.Sequential: sequential,
    nn.Standardize: standardize,
}


def apply(layer, x, scope):
    return RULES[type(layer)](layer, x[0] if isinstance(x, tuple) and len(x) == 1 else x, scope)


class Reference:
    """A model in PyTorch, with a copy of its parameters."""

    def __init__(self, model, layers=None):
        self.layers, self.rank = layers or model.layers, len(model.input_shapes[0])
        self.parameters = {name: tensor(view).requires_grad_() for name, view in model.parameters.items()}

    def __call__(self, x, *, reset=None, noise=None, state=None, mode="evaluation"):
        """Return the output. state is a dict, empty at first, which the call advances."""
        self.inputs = tuple(tensor(part).requires_grad_() for part in as_tuple(x))
        state, batch_axes = {} if state is None else state, self.inputs[0].ndim - self.rank
        scope = Scope(self.parameters, state, reset, noise, mode != "evaluation", batch_axes)
        self.y = apply(self.layers, self.inputs, scope)
        self.log_prob = scope.extras.get("log_prob")
        return self.y.detach().numpy()

    def state_dict(self):
        return {name: p.detach().numpy().copy() for name, p in self.parameters.items()}

    def backward(self, dy, d_log_prob=None):
        """Return the last call's input gradients, and its parameter gradients by name."""
        loss = (self.y * tensor(dy)).sum()
        if d_log_prob is not None:
            loss = loss + (self.log_prob * tensor(d_log_prob)).sum()
        leaves = [*self.inputs, *self.parameters.values()]
        found = [
            g.numpy() for g in torch.autograd.grad(loss, leaves, retain_graph=True, materialize_grads=True)
        ]
        count = len(self.inputs)
        return found[:count], dict(zip(self.parameters, found[count:], strict=True))


@functools.lru_cache(maxsize=512)
def expected_passes(case, dtype):
    """Return every quantity that cases.run_passes names."""
    model = case.build(dtype)
    x, dy, forward, backward = case.data(model)
    reference = Reference(model, case.layers)
    expected = {
        "evaluated": reference(x, reset=forward.get("reset")),
        "y": reference(x, mode=case.mode, **forward),
    }
    expected |= {f"moved {name}": v for name, v in reference.state_dict().items() if "running" in name}
    if case.has_log_prob:
        expected["log_prob"] = reference.log_prob.detach().numpy()
    dx, gradients = reference.backward(dy, **backward)
    return expected | {f"dx{i}": part for i, part in enumerate(dx)} | gradients


def scale_of(name, gradients):
    """Batch statistics cancel a bias, and so does the softmax over keys.

    Its gradient is then the rounding of terms as large as the weights'.
    """
    prefix = name.removesuffix("biases")
    cancelled = f"{prefix}running_mean" in gradients or prefix.endswith("key.")
    if cancelled and f"{prefix}weights" in gradients:
        return max(np.abs(gradients[prefix + part]).max() for part in ("weights", "biases"))
    return None


def assert_passes_match(results, case, dtype):
    expected = expected_passes(case, dtype)
    assert {name for quantities in results.values() for name in quantities} == set(expected)
    label = repr(case)
    for call, quantities in results.items():
        for name, actual in quantities.items():
            assert actual.dtype == dtype
            scale = None if case.mode == "evaluation" else scale_of(name, expected)
            assert_close(actual, expected[name], dtype, f"{call}: {name} of {label}", scale)
