"""Many quadrotors in one vectorised Gymnasium environment, whose task is to hover at the origin.

The equations, the Crazyflie's figures and the observations are those of RLtools' L2F simulator, so its
RAPTOR policy flies here too. Units are SI. World z points up, and the body's axes forward, left and up.
There is no drag, ground or sensor noise.
"""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

RATE = 100  # steps per second
GRAVITY = 9.81
OBSERVATIONS, ACTIONS = 22, 4
MAX_DISTANCE = 1.5  # a drone further away is lost
MAX_SPIN = 35.0  # and so is one that turns faster than a gyroscope can measure

# The state is [17, drones], so that each operation runs along contiguous memory. The attitude is a unit
# quaternion (w, x, y, z) from body to world, the spin is in the body's frame, and rotor speeds lie in [0, 1].
POSITION, ATTITUDE, VELOCITY = slice(0, 3), slice(3, 7), slice(7, 10)
SPIN, ROTORS = slice(10, 13), slice(13, 17)


@dataclass(frozen=True)
class Airframe:
    """An X of four rotors, in the order front right, back right, back left, front left."""

    mass: float
    arm: float  # from the centre to a rotor, along x and along y
    inertia: tuple[float, float, float]
    thrust: tuple[float, float, float]  # a rotor of speed r pushes with c₀ + c₁r + c₂r²
    yaw_torque: float  # for each newton of thrust
    rise_time: float  # a rotor follows its setpoint with a first-order lag
    fall_time: float

    @property
    def hover_speed(self) -> float:
        """The rotor speed that carries the weight."""
        c0, c1, c2 = self.thrust
        return (math.sqrt(c1**2 - 4 * c2 * (c0 - self.mass * GRAVITY / 4)) - c1) / (2 * c2)


CRAZYFLIE = Airframe(
    mass=0.0306,
    arm=0.028,
    inertia=(9.416556729e-6, 9.644051702e-6, 1.745951732e-5),
    thrust=(0.00352526, 0.01437313, 0.09223048),
    yaw_torque=4.665e-3,
    rise_time=0.0554545,
    fall_time=0.2493939,
)


@dataclass(frozen=True)
class Starts:
    """A flight starts uniformly within ± these bounds, with its rotors at hover speed."""

    position: float = 0.3  # on each axis, like velocity and spin
    degrees: float = 30.0  # about a random axis
    velocity: float = 0.5
    spin: float = 0.5


BASE_CASE = Starts()


def rotation(attitude: Array) -> Array:
    """Return the rotation matrices of quaternions, row by row: [4, drones] -> [9, drones]."""
    w, x, y, z = attitude
    matrices: Array = 2 * np.array([
        0.5 - y * y - z * z, x * y - w * z, x * z + w * y,
        x * y + w * z, 0.5 - x * x - z * z, y * z - w * x,
        x * z - w * y, y * z + w * x, 0.5 - x * x - y * y,
    ])  # fmt: skip
    return matrices


def derivative(frame: Airframe, state: Array, setpoint: Array) -> Array:
    """Return the state's rate of change: a rigid body under gravity and four thrusts along its z axis."""
    (w, x, y, z), (p, q, r), rotors = state[ATTITUDE], state[SPIN], state[ROTORS]
    (c0, c1, c2), (jx, jy, jz) = frame.thrust, frame.inertia
    f0, f1, f2, f3 = c0 + rotors * (c1 + c2 * rotors)
    lift = (f0 + f1 + f2 + f3) * (2 / frame.mass)
    lag = setpoint - rotors

    rate = np.empty_like(state)
    rate[POSITION] = state[VELOCITY]
    rate[ATTITUDE] = (
        -x * p - y * q - z * r,
        w * p + y * r - z * q,
        w * q + z * p - x * r,
        w * r + x * q - y * p,
    )
    rate[ATTITUDE] *= 0.5
    rate[VELOCITY] = (lift * (x * z + w * y), lift * (y * z - w * x), lift * (0.5 - x * x - y * y) - GRAVITY)
    rate[SPIN] = (
        (frame.arm * (f2 + f3 - f0 - f1) + (jy - jz) * q * r) / jx,
        (frame.arm * (f1 + f2 - f0 - f3) + (jz - jx) * r * p) / jy,
        (frame.yaw_torque * (f1 + f3 - f0 - f2) + (jx - jy) * p * q) / jz,
    )
    rate[ROTORS] = lag.clip(min=0) / frame.rise_time + lag.clip(max=0) / frame.fall_time
    return rate


def advance(frame: Airframe, state: Array, setpoint: Array) -> Array:
    """Return the state after one classical Runge-Kutta step."""
    dt = 1 / RATE
    k1 = derivative(frame, state, setpoint)
    k2 = derivative(frame, state + dt / 2 * k1, setpoint)
    k3 = derivative(frame, state + dt / 2 * k2, setpoint)
    k4 = derivative(frame, state + dt * k3, setpoint)
    after: Array = state + dt / 6 * (k1 + 2 * (k2 + k3) + k4)
    after[ATTITUDE] /= length(after[ATTITUDE])
    after[ROTORS] = after[ROTORS].clip(0, 1)
    return after


def length(vectors: Array) -> Array:
    lengths: Array = np.sqrt((vectors * vectors).sum(axis=0))
    return lengths


class Quadrotors(gym.vector.VectorEnv[Array, Array, Array]):
    """`num_envs` drones, each with a reward of up to 1 for resting at the origin and facing along x.

    An observation is [position 3 | rotation matrix 9 | velocity 3 | spin 3 | previous action 4], and the
    previous action starts at 0. An action is clamped to ±1, which stands for rotor speeds from 0 to 1.
    A flight terminates when the drone is lost, and is truncated after `seconds`. As is Gymnasium's default,
    the next step then ignores that drone's action and starts it afresh.
    """

    metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int,
        *,
        frame: Airframe = CRAZYFLIE,
        starts: Starts = BASE_CASE,
        seconds: float = 10.0,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.num_envs, self.frame, self.starts = num_envs, frame, starts
        self.max_steps = round(seconds * RATE)
        self.state = np.zeros((17, num_envs), dtype)
        self._action = np.zeros((ACTIONS, num_envs), dtype)
        self._steps = np.zeros(num_envs, int)
        self._ended = np.zeros(num_envs, bool)

        self.single_observation_space = gym.spaces.Box(
            -np.inf, np.inf, (OBSERVATIONS,), self.state.dtype.type
        )
        self.single_action_space = gym.spaces.Box(-1, 1, (ACTIONS,), self.state.dtype.type)
        self.observation_space = gym.vector.utils.batch_space(self.single_observation_space, num_envs)
        self.action_space = gym.vector.utils.batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._start(np.arange(self.num_envs))
        return self.observe(), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        if np.shape(actions) != self.action_space.shape:
            raise ValueError(f"expected actions of shape {self.action_space.shape}, got {np.shape(actions)}")
        action = np.ascontiguousarray(np.transpose(actions), self.state.dtype).clip(-1, 1)
        self.state = advance(self.frame, self.state, (action + 1) / 2)
        distance, speed, spin = (length(self.state[part]) for part in (POSITION, VELOCITY, SPIN))
        turn = length(self.state[ATTITUDE][1:])  # the sine of half the angle from level and facing along x
        # Rotors speed up faster than they slow down, so a policy gains lift by chattering unless that costs.
        chatter = length(action - self._action) ** 2
        reward = 1 / (1 + 6 * distance + 0.2 * speed + 0.05 * spin + turn + 0.5 * chatter)
        self._action = action
        self._steps += 1

        lost = ~((distance <= MAX_DISTANCE) & (spin <= MAX_SPIN))  # NaN is lost too
        if self._ended.any():
            reward[self._ended], lost[self._ended] = 0, False
            self._start(np.flatnonzero(self._ended))
        timed_out = self._steps >= self.max_steps
        self._ended = lost | timed_out
        return self.observe(), reward, lost, timed_out, {}

    def observe(self) -> Array:
        """Return the observations of `state`, as [drones, 22]."""
        state = self.state
        parts = state[POSITION], rotation(state[ATTITUDE]), state[VELOCITY], state[SPIN], self._action
        return np.ascontiguousarray(np.concatenate(parts).T)

    def _start(self, drones: Array) -> None:
        rng, starts, count = self.np_random, self.starts, len(drones)
        for part, bound in (POSITION, starts.position), (VELOCITY, starts.velocity), (SPIN, starts.spin):
            self.state[part, drones] = rng.uniform(-bound, bound, (3, count))
        axis = rng.standard_normal((3, count))
        half_angle = rng.uniform(0, math.radians(starts.degrees) / 2, count)
        self.state[ATTITUDE, drones] = np.cos(half_angle), *(np.sin(half_angle) * axis / length(axis))
        self.state[ROTORS, drones] = self.frame.hover_speed
        self._action[:, drones], self._steps[drones], self._ended[drones] = 0, 0, False
