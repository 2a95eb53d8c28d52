"""The trainable layers that work on the last axis."""

from dataclasses import KW_ONLY

from ._layer import Layer, description, nonzero


@description("dense")
class Dense(Layer):
    """A fully connected layer, y = activation(x·Wᵀ + b), on the last axis: [..., in] -> [..., units].

    Its parameters are `weights` [units, in] and `biases` [units]. They can be initialised in three ways::

        "kaiming_legacy"   both uniform in ±1/√in, as in PyTorch
        "kaiming"          weights uniform in ±√(6/in), biases 0
        "orthogonal"       orthonormal rows or columns, biases 0

    Args:
        units: the number of outputs.
        activation: the name of the activation function.
        init: one of the three names above.
        gain: a factor on the initial weights.
    """

    units: int
    activation: str = "identity"
    _: KW_ONLY
    init: str = "kaiming_legacy"
    gain: float = nonzero(1.0)


@description("embedding")
class Embedding(Layer):
    """A lookup table that replaces each index with a row of `weights`: [n] -> [n, units].

    The parameter `weights` [classes, units] starts standard normal. The indices must come from the model's
    input, either directly or through layers that have no parameters or noise.

    Args:
        classes: the number of rows. An index that is not a whole number below this is an error.
        units: the length of each row.
    """

    classes: int
    units: int


@description("layer_norm")
class LayerNorm(Layer):
    """Layer normalisation: y = γ(x - μ)/√(v + eps) + β.

    μ and v are the mean and the biased variance over the last axis. The parameters are `gamma` [features],
    which starts at 1, and `beta` [features], which starts at 0.
    """

    _: KW_ONLY
    eps: float = nonzero(1e-5)


@description("batch_norm")
class BatchNorm(Layer):
    """Batch normalisation: y = γ(x - μ)/√(v + eps) + β, for each feature of the last axis.

    The mean μ and the variance v come from the batch or from the running statistics, as for `Conv2d` with
    `normalization="batch"`. The parameters all have the shape [features]: `gamma` and `running_var` start
    at 1, and `beta` and `running_mean` at 0.
    """

    _: KW_ONLY
    eps: float = nonzero(1e-5)
