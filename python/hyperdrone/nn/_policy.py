"""The layers at the two ends of a policy."""

from dataclasses import KW_ONLY

from ._layer import Layer, description, nonzero
from ._settings import Numbers


@description("standardize")
class Standardize(Layer):
    """y = (x - mean)·precision on the last axis, kept within ±clip if that is given.

    Parameters: `mean` [features], at first 0, and `precision` [features] = 1/std, at first 1.
    A precision of 0 means "only subtract". No optimizer changes them: write to them, or call
    `Model.update_statistics`.
    """

    _: KW_ONLY
    clip: float | None = nonzero(None)


@description("sample_and_squash")
class SampleAndSquash(Layer):
    """The head of a SAC policy: [..., 2n] -> [..., n].

    The input is [μ | ℓ], and ℓ is clamped to [-20, 2]. With standard normal ε, or 0 in evaluation mode:

        a = tanh(μ + e^ℓ·ε)        log π = Σ(-½ε² - ℓ - ½ln 2π - ln(1 - a² + 1e-6))

    After `forward`, `Model.log_prob()` returns log π, and the backward passes take its gradient
    as `d_log_prob=`. Pass ε yourself as `noise=`.
    """


@description("td3_sampling")
class TD3Sampling(Layer):
    """y = x + std·ε clamped to ±1, with standard normal ε, or with none in evaluation mode.

    The gradient is zero where the clamp acts. Pass ε yourself as `noise=`.
    """

    std: float = nonzero(0.1)


@description("learned_vector")
class LearnedVector(Layer):
    """Ignores its input and gives the parameter `values` [units], at first `initial`, for every row.

    `Parallel(MLP(4, (64, 64)), LearnedVector(4))` is a PPO actor that outputs [mean | log-std].
    """

    units: int
    initial: float = 0.0


@description("clip")
class Clip(Layer):
    """y = min(max(x, low), high). The gradient is zero where that changes x.

    Each bound is one number, one for each feature, or None. It sets the constant parameter `low` or
    `high` [features].
    """

    low: Numbers | None = None
    high: Numbers | None = None


@description("scale_shift")
class ScaleShift(Layer):
    """y = x·scale + shift on the last axis, such as from ±1 to an action's bounds.

    Each is one number or one for each feature, and sets the constant parameter of its name [features].
    """

    scale: Numbers = 1.0
    shift: Numbers = 0.0
