"""Sample Factory's checkpoints, against the steps of its `enjoy` script."""

import json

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
)
from gymnasium import spaces
from policies import policy_path

import hyperdrone as hd

pytestmark = pytest.mark.filterwarnings("ignore:.*no configuration was found")
CONTINUOUS = spaces.Box(-1, 1, (ACTIONS,))


@pytest.fixture(scope="module")
def module():
    with framework("sample-factory@2.1.1", "sample_factory") as module:
        yield module


class Agent:
    def __init__(self, module, actions=CONTINUOUS, sizes=(("obs", OBSERVATIONS),), **settings):
        self.module, self.sizes, self.config = module, dict(sizes), module("cfg.arguments").default_cfg()
        vars(self.config).update({"encoder_mlp_layers": [12, 9], "rnn_size": 8, **settings})
        space = spaces.Dict({key: spaces.Box(-1, 1, (size,)) for key, size in sizes})
        self.model = module("model.actor_critic").create_actor_critic(self.config, space, actions).eval()
        self.state = torch.zeros(BATCH, module("model.model_utils").get_rnn_size(self.config))
        self.optimizer = torch.optim.Adam(self.model.parameters())
        scramble(self.model)

    def run(self, x):
        parts = dict(zip(self.sizes, x.split(list(self.sizes.values()), 1), strict=True))
        return self.model(
            self.module("algo.utils.rl_utils").prepare_and_normalize_obs(self.model, parts), self.state
        )

    def act(self, x):
        self.state = self.run(x)["new_rnn_states"]
        argmax, whole = (
            self.module("algo.utils.action_distributions").argmax_actions,
            self.model.action_distribution(),
        )
        # Its argmax of a tuple is for a batch of one.
        return torch.stack([argmax(part) for part in getattr(whole, "distributions", [whole])], -1)

    def learn(self):
        torch.manual_seed(0)
        for x in observations(sum(self.sizes.values())):
            self.optimizer.zero_grad()
            actions = self.run(torch.tensor(x))["actions"].detach().reshape(BATCH, -1)
            (self.model.action_distribution().log_prob(actions) * torch.randn(BATCH)).mean().backward()
            self.optimizer.step()
        return self

    def checkpoint(self):
        return {"train_step": 1, "model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def save(self, folder):
        (folder / "config.json").write_text(json.dumps(vars(self.config)))
        (folder / "checkpoint_p0").mkdir()
        torch.save(self.checkpoint(), path := folder / "checkpoint_p0/best.pth")
        return path


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"use_rnn": False, "normalize_input": False, "nonlinearity": "tanh", "obs_scale": 4.0},
        {
            "rnn_type": "lstm",
            "rnn_num_layers": 2,
            "decoder_mlp_layers": [6],
            "obs_subtract_mean": 0.5,
            "obs_scale": 3,
        },
        {"actor_critic_share_weights": False, "decoder_mlp_layers": [6], "nonlinearity": "relu"},
        {"adaptive_stddev": False},
        {"adaptive_stddev": False, "continuous_tanh_scale": 0.8},
        {"encoder_mlp_layers": []},
        {"actions": spaces.Discrete(6), "use_rnn": False},
        {"actions": spaces.Tuple([spaces.Discrete(n) for n in (3, 2, 5)]), "use_rnn": False},
    ],
)
def test_it_acts_like_enjoy(module, settings, tmp_path):
    agent = Agent(module, **settings).learn()
    assert_acts_alike(hd.load(agent.save(tmp_path)), agent.act)


def test_several_observations(module, tmp_path):
    agent = Agent(module, sizes=[("obs", 3), ("goal", 4)], normalize_input_keys=["goal"], obs_scale=2).learn()
    with pytest.warns(UserWarning, match="order goal, obs"):
        model = hd.load(agent.save(tmp_path))
    assert_acts_alike(lambda x: model((x[..., 3:], x[..., :3])), agent.act)


def test_the_configuration_of_another_run(module):
    agent = Agent(module, adaptive_stddev=False)
    for name in ("use_rnn", "normalize_input", "adaptive_stddev"):
        config = vars(agent.config) | {name: not getattr(agent.config, name)}
        refused(saved(agent.checkpoint()), name, "another run", config=config)


def test_what_the_file_does_not_show_is_asked_for(module):
    for actions, answer in ((CONTINUOUS, "identity"), (spaces.Discrete(5), "argmax")):
        agent = Agent(module, actions, use_rnn=False)
        refused(saved(agent.checkpoint()), "output_activation=", "is discrete", activation="elu")
        model = hd.load(saved(agent.checkpoint()), activation="elu", output_activation=answer)
        assert_acts_alike(model, agent.act)
    refused(saved(agent.learn().checkpoint()), "contradicts", activation="elu", output_activation="identity")
    refused(
        saved(Agent(module, adaptive_stddev=False).checkpoint()), "continuous_tanh_scale", activation="elu"
    )
    mixed = Agent(module, spaces.Tuple([CONTINUOUS, spaces.Discrete(4)])).learn()
    refused(saved(mixed.checkpoint()), "discrete and continuous", activation="elu")


def test_a_real_checkpoint(module):
    path = policy_path("sample_factory_aerial_gym.pth")
    agent = Agent(module, sizes=[("obs", 81)], encoder_mlp_layers=[512, 256, 64], rnn_size=64)
    agent.model.load_state_dict(tensors(path)["model"])
    with pytest.warns(UserWarning, match="obs_scale=1"):
        model = hd.load(path, activation="elu")
    assert_acts_alike(model, agent.act, observations(81))
    assert not any(np.shape(value)[:1] == (1,) for value in model.state_dict().values())  # no critic
