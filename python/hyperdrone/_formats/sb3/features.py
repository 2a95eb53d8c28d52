"""From observations to features: VecNormalize, preprocess_obs and the features extractor."""

import math

import numpy as np

from ... import nn
from ..torch_file.chain import Chain, side_by_side
from ..torch_file.checks import RefusalError
from ..torch_file.weights import Weights
from .normalization import Statistics
from .settings import Settings
from .spaces import Box, Choices, Observations, Space, label

# A one-hot code is an Embedding that holds the identity, so its size is the square of this.
_MAX_ONE_HOT = 8192
_NATURE_CNN = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # channels, kernel, stride


def features(
    observations: Observations,
    statistics: dict[str | None, Statistics],
    settings: Settings,
    weights: Weights,
    prefix: str,
) -> Chain:
    if (None in observations) == (settings.extractor == "CombinedExtractor"):
        raise RefusalError(f"its {settings.extractor} does not fit its observation space")
    if sum(sum(s.counts) for s in observations.values() if isinstance(s, Choices)) > _MAX_ONE_HOT:
        raise RefusalError(f"its discrete observations have more than {_MAX_ONE_HOT} values in all")
    branches = []
    for key, space in observations.items():
        name = prefix if key is None else f"{prefix}.extractors.{key}"
        # Which parts of a Dict count as images has changed between versions, but the weights show it.
        convolve = settings.extractor == "NatureCNN" or (key and f"{name}.cnn.0.weight" in weights.left)
        if not convolve:
            branches.append(_preprocess(space, statistics.get(key), settings, flat=True))
        elif len(space.shape) == 3:
            branches.append(_preprocess(space, statistics.get(key), settings, flat=False))
            _nature_cnn(branches[-1], space.shape, weights, name)
        else:
            raise RefusalError(f"{label(key)} has shape {space.shape}, but NatureCNN needs an image")
    return side_by_side(branches)


def _preprocess(space: Space, statistics: Statistics | None, settings: Settings, flat: bool) -> Chain:
    if isinstance(space, Choices):
        return _one_hot(space.counts)
    chain = Chain(math.prod(space.shape))
    if len(space.shape) > 1 and (flat or statistics):
        chain.add(nn.Flatten())
    if statistics:
        mean, precision = statistics.mean.ravel(), statistics.precision.ravel()
        chain.add(nn.Standardize(clip=statistics.clip), mean=mean, precision=precision)
        if not flat:
            chain.add(nn.Unflatten(space.shape))
    if isinstance(space, Box) and space.is_image and settings.normalize_images:
        chain.add(nn.ScaleShift(1 / 255))
    return chain


def _one_hot(counts: tuple[int, ...]) -> Chain:
    branches = [Chain(count) for count in counts]
    for i, (branch, count) in enumerate(zip(branches, counts, strict=True)):
        if len(counts) > 1:
            branch.add(nn.Slice(i, i + 1))
        code = nn.Frozen(nn.Embedding(count, count))
        branch.add(code, nn.Flatten(), weights=np.eye(count, dtype=np.float32))
    return side_by_side(branches)


def _nature_cnn(chain: Chain, shape: tuple[int, ...], weights: Weights, name: str) -> None:
    channels, height, width = shape
    chain.add(nn.Transpose((1, 2, 0)))
    for i, (filters, kernel, stride) in enumerate(_NATURE_CNN):
        kernels = weights.take(f"{name}.cnn.{2 * i}.weight", filters, channels, kernel, kernel)
        biases = weights.take(f"{name}.cnn.{2 * i}.bias", filters)
        layer = nn.Conv2d(filters, kernel, stride, activation="relu")
        chain.add(layer, weights=kernels.transpose(0, 2, 3, 1), biases=biases)
        channels, height, width = filters, *(max((n - kernel) // stride + 1, 0) for n in (height, width))
    matrix = weights.take(f"{name}.linear.0.weight", None, channels * height * width)
    chain.width = units = len(matrix)
    # torch flattens with the channels first, and we with the channels last.
    matrix = matrix.reshape(units, channels, -1).transpose(0, 2, 1).reshape(units, -1)
    chain.add(nn.Flatten())
    chain.add(nn.Dense(units, "relu"), weights=matrix, biases=weights.take(f"{name}.linear.0.bias", units))
