"""The layers at the two ends of a policy."""

from ._layer import Layer, description, positive


@description("standardize")
class Standardize(Layer):
    """y = (x - mean)·precision on the last axis, kept within ±clip if that is given.

    Parameters: `mean` [features], at first 0, and `precision` [features] = 1/std, at first 1.
    A precision of 0 means "only subtract". No optimizer changes them: write to them, or call
    `Model.update_statistics`.
    """

    clip: float | None = positive(None)


@description("sample_and_squash")
class SampleAndSquash(Layer):
    """The head of a SAC policy: [..., 2n] -> [..., n].

    The input is [μ | ℓ], and ℓ is clamped to [-20, 2]. With standard normal ε, or 0 in evaluation mode:

        a = tanh(μ + e^ℓ·ε)        log π = Σ(-½ε² - ℓ - ½ln 2π - ln(1 - a² + 1e-6))

    After `forward`, `Model.log_prob()` returns log π, and the backward passes take its gradient
    as `d_log_prob=`. Pass ε yourself as `noise=`.
    """
