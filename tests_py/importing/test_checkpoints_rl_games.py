"""rl_games' checkpoints, against its players."""

import copy

import numpy as np
import pytest
import torch
from frameworks import (
    ACTIONS,
    BATCH,
    OBSERVATIONS,
    assert_acts_alike,
    framework,
    observations,
    refused,
    saved,
    scramble,
    tensors,
    write,
)
from gymnasium import spaces
from policies import policy_path

import hyperdrone as hd

pytestmark = pytest.mark.filterwarnings("ignore:.*(no configuration was found|lie within ±1)")
UNIT = spaces.Box(-1, 1, (ACTIONS,))
TOLD = {"activation": "elu", "output_activation": "identity"}


@pytest.fixture(scope="module")
def players():
    with framework("rl-games@1.6.5", "rl_games") as module:
        yield module("algos_torch.players")


def settings(units=(12, 9), activation="elu", mu="None", fixed_sigma=True, config=(), **network):
    default = {"name": "default"}
    head = {"mu_activation": mu, "sigma_activation": "None", "mu_init": default, "sigma_init": default}
    mlp = {"units": list(units), "activation": activation, "initializer": default}
    space = {"continuous": head | {"fixed_sigma": fixed_sigma}}
    return {
        "model": {"name": "continuous_a2c_logstd"},
        "network": {"name": "actor_critic", "mlp": mlp, "space": space, **network},
        "config": {"normalize_input": True, "normalize_value": True, **dict(config)},
    }


def play(cls, params, actions=UNIT, inputs=OBSERVATIONS):
    """Return the player's model and its deterministic action."""
    params = copy.deepcopy(params)
    info = {"observation_space": spaces.Box(-np.inf, np.inf, (inputs,)), "action_space": actions}
    params["config"] |= {"env_name": "none", "env_info": info, "device_name": "cpu"}
    player = cls(params)
    player.has_batch_dimension, player.batch_size = True, BATCH
    player.reset()
    scramble(player.model)
    return player.model, lambda x: player.get_action(x, is_deterministic=True)


def rnn(name="gru", units=8, **options):
    return {"name": name, "units": units, "layers": 2, **options}


@pytest.mark.parametrize(
    "params",
    [
        settings(),
        settings(activation="swish", mu="tanh", separate=True, fixed_sigma=False),
        settings(units=[], config={"normalize_input": False}),
        settings(rnn=rnn()),
        settings(rnn=rnn("lstm", before_mlp=True, layer_norm=True), separate=True),
        settings(rnn=rnn("lstm", concat_input=True, concat_output=True, layer_norm=True)),
        settings(rnn=rnn(before_mlp=True, concat_output=True)),
        settings(units=[], rnn=rnn()),
    ],
)
def test_it_acts_like_the_player(players, params, tmp_path):
    network = params["network"]
    told = {
        "activation": network["mlp"]["activation"],
        "output_activation": network["space"]["continuous"]["mu_activation"],
    }
    write(tmp_path / "params/agent.yaml", {"params": params})
    (tmp_path / "nn").mkdir()
    for beside in (False, True):
        model, act = play(players.PpoPlayerContinuous, params)
        torch.save(
            {"model": model.state_dict(), "last_mean_rewards": np.float32(1)}, path := tmp_path / "nn/a.pth"
        )
        with path.open("rb") as file:
            assert_acts_alike(hd.load(path) if beside else hd.load(file, **told), act)


def test_other_layouts(players):
    model, act = play(players.PpoPlayerContinuous, settings())
    compiled = {f"_orig_mod.{name}": value for name, value in model.state_dict().items()}
    network = {name: value for name, value in model.state_dict().items() if name.startswith("a2c")}
    early = {"model": network, "running_mean_std": model.running_mean_std.state_dict()}
    early |= {"reward_mean_std": model.value_mean_std.state_dict(), "assymetric_vf_nets": model.state_dict()}
    for checkpoint in ({"model": compiled}, {0: {"model": compiled}}, early, model.state_dict()):
        assert_acts_alike(hd.load(saved(checkpoint, legacy=checkpoint is early), **TOLD), act)
    refused(saved(early), "output_activation=", "mu_activation", activation="elu")
    refused(saved({"model": network}), "no normaliser", config={"params": settings()})


def test_clips_and_bounds(players):
    def check(params, actions=UNIT, config=None, limits=(np.inf, np.inf), **options):
        model, act = play(players.PpoPlayerContinuous, params, actions)
        loaded = hd.load(saved({"model": model.state_dict()}), config=config or {"params": params}, **options)
        assert_acts_alike(loaded, lambda x: act(x.clamp(-limits[0], limits[0])).clamp(-limits[1], limits[1]))

    uneven = spaces.Box(np.float32([0, -1, 2]), np.float32([1, 4, 3]))
    check(settings(), uneven, action_bounds=(uneven.low, uneven.high))
    check(settings(config={"clip_actions": False}), uneven)
    lab = settings() | {"env": {"clip_observations": 2.0, "clip_actions": 3.0}}
    check(lab, spaces.Box(-3, 3, (ACTIONS,)), limits=(2, 3))
    check(lab | {"config": {"clip_actions": False, "normalize_input": True}}, limits=(2, 3))
    gym = {"train": {"params": settings()}, "task": {"env": {"clipObservations": 2, "clipActions": 0.5}}}
    check(settings(), config=gym, limits=(2, 0.5))
    with pytest.raises(hd.FileError, match="only the training part"):
        check(settings() | {"seed": "${...seed}"})
    with pytest.raises(hd.FileError, match="action_bounds= contradicts"):
        check(lab, action_bounds=(-1, 1))
    with pytest.warns(UserWarning, match="action_bounds="):
        check(settings())


def test_equal_sizes_hide_the_order_of_the_layers(players):
    params = settings(units=[OBSERVATIONS], rnn=rnn(units=OBSERVATIONS, before_mlp=True))
    model, act = play(players.PpoPlayerContinuous, params)
    refused(saved({"model": model.state_dict()}), "before the MLP", "config=", **TOLD)
    refused(saved({"model": model.state_dict()}), "has a GRU", config={"params": settings([OBSERVATIONS])})
    assert_acts_alike(hd.load(saved({"model": model.state_dict()}), config={"params": params}), act)


@pytest.mark.parametrize("kind", ["discrete", "multi_discrete"])
def test_discrete_actions(players, kind):
    actions = spaces.Discrete(5) if kind == "discrete" else spaces.Tuple([spaces.Discrete(n) for n in (4, 3)])
    params = settings(space={kind: {}}) | {"model": {"name": f"{kind}_a2c"}}
    model, act = play(players.PpoPlayerDiscrete, params, actions)
    assert_acts_alike(hd.load(saved({"model": model.state_dict()}), activation="elu"), act)


def test_sac(players):
    params = settings(name="soft_actor_critic", log_std_bounds=[-5, 2]) | {
        "model": {"name": "soft_actor_critic"}
    }
    uneven = spaces.Box(np.float32([-0.1, -0.6, 0]), np.float32([0.1, 0.2, 0.5]))
    model, act = play(players.SACPlayer, params)
    _, bounded = play(players.SACPlayer, params, uneven)
    parts = {
        name: getattr(model.sac_network, name).state_dict() for name in ("actor", "critic", "critic_target")
    }
    checkpoint = parts | {"running_mean_std": model.running_mean_std.state_dict()}
    assert_acts_alike(hd.load(saved(checkpoint), activation="elu"), act)
    assert_acts_alike(
        hd.load(saved(checkpoint), activation="elu", action_bounds=(uneven.low, uneven.high)), bounded
    )
    lab = {"params": params | {"env": {"clip_actions": 0.3}}}
    assert_acts_alike(hd.load(saved(checkpoint), config=lab), lambda x: act(x).clamp(-0.3, 0.3))


def test_d2rl_is_refused(players):
    params = settings()
    params["network"]["mlp"]["d2rl"] = True
    model, _ = play(players.PpoPlayerContinuous, params)
    refused(saved({"model": model.state_dict()}), "not a plain MLP", "hd.from_torch", **TOLD)


def test_a_real_checkpoint(players):
    path, params = (
        policy_path("rl_games_aerial_gym.pth"),
        settings([256, 128, 64], config={"normalize_input": False}),
    )
    model, act = play(players.PpoPlayerContinuous, params, spaces.Box(-1, 1, (4,)), 13)
    model.load_state_dict(tensors(path)["model"])
    assert_acts_alike(hd.load(path, **TOLD), act, observations(13))
