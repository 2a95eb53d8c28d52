"""A first look at flights: what they excite, and whether the motors turn the drone as the base says."""

from dataclasses import dataclass

import numpy as np

from ..._errors import FileError
from .fit import AXES, Problem, explained
from .log import GRAVITY, Floats, Mask

# The least standard deviation of acceleration and of the rates. In calmer flight the controller mostly reacts
# to gusts and noise, and a fit would describe the controller.
_LEAST_MOTION = np.array([0.06 * GRAVITY, 0.3, 0.3, 0.15])
_LEAST_EXPLAINED = 0.35
_LAGS = (0.015, 0.03, 0.06, 0.12, 0.24)


@dataclass(frozen=True)
class Survey:
    timing: Floats
    """Where the search may start."""
    excited: Mask
    """For each axis, whether it moved enough, and with the motors."""


def survey(problem: Problem, names: str) -> Survey:
    """Regress each axis on every pattern of motor commands, which reveals a wrong motor order or sign."""
    moved = np.column_stack([problem.measured[:, 0], problem.rates]).std(axis=0) > _LEAST_MOTION
    timings = [np.array([np.log(lag), np.log(lag), 0.01, 0.01]) for lag in _LAGS]
    looks = [(timing, *_look(problem, timing)) for timing in timings]
    timing, scores, effects = max(looks, key=lambda look: look[1][moved].sum())
    excited = moved & (scores > _LEAST_EXPLAINED)

    if moved[1:3].all() and not excited.any():
        raise FileError(
            f"cannot use {names}: the drone moves, but not as the motors' commands would move it; "
            "check that it was flying, and that those are the commands"
        )

    wrong = []
    for axis in np.flatnonzero(excited):
        pattern = np.abs(effects[axis]).argmax()
        if pattern != axis:
            wrong.append(f"the drone's {AXES[axis]} follows the motors' pattern for {AXES[pattern]}")
        elif effects[axis, axis] < 0:
            wrong.append(f"the drone's {AXES[axis]} goes against the motors")
    if wrong:
        raise FileError(
            f"cannot use {names}: the motor order or an axis sign is wrong: {', and '.join(wrong)}. "
            "The axes are x forward, y left and z up, with right-handed rates. The motors are in the order "
            "of the base's rotors and spin, which for a preset is front right (anticlockwise from above), "
            "back right, back left, front left"
        )
    return Survey(timing, excited)


def _look(problem: Problem, timing: Floats) -> tuple[Floats, Floats]:
    """Return each axis's R², and how much of its motion comes from each pattern, with the sign."""
    powers, speeding = problem.powers(timing)
    patterns = powers[:, :, 1]
    scores, effects = np.zeros(4), np.zeros((4, 4))
    for axis in range(4):
        own = [0] if axis == 0 else [1, 2, 3]
        rest = problem.other_effects(axis, patterns[:, 0], speeding) if axis else np.ones(len(patterns))
        columns = np.column_stack([patterns[:, own], rest])
        weights = np.linalg.lstsq(columns, problem.measured[:, axis], rcond=None)[0]
        scores[axis] = explained(problem.measured[:, axis], columns @ weights)
        effects[axis, own] = weights[: len(own)] * patterns[:, own].std(axis=0)
    return scores, effects
