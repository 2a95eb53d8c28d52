"""Whether a zip shows that its policy was trained on raw observations, without VecNormalize."""

import numpy as np

from ..._arrays import Array
from ..torch_file.arrays import array, number
from ..torch_file.checks import RefusalError
from ..torch_file.pickles import mapping
from .archive import Data
from .spaces import Box, Observations

_ORIGINAL = "_last_original_obs"


def require_raw_observations(data: Data, on_policy: bool, observations: Observations) -> None:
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
