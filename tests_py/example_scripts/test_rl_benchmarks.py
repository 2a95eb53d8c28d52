"""Checks that the benchmarks of reinforcement learning are fair and judge rightly. Nothing here is timed."""

from dataclasses import replace

import pytest
import torch
from benchmarks import hopper, our_agents, rl_turns
from benchmarks.peers import with_rltools, with_sb3
from benchmarks.rl_workloads import CONTESTS
from benchmarks.scoring import Run
from support import require, tool


@pytest.fixture(autouse=True)
def torch_as_in_the_benchmark():
    threads = torch.get_num_threads()
    with_sb3.configure(1)
    yield
    torch.set_num_threads(threads)
    torch.distributions.Distribution.set_default_validate_args(True)


def short(job):
    """Return a few rounds of the job, on Pendulum."""
    settings = job.settings | (dict(rollout=256) if job.algorithm == "PPO" else dict(warmup=100))
    steps = 512 * job.envs if job.algorithm == "PPO" else 150
    return replace(job, environment="Pendulum-v1", steps=steps, settings=settings)


@pytest.mark.parametrize("job", [CONTESTS["sac-gym"].job, CONTESTS["ppo-gym"].job, *hopper.JOBS.values()])
def test_stable_baselines3_does_the_same_work(job):
    job = short(job)
    own, peer = our_agents.agent(job, 0).learn(job.steps), with_sb3.agent(job, 0).learn(job.steps)
    optimizer = peer.policy.optimizer if job.algorithm == "PPO" else peer.critic.optimizer
    updates = {int(state["step"]) for state in optimizer.state.values()}
    assert (own.steps, {own.updates}) == (peer.num_timesteps, updates)
    actor = peer.policy.mlp_extractor.policy_net if job.algorithm == "PPO" else peer.actor.latent_pi
    shapes = [value.shape for name, value in own.policy.parameters.items() if name.endswith("weights")]
    assert shapes[:-1] == [layer.weight.shape for layer in actor[::2]]


@pytest.mark.parametrize("name", ["sac", "td3", "ppo"])
def test_rltools_learns_its_job_with_blas(name, tmp_path):
    require(with_rltools.HEADERS.is_dir(), "RLtools' code (`make .tools/rltools-include`)")
    tool("g++")
    with_rltools.build(CONTESTS[name].job, tmp_path / name)
    # Its rounding follows the processor, and now and then a seed of its PPO learns late.
    runs = (with_rltools.run(tmp_path / name, CONTESTS[name].job, seed, 5) for seed in range(3))
    assert any(run.mean_return > rl_turns.LEARNED for run in runs)


def test_our_turns_are_spread_over_the_peers_run():
    turns = []
    _, runs = rl_turns.beside_sb3(short(CONTESTS["ppo-gym"].job), [3, 4, 5], 1, turns.append)
    assert (turns, len(runs)) == ([3, 4, 5], 1)


@pytest.mark.parametrize(
    ("own", "peer", "verdict"),
    [
        (Run(2, -150), Run(3, -150), "met"),
        (Run(2.1, -150), Run(3, -150), "missed"),
        (Run(1, -1200), Run(3, -150), "missed: we did not learn"),
        (Run(1, -150), Run(3, -1200), "not judged: the peer did not learn"),
    ],
)
def test_a_ratio_counts_only_if_both_learn(own, peer, verdict):
    outcome = rl_turns.Outcome("sac", 1.5, "RLtools", [own, own, Run(100, -2000)], [peer])
    assert outcome.verdict == verdict
    assert f"1.5× {verdict} " in rl_turns.table([outcome])


def test_hopper_resumes_and_judges_once_both_libraries_have_run(tmp_path, monkeypatch, capsys):
    calls = []

    def library(value):
        return lambda job, seed, checkpoints, episodes: calls.append(checkpoints) or [value + seed] * 5

    monkeypatch.setattr(with_sb3, "returns_at", library(999))
    monkeypatch.setattr(our_agents, "returns_at", library(889))
    jobs = {"sac": hopper.JOBS["sac"]}
    assert hopper.run(jobs, ["sb3"], tmp_path)
    assert "no verdict" in capsys.readouterr().out
    assert not hopper.run(jobs, ["hyperdrone", "sb3"], tmp_path)
    assert "89%   | 90% missed" in capsys.readouterr().out
    assert calls == [[42_000, 44_000, 46_000, 48_000, 50_000]] * 6

    # Results of other settings are not reused.
    monkeypatch.setattr(our_agents, "returns_at", library(899))
    assert hopper.run({"sac": replace(jobs["sac"], steps=100)}, ["hyperdrone", "sb3"], tmp_path)
    assert len(calls) == 12


@pytest.mark.parametrize("library", [our_agents, with_sb3])
def test_hoppers_checkpoints_leave_the_training_alone(library):
    job = short(hopper.JOBS["ppo"])
    job = replace(job, steps=job.steps + 100)
    _, last = library.returns_at(job, 0, [300, job.steps], 1)
    assert library.returns_at(job, 0, [job.steps], 1) == [last]
