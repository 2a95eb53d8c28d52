"""What a trained policy must reach, and on which drones."""

import dataclasses
import math

import numpy as np
from flight_physics import CRAZYFLIE, GRAVITY, SPIN, X500, Frame
from flight_protocol import TASKS, Case
from flight_rotorpy import ROTORPY

SHARE_OF_RAPTOR, LATE_ERROR = 0.4, 0.06
OWN_SURVIVAL = 0.95
PX4_SHARE_OF_RAPTOR = {"hover": 0.5, "eight": 0.65}

FRAMES = {"rotorpy": ROTORPY, "crazyflie": CRAZYFLIE, "x500": X500}
# RAPTOR's errors in metres, on time and without noise. test_protocol.py measures them again.
RAPTOR_ERRORS = {
    "rotorpy": {"hover": 0.0169, "eight": 0.0954},
    "crazyflie": {"hover": 0.0527, "eight": 0.1151},
    "x500": {"hover": 0.0219, "eight": 0.0905},
}


def slow_and_weak(frame):
    return dataclasses.replace(frame.heavier(frame.thrust_to_weight / 1.45), lag=(0.14, 0.14))


def targets_for_any(name, px4=False):
    """Return {label: (case, the largest error allowed)} for one of FRAMES. No flight may be lost.

    With delay, PX4's smaller network only has to survive.
    """
    frame, targets, late_error = FRAMES[name], {}, math.inf if px4 else LATE_ERROR
    for task in TASKS:
        share = PX4_SHARE_OF_RAPTOR[task] if px4 else SHARE_OF_RAPTOR
        targets[f"{name}, {task}"] = Case(frame, task), share * RAPTOR_ERRORS[name][task]
        targets[f"{name}, {task}, late"] = Case(frame, task, late=True), late_error
        if name != "x500":
            targets[f"slow and weak {name}, {task}, late"] = (
                Case(slow_and_weak(frame), task, late=True),
                late_error,
            )
    return targets


def targets_for_own(frame):
    """The same, for a policy that was trained for this airframe. OWN_SURVIVAL of the flights must survive."""
    return {task: (Case(frame.heavier(1.15), task, late=True, old_fixes=True), LATE_ERROR) for task in TASKS}


def random_frames(count, seed=0):
    """Draw airframes whose masses, thrusts, lags and yaw torques each cover their whole range."""
    rng = np.random.default_rng(seed)

    def spread(low, high):
        return low * (high / low) ** ((rng.permutation(count) + rng.uniform(size=count)) / count)

    draws = zip(spread(0.03, 2.5), spread(1.5, 5), spread(0.02, 0.12), spread(0.06, 0.5), strict=True)
    return [_random_frame(rng, *draw) for draw in draws]


def _random_frame(rng, mass, thrust_to_weight, lag, torque_for_arm):
    # The arm follows the mass as it does from a Crazyflie to an X500.
    arm = 0.04 * (mass / 0.03) ** 0.42 * rng.uniform(0.7, 1.4)
    angle = np.radians(rng.uniform(35, 55))
    x, (front, back) = arm * np.cos(angle), arm * np.sin(angle) * rng.uniform(0.9, 1.1, 2)
    rotors = np.array([(x, -front), (-x, -back), (-x, back), (x, front)])
    order = rng.permutation(4)
    roll, pitch = (
        mass * (rng.uniform(0.5, 0.85) * np.array([(front + back) / 2, x]) * rng.uniform(0.9, 1.1, 2)) ** 2
    )
    idle, linear = rng.uniform(0, 0.04), 0.9 * rng.uniform() ** 2
    return Frame(
        mass=mass,
        inertia=(roll, pitch, (roll + pitch) * rng.uniform(0.8, 1)),
        rotors=tuple(map(tuple, rotors[order])),
        spin=tuple(rng.choice([-1, 1]) * np.array(SPIN)[order]),
        thrust=tuple(thrust_to_weight * mass * GRAVITY / 4 * np.array([idle, linear, 1 - idle - linear])),
        torque=torque_for_arm * arm,
        lag=(lag, min(0.25, lag * 4 ** rng.uniform())),
    )
