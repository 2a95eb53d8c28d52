"""rsl_rl's checkpoints: one state dict for the actor and the critic up to version 3, and one each since."""

import re
from typing import NamedTuple

import numpy as np

from ... import nn
from ..torch_file.checks import RefusalError
from .actor import Actor, input_width, stack
from .config import Config
from .run import GIVE_CONFIG, USE_FROM_TORCH, Run

_EPSILON = 0.01
_CLASSES = (
    *("ActorCritic", "ActorCriticRecurrent", "StudentTeacher", "StudentTeacherRecurrent"),
    *("MLPModel", "RNNModel", "GaussianDistribution", "HeteroscedasticGaussianDistribution"),
    *("SquashedGaussianDistribution", "BetaDistribution", ""),
)
_CUSTOM = "its configuration's class_name is not one of rsl_rl's"
_DEVIATIONS = ("std", "log_std", "distribution.std_param", "distribution.log_std_param")


class _Layout(NamedTuple):
    role: str
    prefix: str
    mlp: str
    rnn: str
    normalizer: str


_LAYOUTS = [
    layout
    for role in ("actor", "student")
    for layout in (
        _Layout(role, f"{role}_state_dict.", "mlp", "rnn.rnn", "obs_normalizer"),
        _Layout(role, "model_state_dict.", role, f"memory_{role[0]}.rnn", f"{role}_obs_normalizer"),
        _Layout(role, "", role, f"memory_{role[0]}.rnn", f"{role}_obs_normalizer"),
    )
]


def wrote(run: Run) -> bool:
    return _layout(run) is not None


def _layout(run: Run) -> _Layout | None:
    """Other programs use these names too, and may end their actors otherwise."""
    contents = run.contents
    for layout in _LAYOUTS:
        signs = [f"{layout.normalizer}._mean", f"{layout.rnn}.weight_ih_l0"]
        signs += ["std", "distribution."] if layout.prefix else []
        signed = any(contents.has(layout.prefix + sign) for sign in signs)
        if contents.has(f"{layout.prefix}{layout.mlp}.") and (
            signed or {"iter", "infos"} <= contents.top.keys()
        ):
            return layout
    return None


def read(run: Run) -> Actor:
    contents, layout = run.contents, _layout(run)
    assert layout is not None
    prefix, is_old = layout.prefix, layout.mlp != "mlp"

    def section(config: Config) -> Config:
        options = (config["policy"], config[layout.role])
        return next((o for o in (options if is_old else options[::-1]) if _is_network(o)), Config())

    config = run.configure("rsl_rl", section)
    settings = section(config)
    if not (layers := stack(contents, prefix + layout.mlp)) or contents.has(f"{prefix}cnns."):
        raise run.unsupported("its actor is neither an MLP nor a recurrent network with one")
    if settings["network_cfg"]:
        raise settings["network_cfg"].refusal(
            f"puts another network in the place of the MLP; {USE_FROM_TORCH}"
        )
    *hidden, last = layers
    if widths := settings["hidden_dims"] or settings[f"{layout.role}_hidden_dims"]:
        run.check_widths(hidden, widths.items(), widths)

    rnn = prefix + layout.rnn
    actor = Actor(contents, input_width(contents, rnn if contents.has(f"{rnn}.") else layers[0]))
    name = "obs_norm_state_dict" if contents.has("obs_norm_state_dict.") else prefix + layout.normalizer
    # Up to version 2 the runner has the normaliser, and ignores the policy's setting.
    flags = [settings["obs_normalization"], settings[f"{layout.role}_obs_normalization"]]
    flags = [*([] if name == "obs_norm_state_dict" else flags), config["empirical_normalization"]]
    run.check_part("normaliser", contents.has(f"{name}."), next(filter(None, flags), Config()))
    if (model := _class(settings)) and model in _CLASSES:
        is_recurrent = model.endswith(("Recurrent", "RNNModel"))
        run.check_part("recurrent layer", contents.has(f"{rnn}."), settings["class_name"], is_recurrent)
    if contents.has(f"{name}."):
        mean, deviation = (contents.take(f"{name}.{part}", 1, actor.width)[0] for part in ("_mean", "_std"))
        actor.standardize(mean, deviation.astype(np.float64) + _EPSILON)
        contents.drop(f"{name}._var", f"{name}.count")
    if contents.has(f"{rnn}."):
        actor.recurrent(rnn)
    # "crelu" has meant ReLU and CELU. With its alpha of 1, CELU is ELU.
    activation = settings["activation"]
    if activation.text().lower() == "crelu":
        activation = Config() if is_old else Config("elu", activation.file, activation.path)
    actor.mlp(hidden, run.activation(activation))
    _head(run, actor, layout, last, settings)
    limit = config["clip_actions"].limit()  # Isaac Lab's wrapper
    actor.clip(-limit, limit)
    contents.drop(f"{prefix}memory_c.", f"{prefix}memory_t.", "privileged_obs_norm_state_dict.")
    # A runner may save anything as its infos, also a normaliser of its own.
    if not any(re.match(r"infos\..*(norm|rms)", name) for name in contents.left):
        contents.drop("infos.")
    return actor


def _is_network(section: Config) -> bool:
    return any(key in section for key in ("activation", "state_dependent_std", "distribution_cfg"))


def _class(section: Config) -> str:
    return section["class_name"].text().replace(":", ".").rpartition(".")[2]


def _head(run: Run, actor: Actor, layout: _Layout, last: str, settings: Config) -> None:
    contents, prefix = run.contents, layout.prefix
    distribution, following = settings["distribution_cfg"], contents.modules_after(last)
    model, kind = _class(settings), _class(distribution)
    custom = model not in _CLASSES or kind not in _CLASSES
    deviations = [contents.left.pop(prefix + name) for name in _DEVIATIONS if prefix + name in contents]
    if deviations or following == 0 or (settings and not kind and not settings["state_dependent_std"].flag()):
        # Forks of rsl_rl squash the mean, in a class of their own or with a last module.
        if custom or following:
            actor.linear(last, run.output_activation(last, None, f" ({_CUSTOM})"))
        else:
            actor.linear(last, run.settled("output_activation", "identity", "rsl_rl"))
    elif custom:
        raise run.unsupported(_CUSTOM)
    elif f"{prefix}distribution.range_scale" in contents:
        actor.linear(last, run.settled("output_activation", "tanh", "its squashed distribution"), True)
        names = [f"{prefix}distribution.range_{part}" for part in ("scale", "offset")]
        shape = [actor.width] if contents.axes(names[0]) else []
        actor.scale(*(contents.take(name, *shape) for name in names))
    elif kind == "BetaDistribution":
        run.settled("output_activation", "identity", "rsl_rl")
        _beta_mean(actor, last, distribution["action_range"])
    elif (
        kind.startswith("Hetero")
        or settings["state_dependent_std"].flag()
        or (following and layout.mlp != "mlp")
    ):
        actor.linear(last, run.settled("output_activation", "identity", "rsl_rl"), True)
    else:
        raise RefusalError(
            "it has no standard deviation, and does not record whether its outputs are actions, means and "
            f"deviations, or a beta distribution's; {GIVE_CONFIG}. {run.found()}"
        )


def _beta_mean(actor: Actor, last: str, bounds: Config) -> None:
    actor.linear(last, "softplus")
    values = [bound.number() for bound in bounds.items()] if bounds else [-1.0, 1.0]
    if len(values) != 2 or actor.width % 2:
        raise bounds.refusal("is not a pair, or the checkpoint is not of a beta distribution")
    actor.width = count = actor.width // 2
    parts = nn.Slice(0, count), nn.Slice(count, 2 * count), nn.Add(), nn.Divide()
    actor.add(nn.ScaleShift(1.0, 1.0), nn.Graph(*parts, inputs=[[0], [0], [1, 2], [1, 3]]))
    actor.scale(values[1] - values[0], values[0])
