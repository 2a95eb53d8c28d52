"""Test flights for hover.py, and what counts as hovering."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from quadrotor import RATE, Array, Quadrotors

import hyperdrone as hd

Controller = Callable[[Array], Array]  # [drones, 22] -> [drones, 4]

RADIUS, HOLD_SECONDS = 0.25, 2  # to hover is to stay this near the target for the end of the flight


@dataclass(frozen=True)
class Flights:
    observations: Array  # [time, drones, 22]
    lost: Array  # [time, drones], true from the step at which a drone was lost

    @property
    def positions(self) -> Array:
        return np.where(self.lost[..., None], np.nan, self.observations[..., :3])

    @property
    def distances(self) -> Array:
        distances: Array = np.linalg.norm(self.positions, axis=-1)
        return distances

    @property
    def hovering(self) -> Array:
        return np.asarray((self.distances[-HOLD_SECONDS * RATE :] <= RADIUS).all(axis=0))

    @property
    def remaining_error(self) -> float:
        """The mean final distance of the drones that hover, in metres."""
        return float(self.distances[-1, self.hovering].mean())


def fly(controller: Controller, envs: Quadrotors, seed: int) -> Flights:
    """Fly each drone for one whole episode."""
    observations, lost = [envs.reset(seed=seed)[0]], [np.zeros(envs.num_envs, bool)]
    for _ in range(envs.max_steps):
        observation, _, terminated, _, _ = envs.step(controller(observations[-1]))
        observations.append(observation)
        lost.append(lost[-1] | terminated)
    return Flights(np.array(observations), np.array(lost))


def in_python(policy: hd.Model, drones: int) -> Controller:
    state = policy.initial_state(drones)
    return lambda observations: policy.evaluate_step(observations, state)
