"""Reads a training script's arguments from a checkpoint. They are used only to refuse a wrong model."""

import re

from ..torch_file.checks import RefusalError, shown
from .actor import ACTIVATIONS, Actor, canonical
from .contents import Contents, is_outside_actor

_ACTIVATION = re.compile(r"(hidden_|actor_|policy_)?(activation(_fn|_func|_function)?|act_fn|nonlinearity)")
_OBSERVATION, _NORMALIZE = "(obs|observation|state|input)s?", "(norm|normali[sz](e|ed|ation))"
_NORMALIZES = re.compile(f"(use_)?({_NORMALIZE}_?{_OBSERVATION}|{_OBSERVATION}_?{_NORMALIZE})")


def _named(contents: Contents, pattern: re.Pattern[str]) -> dict[str, bool | str]:
    return {
        name: value
        for name, value in contents.settings.items()
        if pattern.fullmatch(name.rpartition(".")[2].lower()) and not is_outside_actor(name)
    }


def activations(contents: Contents) -> dict[str, str]:
    names = {name: canonical(str(value)) for name, value in _named(contents, _ACTIVATION).items()}
    return {name: value for name, value in names.items() if value in ACTIVATIONS}


def check_observations(contents: Contents, actor: Actor, path: str | None, waived: bool) -> None:
    """Refuse a policy whose statistics stayed in a wrapper of its environment."""
    if waived and actor.normalizes:
        raise RefusalError("vec_normalize=False contradicts the checkpoint, which has a normaliser")
    if waived or actor.normalizes:
        return
    flags = _named(contents, _NORMALIZES)
    signs = [f"its entry {shown(name)} says so" for name, value in flags.items() if value is True]
    scripts = [value for name, value in contents.settings.items() if name.endswith("exp_name")]
    is_cleanrl = (path or "").endswith(".cleanrl_model") or any(
        "po_continuous_action" in str(s) for s in scripts
    )
    if not flags and is_cleanrl and any(name.endswith("actor_logstd") for name in contents.left):
        signs.append("CleanRL's continuous PPO uses NormalizeObservation")
    if signs:
        raise RefusalError(
            f"it was trained on normalised observations ({signs[0]}), and does not hold their statistics. "
            "If the run did not normalise them, or if you will, pass vec_normalize=False "
            "(--no-vec-normalize). If it clipped its actions, pass action_bounds= (--action-bounds) too"
        )
