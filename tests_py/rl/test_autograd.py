"""Updates against PyTorch, which sees only the saved networks and what the environment did."""

import subprocess
import zipfile
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from reference import Reference, Scope, apply, tensor
from support import ROOT, run, tool
from torch.distributions import Categorical, Normal, TanhTransform

import hyperdrone as hd
from hyperdrone import nn, rl

LR, GAMMA = 0.01, 0.9


class Recorded(gym.Env):
    """Shows noise, ends in both ways, and keeps its steps."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))

    def __init__(self, action_space):
        self.action_space, self.steps = action_space, []

    def draw(self):
        self.seen = self.np_random.normal([1, -2, 0], [0.5, 2, 1]).astype(np.float32)
        return self.seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.first = True
        return self.draw(), {}

    def step(self, action):
        seen, reward, count = self.seen, self.np_random.normal(), len(self.steps) + 1
        ends = count % 7 == 0, count % 7 == 4
        self.steps.append((seen, np.array(action), reward, self.draw(), *ends, self.first))
        self.first = False
        return self.seen, reward, *ends, {}

    def columns(self):
        names = "seen", "action", "reward", "reached", "terminated", "truncated", "first"
        return SimpleNamespace(**dict(zip(names, map(tensor, zip(*self.steps, strict=True)), strict=True)))


class Network:
    def __init__(self, model):
        self.layers, self.parameters = model.layers, Reference(model).parameters

    def __call__(self, *x, state=None, reset=None):
        scope = Scope(self.parameters, {} if state is None else state, reset, None, False, x[0].ndim - 1)
        return apply(self.layers, x, scope)


def saved(agent, folder):
    """Return the agent's networks by name, and the state of its random numbers."""
    agent.save(folder / "agent.zip")
    with zipfile.ZipFile(folder / "agent.zip") as archive:
        archive.extractall(folder)
    networks = {path.stem: Network(hd.load(path)) for path in (folder / "networks").iterdir()}
    return networks, (folder / "random").read_bytes()


def assert_same(expected, actual):
    assert expected.keys() == actual.keys()
    for network in expected:
        for name, value in expected[network].parameters.items():
            assert (actual[network].parameters[name] - value).abs().max() < 2e-5, (network, name)


class Trainer:
    """An Adam for each network."""

    def __init__(self, networks, clip=np.inf, **options):
        self.parameters = {name: list(network.parameters.values()) for name, network in networks.items()}
        self.adams = {name: torch.optim.Adam(own, LR, **options) for name, own in self.parameters.items()}
        self.clip = clip

    def descend(self, loss, *names):
        for name in names:
            self.adams[name].zero_grad()
        loss.backward(inputs=[p for name in names for p in self.parameters[name]])
        for name in names:
            torch.nn.utils.clip_grad_norm_(self.parameters[name], self.clip)
            self.adams[name].step()


def standardizer(rows):
    return lambda x: ((x - rows.mean(0)) / rows.std(0, correction=0)).clamp(-10, 10)


def play(network, x, first, length, starts=None):
    """Run steps in sequences. Return the outputs and the state before each, which starts can replace."""
    state, outputs, states = {}, [], []
    for i, at in enumerate(range(0, len(x), length)):
        state = dict(starts[i]) if starts else state
        states.append(dict(state))
        outputs.append(network(x[at : at + length, None], state=state, reset=first[at : at + length, None]))
    return torch.cat(outputs)[:, 0], states


@pytest.mark.parametrize("body", [None, nn.GRU(5), nn.LSTM(5)], ids=["mlp", "gru", "lstm"])
@pytest.mark.parametrize("discrete", [False, True], ids=["box", "discrete"])
def test_ppo(tmp_path, body, discrete):
    rows, length, epochs, decay, clip, bonus = 38, 5, 6, 0.8, 0.1, 0.05
    env = Recorded(gym.spaces.Discrete(3, start=-1) if discrete else gym.spaces.Box(-np.inf, np.inf, (2,)))
    agent = rl.PPO(
        env, hidden=(8,), actor=body, rollout=rows, batch_size=rows, sequence=length, epochs=epochs, lr=LR,
        gamma=GAMMA, gae_lambda=decay, clip=clip, entropy=bonus, max_grad_norm=0.5, log_std=-1.0, target_kl=0,
    )  # fmt: skip
    networks, _ = saved(agent, tmp_path)
    agent.learn(rows, progress=False)
    actor, critic, steps = networks["actor"], networks["critic"], env.columns()
    first, scale = steps.first.numpy() > 0, standardizer(steps.seen)
    action = steps.action + 1 if discrete else steps.action

    def log_prob_and_entropy(output):
        if discrete:
            distribution = Categorical(logits=output)
        else:
            deviation = networks["log_std"].parameters["values"].exp()
            distribution = torch.distributions.Independent(Normal(output, deviation), 1)
        return distribution.log_prob(action), distribution.entropy().mean()

    with torch.no_grad():
        output, actor_starts = play(actor, steps.seen.clamp(-10, 10), first, length)  # without statistics yet
        old, _ = log_prob_and_entropy(output)
        values, states = play(critic, scale(steps.seen), first, 1)
        critic_starts, discounted, advantages = states[::length], [], torch.zeros(rows + 1)
        for reward, begins in zip(steps.reward, first, strict=True):
            discounted.append(reward + (0 if begins else GAMMA * discounted[-1]))
        spread = np.sqrt(np.var(discounted) + 1e-4 * np.mean(discounted) ** 2)
        for t in reversed(range(rows)):
            pair = scale(torch.stack([steps.seen[t], steps.reached[t]]))
            ahead = play(critic, pair, np.array([first[t], False]), 2, [states[t]])[0][1, 0]
            error = steps.reward[t] / spread + GAMMA * ahead * (1 - steps.terminated[t]) - values[t, 0]
            goes_on = not (steps.terminated[t] or steps.truncated[t])
            advantages[t] = error + GAMMA * decay * goes_on * advantages[t + 1]
        advantages = advantages[:rows].double()
        returns, advantages = values[:, 0] + advantages, (advantages - advantages.mean()) / advantages.std()

    trainer, clipped = Trainer(networks, clip=0.5, eps=1e-5), 0
    for _ in range(epochs):
        log_prob, entropy = log_prob_and_entropy(
            play(actor, scale(steps.seen), first, length, actor_starts)[0]
        )
        ratio = (log_prob - old).exp()
        surrogate = torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages).mean()
        error = (
            (play(critic, scale(steps.seen), first, length, critic_starts)[0][:, 0] - returns).square().mean()
        )
        trainer.descend(error / 2 - surrogate - bonus * entropy, *networks)
        clipped += ((ratio - 1).abs() > clip).sum()
    assert clipped > 0
    assert_same(networks, saved(agent, tmp_path)[0])


@pytest.fixture(scope="module")
def draws(tmp_path_factory):
    program = tmp_path_factory.mktemp("draws") / "draws"
    run(tool("go"), "build", "-o", program, "./rltools/rl/internal/draws", cwd=ROOT)

    def repeat(state, actions, rows, held):
        command = [program, str(actions), str(rows), str(held)]
        numbers = tensor(subprocess.run(command, input=state, capture_output=True, check=True).stdout.split())
        acting, places, training = numbers.split([actions, rows, 2 * rows * actions])
        return acting, places.long(), *training.reshape(2, rows, actions)

    return repeat


def squashed(output, noise):
    mean, log_std = output.chunk(2, -1)
    distribution = Normal(mean, log_std.exp())
    u = mean + distribution.scale * noise
    return u.tanh(), (distribution.log_prob(u) - TanhTransform().log_abs_det_jacobian(u, u.tanh())).sum(-1)


@pytest.mark.filterwarnings("ignore:the policy is still untrained")
@pytest.mark.parametrize("algorithm", [rl.SAC, rl.TD3])
def test_off_policy(tmp_path, draws, algorithm):
    batch, warmup, tau, sac = 16, 30, 0.1, algorithm is rl.SAC
    low, high = np.float32([-1, 2]), np.float32([3, 2.5])
    env = Recorded(gym.spaces.Box(low, high))
    own = {"alpha": 0.3} if sac else {"target_noise": 0.6, "target_noise_clip": 0.7, "policy_delay": 2}
    agent = algorithm(
        env,
        hidden=(8,),
        activation="tanh",
        batch_size=batch,
        warmup=warmup,
        tau=tau,
        lr=LR,
        gamma=GAMMA,
        **own,
    )
    networks, _ = saved(agent, tmp_path)
    trainer = Trainer({name: network for name, network in networks.items() if "target" not in name})
    actor, critics = networks["actor"], [networks["critic_0"], networks["critic_1"]]

    def follow(*names):
        for name in names:
            for key, value in networks[f"{name}_target"].parameters.items():
                value.data.lerp_(networks[name].parameters[key].data, tau)

    agent.learn(warmup, progress=False)
    _, state = saved(agent, tmp_path)
    for update in range(1, 5):
        agent.learn(1, progress=False)
        steps = env.columns()
        acting, rows, next_noise, noise = draws(state, 2, batch, len(steps.seen))
        actions, scale = (
            (2 * steps.action - tensor(low + high)) / tensor(high - low),
            standardizer(steps.seen),
        )
        seen, reached = scale(steps.seen[rows]), scale(steps.reached[rows])
        with torch.no_grad():
            if update > 1:
                output = actor(standardizer(steps.seen[:-1])(steps.seen[-1]))
                explored = squashed(output, acting)[0] if sac else (output + 0.1 * acting).clamp(-1, 1)
                torch.testing.assert_close(actions[-1], explored, atol=1e-5, rtol=0)
            if sac:
                alpha = networks["log_alpha"].parameters["values"].exp()
                following, log_prob = squashed(actor(reached), next_noise)
                bonus = -alpha * log_prob
            else:
                following = networks["actor_target"](reached) + (0.6 * next_noise).clamp(-0.7, 0.7)
                following, bonus = following.clamp(-1, 1), 0
            ahead = torch.minimum(*[networks[f"critic_{i}_target"](reached, following) for i in (0, 1)])[:, 0]
            goal = steps.reward[rows] + GAMMA * (1 - steps.terminated[rows]) * (ahead + bonus)
        errors = [(critic(seen, actions[rows])[:, 0] - goal).square().mean() for critic in critics]
        trainer.descend(sum(errors), "critic_0", "critic_1")
        if sac:
            proposed, log_prob = squashed(actor(seen), noise)
            least = torch.minimum(*[critic(seen, proposed) for critic in critics])[:, 0]
            trainer.descend((alpha * log_prob - least).mean(), "actor")
            excess = 2 - log_prob.detach().mean()
            trainer.descend(networks["log_alpha"].parameters["values"].sum() * excess, "log_alpha")
            follow("critic_0", "critic_1")
        elif update % 2 == 0:
            trainer.descend(-critics[0](seen, actor(seen)).mean(), "actor")
            follow("critic_0", "critic_1", "actor")
        actual, state = saved(agent, tmp_path)
        assert_same(networks, actual)
