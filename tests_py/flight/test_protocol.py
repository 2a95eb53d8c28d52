"""The simulators and the protocol that judge our policies, tried on RAPTOR, whose results are known."""

import numpy as np
import pytest
from flight_physics import CRAZYFLIE, X500, Drones
from flight_protocol import TASKS, Case, fly, in_python, observe
from flight_rotorpy import ROTORPY, RotorPy
from flight_targets import FRAMES, RAPTOR_ERRORS, slow_and_weak
from policies import RAPTOR, policy_path

import hyperdrone as hd

# By step: the position after it, and the policy's output at it.
REFERENCE_FLIGHT = {
    1: (0.20000, -0.10000, 0.10000, 0.20300, -0.11520, -0.23697, 0.02402),
    10: (0.19970, -0.09981, 0.09551, -0.26505, -0.04837, 0.10562, -0.13485),
    100: (0.02751, 0.00024, -0.04701, 0.64621, 0.63352, 0.63483, 0.63874),
    500: (0.00865, -0.00102, -0.05200, 0.61225, 0.61225, 0.61225, 0.61225),
}


@pytest.fixture
def raptor():
    return in_python(hd.load(policy_path(RAPTOR)))


def test_the_numpy_simulator_repeats_the_reference_flight():
    control, actions = in_python(hd.load(policy_path(RAPTOR), dtype="float64"))(1), np.zeros((1, 4))
    drones = Drones([CRAZYFLIE], np.c_[[0.2, -0.1, 0.1, 0, 0, 0, 1, *[0] * 6, *[CRAZYFLIE.hover] * 4]])
    flown = [None]
    for _ in range(max(REFERENCE_FLIGHT)):
        actions = control(observe(drones.state, 0, 0, actions.clip(-1, 1), np.zeros((4, 3, 1))))
        drones.step(actions)
        flown.append([*drones.state[:3, 0], *actions[0]])
    for step, expected in REFERENCE_FLIGHT.items():
        np.testing.assert_allclose(flown[step], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", FRAMES)
def test_raptor_has_the_errors_from_which_the_targets_are_set(raptor, name):
    simulator, flights = (RotorPy, 2) if name == "rotorpy" else (Drones, 20)
    scores = fly(raptor, [Case(FRAMES[name], task) for task in TASKS], flights, simulator=simulator)
    assert [score.error for score in scores] == pytest.approx([*RAPTOR_ERRORS[name].values()], rel=0.01)


def test_raptor_loses_a_late_crazyflie_and_flies_a_late_x500_worse(raptor):
    *small, large = fly(raptor, [Case(frame, "hover", late=True) for frame in (ROTORPY, CRAZYFLIE, X500)], 10)
    assert [score.survived for score in small] == [0, 0]
    assert large.survived == 1 and large.error > 2 * RAPTOR_ERRORS["x500"]["hover"]


def test_the_numpy_simulator_agrees_with_rotorpy():
    rng, frames = np.random.default_rng(0), [ROTORPY, slow_and_weak(ROTORPY)]
    start = np.concatenate([rng.normal(size=(13, 2)), rng.uniform(size=(4, 2))])
    start[6:10] /= np.linalg.norm(start[6:10], axis=0)
    ours, theirs = Drones(frames, start), RotorPy(frames, start)
    for actions in rng.uniform(-1, 1, (30, 2, 4)):
        ours.step(actions)
        theirs.step(actions, [True, True])
    np.testing.assert_allclose(ours.state, theirs.state, rtol=0, atol=1e-3)
