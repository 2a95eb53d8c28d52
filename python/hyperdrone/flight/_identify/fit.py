"""Fits the motors' response to flights.

The accelerometer's z is the four thrusts, and each angular acceleration a signed sum of them. For given
lags and delays those are linear fits, so only the lags and delays need a nonlinear search. An axis's
"authority" is how strongly it accelerates for a given difference in thrust.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._airframe import Airframe
from .airborne import Flight
from .log import GRAVITY, Floats, Mask
from .signals import RATE, follow, scipy, smooth

AXES = ("thrust", "roll", "pitch", "yaw")
STRIDE = 5
"""Only every STRIDE-th sample is fitted, which is enough after the low-pass filter."""
_HERTZ = 15
_EDGE = RATE // 10  # the samples at each end of a flight that the filter spoils
_MEMORY = 4  # samples
_LEVELLING = 0.3  # in 1/s
_FOLDS, _BLOCK_SECONDS = 5, 2

# A thrust curve is a positive mix of these, so that even extrapolated it never falls far or goes below 0.
_SHAPES = np.array([[1, 0, 0], [0, 1, 0], [0.15**2, -0.3, 1], [0, 2, -1]])
# The logarithms of both lags, and both delays. Those may seem negative where commands are logged late.
_BOUNDS: Floats = np.array([[np.log(0.006), np.log(0.8)]] * 2 + [[-0.02, 0.09]] * 2).T


@dataclass(frozen=True)
class Estimate:
    timing: Floats
    """The logarithms of the rising and the falling lag, and the delays to the gyro and to the accelerometer,
    which differ because firmware filters them differently."""
    curve: Floats
    """c₀, c₁ and c₂ of the acceleration that a rotor gives."""
    authority: Floats
    """For roll and pitch, the mass over the inertia. For yaw, that times the torque for each newton."""
    predicted: Floats
    """[samples, axes]"""


class Problem:
    """The measurements of some flights, and the effects other than the motors that help explain them."""

    def __init__(self, flights: Sequence[Flight], base: Airframe) -> None:
        x, y = np.array(base.rotors).T
        self.levers = np.column_stack([np.ones(4), y, -x, base.spin])
        self._commands = np.concatenate([flight.commands for flight in flights])
        ends = np.cumsum([len(flight.commands) for flight in flights])
        rows, measured, rates, others, air, motion = [], [], [], [], [], []
        for flight, end in zip(flights, ends, strict=True):
            chosen = np.arange(_EDGE, len(flight.gyro) - _EDGE, STRIDE)
            rows.append(end - len(flight.gyro) + chosen)
            up, gyro = flight.accelerometer[:, 2], smooth(flight.gyro, _HERTZ)
            measured.append(np.column_stack([smooth(up, _HERTZ), np.gradient(gyro, axis=0) * RATE])[chosen])
            rates.append(gyro[chosen])
            coupling = np.roll(gyro, 1, axis=1) * np.roll(gyro, 2, axis=1)
            # Air from the side tips the rotors. Its drag shows how much there is.
            side = smooth(flight.accelerometer[:, [1, 0]], 1.5)
            others.append(np.column_stack([coupling, side])[chosen])
            air.append(_air_along_z(flight)[chosen])
            motion.append(np.sqrt(np.abs(smooth((gyro - gyro.mean(axis=0)) ** 2, 0.5)))[chosen])
        self._rows = np.concatenate(rows)
        self.measured: Floats = np.concatenate(measured)
        self.rates: Floats = np.concatenate(rates)
        self._others, self._air = np.concatenate(others), np.concatenate(air)
        # While an axis is calm, its controller mostly reacts to gusts, which would look like a shorter lag.
        turning = np.concatenate(motion) + 1e-9
        turning = np.minimum(turning / np.quantile(turning, 0.9, axis=0), 1)
        self._trust = np.column_stack([np.ones(len(turning)), turning])
        self.commands: Floats = smooth(self._commands, 3)[self._rows]
        count = len(self._rows)
        block = min(_BLOCK_SECONDS * RATE // STRIDE, count // _FOLDS)
        self.folds: list[Mask] = [np.arange(count) // block % _FOLDS == fold for fold in range(_FOLDS)]

    def powers(self, timing: Floats) -> tuple[Floats, Floats]:
        """Return 1, r and r² as [samples, axes, 3], summed with each axis's levers and filtered as the
        sensors are, and how fast yaw's sum of r changes."""
        r = follow(self._commands, *np.exp(timing[:2]))
        sums = smooth(np.hstack([r @ self.levers, (r * r) @ self.levers]), _HERTZ)
        sums = np.column_stack([sums, np.gradient(sums[:, 3])])
        whole, part = np.divmod(-timing[[3, 2, 2, 2] * 2 + [2]] * RATE, 1)
        rows, columns = self._rows[:, None] + whole.astype(int), np.arange(9)
        late = (1 - part) * sums[rows, columns] + part * sums[rows + 1, columns]
        ones = np.broadcast_to(self.levers.sum(axis=0), (len(rows), 4))
        return np.stack([ones, late[:, :4], late[:, 4:8]], axis=2), late[:, 8]

    def solve(self, timing: Floats, used: Mask, shape: Floats | None) -> Estimate:
        """Do the linear fits on some samples, and predict all. A given shape of curve is only scaled."""
        powers, speeding = self.powers(timing)
        shapes = _SHAPES if shape is None else shape[None]
        columns = np.column_stack([powers[:, 0] @ shapes.T, -self._air])
        weights = scipy("optimize").nnls(columns[used], self.measured[used, 0], maxiter=1000)[0]
        curve = weights[: len(shapes)] @ shapes
        pushes = powers @ curve
        predicted, authority = [columns @ weights], []
        for axis in (1, 2, 3):
            columns = np.column_stack([pushes[:, axis], self.other_effects(axis, pushes[:, 0], speeding)])
            trust = self._trust[:, axis] * used
            weights = np.linalg.lstsq(columns * trust[:, None], self.measured[:, axis] * trust, rcond=None)[0]
            predicted.append(columns @ weights)
            authority.append(weights[0])
        return Estimate(timing, curve, np.array(authority), np.column_stack(predicted))

    def other_effects(self, axis: int, thrust: Floats, speeding: Floats) -> Floats:
        """Return other causes of rotation: unequal rotors, other rates, and air or the rotors' inertia."""
        columns = [np.ones(len(thrust)), thrust - GRAVITY, self._others[:, axis - 1]]
        columns.append(speeding if AXES[axis] == "yaw" else self._others[:, 2 + axis])
        return np.column_stack(columns)

    def search(self, start: Floats, used: Mask, shape: Floats | None, axes: Mask) -> Estimate:
        """Find the timing that suits those axes best, each weighted by how well it fits at the start."""

        def errors(timing: Floats) -> Floats:
            return ((self.solve(timing, used, shape).predicted - self.measured) * used[:, None])[:, axes]

        # The controller reacts to a lasting gust, which would bias the fit. So fit only the part of each
        # error that the earlier errors do not predict.
        filters = [_whitening(column) for column in errors(start).T]

        def innovations(timing: Floats) -> Floats:
            columns = [
                np.convolve(e, taps)[: len(e)] for e, taps in zip(errors(timing).T, filters, strict=True)
            ]
            return np.asarray((np.column_stack(columns) * self._trust[:, axes])[used])

        scale = np.sqrt((innovations(start) ** 2).mean(axis=0)) + 1e-9
        result = scipy("optimize").least_squares(
            lambda timing: (innovations(timing) / scale).ravel(),
            start.clip(*_BOUNDS),
            bounds=_BOUNDS,
            x_scale=[1, 1, 0.05, 0.05],
            ftol=1e-4,
            max_nfev=20,
        )
        return self.solve(result.x, used, shape)


def _whitening(errors: Floats) -> Floats:
    """Return the filter that removes from each error what the previous few predict."""
    products = np.array([errors[k:] @ errors[: len(errors) - k] for k in range(_MEMORY + 1)])
    products[0] = 1.02 * products[0] + 1e-12  # avoids amplifying what the low-pass removed
    return np.append(1, -scipy("linalg").solve_toeplitz(products[:-1], products[1:]))


def _air_along_z(flight: Flight) -> Floats:
    """Return the two parts of the drag along z, each up to a factor and without its drift.

    One is the speed that thrust and weight give along z. The other is drag from the side, as the body turns
    into it. Ignoring them would distort the thrust curve and shorten the lag.
    """
    x, y, z, upright = 0.0, 0.0, 1.0, []
    for p, q, r in (flight.gyro / RATE).tolist():
        # The direction of "up" follows the gyro, and is drawn back to level so that it cannot drift.
        x, y, z = x + r * y - q * z, y + p * z - r * x, z + q * x - p * y + _LEVELLING / RATE
        length = math.hypot(x, y, z)
        x, y, z = x / length, y / length, z / length
        upright.append(z)
    (ax, ay, az), (p, q, _) = flight.accelerometer.T, flight.gyro.T
    changes = np.column_stack([az - GRAVITY * np.array(upright), p * ay - q * ax])
    sums = np.cumsum(changes - changes.mean(axis=0), axis=0) / RATE
    return np.asarray(sums - smooth(sums, 0.15))


@dataclass(frozen=True)
class Result:
    best: Estimate
    """The estimate from all samples."""
    folds: list[Estimate]
    """The estimates that each leave out one fold."""
    held_out: Floats
    """Each sample's prediction by the estimate that left it out."""
    scores: Floats
    """R² of those, for each axis."""


def fit(problem: Problem, start: Floats, shape: Floats | None, axes: Mask) -> Result:
    """Fit the timing to the given axes, if any, and the rest to all."""

    def estimate(timing: Floats, used: Mask) -> Estimate:
        return problem.search(timing, used, shape, axes) if axes.any() else problem.solve(timing, used, shape)

    everything = np.ones(len(problem.measured), bool)
    best = estimate(estimate(start, everything).timing, everything)
    folds = [estimate(best.timing, ~fold) for fold in problem.folds]
    held_out = np.empty_like(problem.measured)
    for fold, result in zip(problem.folds, folds, strict=True):
        held_out[fold] = result.predicted[fold]
    return Result(best, folds, held_out, explained(problem.measured, held_out))


def explained(measured: Floats, predicted: Floats) -> Floats:
    """Return R²."""
    return np.asarray(
        1 - (((measured - predicted) ** 2).mean(axis=0) + 1e-12) / (measured.var(axis=0) + 1e-12)
    )


def standard_error(of_folds: Sequence[Floats] | Sequence[float]) -> Floats:
    """Return the jackknife standard error, from estimates that each left out one fold."""
    return np.asarray(np.std(of_folds, axis=0) * np.sqrt(_FOLDS - 1))
