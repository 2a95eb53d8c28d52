"""Runs a description in PyTorch, in float64, with one rule for each kind of layer.

A rule takes (layer, x, scope) and returns y. x is a tuple where the layer has several inputs.
"""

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
    extras: dict = field(default_factory=dict)
    prefix: str = ""

    def __getitem__(self, name):
        return self.parameters[self.prefix + name]

    def child(self, name):
        return replace(self, prefix=f"{self.prefix}{name}.")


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
    scope.state[scope.prefix] = [part.detach() for part in parts], age
    return torch.stack(outputs).reshape(*x.shape[:-1], -1)


def gru(layer, x, scope):
    cell = fast_gru_cell if layer.fast_tanh else torch.gru_cell
    return recur(layer, x, scope, lambda x, h, *weights: [cell(x, h[0], *weights)], ["initial_hidden_state"])


RULES = {
    nn.Dense: dense,
    nn.GRU: gru,
    nn.MLP: mlp,
    nn.SampleAndSquash: sample_and_squash,
    nn.Sequential: sequential,
    nn.Standardize: standardize,
}


def apply(layer, x, scope):
    return RULES[type(layer)](layer, x, scope)


class Reference:
    """A model's twin, with a copy of its parameters."""

    def __init__(self, model, layers=None):
        self.layers = layers or model.layers
        self.parameters = {name: tensor(view).requires_grad_() for name, view in model.parameters.items()}

    def __call__(self, x, *, reset=None, noise=None, state=None):
        """Return the output. state is a dict, empty at first, which the call advances."""
        self.inputs = tuple(tensor(part).requires_grad_() for part in as_tuple(x))
        scope = Scope(self.parameters, {} if state is None else state, reset, noise)
        self.y = apply(self.layers, self.inputs if len(self.inputs) > 1 else self.inputs[0], scope)
        self.log_prob = scope.extras.get("log_prob")
        return self.y.detach().numpy()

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


def expected_passes(case, dtype):
    """Return every quantity that cases.run_passes names."""
    model = case.build(dtype)
    x, dy, forward, backward = case.data(model)
    twin = Reference(model, case.layers)
    expected = {"evaluated": twin(x, reset=forward.get("reset")), "y": twin(x, **forward)}
    if case.samples:
        expected["log_prob"] = twin.log_prob.detach().numpy()
    dx, gradients = twin.backward(dy, **backward)
    return expected | {f"dx{i}": part for i, part in enumerate(dx)} | gradients


def assert_passes_match(results, case, dtype):
    expected = expected_passes(case, dtype)
    assert {name for quantities in results.values() for name in quantities} == set(expected)
    for call, quantities in results.items():
        for name, actual in quantities.items():
            assert actual.dtype == dtype
            assert_close(actual, expected[name], dtype, f"{call}: {name}")
