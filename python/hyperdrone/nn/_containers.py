"""The layers that combine or wrap other layers."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from .._errors import ArgumentError
from ._layer import Layer, check_layers, description, nonzero, spread


@description("sequential")
class Sequential(Layer):
    """Applies layers one after another.

    The first layer receives all inputs, and each later one receives all outputs of the layer before it. The
    layers' parameter names get the prefixes "0.", "1." and so on.
    """

    layers: tuple[Layer, ...] = spread()

    def __init__(self, *layers: Layer) -> None:
        check_layers("Sequential", layers)
        self._set("layers", layers)


@description("mlp")
class MLP(Layer):
    """A multilayer perceptron: [..., in] -> [..., units].

    `MLP(4, (64, 64))` computes the same, and has the same parameter names, as
    `Sequential(Dense(64, "relu"), Dense(64, "relu"), Dense(4))`.

    Args:
        units: the number of outputs.
        hidden: the size of each hidden layer.
        activation: the activation of the hidden layers.
        output_activation: the activation of the last layer.
        init: how the parameters are initialised, as for `Dense`.
        gain: a factor on the initial weights of the hidden layers.
        output_gain: a factor on the initial weights of the last layer.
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
    """Applies several branches side by side, and concatenates their outputs on the last axis.

    If there is one input, every branch receives it. Otherwise each branch receives the input at its own
    position. The branches' parameter names get the prefixes "0.", "1." and so on.

    Args:
        *branches: the layers to apply.
        head: a layer that follows the branches. Its parameter names get the prefix "head.".
        separate: do not concatenate. The head receives the outputs as separate inputs, such as the image
            and the kernels of a `DynamicConv2d`. Without a head, they become several outputs.
        inputs: for each branch, the positions of the inputs that it receives, such as `((0, 1), (2,))`.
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
    """Connects layers in any way that has no cycles.

    Values are numbered from 0: first the graph's inputs, then the output of each layer. For example, a
    gated unit is::

        Graph(Dense(8), Dense(8, "sigmoid"), Multiply(), inputs=[[0], [0], [1, 2]])

    The output of every layer must be used. An input of the model may be unused, and its gradient is then
    zero. The layers' parameter names get the prefixes "0.", "1." and so on.

    Args:
        *layers: the layers, each after those that it reads from.
        inputs: for each layer, the numbers of the values that it receives.
        outputs: the numbers of the values to return. The default is the last layer's output.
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
    """Keeps only some of a layer's outputs.

    Layers and parameters that only the other outputs need are left out of the model. The remaining
    parameters keep their names.

    Args:
        layer: a layer with several outputs.
        outputs: the positions of the outputs to keep, counted from 0, in the order to return them.
        as_tuple: if this layer is the whole model, return a tuple even for a single output.
    """

    layer: Layer
    outputs: Sequence[int]
    as_tuple: bool = False


@description("residual")
class Residual(Layer):
    """A skip connection: y = activation(x + layer(x)). The layer's parameters keep their names."""

    layer: Layer
    activation: str = "identity"


@description("tagged")
class Tagged(Layer):
    """Attaches tags to a layer's parameters, so that `hyperdrone.selectors.Only` can select them.

    Nested tags accumulate. A parameter without any has the tag "default". The parameters keep their names.
    """

    layer: Layer
    tags: tuple[str, ...] = spread()

    def __init__(self, layer: Layer, *tags: str) -> None:
        self._set("layer", layer)
        self._set("tags", tags)
        self.__post_init__()


@description("frozen")
class Frozen(Layer):
    """Makes a layer's parameters constant, so that training does not change them.

    Gradients still flow through the layer to its input. A frozen batch normalisation always uses its
    running statistics, and `Model.update_statistics` skips a frozen `Standardize`. The parameters keep
    their names.

    Args:
        layer: the layer to freeze.
        parameters: the parameters to freeze, named as in a model of `layer` alone, such as `("biases",)`.
            By default, all.
    """

    layer: Layer
    parameters: Sequence[str] = ()


@description("shared")
class Shared(Layer):
    """Shares one set of parameters between all `Shared` layers that have the same key.

    The gradients of all uses add up. The parameters have the names of the first use, and the tags of every
    use. Each use of a recurrent layer has its own state.

    Args:
        layer: the layer, which must be equal in every use.
        key: any name for the shared parameters. It does not appear in their names.
    """

    layer: Layer
    key: str
