from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY

from ._layer import Layer, check_layers, description, positive


@description("sequential")
class Sequential(Layer):
    """A chain of layers, whose parameters are prefixed "0.", "1." and so on.

    The first layer receives all the inputs.
    """

    layers: tuple[Layer, ...]

    def __init__(self, *layers: Layer) -> None:
        check_layers("Sequential", layers)
        self._set("layers", layers)

    def _arguments(self) -> Iterator[str]:
        return map(repr, self.layers)


@description("mlp")
class MLP(Layer):
    """Dense layers of the `hidden` sizes, then one of `units`: [..., in] -> [..., units].

    `MLP(4, (64, 64))` computes and names its parameters as
    `Sequential(Dense(64, "relu"), Dense(64, "relu"), Dense(4))` does. `init` is as for `Dense`;
    `gain` applies to the hidden layers and `output_gain` to the last.
    """

    units: int
    hidden: Sequence[int]
    activation: str = "relu"
    output_activation: str = "identity"
    _: KW_ONLY
    init: str = "kaiming_legacy"
    gain: float = positive(1.0)
    output_gain: float = positive(1.0)
