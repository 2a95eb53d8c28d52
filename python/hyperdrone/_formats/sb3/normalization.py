"""VecNormalize: its file of statistics, and the traces that it leaves in a zip."""

from dataclasses import dataclass

import numpy as np

from ..._arrays import Array
from .archive import Data
from .arrays import LARGEST, array, is_finite, number
from .checks import RefusalError, expect, listed
from .pickles import Global, Reader, attributes, class_of, mapping, name_of
from .spaces import Box, Observations, label

_CLASS = Global("stable_baselines3.common.vec_env.vec_normalize", "VecNormalize")
_STACKED = (
    "; if VecFrameStack was wrapped around VecNormalize, load the zip without vec_normalize, and "
    "normalise each frame before stacking it"
)


@dataclass(frozen=True)
class Statistics:
    mean: Array
    precision: Array
    clip: float | None


def read_statistics(pickled: bytes, observations: Observations) -> dict[str | None, Statistics]:
    """Return those of each observation that is normalised, in that observation's shape."""
    what = "the file given as vec_normalize"
    wrapper = Reader(pickled, what).load()
    if (cls := class_of(wrapper, "the VecNormalize object")) != _CLASS:
        raise RefusalError(f"{what} holds a {name_of(cls)}, not Stable-Baselines3's own VecNormalize")
    state = attributes(wrapper, what)
    if not number(state.get("norm_obs"), "norm_obs"):
        return {}
    epsilon, clip = (number(state.get(name), name) for name in ("epsilon", "clip_obs"))
    if clip <= 0:
        raise RefusalError(f"clip_obs is {clip}, not positive")
    result = {}
    for key, moments in _moments(state, observations).items():
        mean, variance = (_moment(moments, name, key, observations) for name in ("mean", "var"))
        with np.errstate(all="ignore"):
            precision = 1 / np.sqrt(variance + epsilon)
        if not (is_finite(mean) and is_finite(precision) and (precision >= 1 / LARGEST).all()):
            raise RefusalError(
                f"the statistics of {label(key)} are not finite, or its variance is not positive"
            )
        result[key] = Statistics(mean, precision, None if clip > float(LARGEST) else clip)
    return result


def _moments(state: dict[str, object], observations: Observations) -> dict[str | None, object]:
    moments = state.get("obs_rms")
    if isinstance(moments, dict) == (None in observations):
        raise RefusalError("only one of the policy and these statistics is for a Dict of observations")
    if None in observations:
        return {None: moments}
    by_key, chosen = mapping(moments, "obs_rms"), state.get("norm_obs_keys")
    names = chosen if isinstance(chosen, list | tuple) else by_key  # Older versions normalise every key.
    keys = [expect(key, str, "norm_obs_keys") for key in names]
    if unknown := [key for key in keys if key not in observations]:
        raise RefusalError(f"it normalises {listed(unknown)}, which the policy does not observe")
    return {key: by_key.get(key) for key in keys}


def _moment(moments: object, name: str, key: str | None, observations: Observations) -> Array:
    what, space = f"the {name} of {label(key)}", observations[key]
    if not isinstance(space, Box):
        raise RefusalError(f"it normalises {label(key)}, which is not a Box")
    values = np.atleast_1d(array(attributes(moments, what).get(name), what)).astype(np.float64)
    # Older versions normalise an image before VecTransposeImage moves its channels to the front.
    if space.is_image and values.shape != space.shape and values.ndim == 3:
        moved = values.transpose(2, 0, 1)
        values = moved if moved.shape == space.shape else values
    if values.shape != space.shape:
        cause = f"{what} has shape {values.shape}, but the policy takes {space.shape}"
        stacked = space.low.size > values.size and space.low.size % values.size == 0
        # Repeating the statistics would be wrong early in each episode, where the stack is padded.
        raise RefusalError(cause + (_STACKED if stacked else ""))
    return values


def was_normalized(data: Data, on_policy: bool, observations: Observations) -> bool:
    """Off-policy algorithms always keep an "original" observation, so their two must be compared."""
    try:
        original = data.get("_last_original_obs")
        if original is None or on_policy:
            return original is not None
        seen = data.get("_last_obs")
        return any(
            _differ(_part(original, key), _part(seen, key), space)
            for key, space in observations.items()
            if isinstance(space, Box)
        )
    except RefusalError:  # The policy does not depend on these entries.
        return False


def _part(observation: object, key: str | None) -> Array:
    what = "the last observation"
    return array(observation if key is None else mapping(observation, what).get(key), what)


def _differ(original: Array, seen: Array, space: Box) -> bool:
    """Without VecNormalize they are successive observations: of one type, and both within the bounds."""
    if not original.shape[1:] == seen.shape[1:] == space.low.shape:
        return False
    inside = [((space.low <= x) & (x <= space.high)).all() for x in (original, seen)]
    return original.dtype != seen.dtype or bool(inside[0] and not inside[1]) or _rescaled(original, seen)


def _rescaled(original: Array, seen: Array) -> bool:
    """With several environments, whether one scale and shift for each feature explains them all."""
    if len(original) != len(seen) or not (is_finite(original) and is_finite(seen)):
        return False
    x, y = (v.reshape(len(v), -1).astype(np.float64) for v in (original, seen))
    telling = (np.diff(np.sort(x, axis=0), axis=0) > 0).sum(axis=0) > 1  # A line fits any two values.
    x, y = (v[:, telling] - v[:, telling].mean(axis=0) for v in (x, y))
    with np.errstate(all="ignore"):
        scales = (x * y).sum(axis=0) / (x * x).sum(axis=0)
        fits = (scales > 0) & (np.abs(y - scales * x) <= 1e-4 * np.abs(y).max(axis=0)).all(axis=0)
    # A slow system's next observation is nearly its last, which a scale of 1 explains.
    return bool(fits.all() and (np.abs(scales - 1) > 0.1).any())
