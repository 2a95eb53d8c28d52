"""Compares a lowered model with an independent evaluation of its source."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import numpy.random  # numpy would import it later, outside importing().

from ..._arrays import Array
from ..program import Input
from .lowered import Lowered, Output

Run = Callable[[dict[str, Array]], Mapping[str, Array]]

_SCALES = {"moderate": 1.0, "saturating": 30.0}
POSITIVE_SCALES = {"small positive": 0.1, "large positive": 30.0}
"""Further test inputs, for a source that may return only NaN for the others."""
_CALLS = 4
_NUDGES = 4
# Integer inputs cannot be perturbed to measure the effect of rounding, so they get a fixed tolerance.
_WHOLE_TOLERANCE = 1e-3


def mismatch(lowered: Lowered, inputs: Sequence[Input], run: Run, tolerance: float) -> str | None:
    """Say how the model differs from the source, if it does, on moderate and on saturating inputs.

    `run` maps all the source's inputs, by name, to at least the chosen outputs and the state outputs.
    The tolerance is relative to each output's largest value. It is there to catch a wrong translation, and
    has to let through the rounding of two float32 evaluations of a deep network.
    """
    random = np.random.default_rng(0)
    carried = bool(lowered.state) and all(following for _, following in lowered.state)
    whole = lowered.classes is not None or any("float" not in x.dtype for x in inputs)

    def episode(fed: list[dict[str, Array]]) -> list[list[Array]]:
        state = {name: np.zeros_like(fed[0][name]) for name, _ in lowered.state}
        wanted = []
        for feeds in fed:
            outputs = run(feeds | state)
            state = {n: np.reshape(outputs[new], state[n].shape) for n, new in lowered.state if carried}
            wanted.append([np.asarray(outputs[value], np.float64) for value in lowered.values])
        return wanted

    for kind, scale in (_SCALES | (POSITIVE_SCALES if lowered.has_domain else {})).items():
        calls = range(_CALLS if carried else 1)
        fed = [
            {x.name: _sample(random, lowered, x, scale, kind in POSITIVE_SCALES) for x in inputs}
            for _ in calls
        ]
        wanted, actual, ties = episode(fed), evaluated(lowered, fed), scale > 1
        if not compare(lowered, actual, wanted, tolerance, ties):
            continue
        # Rounding alone can move an output a long way: far from a policy's usual inputs, or near a zero.
        again = [
            episode([{name: _nudged(random, x) for name, x in feeds.items()} for feeds in fed])
            for _ in range(_NUDGES)
        ]
        allowed = []
        for i in range(len(lowered.outputs)):
            exact, *nudged = (np.array([call[i] for call in each]) for each in (wanted, *again))
            with np.errstate(all="ignore"):
                moved, sizes = (a[np.isfinite(a)] for a in (np.abs(nudged - exact), np.abs(exact)))
                rounding = float(np.nan_to_num(moved.max(initial=0) / sizes.max(initial=0)))
            allowed.append(max(tolerance + min(8 * rounding, 0.05), _WHOLE_TOLERANCE if whole else 0))
        if cause := compare(lowered, actual, wanted, allowed, ties):
            return f"on {kind} inputs {cause}"
    return None


def _nudged(random: np.random.Generator, x: Array) -> Array:
    """Move the last bits of the numbers that are not whole."""
    return np.where(x % 1 == 0, x, x * (1 + 2e-7 * random.standard_normal(x.shape))).astype(x.dtype)


def evaluated(lowered: Lowered, fed: Sequence[Mapping[str, Array]]) -> list[Array]:
    """Return the model's outputs for the source's successive calls, which pass their state on."""
    arrays = [np.concatenate([_time_major(lowered, feeds[name]) for feeds in fed]) for name in lowered.inputs]
    return _evaluate(lowered, arrays, len(fed))


def compare(
    lowered: Lowered,
    actual: Sequence[Array],
    wanted: Sequence[Sequence[Array]],
    tolerance: float | Sequence[float],
    ties: bool,
) -> str | None:
    """Say how the outputs that `evaluated` gave differ from the source's.

    `wanted` holds the outputs of each call. With `ties`, outputs that hold indices are not compared,
    since rounding may break a tie either way.
    """
    bounds = np.broadcast_to(tolerance, len(actual))
    for i, output in enumerate(lowered.outputs):
        expected = np.array([call[i] for call in wanted], np.float64)
        if output.discrete and lowered.has_domain and actual[i].size == expected.size:
            # Where the source's argmax chooses among NaN, a model passes the NaN on.
            expected[np.isnan(actual[i]).reshape(expected.shape)] = np.nan
        if cause := _difference(actual[i], expected, bounds[i], ties and output.discrete):
            return cause if len(actual) == 1 else f"{cause}, in the output {output.name!r}"
    return None


def gradients(lowered: Lowered, feeds: Mapping[str, Array]) -> Mapping[str, Array]:
    """Return the parameters' gradients of Σ(y²/2 + y), a loss that does not depend on y's order."""
    arrays = [_time_major(lowered, feeds[name]) for name in lowered.inputs]
    if not lowered.recurrent:
        arrays = [x.reshape(-1, *x.shape[2:]) for x in arrays]
    y = lowered.model.forward(tuple(arrays) if len(arrays) > 1 else arrays[0], mode="evaluation")
    dy = tuple(each + 1 for each in _each(y))
    for output, each in zip(lowered.outputs, dy, strict=True):
        if output.last_step:
            each[:-1] = 0
    lowered.model.backward(dy if isinstance(y, tuple) else dy[0])
    return lowered.model.gradients


def noise(random: np.random.Generator, shape: Sequence[int], positive: bool) -> Array:
    return random.uniform(0.5, 1.5, shape) if positive else random.standard_normal(shape)


def is_singular(lowered: Lowered, feeds: Mapping[str, Array]) -> bool:
    """Whether rounding decides an output, as in the direction of the difference of two equal vectors."""
    if lowered.classes is not None:
        return False
    random = np.random.default_rng(0)
    arrays = [_time_major(lowered, feeds[name]) for name in lowered.inputs]
    nudged = [x * (1 + 1e-9 * random.standard_normal(x.shape)) for x in arrays]
    pairs = zip(_evaluate(lowered, nudged, 1), _evaluate(lowered, arrays, 1), strict=True)
    return any(_difference(moved, y, 1e-4, ties=False) for moved, y in pairs)


def _sample(random: np.random.Generator, lowered: Lowered, x: Input, scale: float, positive: bool) -> Array:
    shape, floating = lowered.shapes[x.name], "float" in x.dtype
    if lowered.classes is not None:
        return random.integers(lowered.classes, size=shape).astype(x.dtype)
    if floating:
        return np.asarray(scale * noise(random, shape, positive), x.dtype)
    return np.asarray(random.integers({"bool": 2, "int8": 128}.get(x.dtype, 256), size=shape), x.dtype)


def _time_major(lowered: Lowered, x: Array) -> Array:
    """Return [time, batch, ...]."""
    if lowered.time_axis == 1:
        x = x.swapaxes(0, 1)
    if lowered.time_axis is None:
        x = x[None]
    if lowered.batch_axis is None:
        x = x[:, None]
    return x if x.ndim > 2 else x[..., None]


def _evaluate(lowered: Lowered, arrays: list[Array], calls: int) -> list[Array]:
    """Return each of the model's outputs in the order of the source's, with the calls first."""
    steps, size = arrays[0].shape[:2]
    if not lowered.recurrent:
        arrays = [x.reshape(steps * size, *x.shape[2:]) for x in arrays]

    def as_source(output: Output, y: Array) -> Array:
        y = y.astype(np.float64).reshape(calls, steps // calls, size, -1)
        return y[:, -1] if output.last_step else y.swapaxes(1, 2) if output.batch_first else y

    results = _each(lowered.model.evaluate(tuple(arrays) if len(arrays) > 1 else arrays[0]))
    return [as_source(output, y) for output, y in zip(lowered.outputs, results, strict=True)]


def _each(y: Array | tuple[Array, ...]) -> tuple[Array, ...]:
    return y if isinstance(y, tuple) else (y,)


def _difference(actual: Array, wanted: Array, tolerance: float, ties: bool) -> str | None:
    if actual.size != wanted.size:
        return f"the model gives {actual.size} numbers and the source {wanted.size}"
    finite = np.isfinite(wanted.ravel())
    actual, wanted = actual.ravel(), wanted.ravel()
    if not finite.all():
        actual, wanted = actual[finite], wanted[finite]
    errors, largest = actual - wanted, max(wanted.max(initial=0), -wanted.min(initial=0))
    if ties or (np.abs(errors, out=errors) <= tolerance * largest + 1e-6).all():
        return None
    return f"the model differs from the source by {errors.max():.3g}, where outputs reach {largest:.3g}"
