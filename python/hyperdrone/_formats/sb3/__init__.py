"""Reads Stable-Baselines3 zips, without torch or Stable-Baselines3 and without executing a pickle."""

import io
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from ..._bridge import File
from ..._errors import ArgumentError, NotFiniteError, ShapeError
from ..._model.metadata import Metadata, Signal
from ..source import MAX_BYTES, Imported, Placement, Source, build, opened
from ..torch_file.checks import RefusalError, listed, naming_file
from ..torch_file.pickles import mapping
from ..torch_file.saved import read_saved
from ..torch_file.weights import Weights
from .actor import add_actor, extractor_name, unused
from .archive import unpack
from .features import features
from .normalization import Statistics, precise_dtype, read_statistics, require_raw_observations
from .settings import read_settings
from .spaces import Box, Observations, label, read_observations, read_space


def read(source: Source, placement: Placement, vec_normalize: File | Literal[False] | None) -> Imported:
    with naming_file(source):
        data, state_dict = unpack(source.stream)
        problems: list[str] = []
        settings = read_settings(data, problems)
        observations = read_observations(data.get("observation_space"), problems)
        actions = read_space(data.get("action_space"), "the action", problems)
        if settings is None or observations is None or actions is None:
            raise _unsupported(problems)

        given = None if vec_normalize is False else vec_normalize
        statistics = {} if given is None else _statistics(given, observations)
        saved = read_saved(io.BytesIO(state_dict), "policy.pth")
        weights = Weights(mapping(saved.root, "the state dict in policy.pth"), saved)
        extractor = extractor_name(settings, weights)
        try:
            chain = features(observations, statistics, settings, weights, extractor)
            add_actor(chain, settings, weights, actions)
        except RefusalError:
            if not problems:  # which would be the likely cause
                raise
        else:
            if names := unused(weights, extractor):
                problems.append(f"the weights {listed(names)}")
        if problems:
            raise _unsupported(problems)
        if vec_normalize is None:
            require_raw_observations(data, settings.on_policy, observations)

        placement = replace(placement, dtype=precise_dtype(statistics, observations, placement))
        try:
            shapes = [space.shape for space in observations.values()]
            model = build(chain.description(), shapes, chain.parameters, placement)
            signals = [Signal(key, math.prod(space.shape)) for key, space in observations.items() if key]
            model.metadata = Metadata(inputs=signals)
        except (ArgumentError, NotFiniteError, ShapeError) as error:
            raise RefusalError(str(error)) from None
    return Imported(model, [f"{source.name}: {note}" for note in _notes(observations)])


def _unsupported(problems: list[str]) -> RefusalError:
    return RefusalError(
        f"not supported: {'; '.join(problems)}. "
        "Load it with Stable-Baselines3, and pass a module that computes its action to hd.from_torch"
    )


def _statistics(file: File, observations: Observations) -> dict[str | None, Statistics]:
    with opened(file) as source, naming_file(source):
        if source.size > MAX_BYTES:
            raise RefusalError(f"it is larger than the limit of {MAX_BYTES} bytes")
        return read_statistics(source.read(), observations)


def _notes(observations: Observations) -> Iterator[str]:
    shapes = [space.shape for space in observations.values()]
    if len(set(shapes)) < len(shapes):  # Otherwise a wrong order is an error.
        yield f"the model takes its inputs in the order {listed(map(str, observations))}"
    for key, space in observations.items():
        # The zip has the space as it is after VecTransposeImage, and does not say whether that ran.
        # It never runs on a cube, the only shape in which a wrong layout would not be an error.
        if (
            isinstance(space, Box)
            and space.is_image
            and space.shape[0] == min(space.shape) < max(space.shape)
        ):
            yield (
                f"the model takes {label(key)} with its channels first, {space.shape}, as the policy stores "
                "it; if the environment gives them last, pass np.moveaxis(image, -1, -3)"
            )
