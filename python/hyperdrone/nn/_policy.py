"""The layers that scale a policy's observations, and those that turn its outputs into actions."""

from dataclasses import KW_ONLY

from ._layer import Layer, description, nonzero
from ._settings import Numbers


@description("standardize")
class Standardize(Layer):
    """Standardises the last axis: y = (x - mean)·precision.

    The parameters are `mean` [features], which starts at 0, and `precision` [features], which is 1/std and
    starts at 1. A precision of 0 means that the mean is only subtracted. Optimizers do not change them:
    write to them yourself, or call `Model.update_statistics`.

    Args:
        clip: if given, clamp the result to ± this value.
    """

    _: KW_ONLY
    clip: float | None = nonzero(None)


@description("sample_and_squash")
class SampleAndSquash(Layer):
    """The head of a SAC policy: [..., 2n] -> [..., n].

    The input is [μ | ℓ], and ℓ is clamped to [-20, 2]. With standard normal ε, or 0 in evaluation mode::

        a = tanh(μ + e^ℓ·ε)        log π = Σ(-½ε² - ℓ - ½ln 2π - ln(1 - a² + 1e-6))

    After `forward`, `Model.log_prob()` returns log π, and the backward passes take its gradient
    as `d_log_prob=`. Pass ε yourself as `noise=`.
    """


@description("td3_sampling")
class TD3Sampling(Layer):
    """TD3's exploration noise: y = x + std·ε, clamped to ±1.

    ε is standard normal, or 0 in evaluation mode. You can also pass it as `noise=`. The gradient is zero
    where the result is clamped.
    """

    std: float = nonzero(0.1)


@description("learned_vector")
class LearnedVector(Layer):
    """Ignores its input, and returns the trainable parameter `values` [units] for every sample.

    For example, `Parallel(MLP(4, (64, 64)), LearnedVector(4))` is a PPO actor that outputs [mean | log-std].

    Args:
        units: the length of the vector.
        initial: the initial value of its elements.
    """

    units: int
    initial: float = 0.0


@description("clip")
class Clip(Layer):
    """Clamps its input: y = min(max(x, low), high). The gradient is zero where x is clamped.

    The bounds become the constant parameters `low` and `high` [features].

    Args:
        low: one number, one for each feature, or None for no bound.
        high: likewise.
    """

    low: Numbers | None = None
    high: Numbers | None = None


@description("scale_shift")
class ScaleShift(Layer):
    """y = x·scale + shift on the last axis, for example to map ±1 to the bounds of an action.

    The arguments become the constant parameters `scale` and `shift` [features].

    Args:
        scale: one number, or one for each feature.
        shift: likewise.
    """

    scale: Numbers = 1.0
    shift: Numbers = 0.0
