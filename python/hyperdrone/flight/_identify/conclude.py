"""Decides which fitted values to trust, and combines them with the base into an airframe."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._errors import ArgumentError, FileError
from .._airframe import Airframe
from .fit import AXES, Problem, Result, fit, standard_error
from .log import Floats, Mask
from .report import Fit, Identification
from .survey import Survey

_LEAST_SCORE = 0.5
_MOST_ERROR = 0.2  # a standard error, as a share of the value
_MOST_DELAY_ERROR, _LONGEST_DELAY = 0.01, 0.1
# The smallest factor that each range spans in both directions, to cover unmodelled effects and later changes.
_MARGINS = {"thrust": 1.06, "inertia": 1.25, "torque": 1.3, "lag": 1.3, "falling_lag": 1.2}
# Midway between a line and a square, so that its slope is within this factor of either's.
_TYPICAL_SHAPE, _TYPICAL_SLOPE = (0, 1, 1), 1.45

_PUMP = "climb and sink sharply, about once a second, over a wide range of throttle"
_MANOEUVRES = {
    "thrust": _PUMP,
    "roll": "rock left and right, about twice a second",
    "pitch": "rock forwards and backwards, about twice a second",
    "yaw": "turn sharply left and right, about once a second",
    **dict.fromkeys(("rising lag", "falling lag", "delay"), "rock quickly, and change the throttle in steps"),
}


def conclude(
    problem: Problem,
    first: Survey,
    base: Airframe,
    mass: float,
    command: str,
    spans: Sequence[tuple[str, float, float]],
    notes: list[str],
) -> Identification:
    comparable = (command == "force") == (base.command == "force")
    shape = np.array(
        base.thrust if comparable else (0, 1, 0) if command == "force" else _TYPICAL_SHAPE, float
    )
    result, trusted = _fit_trusted_axes(problem, first, base, shape)
    best, errors, timed = result.best, _errors(result), _timing_axes(trusted)
    for axis in (1, 2):
        ratio = best.authority[axis - 1] * base.inertia[axis - 1] / base.mass
        if trusted[axis] and not 0.1 < ratio < 10:
            raise FileError(
                f"the logs give {ratio:.2g} times the base's {AXES[axis]} authority; check that the gyro is "
                "in rad/s or names its unit, as in gyro_x (deg/s), and that the base is of this drone's size"
            )

    lags = np.exp(best.timing[:2])
    lag_errors = standard_error([fold.timing[:2] for fold in result.folds])
    has_lag = timed.any() & (lag_errors < _MOST_ERROR)
    sensor = 2 if timed[1:].any() else 3
    delay_error = float(standard_error([fold.timing[sensor] for fold in result.folds]))
    has_delay = bool(timed.any() and delay_error < _MOST_DELAY_ERROR)
    delay = float(best.timing[sensor].clip(0, _LONGEST_DELAY)) if has_delay else base.delay

    ranges = dict(base.ranges)
    uncertainty = 1 if trusted[0] or comparable else _TYPICAL_SLOPE

    def spread(key: str, fitted: Mask, error: Floats, extra: float = 1) -> None:
        if fitted.any():
            factor = extra * _MARGINS[key] * np.exp(2 * error[fitted].max())
            low, high = (1, 1) if fitted.all() else ranges[key]
            ranges[key] = (min(low, 1 / factor), max(high, factor))

    spread("thrust", trusted[:1], errors[:1])
    spread("inertia", trusted[1:3], errors[1:3], uncertainty)
    spread("torque", trusted[3:], errors[3:], uncertainty)
    spread("lag", has_lag, lag_errors)
    ratio_error = standard_error([np.diff(fold.timing[:2]) for fold in result.folds])
    spread("falling_lag", np.array([has_lag.all()]), ratio_error)
    longest = min(ranges["delay"][1] + 2 * delay_error * has_delay, _LONGEST_DELAY - _rounded(delay))
    ranges["delay"] = (min(ranges["delay"][0], longest), longest)

    inertia, torque = np.array(base.inertia), base.torque
    inertia[:2][trusted[1:3]] = mass / best.authority[:2][trusted[1:3]]
    if trusted[3]:
        # A flight shows only the torque over this inertia, so the body is taken to be as flat as the base's.
        inertia[2] *= inertia[:2].sum() / sum(base.inertia[:2])
        torque = best.authority[2] * inertia[2] / mass
    keys: dict[str, Any] = {
        "thrust": best.curve * mass,
        "inertia": inertia,
        "torque": torque,
        "lag": np.where(has_lag, lags, base.lag),
        "delay": delay,
        "dead_zone": base.dead_zone,
    }
    flown = np.quantile(problem.commands, [0.01, 0.99])
    if base.command == "force" and not comparable:
        keys["dead_zone"], ranges["thrust"] = _as_firmware_limits(
            base, keys["thrust"], flown[1], ranges, notes
        )
    elif base.command == command == "pwm":
        # A base from an earlier fit knows the firmware's limit only as the least thrust that it draws.
        low, high = ranges["thrust"]
        least = base.ranges["thrust"][0] * sum(base.thrust) / keys["thrust"].sum()
        ranges["thrust"] = (min(low, least), high)
    fitted = {key: _rounded(value) for key, value in keys.items()}
    ranges = {key: ends if ends == base.ranges[key] else _rounded(ends) for key, ends in ranges.items()}
    ranges["delay"] = tuple(min(end, _LONGEST_DELAY - fitted["delay"]) for end in ranges["delay"])
    for key, was_fitted in (("inertia", trusted[1:]), ("lag", has_lag), ("torque", trusted[3])):
        fitted[key] = np.where(was_fitted, fitted[key], getattr(base, key)).tolist()
    try:
        airframe = dataclasses.replace(
            base, name="identified", mass=mass, command=command, any=False, ranges=ranges, **fitted
        )
    except ArgumentError as error:
        raise FileError(
            f"the logs give a drone that cannot be used, so check them and the base: {error}"
        ) from None

    x, y = np.abs(airframe.rotors).mean(axis=0)
    authorities = np.array([y, x, airframe.torque]) / airframe.inertia
    values = [sum(airframe.thrust), *authorities.tolist(), *airframe.lag, airframe.delay]
    absolute = [*(errors * values[:4]), *(lag_errors * lags), delay_error]
    scores = [*result.scores.tolist(), None, None, None]
    units = ["N at full command", *["rad/s² per N"] * 3, "s", "s", "s"]
    columns = zip(_MANOEUVRES, values, units, absolute, scores, [*trusted, *has_lag, has_delay], strict=True)
    fits = tuple(
        Fit(name=name, value=value, unit=unit, error=float(error) if ok else None, r2=score, fitted=bool(ok))
        for name, value, unit, error, score, ok in columns
    )
    notes += [_not_fitted_note(fit.name, comparable) for fit in fits if not fit.fitted]
    if not command:
        notes.append("the logs do not say what their commands are; state force, pwm or speed as the command")
    return Identification(
        airframe=airframe,
        fits=fits,
        airborne=tuple(spans),
        flown=(float(flown[0]), float(flown[1])),
        notes=tuple(notes),
        measured=problem.measured,
        predicted=result.held_out,
    )


def _fit_trusted_axes(problem: Problem, first: Survey, base: Airframe, shape: Floats) -> tuple[Result, Mask]:
    """Fit repeatedly, each time without the axes that fitted poorly, until all remaining ones fit well."""
    trusted = first.excited
    while True:
        start = first.timing if trusted.any() else np.array([*np.log(base.lag), base.delay, base.delay])
        result = fit(problem, start, None if trusted[0] else shape, _timing_axes(trusted))
        good = (result.scores > _LEAST_SCORE) & (_errors(result) < _MOST_ERROR)
        good[1:] &= result.best.authority > 0
        if good[trusted].all():
            return result, trusted
        trusted = trusted & good


def _timing_axes(trusted: Mask) -> Mask:
    """Return the axes that decide the timing. The rotors' inertia hides the lag from yaw."""
    return trusted & [True, True, True, not trusted[:3].any()]


def _errors(result: Result) -> Floats:
    """Return the standard errors of the full thrust and of the authorities, relative to their values."""
    best, *folds = (np.append(each.curve.sum(), each.authority) for each in (result.best, *result.folds))
    return np.asarray(standard_error(folds) / (np.abs(best) + 1e-12))


def _as_firmware_limits(
    base: Airframe, curve: Floats, highest: float, ranges: dict[str, Sequence[float]], notes: list[str]
) -> tuple[float, Sequence[float]]:
    """Return the dead zone and the range of thrust, for firmware that takes a force but does not log it.

    A controller turns a command into newtons by the curve, and the firmware limits those as the base says.
    """
    commands = np.linspace(0, 1, 1001)
    newtons = np.polyval(curve[::-1], commands)
    least, most = np.polyval(base.thrust[::-1], [base.dead_zone, 1])
    dead_zone = float(commands[newtons < least].max(initial=0))
    low, high = ranges["thrust"]
    if (reached := np.interp(highest, commands, newtons)) > 1.15 * most:
        notes.append(
            f"a rotor gave {reached:.3g} N, but the base's firmware commands at most {most:.3g} N; "
            "check the mass, and for stronger motors give a base with their thrust"
        )
    elif newtons[-1] > most:
        low *= most / newtons[-1]
    return dead_zone, (low, high)


def _not_fitted_note(name: str, comparable: bool) -> str:
    kept = "it keeps the base's value"
    if name == "thrust":
        shape = "keeps the base's shape" if comparable else "has a typical shape for this command"
        kept = f"its curve {shape}, scaled to the hover"
    elif name in AXES:
        kept += ", and its sign is unchecked"
    return f"the flight did not excite the {name} enough, so {kept}; to fit it, {_MANOEUVRES[name]}"


def _rounded(value: Any) -> Any:
    """Round to four digits, to keep the file readable."""
    return float(f"{value:.4g}") if np.ndim(value) == 0 else tuple(map(_rounded, value))
