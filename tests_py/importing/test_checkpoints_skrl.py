"""Checkpoints that skrl's agents save, against the actions with which it evaluates them."""

import copy
from types import SimpleNamespace

import pytest
import torch
from frameworks import (
    ACTIONS,
    BATCH,
    OBSERVATIONS,
    assert_acts_alike,
    framework,
    refused,
    scramble,
    write,
)
from gymnasium import spaces

import hyperdrone as hd

pytestmark = pytest.mark.filterwarnings("ignore:.*no configuration was found")
BOUNDED = spaces.Box(-0.5, 0.3, (ACTIONS,))


def part(name="net", source="OBSERVATIONS", layers=(12, 9), activations="elu"):
    return {"name": name, "input": source, "layers": list(layers), "activations": activations}


def settings(separate=False, scaler="state", options=None, network=None, **policy):
    network = network or [part()]
    agent = {"class": "PPO", "rollouts": 2, "experiment": {"write_interval": 0, "checkpoint_interval": 0}}
    for name, kwargs in ((scaler, options), ("value", None)) if scaler else ():
        agent |= {f"{name}_preprocessor": "RunningStandardScaler", f"{name}_preprocessor_kwargs": kwargs}
    return {
        "seed": 0,
        "models": {
            "separate": separate,
            "policy": {"class": "GaussianMixin", "network": network, "output": "ACTIONS", **policy},
            "value": {
                "class": "DeterministicMixin",
                "network": [part()] if separate else network,
                "output": "ONE",
            },
        },
        "memory": {"class": "RandomMemory", "memory_size": -1},
        "agent": agent,
        "trainer": {"class": "SequentialTrainer", "timesteps": 1, "close_environment_at_exit": False},
    }


def train(version, config, folder, actions=BOUNDED, separately=False):
    """Save a checkpoint, and return its path and the deterministic action."""
    space = spaces.Box(-1, 1, (OBSERVATIONS,))
    env = SimpleNamespace(
        observation_space=space,
        state_space=None,
        action_space=actions,
        device="cpu",
        num_envs=BATCH,
        num_agents=1,
    )
    config = copy.deepcopy(config)
    config["agent"]["experiment"]["store_separately"] = separately
    (folder / "checkpoints").mkdir()
    with framework(f"skrl@{version}", "skrl") as module:
        agent = module("utils.runner.torch").Runner(env, config).agent
    scramble(*(m for m in agent.checkpoint_modules.values() if isinstance(m, torch.nn.Module)))
    agent.experiment_dir = folder
    agent.write_checkpoint(timestep=1, timesteps=1)

    def act(x):
        if "q_network" in config["models"]:  # Without a schedule of exploration, it is greedy.
            return agent.act(*((x,) if version < "2" else (x, None)), timestep=1, timesteps=1)[0]
        if config["models"]["policy"]["class"] == "DeterministicMixin":  # which PPO cannot sample
            return agent.policy.act({"observations": agent._observation_preprocessor(x)})[0]
        arguments = (x,) if version < "2" else (x, None)
        action, *_, outputs = agent.act(*arguments, timestep=1, timesteps=1)
        return (
            outputs["net_output"].argmax(1)
            if "net_output" in outputs
            else outputs.get("mean_actions", action)
        )

    return folder / "checkpoints" / ("policy_1.pt" if separately else "agent_1.pt"), act


@pytest.mark.parametrize("version", ["1.4.3", "2.1.1"])
@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize("separately", [False, True])
def test_it_acts_like_the_agent(version, separate, separately, tmp_path):
    config = settings(separate, clip_actions=True)
    path, act = train(version, config, tmp_path, separately=separately)
    refused(path, "skrl", "output_activation=", "(12 -> 9)", activation="elu")
    assert_acts_alike(hd.load(path, activation="elu", output_activation="identity"), act)
    write(tmp_path / "params/agent.yaml", config)
    assert_acts_alike(hd.load(path), act)
    refused(path, "contradicts", activation="tanh")


@pytest.mark.parametrize(
    ("version", "config"),
    [
        ("1.4.3", settings(scaler=None, network=[part(source="STATES")], output="2.5 * tanh(ACTIONS)")),
        ("2.1.1", settings(scaler="observation", options={"epsilon": 0.01, "clip_threshold": 2.0})),
        ("2.1.1", settings(True, network=[part(activations=["relu", ""]), part("b", "net", [5], "selu")])),
        ("2.1.1", settings(True, network=[part(layers=[4, 3], activations=["elu", "tanh"])], output="net")),
        ("2.1.1", settings(network=[part(layers=[32])], **{"class": "CategoricalMixin"})),
    ],
)
def test_models_that_the_configuration_describes(version, config, tmp_path):
    discrete = config["models"]["policy"]["class"] == "CategoricalMixin"
    path, act = train(version, config, tmp_path, spaces.Discrete(5) if discrete else BOUNDED)
    assert_acts_alike(hd.load(path, config=write(tmp_path / "mine.yaml", config)), act)


@pytest.mark.parametrize(
    "clip", [{"clip_mean_actions": True}, {"class": "DeterministicMixin", "clip_actions": True}]
)
def test_clipping_needs_the_bounds(clip, tmp_path):
    config = settings(True, **clip)
    path, act = train("2.1.1", config, tmp_path)
    refused(path, "action_bounds=", config=config)
    assert_acts_alike(hd.load(path, config=config, action_bounds=(-0.5, 0.3)), act)


@pytest.mark.parametrize("version", ["1.4.3", "2.1.1"])
def test_dqn(version, tmp_path):
    config = settings(True)
    network = {"class": "DeterministicMixin", "network": [part(layers=[32])], "output": "ACTIONS"}
    config["models"] = {"separate": True, "q_network": network, "target_q_network": dict(network)}
    agent = {k: v for k, v in config["agent"].items() if not k.startswith(("value", "rollouts"))}
    greedy = (
        {"exploration": {"initial_epsilon": 0, "final_epsilon": 0, "timesteps": 0}} if version < "2" else {}
    )
    config["agent"], config["memory"]["memory_size"] = agent | {"class": "DQN"} | greedy, 4
    path, act = train(version, config, tmp_path, spaces.Discrete(5))
    assert_acts_alike(hd.load(path, activation="elu"), act)
    assert_acts_alike(hd.load(path, config=config), act)
    refused(path, "contradicts", activation="elu", output_activation="identity")


def test_a_configuration_from_before_version_1_3(tmp_path):
    config = settings(True, network=[part(activations=["elu", "relu"])], output="2 * tanh(ACTIONS)")
    path, act = train("1.4.3", config, tmp_path)
    policy = {"input_shape": "Shape.STATES", "hiddens": [12, 9], "hidden_activation": ["elu", "relu"]}
    refused(path, "output_activation", "missing", config=config | {"models": {"policy": policy}})
    config["models"]["policy"] = policy | {"output_activation": "tanh", "output_scale": 2.0}
    assert_acts_alike(hd.load(path, config=config), act)


def test_other_models_are_refused(tmp_path):
    path, _ = train("2.1.1", settings(), tmp_path)
    refused(path, "input", "hd.from_torch", config=settings(network=[part(source="OBSERVATIONS[:, 1:]")]))
    refused(path, "output", "hd.from_torch", config=settings(output="ACTIONS + 1"))
    refused(path, "leaves it out", config=settings(network=[part(activations="silu")]))
    refused(path, "has a scaler", config=settings(scaler=None))
