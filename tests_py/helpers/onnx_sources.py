"""Policies as people write them in torch, and their export with torch's two ONNX exporters."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common import policies
from stable_baselines3.sac.policies import SACPolicy
from torch import nn
from torch_actors import Lambda as Policy
from torch_actors import with_random_norms
from torchvision.models.mobilenetv2 import InvertedResidual
from torchvision.models.resnet import BasicBlock

STEPS, UNITS = 3, 7


@dataclass
class Case:
    module: nn.Module
    shapes: list
    """The shapes of the inputs, with None for the batch."""
    kind: str = "plain"
    """Or "step" if a call is one step with state, or "sequence" if it takes steps, time first."""
    pixels: bool = False

    def export(self, path, exporter, batch):
        """Besides "legacy" and "dynamo", there is dynamo "unoptimised", and with its layers "unrolled"."""
        example = [torch.zeros([(batch or 2) if n is None else n for n in shape]) for shape in self.shapes]
        if self.pixels:
            example[0] = example[0].byte()
        names = ["obs", "h_in", "c_in"] if self.kind != "plain" else ["first", "second"]
        module, options = Policy(lambda m, *x: m.inner(*x), inner=self.module).eval(), {}
        axes = [shape.index(None) for shape in self.shapes] if batch is None else []
        if axes and exporter == "legacy":
            options["dynamic_axes"] = {name: {axis: "batch"} for name, axis in zip(names, axes, strict=False)}
        elif axes:
            options["dynamic_shapes"] = (tuple({axis: torch.export.Dim.DYNAMIC} for axis in axes),)
        if exporter == "unoptimised":
            options["optimize"] = False
        with warnings.catch_warnings(action="ignore"):
            if exporter == "unrolled":
                module = torch.export.export(module, tuple(example)).run_decompositions()
            dynamo, names = exporter != "legacy", names[: len(example)]
            torch.onnx.export(module, tuple(example), path, input_names=names, dynamo=dynamo, **options)


def mlp():
    kinds = (nn.Tanh, nn.ReLU, nn.ELU, nn.SiLU, nn.Softplus, lambda: nn.Softplus(2))
    layers = [layer for kind in kinds for layer in (nn.Linear(5, 5), kind())]
    return Case(nn.Sequential(*layers, nn.Linear(5, 3, bias=False), nn.Hardtanh(-0.1, 0.1)), [(None, 5)])


def layer_norm():
    layers = nn.Linear(72, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 4)
    return Case(with_random_norms(nn.Sequential(*layers)), [(None, 1, 72)])


def image_and_vector():
    layers = nn.Conv2d(3, 5, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(5, 7, (1, 3)), nn.Flatten()
    module = Policy(
        lambda m, image, vector: m.head(torch.cat([m.eyes(image), vector], 1)),
        eyes=nn.Sequential(*layers),
        head=nn.Linear(7 * 3 * 3 + 5, 3),
    )
    return Case(module, [(None, 3, 12, 20), (None, 5)])


def residual():
    block = BasicBlock(3, 5, 2, nn.Sequential(nn.Conv2d(3, 5, 1, 2, bias=False), nn.BatchNorm2d(5)))
    layers = block, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(5, 3)
    return Case(with_random_norms(nn.Sequential(*layers)), [(None, 3, 9, 12)])


def mobile():
    dilated = nn.Conv2d(5, 10, 3, padding=2, dilation=2, groups=5)
    blocks = InvertedResidual(3, 5, 2, 2), InvertedResidual(5, 5, 1, 3), dilated
    layers = *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(10, 3)
    return Case(with_random_norms(nn.Sequential(*layers)), [(None, 3, 9, 12)])


def dynamic_convolution():
    def forward(m, image, vector):
        kernels = m.kernels(vector).reshape(3, 1, 3, 3)
        return m.head(nn.functional.conv2d(image, kernels, padding=1, groups=3).relu().flatten(1))

    return Case(
        Policy(forward, kernels=nn.Linear(5, 27), head=nn.Linear(72, 3)), [(None, 3, 4, 6), (None, 5)]
    )


VECTOR, ACTIONS = spaces.Box(-1, 1, (5,)), spaces.Box(-1, 1, (3,))
IMAGE = spaces.Box(0, 255, (3, 36, 44), np.uint8)


def sb3(kind, observations=VECTOR, actions=ACTIONS, deterministic=True):
    """The wrapper from SB3's documentation. Actor-critics also give a value and a log-probability."""
    keyed = isinstance(observations, spaces.Dict)
    parts = list(observations.values()) if keyed else [observations]

    def forward(m, *x):
        return m.policy(dict(zip(observations, x, strict=True)) if keyed else x[0], deterministic)

    policy = kind(observations, actions, lambda _: 1e-3, net_arch=[16, 16])
    module = Policy(forward, policy=getattr(policy, "actor", policy))
    return Case(module, [(None, *part.shape) for part in parts], pixels=parts[0] is IMAGE)


def listed(state):
    return state if isinstance(state, tuple) else (state,)


def state_shapes(kind, *leading):
    return [(*leading, None, UNITS)] * (2 if kind in (nn.LSTM, nn.LSTMCell) else 1)


def cell(kind):
    """It reorders its observations too, as policies do for a robot's joints."""

    def forward(m, x, *state):
        state = listed(m.cell(m.encoder(x[:, [4, 2, 3, 0, 1]]).relu(), state if state[1:] else state[0]))
        return m.head(state[0]), *state

    module = Policy(forward, encoder=nn.Linear(5, 6), cell=kind(6, UNITS), head=nn.Linear(UNITS, 3))
    return Case(module, [(None, 5), *state_shapes(kind)], "step")


def cell_in_a_loop(kind):
    def forward(m, x):
        state = None
        for step in x.unbind(1):
            state = m.cell(step, state)
        return m.head(listed(state)[0])

    return Case(Policy(forward, cell=kind(5, UNITS), head=nn.Linear(UNITS, 3)), [(None, STEPS, 5)])


def rsl_rl(kind):
    def forward(m, x, *state):
        y, state = m.memory(((x - m.mean) / (m.std + 0.01)).unsqueeze(0), state if state[1:] else state[0])
        return m.actor(y.squeeze(0)), *listed(state)

    actor = nn.Sequential(nn.Linear(UNITS, 6), nn.ELU(), nn.Linear(6, 3))
    module = Policy(
        forward, mean=torch.randn(1, 5), std=torch.rand(1, 5), memory=kind(5, UNITS, 2), actor=actor
    )
    return Case(module, [(None, 5), *state_shapes(kind, 2)], "step")


def sequence(kind):
    def forward(m, x, *state):
        y, state = m.memory(x, state if state[1:] else state[0])
        return m.head(y), *listed(state)

    module = Policy(forward, memory=kind(5, UNITS), head=nn.Linear(UNITS, 3))
    return Case(module, [(STEPS, None, 5), *state_shapes(kind, 1)], "sequence")


def last_step(kind):
    memory = kind(5, UNITS, 2, batch_first=True)
    module = Policy(lambda m, x: m.head(m.memory(x)[0][:, -1]), memory=memory, head=nn.Linear(UNITS, 3))
    return Case(module, [(None, STEPS, 5)])


def last_state(kind):
    def forward(m, x):
        return m.head(listed(m.memory(x)[1])[0][-1])

    memory = kind(5, UNITS, 2, batch_first=True)
    return Case(Policy(forward, memory=memory, head=nn.Linear(UNITS, 3)), [(None, STEPS, 5)])


CASES = {
    "mlp": mlp,
    "layer_norm": layer_norm,
    "image_and_vector": image_and_vector,
    "residual": residual,
    "mobile": mobile,
    "dynamic_convolution": dynamic_convolution,
    "ppo": lambda: sb3(policies.ActorCriticPolicy),
    "ppo_sampling": lambda: sb3(policies.ActorCriticPolicy, deterministic=False),
    "ppo_discrete": lambda: sb3(policies.ActorCriticPolicy, actions=spaces.Discrete(4)),
    "ppo_dict": lambda: sb3(policies.MultiInputActorCriticPolicy, spaces.Dict(image=IMAGE, vector=VECTOR)),
    "sac": lambda: sb3(SACPolicy),
    "gru_cell": lambda: cell(nn.GRUCell),
    "lstm_cell": lambda: cell(nn.LSTMCell),
    "gru_loop": lambda: cell_in_a_loop(nn.GRUCell),
    "lstm_loop": lambda: cell_in_a_loop(nn.LSTMCell),
    "gru_rsl_rl": lambda: rsl_rl(nn.GRU),
    "lstm_rsl_rl": lambda: rsl_rl(nn.LSTM),
    "gru_sequence": lambda: sequence(nn.GRU),
    "lstm_sequence": lambda: sequence(nn.LSTM),
    "gru_last": lambda: last_step(nn.GRU),
    "lstm_last": lambda: last_step(nn.LSTM),
    "gru_last_state": lambda: last_state(nn.GRU),
}
