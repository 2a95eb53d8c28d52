"""Trains a policy for any quadrotor in JAX, by gradients through a simulator, with one jitted call a window.

Its simulator does less than hyperdrone's: it has no ground, late fixes, bias, gusts or gyroscopic term.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

LIBRARY = "JAX"
WINDOWS, DRONES, STEPS, UNITS = 3200, 64, 64, 32

_DT, _GRAVITY = 0.01, 9.81
_DELAYS = 4  # of 0 to 3 steps
_FLIGHT_STEPS = 500  # on average
_LEARNING_RATE, _BETAS = 4e-3, (0.8, 0.98)
_KEPT_GRADIENT = 0.99  # by the state at each step, which keeps a window's gradient from exploding
# Each rotor's part in roll, pitch and yaw.
_MIXER = np.array([[-1, -1, -1], [-1, 1, 1], [1, 1, -1], [1, -1, 1]], np.float32)
# The scale and the noise of position, attitude, velocity, body rates and the previous action.
_SCALE, _NOISE = np.repeat([[3, 2, 1, 0.3, 1], [0.004, 0.012, 0.03, 0.05, 0]], [3, 9, 3, 3, 4], axis=1)
_LEVEL = np.pad(np.eye(3).ravel(), (3, 10))


class _Affine(NamedTuple):
    weights: Array
    biases: Array

    def __call__(self, x: Array) -> Array:
        return x @ self.weights + self.biases


class _Policy(NamedTuple):
    first: _Affine
    from_input: _Affine
    from_memory: _Affine
    last: _Affine


class _World(NamedTuple):
    """What stays the same through a flight. Every array has a row for each drone."""

    lift: Array  # each rotor's full thrust, over a quarter of the weight
    authority: Array  # rad/s² about each axis from one rotor at full thrust
    rising: Array  # the share of the way to its command that a rotor covers in a step
    falling: Array
    linear: Array  # the linear share of the thrust curve
    delay: Array  # one-hot
    wind: Array
    drag: Array
    amplitude: Array  # of the target's path
    frequency: Array


class _State(NamedTuple):
    position: Array
    velocity: Array
    attitude: Array
    rates: Array
    rotors: Array
    sent: Array  # the latest actions, newest first
    action: Array
    memory: Array
    phase: Array


class _Training(NamedTuple):
    policy: _Policy
    mean: _Policy  # Adam's moments
    variance: _Policy
    world: _World
    state: _State


class Trainer:
    def __init__(self, seed: int) -> None:
        """Compiles as well, so that `step` never does."""
        rng = np.random.default_rng(seed)

        def affine(inputs: int, outputs: int, gain: float = 1, bias: float = 0) -> _Affine:
            weights = rng.normal(0, gain / math.sqrt(inputs), (inputs, outputs))
            return _Affine(jnp.array(weights, jnp.float32), jnp.full(outputs, bias, jnp.float32))

        gates = 3 * UNITS
        policy = _Policy(
            affine(22, UNITS), affine(UNITS, gates), affine(UNITS, gates, 0.5), affine(UNITS, 4, 0.01, 0.5)
        )
        mean, variance = (jax.tree.map(jnp.zeros_like, policy) for _ in range(2))
        self._key, self._windows = jax.random.key(seed), 0
        self._training = _Training(policy, mean, variance, *_draw(self._key))
        self._update = jax.jit(_update, donate_argnums=0).lower(self._training, self._key, 1).compile()

    def step(self) -> float:
        """Train on one window, and return the mean distance from the target at its end."""
        self._windows += 1
        self._training, error = self._update(self._training, self._key, self._windows)
        return float(error)  # which waits for the call


def _draw(key: Array) -> tuple[_World, _State]:
    keys = list(jax.random.split(key, 24))

    def even(low: float, high: float, columns: int = 1) -> Array:
        return jax.random.uniform(keys.pop(), (DRONES, columns), jnp.float32, low, high)

    def by_ratio(low: float, high: float, columns: int = 1) -> Array:
        return jnp.exp(even(math.log(low), math.log(high), columns))

    lift, lag = by_ratio(1.35, 5), by_ratio(0.02, 0.15)
    world = _World(
        lift=lift * even(0.95, 1.05, 4),
        authority=jnp.hstack([by_ratio(50, 700) * even(0.9, 1.1, 2), by_ratio(8, 260)]),
        rising=-jnp.expm1(-_DT / lag),
        falling=-jnp.expm1(-_DT / jnp.minimum(lag * by_ratio(0.7, 4.5), 0.3)),
        linear=even(0, 1) ** 2,
        delay=jax.nn.one_hot(jnp.floor(even(0, _DELAYS)[:, 0]).astype(int), _DELAYS),
        wind=even(-0.5, 0.5, 3),
        drag=even(0, 0.5),
        amplitude=jnp.where(even(0, 1) < 0.5, even(-1, 1, 3) * jnp.array([1, 1, 0.3]), 0),
        frequency=by_ratio(0.5, 2.2, 3),
    )
    hover, half_angle, phase = jax.lax.rsqrt(lift), even(-0.6, 0.6), even(-math.pi, math.pi, 3)
    axis = _unit(jax.random.normal(keys.pop(), (DRONES, 3)))
    return world, _State(
        position=world.amplitude * jnp.sin(phase) + even(-0.6, 0.6, 3),
        velocity=even(-1, 1, 3),
        attitude=jnp.hstack([jnp.cos(half_angle), jnp.sin(half_angle) * axis]),
        rates=even(-1, 1, 3),
        rotors=hover * even(0.9, 1.1, 4),
        sent=jnp.broadcast_to(2 * hover[:, None] - 1, (DRONES, _DELAYS, 4)),
        action=jnp.zeros((DRONES, 4)),
        memory=jnp.zeros((DRONES, UNITS)),
        phase=phase,
    )


def _unit(x: Array) -> Array:
    return x / jnp.sqrt(_squared(x))[:, None]


def _squared(x: Array) -> Array:
    return jnp.sum(x * x, axis=1)


def _soft_length(x: Array, corner: float) -> Array:
    return jnp.sqrt(_squared(x) + corner * corner) - corner


def _matrix(attitude: Array) -> Array:
    w, x, y, z = attitude.T
    rows = [
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    ]
    return jnp.stack([entry for row in rows for entry in row], axis=1)


def _act(policy: _Policy, observation: Array, memory: Array) -> tuple[Array, Array]:
    features = jax.nn.relu(policy.first((observation - _LEVEL) * _SCALE))
    a_r, a_z, a_n = jnp.split(policy.from_input(features), 3, axis=1)
    c_r, c_z, c_n = jnp.split(policy.from_memory(memory), 3, axis=1)
    keep, candidate = jax.nn.sigmoid(a_z + c_z), jnp.tanh(a_n + jax.nn.sigmoid(a_r + c_r) * c_n)
    memory = (1 - keep) * candidate + keep * memory
    return jnp.tanh(policy.last(memory)), memory


def _move(world: _World, old: _State, up: Array, action: Array, memory: Array) -> _State:
    sent = jnp.concatenate([action[:, None], old.sent[:, :-1]], axis=1)
    gap = (jnp.sum(sent * world.delay[..., None], axis=1) + 1) / 2 - old.rotors
    rotors = old.rotors + gap * jnp.where(gap >= 0, world.rising, world.falling)
    speed = (old.rotors + rotors) / 2
    thrust = world.lift * speed * (world.linear + (1 - world.linear) * speed)

    rates = old.rates + _DT * world.authority * (thrust / world.lift.mean(axis=1, keepdims=True) @ _MIXER)
    spin, (real, vector) = (old.rates + rates) / 2, jnp.split(old.attitude, [1], axis=1)
    turning = jnp.hstack(
        [-jnp.sum(vector * spin, axis=1, keepdims=True), real * spin + jnp.cross(vector, spin)]
    )
    attitude = _unit(old.attitude + _DT / 2 * turning)

    lift = up * thrust.mean(axis=1, keepdims=True) - jnp.array([0, 0, 1])
    velocity = old.velocity + _DT * (_GRAVITY * lift + world.wind - world.drag * old.velocity)
    position = old.position + _DT / 2 * (old.velocity + velocity)
    position, velocity, attitude, rates = (
        _KEPT_GRADIENT * x + jax.lax.stop_gradient((1 - _KEPT_GRADIENT) * x)
        for x in (position, velocity, attitude, rates)
    )
    return _State(
        position, velocity, attitude, rates, rotors, sent, action, memory, old.phase + _DT * world.frequency
    )


def _fly(policy: _Policy, world: _World, start: _State, noises: Array) -> tuple[Array, tuple[_State, Array]]:
    """Return a window's mean cost, with the last state and the last distances from the target."""

    def step(state: _State, noise: Array) -> tuple[_State, tuple[Array, Array]]:
        offset = state.position - world.amplitude * jnp.sin(state.phase)
        drift = state.velocity - world.amplitude * world.frequency * jnp.cos(state.phase)
        matrix = _matrix(state.attitude)
        sensed = jnp.hstack([offset.clip(-0.5, 0.5), matrix, drift.clip(-1, 1), state.rates, state.action])
        action, memory = _act(policy, sensed + _NOISE * noise, state.memory)
        after = _move(world, state, matrix[:, 2::3], action, memory)
        cost = (
            _soft_length(offset, 0.03)
            + 0.15 * _soft_length(drift, 0.1)
            + 0.01 * _soft_length(after.rates, 0.5)
            + 0.3 * _squared(action - state.action)
            + 0.5 * after.attitude[:, 3] ** 2
            + 0.1 * (1 - matrix[:, 8])
        )
        return after, (cost, _squared(offset))

    flown: tuple[_State, tuple[Array, Array]] = jax.lax.scan(step, start, noises)
    end, (costs, squares) = flown
    return costs.mean(), (end, jnp.sqrt(squares[-1]))


def _update(old: _Training, key: Array, window: Array) -> tuple[_Training, Array]:
    for_noise, for_drones, for_ends = jax.random.split(jax.random.fold_in(key, window), 3)
    noises = jax.random.normal(for_noise, (STEPS, DRONES, 22))
    gradient, (state, distance) = jax.grad(_fly, has_aux=True)(old.policy, old.world, old.state, noises)

    length = jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(gradient)))
    gradient = jax.tree.map(lambda g: jnp.nan_to_num(g / jnp.maximum(length, 1)), gradient)
    first, second = _BETAS
    mean = jax.tree.map(lambda m, g: first * m + (1 - first) * g, old.mean, gradient)
    variance = jax.tree.map(lambda v, g: second * v + (1 - second) * g * g, old.variance, gradient)
    rate = _LEARNING_RATE * (0.51 + 0.49 * jnp.cos(math.pi * window / WINDOWS)) / (1 - first**window)
    policy = jax.tree.map(
        lambda p, m, v: p - rate * m / (jnp.sqrt(v / (1 - second**window)) + 1e-8), old.policy, mean, variance
    )

    # Lost drones start afresh, and so do a few of the others.
    goes_on = (distance < 1.5) & (jnp.abs(state.rates).max(axis=1) < 25)
    goes_on &= jax.random.bernoulli(for_ends, 1 - STEPS / _FLIGHT_STEPS, (DRONES,))
    world, state = jax.tree.map(
        lambda kept, fresh: jnp.where(jnp.expand_dims(goes_on, range(1, kept.ndim)), kept, fresh),
        (old.world, state),
        _draw(for_drones),
    )
    return _Training(policy, mean, variance, world, state), distance.mean()
