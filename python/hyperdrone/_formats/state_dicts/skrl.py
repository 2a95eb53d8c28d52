"""skrl's checkpoints. Its models are the user's own classes, unless a configuration describes them."""

import os
import re

import numpy as np

from ..source import opened
from ..torch_file.checks import RefusalError, naming_file
from ..torch_file.saved import read_saved
from . import plain
from .actor import ACTIVATIONS, Actor, input_width, root
from .config import Config
from .contents import Contents
from .run import GIVE_CONFIG, USE_FROM_TORCH, Run, known

_ROLES = ("policy", "q_network")
_SCALERS = ("observation_preprocessor", "state_preprocessor")
_INPUTS = ("OBSERVATIONS", "STATES", "Shape.OBSERVATIONS", "Shape.STATES")
_NUMBER = r"\d+\.?\d*"
_OUTPUT = re.compile(rf"(?:({_NUMBER})\*)?(?:(\w+)\((\w+)\)|(\w+))(?:\*({_NUMBER}))?")


def wrote(run: Run) -> bool:
    contents = run.contents
    signs = ("log_std_parameter", "_container.", "_preprocessor.running_variance", "target_q_network.")
    signed = any(sign in name for name in contents.left for sign in signs) or bool(_separate_scalers(run))
    nested = any(contents.has(f"{role}.") for role in _ROLES)
    return signed and (nested or not any(isinstance(value, dict) for value in contents.top.values()))


def _section(config: Config) -> Config:
    return config["models"]["policy"] or config["models"]["q_network"] or _scaler_setting(config["agent"])


def read(run: Run) -> Actor:
    contents, config = run.contents, run.configure("skrl", _section)
    role = next((role for role in _ROLES if contents.has(f"{role}.")), "")
    settings = config["models"]["policy"] or config["models"]["q_network"]
    layers = plain.chain(run, f"{role}." if role else "")
    actor = Actor(contents, input_width(contents, layers[0]))
    _scale(run, actor, config["agent"], settings)
    if settings:
        _configured(run, actor, layers, settings)
    else:
        plain.check_gaps(run, layers)
        if role == "q_network":
            actor.mlp(layers[:-1], run.activation())
            actor.linear(layers[-1], run.settled("output_activation", "argmax", "its Q-network"))
        else:
            plain.add_layers(run, actor, layers)
    run.assume(
        "a scaler, if it has one, with epsilon=1e-8 and clip_threshold=5, and actions that are not clipped"
    )
    return actor


def _scaler_setting(agent: Config) -> Config:
    """Version 1 has only states, and version 2 reads its configurations so too."""
    return agent[_SCALERS[0] if _SCALERS[0] in agent else _SCALERS[1]]


def _separate_scalers(run: Run) -> dict[str, str]:
    """With store_separately, each module has a file of its own."""
    folder, name = os.path.split(run.path or "")
    if not (match := re.fullmatch(r"(best_)?(?:policy|q_network)(_.+)?\.pt", name)):
        return {}
    paths = {
        scaler: os.path.join(folder, f"{match[1] or ''}{scaler}{match[2] or ''}.pt") for scaler in _SCALERS
    }
    return {scaler: path for scaler, path in paths.items() if os.path.isfile(path)}


def _scale(run: Run, actor: Actor, agent: Config, settings: Config) -> None:
    contents, files, setting = run.contents, _separate_scalers(run), _scaler_setting(agent)
    present = [name for name in _SCALERS if contents.has(f"{name}.") or name in files]
    if _SCALERS[0] in agent or _SCALERS[0] in present:  # States are then the critic's.
        if (
            any(part["input"].text() == "STATES" for part in settings["network"].items())
            and _SCALERS[0] in agent
        ):
            raise settings.refusal(f"takes STATES and not OBSERVATIONS; {USE_FROM_TORCH}")
        present = [name for name in present if name == _SCALERS[0]]
        contents.drop(f"{_SCALERS[1]}.")
    if agent:
        run.check_part("scaler", bool(present), setting, bool(setting))
    if not present:
        return
    if setting.text("RunningStandardScaler") != "RunningStandardScaler":
        raise setting.refusal(f"is not skrl's RunningStandardScaler; {USE_FROM_TORCH}")
    name = present[0]
    prefix = f"{name}."
    if not contents.has(prefix):
        with opened(files[name]) as source, naming_file(source):
            contents, prefix = Contents(read_saved(source.stream, "the checkpoint")), ""
    mean, variance = (contents.take(f"{prefix}running_{part}", actor.width) for part in ("mean", "variance"))
    contents.drop(f"{prefix}current_count")
    if name == _SCALERS[1] and not agent and not mean.any() and np.all(variance == 1):
        raise RefusalError(
            "its state_preprocessor has seen no data, and acts on the policy in skrl 1 but not in skrl 2; "
            f"{GIVE_CONFIG}, or save the file without it"
        )
    options = agent[f"{setting.path.rpartition('.')[2]}_kwargs"]
    deviation = root(variance) + options["epsilon"].number(1e-8)
    actor.standardize(mean, deviation, options["clip_threshold"].limit(5.0))


def _configured(run: Run, actor: Actor, layers: list[str], settings: Config) -> None:
    describe = _described if settings["network"] else _described_before_1_3
    widths, activations, output, scale, has_head = describe(settings)
    run.check_widths(layers[:-1] if has_head else layers, widths, settings)
    for name in activations if has_head else activations[:-1]:
        run.settled("activation", name, str(settings))
    if not has_head and output == "identity":
        output = activations.pop()
    for layer, name in zip(layers, [*activations, "identity"], strict=False):
        actor.linear(layer, name)
    actor.activate(output)
    actor.scale(scale)
    kind = settings["class"].text("GaussianMixin").lower()
    if kind == "categoricalmixin" or settings.path.endswith("q_network"):
        actor.activate(output := "argmax")
    elif kind not in ("gaussianmixin", "multivariategaussianmixin", "deterministicmixin"):
        raise settings["class"].refusal(f"is not supported; {USE_FROM_TORCH}")
    run.settled("output_activation", output, str(settings))
    # A Gaussian's clip_actions acts on its samples alone.
    clip = settings["clip_actions" if kind == "deterministicmixin" else "clip_mean_actions"]
    if clip.flag() and run.bounds is None and not actor.is_discrete:
        raise clip.refusal(
            "clips to the environment's action space; pass that as action_bounds= (--action-bounds)"
        )


# The widths and activations of the listed layers, what follows the last layer, and whether that is unlisted.
_Description = tuple[list[Config], list[str], str, float, bool]


def _described(settings: Config) -> _Description:
    widths: list[Config] = []
    activations: list[str] = []
    previous: tuple[str, ...] = _INPUTS
    for part in settings["network"].items():
        if part["input"].text() not in previous:
            raise part["input"].refusal(
                f"is not the whole observation or the part before it; {USE_FROM_TORCH}"
            )
        layers = [layer["linear"] or layer for layer in part["layers"].items()]
        widths += [layer["out_features"] or layer["features"] or layer for layer in layers]
        activations += _activations(part["activations"], len(layers))
        previous = (part["name"].text(),)
    match = _OUTPUT.fullmatch(settings["output"].text().replace(" ", "").replace("Shape.", ""))
    if (
        not match
        or (match[3] or match[4]) not in ("ACTIONS", "ONE", *previous)
        or match[2] not in (None, *ACTIVATIONS)
    ):
        raise settings["output"].refusal(f"is not a scaled activation of the last layer; {USE_FROM_TORCH}")
    scale = float(match[1] or 1) * float(match[5] or 1)
    return widths, activations, match[2] or "identity", scale, (match[3] or match[4]) not in previous


def _described_before_1_3(settings: Config) -> _Description:
    if settings["input_shape"].text("STATES") not in _INPUTS:
        raise settings["input_shape"].refusal(f"is not the observation; {USE_FROM_TORCH}")
    for key in ("hidden_activation", "output_activation"):
        if key not in settings:  # Its defaults are not the identity, and differ by class.
            raise settings[key].refusal("is missing; write out the value that the run used")
    widths = settings["hiddens"].items()
    activations = _activations(settings["hidden_activation"], len(widths))
    return (
        widths,
        activations,
        _known(settings["output_activation"]),
        settings["output_scale"].number(1.0),
        True,
    )


def _activations(setting: Config, count: int) -> list[str]:
    items = [setting] if isinstance(setting.value, str) else setting.items() or [Config()]
    if len(items) not in (1, count):
        raise setting.refusal("does not have one activation for each layer")
    return list(map(_known, items * count if len(items) == 1 else items))


def _known(setting: Config) -> str:
    """skrl leaves out an activation that it does not know."""
    if setting.text().lower() in ("silu", "swish", "gelu", "gelu_tanh", "mish", "lrelu"):
        raise setting.refusal(f"is not one of skrl's, which leaves it out; {USE_FROM_TORCH}")
    return known(setting)
