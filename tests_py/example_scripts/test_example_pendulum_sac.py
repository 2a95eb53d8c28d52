"""Runs the SAC example as a user does, and compares its updates with Stable-Baselines3's."""

import re
import subprocess
import sys

import numpy as np
import torch
from benchmarks.peers import with_sb3
from examples import pendulum_sac as example
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from support import normal

import hyperdrone as hd


def test_it_saves_the_actor_that_it_evaluated_and_fails_on_a_poor_return(tmp_path):
    command = [sys.executable, example.__file__, "--out", tmp_path, "--steps", "300"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 1
    assert "is not above -200" in result.stderr
    printed = re.search(r"Mean return over 100 episodes: (\S+)", result.stdout)[1]
    assert printed == f"{example.evaluate(hd.load(tmp_path / 'policy.safetensors')):.1f}"


def test_the_whole_job_learns_to_swing_up():
    assert example.evaluate(example.train(example.STEPS, seed=0)) > -200


def tensors(peer):
    """Return the peer's actor, critics and targets, each as a list in the order of our parameters."""
    actor = peer.actor
    head = [torch.cat(pair) for pair in zip(actor.mu.parameters(), actor.log_std.parameters(), strict=True)]
    groups = [
        [*actor.latent_pi.parameters(), *head],
        peer.critic.parameters(),
        peer.critic_target.parameters(),
    ]
    return [[tensor.detach().numpy().copy() for tensor in group] for group in groups]


def test_the_benchmarks_peer_makes_the_same_updates(monkeypatch):
    peer = with_sb3.agent(steps=1000, seed=0)
    peer.set_logger(Logger(None, []))
    agent = example.Agent(np.random.default_rng(0))
    models = [agent.actor, agent.critics.model, agent.critics.target]
    before = tensors(peer)
    for model, values in zip(models, before, strict=True):
        model.load_state_dict(dict(zip(model.parameters, values, strict=True)))

    # The peer draws for s and then for s', and we the other way round.
    ours, theirs, forward = [], [], hd.Model.forward
    monkeypatch.setattr("torch.distributions.normal._standard_normal", lambda *_, **__: theirs.pop(0))
    monkeypatch.setattr(
        hd.Model,
        "forward",
        lambda model, x: forward(model, x, noise=ours.pop() if model is agent.actor else None),
    )
    for seed in range(5):
        ours += list(normal(2, example.BATCH, 1, seed=seed))
        theirs += map(torch.tensor, ours)
        observation, action, following, reward = np.split(normal(example.BATCH, 8, seed=seed), [3, 4, 7], 1)
        arrays = (observation, action, following, np.zeros_like(reward), reward)
        batch = ReplayBufferSamples(*map(torch.tensor, arrays))
        monkeypatch.setattr(peer.replay_buffer, "sample", lambda *_, batch=batch, **__: batch)
        peer.train(peer.gradient_steps, peer.batch_size)
        agent.update(observation, np.concatenate((observation, action), axis=1), reward[:, 0], following)

    for model, old, new in zip(models, before, tensors(peer), strict=True):
        for (name, actual), start, expected in zip(model.parameters.items(), old, new, strict=True):
            # Relative to the change, since a few steps hardly move the parameters.
            assert np.linalg.norm(actual - expected) <= 0.01 * np.linalg.norm(expected - start), name
    np.testing.assert_allclose(agent.temperature.log_alpha, peer.log_ent_coef.detach(), atol=1e-6, rtol=0)
    # Adam hides this gradient's size, and with it the target entropy.
    np.testing.assert_allclose(agent.temperature.gradient, peer.log_ent_coef.grad, rtol=1e-4)
