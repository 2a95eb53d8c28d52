"""Policies trained with the default settings, flown in a simulator that the trainer has never seen."""

import dataclasses

import numpy as np
import pytest
from flight_physics import SPIN, Drones, Frame, cross_layout, turn
from flight_protocol import NOISE, fly, in_python, observe
from flight_targets import FRAMES, OWN_SURVIVAL, random_frames, targets_for_any, targets_for_own
from flight_training import SEEDS, WHOLE, assert_reached
from support import run

import hyperdrone as hd
from hyperdrone import flight

FLIGHTS = 100 if WHOLE else 40
RANDOM_FRAMES = random_frames(10)
_BY_MASS = np.argsort([frame.mass for frame in RANDOM_FRAMES]).tolist()
# A short run takes the lightest, a middle one and the heaviest.
CHOSEN = range(10) if WHOLE else [_BY_MASS[i] for i in (0, 5, 9)]
STARTS, RECOVERIES = 200, 0.98


def check(policy, targets, seed, survival=1):
    cases = [case for case, _ in targets.values()]
    assert_reached(targets, fly(in_python(policy), cases, FLIGHTS, seed=seed), survival)


@pytest.mark.parametrize("name", FRAMES)
@pytest.mark.parametrize("seed", SEEDS)
def test_any_reaches_its_targets(seed, name, trained):
    check(trained("any", seed), targets_for_any(name), seed)


@pytest.mark.parametrize("name", FRAMES)
@pytest.mark.parametrize("seed", SEEDS)
def test_any_for_px4_reaches_its_targets(seed, name, trained):
    check(trained("any", seed, px4=True), targets_for_any(name, px4=True), seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_for_px4_passes_its_start_check_with_room_to_spare(seed, peer, cli, trained):
    hd.export_rltools(trained("any", seed, px4=True), "policy.tar")
    errors = float(run(peer, "px4", "policy.tar")), cli("verify", "policy.tar", "--px4")["start_error"]
    print("start check: {:.2g} in RLtools, {:.2g} in verify".format(*errors))
    assert max(errors) < 5e-6


@pytest.mark.parametrize("index", CHOSEN)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_airframes_own_policy_flies_it_heavy_and_late(seed, index, tmp_path, trained):
    frame, file = RANDOM_FRAMES[index], tmp_path / "drone.toml"
    file.write_text(frame.toml())
    check(trained(file, seed), targets_for_own(frame), seed, OWN_SURVIVAL)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_crazyflie_takes_off_and_recovers_in_our_simulator(seed, trained):
    # The seed is not the one of the test that ended the training.
    report = flight.evaluate(trained("crazyflie", seed), "crazyflie", seed=seed + 100, flights=STARTS)
    for case in report["take-off"], report["upset"]:
        offsets = case.positions - case.targets
        # An upset happens 2 m above the ground.
        share = np.mean(settled(np.linalg.norm(offsets, axis=2)) & (offsets[..., 2] > -2).all(axis=0))
        print(f"{case.name}: {share:.1%} settled")
        assert case.flights == STARTS and share >= RECOVERIES


def settled(distances):
    """Say which flights of [steps, flights] stay within 0.25 m for their last two seconds."""
    return (distances[-200:] < 0.25).all(axis=0)


def stock_crazyflie():
    """The firmware's constants, in which the command is a force. It has none for inertia and lag."""
    preset = flight.Airframe.load("crazyflie")
    rotors = cross_layout(0.0325, 0.0325)
    return Frame(0.029, preset.inertia, rotors, SPIN, (0, 0.12, 0), 0.00699, preset.lag, dead_zone=0.107)


class LaggingSpeed(Drones):
    """The command is still a force, but what lags is the rotor's speed, as in a real motor."""

    def __init__(self, frames, state, ground):
        frames = [
            dataclasses.replace(f, thrust=(0, 0, f.thrust[1]), dead_zone=f.dead_zone**0.5) for f in frames
        ]
        super().__init__(frames, np.concatenate([state[:13], np.sqrt(state[13:])]), ground)

    def step(self, actions, flying):
        super().step(2 * np.sqrt((actions + 1) / 2) - 1, flying)


@pytest.mark.parametrize("simulator", [Drones, LaggingSpeed])
@pytest.mark.parametrize("start", ["take-off", "upset"])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_crazyflie_takes_off_and_recovers_in_another_simulator(seed, start, simulator, trained):
    frame, rng, state = stock_crazyflie(), np.random.default_rng(seed), np.zeros((17, STARTS))
    if start == "take-off":
        height, state[6] = 1, 1
    else:
        side = rng.uniform(0, 2 * np.pi, STARTS)
        height = state[2] = 2
        state[6:10], state[13:] = (
            turn(np.pi / 2 * np.array([np.cos(side), np.sin(side), 0 * side])),
            frame.hover,
        )
    drones, goal = simulator([frame] * STARTS, state, ground=True), np.c_[[0, 0, height]]

    control, actions, distances = in_python(trained("crazyflie", seed))(STARTS), np.zeros((STARTS, 4)), []
    for _ in range(600):
        noise = NOISE[:, None, None] * rng.normal(size=(4, 3, STARTS))
        actions = control(observe(drones.state, goal, 0, actions, noise).astype(np.float32)).clip(-1, 1)
        # Rotors that spin up may lift a drone a little and drop it. Any harder landing is a crash.
        drones.step(actions, drones.impact < 0.2)
        distances.append(np.linalg.norm(drones.state[:3] - goal, axis=0))
    share = settled(np.array(distances)).mean()
    print(f"{start}: {share:.1%} settled")
    assert share >= RECOVERIES
