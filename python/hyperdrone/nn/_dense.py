from dataclasses import KW_ONLY

from ._layer import Layer, description, positive


@description("dense")
class Dense(Layer):
    """y = activation(x·Wᵀ + b) on the last axis: [..., in] -> [..., units].

    Parameters: `weights` [units, in] and `biases` [units]. They start according to `init`, and
    `gain` multiplies the weights:

        "kaiming_legacy"   both uniform in ±1/√in, as in PyTorch
        "kaiming"          weights uniform in ±√(6/in), biases 0
        "orthogonal"       orthonormal rows or columns, biases 0
    """

    units: int
    activation: str = "identity"
    _: KW_ONLY
    init: str = "kaiming_legacy"
    gain: float = positive(1.0)
