"""Checks the types of an agent's settings. The core has their defaults and their ranges."""

import dataclasses
import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

from .._checks import flag, integer, real
from .._errors import ArgumentError
from ..nn._layer import Layer, check_layers, from_json, to_json
from ..nn._settings import canonical

Schedule: TypeAlias = float | Callable[[int], float]

SCHEDULED = ("lr", "clip", "entropy", "noise")

# Stable-Baselines3's names for our settings, for suggestions in error messages.
_SB3_NAMES = {
    "learning_rate": "lr",
    "learning_starts": "warmup",
    "n_steps": "rollout",
    "n_epochs": "epochs",
    "n_envs": "num_envs",
    "clip_range": "clip",
    "ent_coef": "entropy",
    "gradient_steps": "updates",
    "action_noise": "noise",
    "net_arch": "hidden",
    "policy_kwargs": "hidden",
}


@dataclasses.dataclass(frozen=True)
class linear:
    """A schedule that changes linearly from `start` to `end`, and then stays at `end`.

    Unlike a plain function, it is saved with the agent.

    Args:
        start: the value at step 0.
        end: the final value.
        steps: the step of the run at which it reaches `end`.
    """

    start: float
    end: float
    steps: int

    def __post_init__(self) -> None:
        start, end = real("linear: start", self.start), real("linear: end", self.end)
        vars(self).update(start=start, end=end, steps=integer("linear: steps", self.steps, 1))

    def __call__(self, steps: int) -> float:
        share = min(steps / self.steps, 1)
        return (1 - share) * self.start + share * self.end


def value_at(name: str, schedule: Schedule, steps: int) -> float:
    return real(f"{name} at step {steps}", schedule(steps)) if callable(schedule) else real(name, schedule)


def refuse_unknown(owner: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(_SB3_NAMES.get(name, name), known, 1, 0.7)
            hint = f"did you mean {near[0]}?" if near else f"it takes {', '.join(known)}"
            raise ArgumentError(f"{owner} has no setting {name!r}; {hint}")


def for_core(settings: Mapping[str, Any]) -> dict[str, object]:
    return {
        name: _CHECKS.get(name, real)(name, value) for name, value in settings.items() if value is not None
    }


def from_core(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: from_json(value) for name, value in options.items() if name not in ("rank", "ranks")}


def _count(name: str, value: Any) -> int:
    """To the core, 0 means "left out"."""
    return integer(name, value, 1, 2**53)


def _network(name: str, value: Layer) -> object:
    check_layers(name, (value,))
    return to_json(value)


def _keys(name: str, value: Any) -> object:
    if not (keys := canonical(Sequence[str], name, (value,) if isinstance(value, str) else value)):
        raise ArgumentError(f"{name}: expected at least one key")
    return keys


_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "seed": lambda name, value: integer(name, value, 0, 2**64 - 1),
    "hidden": lambda name, value: canonical(Sequence[int], name, value),
    "activation": lambda name, value: canonical(str, name, value),
    "warmup": lambda name, value: integer(name, value, 0, 2**53),
    "updates": lambda name, value: real(name, value, positive=True),
    **dict.fromkeys(("actor", "critic"), _network),
    **dict.fromkeys(("actor_keys", "critic_keys"), _keys),
    **dict.fromkeys(("normalize", "scale_rewards", "learn_alpha"), flag),
    **dict.fromkeys(("batch_size", "rollout", "epochs", "sequence", "buffer_size", "policy_delay"), _count),
    **dict.fromkeys(SCHEDULED, lambda name, value: value_at(name, value, 0)),
}
