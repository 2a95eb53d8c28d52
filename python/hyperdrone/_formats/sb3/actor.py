"""From features to the action that predict(deterministic=True) gives."""

import itertools
import math

import numpy as np

from ... import nn
from ..._arrays import Array
from ..source import one_if_equal
from ..torch_file.arrays import LARGEST, is_finite
from ..torch_file.chain import Chain
from ..torch_file.checks import RefusalError
from ..torch_file.weights import Weights
from .settings import Settings
from .spaces import Bits, Box, Choices, Space

# Weights of critics, target networks and exploration noise. A listed extractor is a copy, unless the actor
# uses it.
_OUTSIDE_ACTOR = (
    *("value_net.", "mlp_extractor.value_net.", "lstm_critic.", "critic.", "vf_features_extractor."),
    *("critic_target.", "actor_target.", "q_net_target.", "quantile_net_target.", "features_extractor."),
    *("log_std", "actor.log_std", "sde_features_extractor.", "actor.sde_features_extractor."),
)
_OWNERS = {"sac": "actor", "td3": "actor", "dqn": "q_net", "qrdqn": "quantile_net"}


def extractor_name(settings: Settings, weights: Weights) -> str:
    if not settings.on_policy:
        return f"{_OWNERS[settings.family]}.features_extractor"
    has_copies = any(name.startswith("pi_features_extractor.") for name in weights.left)  # since 1.7
    return "pi_features_extractor" if has_copies else "features_extractor"


def unused(weights: Weights, extractor: str) -> list[str]:
    """Name the weights that may act on the action, and that no layer has taken."""
    return [
        name
        for name in weights.left
        if name.startswith(f"{extractor}.") or not name.startswith(_OUTSIDE_ACTOR)
    ]


def add_actor(chain: Chain, settings: Settings, weights: Weights, actions: Space) -> None:
    family = settings.family
    needed = {"sac": Box, "td3": Box, "dqn": Choices, "qrdqn": Choices}.get(family, object)
    if not isinstance(actions, needed) or (needed is Choices and actions.shape != (1,)):
        raise RefusalError("its policy class does not fit its action space")
    if family == "recurrent":
        chain.cells(weights, "lstm_actor", nn.LSTM)
    *hidden, last = _linear_names(settings, weights)
    for name in hidden:
        chain.dense(weights, name, settings.activation)
    units = sum(actions.counts) if isinstance(actions, Choices) else math.prod(actions.shape)
    # Without gSDE, older versions of PPO rescale a "squashed" output that they never squashed.
    squash = isinstance(actions, Box) and settings.squash_output and (settings.use_sde or needed is Box)
    if family == "qrdqn":
        chain.dense(weights, last, "identity")
        chain.add(nn.Unflatten((1, max(chain.width // units, 1), units)), nn.AvgPool2d())
    elif family == "sac" and last == "actor.mu.0":
        chain.dense(weights, last, "identity", units)
        if math.isfinite(settings.clip_mean):
            chain.add(nn.Clip(-settings.clip_mean, settings.clip_mean))
        chain.add(nn.Activation("tanh"))
    else:
        chain.dense(weights, last, "tanh" if squash else "identity", units)
    _add_action(chain, actions, settings.squash_output)


def _linear_names(settings: Settings, weights: Weights) -> list[str]:
    def stack(prefix: str) -> list[str]:
        names = (f"{prefix}.{i}" for i in itertools.count(0, 2))  # An activation follows each.
        return list(itertools.takewhile(lambda name: f"{name}.weight" in weights.left, names))

    if settings.on_policy:
        return [*stack("mlp_extractor.shared_net"), *stack("mlp_extractor.policy_net"), "action_net"]
    if settings.family == "sac":
        clipped = settings.use_sde and settings.clip_mean > 0
        return [*stack("actor.latent_pi"), "actor.mu.0" if clipped else "actor.mu"]
    owner = _OWNERS[settings.family]
    prefix = "actor.mu" if settings.family == "td3" else f"{owner}.{owner}"
    return stack(prefix) or [f"{prefix}.0"]


def _add_action(chain: Chain, actions: Space, rescale: bool) -> None:
    if isinstance(actions, Box):
        low, high = (bound.astype(np.float64).ravel() for bound in (actions.low, actions.high))
        chain.add(*(_rescale(low, high) if rescale else _clip(low, high)))
    elif isinstance(actions, Bits):
        # A bit is set where its logit is positive, which is the larger of [0, logit].
        pairs = nn.Parallel(nn.ScaleShift(0.0), nn.Activation())
        chain.add(nn.Unflatten((chain.width, 1)), pairs, nn.ArgMax(), nn.Flatten())
    elif len(actions.counts) == 1:
        chain.add(nn.ArgMax())
    else:
        ranges = itertools.pairwise(itertools.accumulate(actions.counts, initial=0))
        chain.add(nn.Parallel(*(nn.Sequential(nn.Slice(*bounds), nn.ArgMax()) for bounds in ranges)))
    if len(actions.shape) > 1:
        chain.add(nn.Unflatten(actions.shape))


def _rescale(low: Array, high: Array) -> list[nn.Layer]:
    if not (is_finite(low) and is_finite(high)):
        raise RefusalError("it rescales its actions to infinite bounds")
    if (low == -1).all() and (high == 1).all():
        return []
    return [nn.ScaleShift(one_if_equal(high / 2 - low / 2), one_if_equal(high / 2 + low / 2))]


def _clip(low: Array, high: Array) -> list[nn.Layer]:
    # A description holds only finite numbers.
    bounds = [None if np.isinf(b).all() else one_if_equal(b.clip(-LARGEST, LARGEST)) for b in (low, high)]
    return [] if all(bound is None for bound in bounds) else [nn.Clip(*bounds)]
