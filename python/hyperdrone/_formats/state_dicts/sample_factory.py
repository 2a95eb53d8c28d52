"""Sample Factory's checkpoints, with its own encoders of vectors."""

import re

import numpy as np

from ..._model.metadata import Signal
from ..torch_file.checks import RefusalError, listed
from .actor import Actor, input_width, output_width, stack
from .config import Config
from .contents import Contents
from .run import USE_FROM_TORCH, Run

_MAX_INPUTS = 32
_HEAD = "action_parameterization.distribution_linear"
_STATISTICS = "obs_normalizer.running_mean_std.running_mean_std"


def wrote(run: Run) -> bool:
    return any(f"{prefix}{_HEAD}.weight" in run.contents for prefix in ("model.", ""))


def read(run: Run) -> Actor:
    contents = run.contents
    config = run.configure("Sample Factory", lambda config: config if "nonlinearity" in config else Config())
    model = "model." if contents.has("model.") else ""
    side = f"{model}actor_" if contents.has(f"{model}actor_") else model
    head, rnn, decoder = model + _HEAD, f"{side}core.core", stack(contents, f"{side}decoder.mlp")
    pattern = rf"{side}encoder\.encoders\.([^.]+)\.mlp_head\.0\.weight"
    keys = sorted(match[1] for name in contents.left if (match := re.fullmatch(pattern, name)))
    if len(keys) > _MAX_INPUTS:
        raise RefusalError(f"it has more than the limit of {_MAX_INPUTS} observations")
    encoders = {key: stack(contents, f"{side}encoder.encoders.{key}.mlp_head") for key in keys}
    own = {f"{name}.{part}" for layers in encoders.values() for name in layers for part in ("weight", "bias")}
    if any(name.startswith(f"{side}encoder.") and name not in own for name in contents.left):
        raise run.unsupported("its encoder is a custom one, or takes images")
    for layers, name in (
        *((e, "encoder_mlp_layers") for e in encoders.values()),
        (decoder, "decoder_mlp_layers"),
    ):
        if name in config:
            run.check_widths(layers, config[name].items(), config[name])
    is_recurrent = contents.has(f"{rnn}.")
    activation = run.activation(config["nonlinearity"]) if encoders or decoder else "identity"
    run.check_part("recurrent layer", is_recurrent, config["use_rnn"])
    run.check_part("normaliser", contents.has(f"{model}{_STATISTICS}."), config["normalize_input"])

    after = rnn if is_recurrent else [*decoder, head][0]
    branches = {}
    for key, layers in (encoders or {"obs": []}).items():
        branches[key] = branch = Actor(contents, input_width(contents, [*layers, after][0]))
        if key == "obs":
            scale = config["obs_scale"].limit(1.0)
            branch.scale(1.0, -config["obs_subtract_mean"].number(0.0))
            branch.scale(1 / scale)
        if contents.has(f"{model}{_STATISTICS}.{key}."):
            branch.running_mean_std(f"{model}{_STATISTICS}.{key}")
            contents.drop(f"{model}{_STATISTICS}.{key}.count")
        branch.mlp(layers, activation)
    actor, *others = branches.values()
    if others:
        actor = Actor(contents, 0)
        actor.join(*branches.values())
        run.inputs = [Signal(key, branch.inputs) for key, branch in branches.items()]
        run.notes.append(f"the model takes its inputs in the order {listed(branches)}")
    if is_recurrent:
        actor.recurrent(rnn)
    actor.mlp(decoder, activation)
    _head(run, actor, head, config)
    run.assume("obs_scale=1 and obs_subtract_mean=0")
    return actor


def _head(run: Run, actor: Actor, head: str, config: Config) -> None:
    contents = run.contents
    if contents.left.pop(head.replace("distribution_linear", "learned_stddev"), None):
        run.check_part(
            "fixed deviation", True, config["adaptive_stddev"], not config["adaptive_stddev"].flag()
        )
        if not config:
            hint = " (a continuous_tanh_scale other than 0 or 1 needs the configuration)"
            actor.linear(head, run.output_activation(head, None, hint))
        elif (scale := config["continuous_tanh_scale"].number(0.0)) > 0:
            actor.linear(head, "identity")
            actor.scale(1 / scale)
            actor.activate(run.settled("output_activation", "tanh", str(config["continuous_tanh_scale"])))
            actor.scale(scale)
        else:
            actor.linear(head, run.settled("output_activation", "identity", config.file))
        return
    # The same layer gives logits, or means and deviations. No setting says which.
    counts = recorded_choices(contents, (output_width(contents, head), input_width(contents, head)))
    if counts is None:
        output = run.output_activation(head, None, " (the file does not show whether its action is discrete)")
        if output not in ("identity", "argmax"):
            raise RefusalError(f'Sample Factory has no "{output}" after means whose deviations are adaptive')
        actor.linear(head, output, output == "identity" and not run.is_asking)
    elif counts:
        run.settled("output_activation", "argmax", "its optimizer's record of a discrete action")
        actor.linear(head, "identity")
        actor.choose(counts)
    else:
        output = run.settled("output_activation", "identity", "its optimizer's record of a continuous action")
        actor.linear(head, output, True)


# Thresholds for a sum of rows, relative to their lengths. Rounding stays below the first, and chance above
# the second.
_ZERO, _NOT_ZERO = 1e-4, 1e-3
# The gradients of a saturated softmax are mostly rounding errors, which are smaller than this.
_ROUNDING = 1e-5
_MAX_ROWS, _MAX_COLUMNS = 512, 256


def recorded_choices(contents: Contents, shape: tuple[int, int]) -> list[int] | None:
    """Return the sizes of the last layer's softmaxes, [] if it has none, and None if that is not clear.

    This uses the optimizer's state. Adding one number to all logits does not change a softmax, so their
    gradients sum to zero, and so do the rows of Adam's mean gradient of the weights. The gradients of a
    Gaussian's means and deviations do not.
    """
    moments = [name for name in contents.left if name.startswith("optimizer.") and name.endswith(".exp_avg")]
    matrices = [name for name in moments if contents.axes(name) == 2]
    if not matrices or contents.shape(matrices[-1], 2) != shape or shape[0] > _MAX_ROWS:
        return None
    rows = contents.take(matrices[-1], *shape)[:, :_MAX_COLUMNS].astype(np.float64)
    lengths = np.linalg.norm(rows, axis=1)
    if not lengths.all():
        return None
    shares = np.linalg.norm(rows.cumsum(0), axis=1) / lengths.sum()
    if shares[-1] < _ZERO:
        counts = np.diff(np.flatnonzero(shares < _ZERO), prepend=-1)
        # An action that is hardly ever taken blurs the border beside it.
        clear = counts.min() > 1 and not ((shares >= _ZERO) & (shares < _NOT_ZERO)).any()
        return list(map(int, counts)) if clear else None
    least = min(
        (np.linalg.norm(rows[start:].cumsum(0), axis=1) / lengths[start:].cumsum()).min()
        for start in range(len(rows))
    )
    if least < _ZERO:
        raise RefusalError(f"its action has discrete and continuous parts; {USE_FROM_TORCH}")
    return [] if least > _NOT_ZERO and shares[-1] * lengths.sum() > _ROUNDING else None
