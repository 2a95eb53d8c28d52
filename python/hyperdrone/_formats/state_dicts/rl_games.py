"""rl_games' checkpoints, as its players act on them."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ..torch_file.checks import RefusalError
from .actor import Actor, input_width, output_width, stack
from .config import Config
from .contents import Contents
from .run import GIVE_CONFIG, Run

_NETWORKS = ("actor_critic", "amp", "")
_MODELS = ("continuous_a2c", "continuous_a2c_logstd", "continuous_amp", "")
_SAC = "actor.trunk"


class _Wiring(NamedTuple):
    """The settings of a recurrent network, under their own names."""

    before_mlp: bool
    concat_input: bool
    concat_output: bool


def wrote(run: Run) -> bool:
    contents = run.contents
    is_sac = contents.has(f"{_SAC}.") and contents.has("critic_target.Q1.")
    return is_sac or contents.has("model.a2c_network.") or contents.has("a2c_network.")


def _params(config: Config) -> Config:
    params = config["params"] or config["train"]["params"]  # The second is Isaac Gym's.
    return params if params["network"] or params["config"] else Config()


def read(run: Run) -> Actor:
    contents, config = run.contents, run.configure("rl_games", _params)
    params, model = _params(config), "model." if run.contents.has("model.") else ""
    network, net, is_sac = params["network"], f"{model}a2c_network", contents.has(f"{_SAC}.")
    hidden = stack(contents, _SAC if is_sac else f"{net}.actor_mlp")
    single = [name for name in (f"{net}.mu", f"{net}.logits") if f"{name}.weight" in contents]
    numbered = (f"{net}.logits.{i}" for i in itertools.count())
    several = list(itertools.takewhile(lambda name: f"{name}.weight" in contents, numbered))
    heads = [hidden.pop()] if is_sac and hidden else single[:1] or several
    if not heads or contents.has(f"{net}.actor_cnn.") or contents.has(f"{net}.actor_mlp.linears."):
        raise run.unsupported("its actor is not a plain MLP, with or without a GRU or an LSTM")
    if widths := network["mlp"]["units"]:
        run.check_widths(hidden, widths.items(), widths)

    # Before version 1.4 the statistics lay beside the model. Where both are saved, the player takes those.
    normalizers = [n for n in ("running_mean_std", f"{model}running_mean_std") if contents.has(f"{n}.")]
    run.check_part("normaliser", bool(normalizers), params["config"]["normalize_input"])
    rnns = (f"{net}.{name}" for name in ("rnn.rnn", "a_rnn.rnn", "rnn", "a_rnn"))
    rnn = next((name for name in rnns if f"{name}.weight_ih_l0" in contents), None)
    if network["mlp"]:
        run.check_part("GRU or LSTM", rnn is not None, network["rnn"], "rnn" in network)
    wiring = _wiring(run, network["rnn"], rnn, hidden, heads[0], normalizers) if rnn else None
    first = rnn if rnn and wiring and (wiring.before_mlp or not hidden) else [*hidden, *heads][0]
    actor = Actor(contents, input_width(contents, first))

    if not config["task"] and params["seed"].value == "${...seed}":
        raise RefusalError(
            f"{config.file} is only the training part of Isaac Gym's configuration, and the clips are in the "
            "task's; pass the config.yaml of the run's folder as config= (--config)"
        )
    limit = (params["env"]["clip_observations"] or config["task"]["env"]["clipObservations"]).limit()
    actor.clip(-limit, limit)
    if normalizers:
        actor.running_mean_std(normalizers[0])
        contents.drop(*(f"{n}.{part}" for n in normalizers for part in ("running_", "count")))
    activation = run.activation(network["mlp"]["activation"]) if hidden else "identity"
    if rnn and wiring:
        _recurrent(contents, actor, net, rnn, wiring, hidden, activation)
    else:
        actor.mlp(hidden, activation)

    if is_sac:
        actor.linear(heads[0], run.settled("output_activation", "tanh", "rl_games' SAC"), True)
        if run.bounds is not None:  # The player has one pair of bounds for all actions.
            low, high = run.action_bounds(actor)
            actor.clip(low.min(), high.max())
        limit = _action_limit(config).limit()
        actor.clip(-limit, limit)
        run.assume("no clipping of observations")
    elif heads[0].endswith(".mu"):
        own = network["name"].text() in _NETWORKS and params["model"]["name"].text() in _MODELS
        setting = network["space"]["continuous"]["mu_activation"] if own else None
        actor.linear(heads[0], run.output_activation(heads[0], setting, " (rl_games calls it mu_activation)"))
        _bound(run, actor, config)
    else:
        run.settled("output_activation", "argmax", "its discrete action")
        branches = [actor.branch() for _ in heads]
        for branch, head in zip(branches, heads, strict=True):
            branch.linear(head, "argmax")
        actor.join(*branches)
        actor.is_discrete = True
        run.assume("no clipping of observations")
    contents.drop(*(f"{net}.{name}" for name in ("sigma", "c_rnn.", "c_layer_norm.")))
    contents.drop("assymetric_vf_", "central_val_stats.", "env_state.", "scaler.")
    return actor


def _wiring(
    run: Run, settings: Config, rnn: str, hidden: list[str], head: str, normalizers: list[str]
) -> _Wiring:
    """Take the configuration's, or else the only one that fits the sizes."""
    if settings:
        before, *joins = (settings[name].flag() for name in _Wiring._fields)
        return _Wiring(before, joins[0] and not before, joins[1])
    contents = run.contents
    units, taken, features = (
        contents.shape(f"{rnn}.weight_hh_l0", 2)[1],
        input_width(contents, rnn),
        input_width(contents, head),
    )
    first, last = (input_width(contents, hidden[0]), output_width(contents, hidden[-1])) if hidden else (0, 0)
    observed = [contents.shape(f"{name}.running_mean", 1)[0] for name in normalizers[:1]]

    def fits(wiring: _Wiring) -> bool:
        inputs = taken if wiring.before_mlp else first
        given = units + wiring.concat_output * inputs
        if observed not in ([], [inputs]):
            return False
        if wiring.before_mlp:
            return not wiring.concat_input and (
                (first, last) == (given, features) if hidden else given == features
            )
        return bool(hidden) and taken == last + wiring.concat_input * inputs and given == features

    options = list(filter(fits, itertools.starmap(_Wiring, itertools.product((False, True), repeat=3))))
    if len(options) != 1:
        raise RefusalError(
            f"its sizes do not show whether the RNN comes before the MLP; {GIVE_CONFIG}. {run.found()}"
        )
    return options[0]


def _recurrent(
    contents: Contents, actor: Actor, net: str, rnn: str, wiring: _Wiring, hidden: list[str], activation: str
) -> None:
    core = actor.branch() if wiring.concat_output else actor
    if wiring.concat_input:
        mlp = core.branch()
        mlp.mlp(hidden, activation)
        core.join(mlp, core.branch())
    elif not wiring.before_mlp:
        core.mlp(hidden, activation)
    core.recurrent(rnn)
    for name in (f"{net}.layer_norm", f"{net}.a_layer_norm"):
        if f"{name}.weight" in contents:
            core.layer_norm(name)
    if wiring.concat_output:
        actor.join(core, actor.branch())
    if wiring.before_mlp:
        actor.mlp(hidden, activation)


def _action_limit(config: Config) -> Config:
    """Isaac Lab's, or Isaac Gym's."""
    return _params(config)["env"]["clip_actions"] or config["task"]["env"]["clipActions"]


def _bound(run: Run, actor: Actor, config: Config) -> None:
    """The player clips to ±1 and scales that to the action space. Isaac's wrappers then clip again."""
    params = _params(config)
    lab, limit = params["env"]["clip_actions"], _action_limit(config).limit()
    if params["config"]["clip_actions"].flag(True):
        # Isaac Lab makes its limit the action space. Isaac Gym's is ±1.
        space = limit if lab else 1.0
        low, high = np.array([-space]), np.array([space])
        if run.bounds is not None:
            low, high = run.action_bounds(actor)
            if lab and ((low != -space).any() or (high != space).any()):
                raise RefusalError(f"action_bounds= contradicts {lab}, by which they are ±{space:g}")
        elif not lab and not config["task"]["env"]:
            run.notes.append(
                "the model's actions lie within ±1, which rl_games scales to the environment's action space; "
                "if that is not ±1, pass it as action_bounds= (--action-bounds)"
            )
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            raise RefusalError("rl_games would scale its actions to infinite bounds")
        actor.clip(-1.0, 1.0)
        actor.scale(high / 2 - low / 2, high / 2 + low / 2)
        limit = limit if limit < max(-low.min(), high.max()) else math.inf
    actor.clip(-limit, limit)
    run.assume("clip_actions, and no clipping of observations")
