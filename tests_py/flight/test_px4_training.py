"""Training for PX4, from Python and the command line. test_targets.py says how well the result flies."""

import dataclasses
import os

import pytest
from support import assert_all_same, assert_refused, run

import hyperdrone as hd
from hyperdrone import flight, nn

SMALL = ["--drones", 16, "--window", 8, "--iterations", 2]
# Going on this gently keeps a policy flying, and saves training another.
GO_ON = ["--px4", "--from", "any.tar", "--lr", 1e-9, *SMALL]


def test_a_trainers_policy_converts_to_a_tar_that_px4_loads(peer, cli):
    trainer = flight.Trainer("x500", px4=True, drones=16, window=8)
    trainer.step()
    assert trainer.policy.layers == nn.Sequential(nn.Dense(16, "relu"), nn.GRU(16), nn.Dense(4))
    trainer.policy.save("policy.safetensors")
    assert not cli("convert", "policy.safetensors", "policy.tar")["warnings"]
    assert float(run(peer, "px4", "policy.tar")) < 1e-5
    assert_all_same(hd.load("policy.tar").parameters, trainer.policy.parameters)


@pytest.mark.parametrize(
    ("group", "key", "general", "own"),
    [("costs", "straying", 3, 0), ("costs", "rates", 0.05, 0.07), ("tasks", "curves", 0.6, 0.35)],
)
def test_a_setting_counts_even_if_it_is_the_general_default(group, key, general, own):
    def cost(**changes):
        return flight.Trainer("x500", px4=True, drones=128, **changes).step().cost

    assert cost(**{group: {key: own}}) == cost() != cost(**{group: {key: general}})


def test_the_command_writes_the_tar(peer, cli, trained):
    hd.export_rltools(trained("any", 0, px4=True), "any.tar")
    assert cli("train", "x500", "policy.tar", *GO_ON)["file"] == "policy.tar"
    assert sorted(os.listdir()) == ["any.tar", "policy.tar"]
    assert float(run(peer, "px4", "policy.tar")) < 1e-5
    assert cli("fly", "policy.tar", "x500", "--flights", 4)["passed"]


def test_a_policy_that_px4_would_refuse_is_set_aside(cli, monkeypatch, trained):
    hd.export_rltools(trained("any", 0, px4=True), "any.tar")
    monkeypatch.setattr("hyperdrone._verify.px4._TOLERANCE", 1e-12)
    fields = cli("train", "x500", "policy.tar", *GO_ON, code=1)
    assert fields["passed"] and "PX4 would not accept it: the mean error" in fields["problem"]
    assert sorted(os.listdir()) == ["any.tar", "policy.failed.safetensors"]


def test_a_policy_that_fails_its_flight_test_gives_no_tar(cli):
    assert "flight test" in cli("train", "x500", "policy.tar", "--px4", *SMALL, code=1)["problem"]
    assert os.listdir() == ["policy.failed.safetensors"]
    cli("train", "x500", "policy.tar", "--px4", "--from", "policy.failed.safetensors", *SMALL, code=1)


def test_a_tar_needs_the_flag(cli):
    assert "--px4" in cli("train", "x500", "policy.tar", code=2)["error"]["message"]


def in_px4s_order():
    x500, order = flight.Airframe.load("x500"), (0, 2, 3, 1)
    return dataclasses.replace(
        x500, rotors=[x500.rotors[i] for i in order], spin=[x500.spin[i] for i in order]
    )


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: flight.Trainer("x500", px4="yes"), ["px4"]),
        (lambda: flight.Trainer("x500", px4=True, network=nn.MLP(4, (7,))), ["px4", "network"]),
        (lambda: flight.Trainer("x500", px4=True, policy=flight.Trainer("x500").policy), ["PX4"]),
        (lambda: flight.Trainer(in_px4s_order(), px4=True), ["front right"]),
    ],
    ids=["flag", "network", "policy", "order"],
)
def test_what_px4_cannot_run_is_refused(make, words):
    assert_refused(make, hd.ArgumentError, words)
