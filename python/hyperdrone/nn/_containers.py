from collections.abc import Sequence
from dataclasses import KW_ONLY

from .._errors import ArgumentError
from ._layer import Layer, check_layers, description, nonzero, spread


@description("sequential")
class Sequential(Layer):
    """A chain of layers, whose parameters are prefixed "0.", "1." and so on.

    The first layer receives all the inputs, and each other all the outputs of the one before.
    """

    layers: tuple[Layer, ...] = spread()

    def __init__(self, *layers: Layer) -> None:
        check_layers("Sequential", layers)
        self._set("layers", layers)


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
    _: KW_ONLY
    output_activation: str = "identity"
    init: str = "kaiming_legacy"
    gain: float = nonzero(1.0)
    output_gain: float = nonzero(1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(_hidden=len(self.hidden))


@description("parallel")
class Parallel(Layer):
    """Branches side by side, joined on the last axis. Their parameters are prefixed "0.", "1." and so on.

    Each branch gets one of the inputs, or all get the only one.

    Args:
        head: a layer that follows the branches. Its parameters are prefixed "head.".
        separate: give the head the outputs as separate inputs instead of joining them, such as the
            image and the kernels of a `DynamicConv2d`. Without a head, they are several outputs.
        inputs: for each branch, the numbers of the inputs that it gets, such as `((0, 1), (2,))`.
    """

    branches: tuple[Layer, ...] = spread()
    head: Layer | None = None
    separate: bool = False
    inputs: Sequence[Sequence[int]] | None = None

    def __init__(
        self,
        *branches: Layer,
        head: Layer | None = None,
        separate: bool = False,
        inputs: Sequence[Sequence[int]] | None = None,
    ) -> None:
        check_layers("Parallel", branches)
        for name, value in {
            "branches": branches,
            "head": head,
            "separate": separate,
            "inputs": inputs,
        }.items():
            self._set(name, value)
        self.__post_init__()
        if self.inputs == ():
            raise ArgumentError("Parallel: inputs: expected a list for each branch, got none")


@description("graph")
class Graph(Layer):
    """Layers connected in any way without cycles. Their parameters are prefixed "0.", "1." and so on.

    Values are numbered: the graph's inputs first, then one for each layer. `inputs` lists for each
    layer the earlier values that it gets, and the last layer gives the output. A gated unit is

        Graph(Dense(8), Dense(8, "sigmoid"), Multiply(), inputs=[[0], [0], [1, 2]])

    `outputs` lists the values to give instead of the last.

    Every layer's value must be used. An input of the model may go unused, and its gradient is then zero.
    """

    layers: tuple[Layer, ...] = spread()
    _: KW_ONLY
    inputs: Sequence[Sequence[int]]
    outputs: Sequence[int] | None = None

    def __init__(
        self, *layers: Layer, inputs: Sequence[Sequence[int]], outputs: Sequence[int] | None = None
    ) -> None:
        check_layers("Graph", layers)
        self._set("layers", layers)
        self._set("inputs", inputs)
        self._set("outputs", outputs)
        self.__post_init__()
        if self.outputs == ():
            raise ArgumentError("Graph: outputs: expected at least one number, got none")


@description("select")
class Select(Layer):
    """Keeps some of a layer's outputs, in the order of `outputs`, which counts from 0.

    The model has none of the layers and parameters that only the other outputs need. The wrapper adds
    nothing to the parameters' names. Around a whole model, `as_tuple` gives a tuple even of one output.
    """

    layer: Layer
    outputs: Sequence[int]
    as_tuple: bool = False


@description("residual")
class Residual(Layer):
    """y = activation(x + layer(x)). It adds nothing to the names of the layer's parameters."""

    layer: Layer
    activation: str = "identity"


@description("tagged")
class Tagged(Layer):
    """Gives tags to a layer's parameters, for `hyperdrone.selectors.Only` to find.

    Tags nest and accumulate, and a parameter without any carries "default". The wrapper adds nothing
    to the parameters' names.
    """

    layer: Layer
    tags: tuple[str, ...] = spread()

    def __init__(self, layer: Layer, *tags: str) -> None:
        self._set("layer", layer)
        self._set("tags", tags)
        self.__post_init__()


@description("frozen")
class Frozen(Layer):
    """Makes a layer's parameters constants, which training leaves alone. Gradients still reach its input.

    A frozen batch norm always uses its running statistics, and `update_statistics` passes over a frozen
    `Standardize`. The wrapper adds nothing to the parameters' names.

    Args:
        parameters: the ones to freeze, named as in a model of `layer` alone, such as `("biases",)`.
            Empty means all.
    """

    layer: Layer
    parameters: Sequence[str] = ()


@description("shared")
class Shared(Layer):
    """All wrappers with one key use the same parameters, and their gradients add up.

    Their layers must be equal. The parameters have the names of the first use and the tags of every
    use. Each use of a recurrent layer has a state of its own. The wrapper adds nothing to the names.
    """

    layer: Layer
    key: str
