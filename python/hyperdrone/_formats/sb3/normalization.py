"""VecNormalize: its statistics, the dtype that they need, and whether a policy was trained with it."""

from dataclasses import dataclass

import numpy as np

from ..._arrays import Array
from ..source import Placement
from ..torch_file.arrays import LARGEST, array, is_finite, number
from ..torch_file.checks import RefusalError, expect, listed
from ..torch_file.pickles import Global, Reader, attributes, class_of, mapping, name_of
from .archive import Data
from .spaces import Box, Observations, Space, label

_CLASS = Global("stable_baselines3.common.vec_env.vec_normalize", "VecNormalize")
_STACKED = (
    "; if VecFrameStack was wrapped around VecNormalize, load the zip with vec_normalize=False, and "
    "normalise each frame before stacking it"
)
# The rounding allowed in a normalised observation, in standard deviations: by default, and if float32 is
# requested.
_MAX_ROUNDING, _MAX_CHOSEN_ROUNDING = 1e-5, 1e-4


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


def precise_dtype(
    statistics: dict[str | None, Statistics], observations: Observations, placement: Placement
) -> str:
    """Choose a dtype that is precise enough. VecNormalize subtracts the mean in float64."""
    if placement.dtype == "float64":
        return "float64"
    for key, part in statistics.items():
        errors = _rounding(part, observations[key]).ravel()
        if placement.dtype is None and placement.device == "cpu" and errors.max() > _MAX_ROUNDING:
            return "float64"
        if errors[worst := errors.argmax()] > _MAX_CHOSEN_ROUNDING:
            raise RefusalError(
                f"element {worst} of {label(key)} is near {part.mean.flat[worst]:.6g}, where float32 "
                f"rounds by up to {errors[worst]:.2g} of its standard deviation; load it on the CPU with "
                'dtype="float64". If that error is acceptable, go on with model.to(dtype="float32")'
            )
    return "float32"


def _rounding(statistics: Statistics, space: Space) -> Array:
    """Return the error of rounding the mean to float32, and an observation near it if that is wider."""
    mean = statistics.mean.astype(np.float32)
    error = np.abs(statistics.mean - mean)
    if isinstance(space, Box) and not np.can_cast(space.dtype, np.float32):
        error += np.abs(statistics.mean) * 2.0**-24
    return np.asarray(error * statistics.precision)


_ORIGINAL = "_last_original_obs"


def require_raw_observations(data: Data, on_policy: bool, observations: Observations) -> None:
    """Refuse the policy unless its zip shows that it was trained without VecNormalize."""
    boxes = [key for key, space in observations.items() if isinstance(space, Box)]
    if not boxes:  # VecNormalize takes nothing else.
        return
    finding = "the zip does not show whether it was trained with VecNormalize"
    try:
        # `learn` fills this entry under VecNormalize. Off-policy algorithms fill it in any case.
        if data.get(_ORIGINAL) is None:
            if data.has(_ORIGINAL) and number(data.get("num_timesteps"), "num_timesteps") > 0:
                return
        elif on_policy:
            finding = "it was trained with VecNormalize"
        elif all(_is_raw(data, key) for key in boxes):
            return
    except RefusalError:  # A missing or damaged entry shows nothing.
        pass
    raise RefusalError(
        f"{finding}, whose statistics are a separate file. Pass what VecNormalize.save wrote as "
        "vec_normalize= (--vec-normalize), or vec_normalize=False (--no-vec-normalize) if the "
        "observations were not normalised"
    )


def _is_raw(data: Data, key: str | None) -> bool:
    """Whether the last observation that the policy saw cannot be VecNormalize's, which are float32."""
    if not data.has("_last_episode_starts"):  # Versions before this entry may give float64.
        return False
    seen, original = _part(data.get("_last_obs"), key), _part(data.get(_ORIGINAL), key)
    if (seen.shape, seen.dtype) != (original.shape, original.dtype):
        return False
    # VecFrameStack casts to the dtype of the space, so float64 alone shows nothing.
    with np.errstate(over="ignore"):
        return seen.dtype.kind in "iu" or bool((np.isfinite(seen) & (seen.astype(np.float32) != seen)).any())


def _part(observation: object, key: str | None) -> Array:
    what = "the last observation"
    return array(observation if key is None else mapping(observation, what).get(key), what)
