"""PPO on two real MPI ranks. rl_ranks.py is their side."""

import pytest
from launching import launch, mpi_environment, read
from rl_envs import assert_same_policy
from support import assert_refused

import hyperdrone as hd
from hyperdrone import rl


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    scenes = ("training", "resumed", "mismatches", "stopping", "not_finite")
    done = launch(mpi_environment(tmp_path_factory.mktemp("mpi")), folder, *scenes, script="rl_ranks.py")
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


@pytest.mark.parametrize("kind", ["go", "python"])
def test_ranks_see_their_own_episodes_and_end_with_one_policy(folder, kind):
    (policy, history, alone), (other, other_history, _) = (r[kind] for r in read(folder, "training"))
    assert_same_policy(policy, other)
    assert policy.abs_diff(alone) > 0
    assert history[-1]["return"] != other_history[-1]["return"]
    assert history[0]["eval_return"] == other_history[0]["eval_return"]
    (log,) = (folder / kind).glob("*/progress.csv")
    assert len(log.read_text().splitlines()) == 1 + len(history)


def test_ranks_resume_bit_for_bit_from_one_path(folder):
    policies = [policy for pair in read(folder, "resumed") for policy in pair]
    for policy in policies[1:]:
        assert_same_policy(policy, policies[0])
    assert_same_policy(hd.load(folder / "agent.zip"), hd.load(folder / "agent.zip.rank1"))
    assert_refused(lambda: rl.PPO.load(folder / "agent.zip"), hd.FileError, ["rank 0 of 2", "comm="])


def test_ranks_that_differ_are_all_refused(folder):
    first, second = read(folder, "mismatches")
    for words, (kind, message) in first.items():
        assert kind == second[words][0] == "ArgumentError"
        assert words in message and message.endswith(second[words][1])


def test_one_ranks_callback_stops_all(folder):
    assert read(folder, "stopping") == [100, 100]


def test_one_ranks_nan_reaches_all_and_they_go_on_together(folder):
    (error, steps, policy), (cause, other_steps, other) = read(folder, "not_finite")
    assert error == ("NotFiniteError", f"on rank 1, {cause[1]}")
    assert steps == other_steps == 200
    assert_same_policy(policy, other)
