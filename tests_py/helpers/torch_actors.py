"""Modules written as their libraries and users write them, for `from_torch`."""

import io
import warnings
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical, Normal

import hyperdrone as hd


def onnx_file(module, example, **settings):
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, example, file, dynamo=False, **settings)
    return file.getvalue()


def through_onnx(module, example, **options):
    return hd.load(io.BytesIO(onnx_file(module, example)), **options)


class Lambda(nn.Module):
    """function(self, *inputs), with the given submodules."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def mlp(*sizes, activation=nn.Tanh):
    layers = [part for n, m in pairwise(sizes) for part in (nn.Linear(n, m), activation())]
    return nn.Sequential(*layers[:-1])


class GaussianAgent(nn.Module):
    """Like CleanRL's continuous PPO, which has no forward."""

    def __init__(self):
        super().__init__()
        self.actor_mean, self.critic = mlp(6, 8, 2), mlp(6, 8, 1)
        self.actor_logstd = nn.Parameter(torch.zeros(1, 2))

    def policy(self, x):
        mean = self.actor_mean(x)
        return Normal(mean, self.actor_logstd.expand_as(mean).exp())

    def act(self, x):
        return self.policy(x).mean

    def act_and_judge(self, x):
        policy = self.policy(x)
        return {
            "action": policy.mean,
            "log_prob": policy.log_prob(policy.sample()).sum(1),
            "value": self.critic(x),
        }

    def explore(self, x):
        return self.policy(x).sample()


class SquashedActor(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.fc_mu = nn.Linear(6, 8), nn.Linear(8, 2)
        self.register_buffer("action_scale", torch.tensor([2.0, 0.5]))
        self.register_buffer("action_bias", torch.tensor([0.0, 1.0]))

    def forward(self, x):
        return torch.tanh(self.fc_mu(F.relu(self.fc(x)))) * self.action_scale + self.action_bias


class AtariAgent(nn.Module):
    def __init__(self):
        super().__init__()
        convolutions = [nn.Conv2d(3, 4, 4, stride=2), nn.ReLU(), nn.Conv2d(4, 5, 3), nn.ReLU()]
        self.network = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(5 * 3 * 5, 8), nn.ReLU())
        self.actor = nn.Linear(8, 4)

    def forward(self, x):
        return self.actor(self.network(x / 255.0))

    def act(self, x):
        return Categorical(logits=self(x)).mode


class Normalizer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(1, 6))
        self.register_buffer("std", torch.rand(1, 6) + 0.5)

    def forward(self, x):
        if self.training:
            self.mean += 0.1 * (x.mean(0) - self.mean)
        return (x - self.mean) / (self.std + 0.01)


class Legged(nn.Module):
    """Like rsl_rl's recurrent actor. Its subclasses differ in where the state is."""

    def __init__(self, kind=nn.LSTM, layers=1):
        super().__init__()
        self.normalizer, self.rnn = Normalizer(), kind(6, 5, layers)
        self.actor = mlp(5, 8, 2, activation=nn.ELU)


class StateInArguments(Legged):
    def forward(self, x, state):
        y, state = self.rnn(self.normalizer(x).unsqueeze(0), state)
        return self.actor(y.squeeze(0)), state


class StateInAttribute(Legged):
    hidden_states = None

    def forward(self, x):
        y, self.hidden_states = self.rnn(self.normalizer(x).unsqueeze(0), self.hidden_states)
        return self.actor(y.squeeze(0))


class StateInBuffers(Legged):
    def __init__(self, layers=1):
        super().__init__(nn.LSTM, layers)
        self.register_buffer("hidden_state", torch.zeros(layers, 1, 5))
        self.register_buffer("cell_state", torch.zeros(layers, 1, 5))

    def forward(self, x):
        y, (h, c) = self.rnn(self.normalizer(x).unsqueeze(0), (self.hidden_state, self.cell_state))
        self.hidden_state[:] = h
        self.cell_state[:] = c
        return self.actor(y.squeeze(0))


def with_random_norms(module):
    """Give normalisation layers parameters that are not the identity."""
    with torch.no_grad():
        for part in module.modules():
            if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d | nn.LayerNorm):
                for tensor in [*part.parameters(), *part.buffers()]:
                    if tensor.is_floating_point():
                        tensor.uniform_(0.5, 1.2)
    return module
