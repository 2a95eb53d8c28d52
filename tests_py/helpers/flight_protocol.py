"""The flight test by which policies are compared, for any simulator, with all flights side by side.

A pilot is a function of the number of drones. It returns a freshly reset function from observations [n, 22]
to actions [n, 4].
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from flight_physics import DT, Drones, Frame, rotation, turn

# The standard deviations of the noise on position, attitude, velocity and body rates.
NOISE = np.array([0.005, np.radians(1), 0.03, 0.05])
LOST_DISTANCE, LOST_RATE = 1.5, 35
LAP = 5.5


class Task(NamedTuple):
    steps: int
    scored: int  # how many of the last steps are scored
    roughness: float  # how rough the start is
    size: tuple  # of the figure-eight


TASKS = {"hover": Task(600, 300, 1, (0, 0, 0)), "eight": Task(1100, 550, 0.1, (0.5, 0.25, 0))}


@dataclasses.dataclass(frozen=True)
class Case:
    frame: Frame
    task: str
    late: bool = False  # 20 ms from an action to the motors, and sensor noise
    old_fixes: bool = False  # position and velocity are 20 ms old


class Score(NamedTuple):
    survived: float  # the fraction of flights
    error: float  # the survivors' RMS distance from the target, or NaN


def in_python(model):
    def pilot(n):
        state = model.initial_state(n)
        return lambda observations: model.evaluate_step(observations, state)

    return pilot


def observe(state, goal, goal_velocity, previous_actions, noise):
    """Return observations [n, 22], given noise [4, 3, n] in the order and the units of NOISE."""
    attitude = np.einsum("ijn,jkn->ikn", rotation(state[6:10]), rotation(turn(noise[1])))
    parts = [
        (state[:3] + noise[0] - goal).clip(-0.5, 0.5),
        attitude.reshape(9, -1),
        (state[3:6] + noise[2] - goal_velocity).clip(-1, 1),
        state[10:13] + noise[3],
        previous_actions.T,
    ]
    return np.concatenate(parts).T


def _start(case, flights, rng):
    roughness = TASKS[case.task].roughness
    position, velocity, rates = roughness * rng.uniform(-1, 1, (3, flights, 3)).transpose(0, 2, 1)
    axis = rng.normal(size=(flights, 3)).T
    attitude = turn(axis / np.linalg.norm(axis, axis=0) * roughness * rng.uniform(0, np.pi / 4, flights))
    return np.concatenate([position / 2, velocity, attitude, rates, np.full((4, flights), case.frame.hover)])


def fly(pilot, cases, flights, *, simulator=Drones, seed=0):
    """Return a Score for each case. A case meets the same starts and noise whichever others fly with it."""

    def each(values):
        return np.repeat(np.array(list(values)), flights, axis=0).T

    steps, scored, _, size = map(each, zip(*(TASKS[case.task] for case in cases), strict=True))
    late, old_fixes = each(case.late for case in cases), each(case.old_fixes for case in cases)
    starts = []
    for case in cases:
        rng = np.random.default_rng(seed)
        starts.append(_start(case, flights, rng))
    drones = simulator([case.frame for case in cases for _ in range(flights)], np.hstack(starts))

    n, pace = len(steps), 2 * np.pi / LAP * np.array([[1], [2], [0]])
    control, actions = pilot(n), np.zeros((n, 4))
    sent, states = [2 * drones.state[13:].T - 1] * 2, [drones.state] * 3
    alive, squares = np.ones(n, bool), np.zeros(n)
    for k in range(steps.max()):
        flying = alive & (k < steps)
        if not flying.any():
            break
        seen = np.concatenate([np.where(old_fixes, states[0][:6], states[2][:6]), states[2][6:]])
        noise = NOISE[:, None, None] * rng.normal(size=(4, flights, 3)).transpose(0, 2, 1)
        goal, goal_velocity = size * np.sin(pace * k * DT), size * pace * np.cos(pace * k * DT)
        observations = observe(seen, goal, goal_velocity, actions, late * np.tile(noise, len(cases)))
        actions = np.clip(control(np.ascontiguousarray(observations, np.float32)), -1, 1).astype(float)
        drones.step(np.where(late[:, None], sent[0], actions), flying)
        sent, states = [sent[1], actions], [*states[1:], drones.state]

        distance = np.linalg.norm(drones.state[:3] - size * np.sin(pace * (k + 1) * DT), axis=0)
        held = (distance < LOST_DISTANCE) & (np.linalg.norm(drones.state[10:13], axis=0) < LOST_RATE)
        alive &= held | ~flying
        squares += np.where(flying & (k >= steps - scored), distance**2 / scored, 0)

    return [
        Score(float(kept.mean()), float(np.sqrt(errors[kept].mean())) if kept.any() else np.nan)
        for kept, errors in zip(alive.reshape(-1, flights), squares.reshape(-1, flights), strict=True)
    ]
