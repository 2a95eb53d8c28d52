"""The layers without parameters that reshape, join or choose."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from ._layer import Layer, description, nonzero


@description("activation")
class Activation(Layer):
    """y = function(x) on each element. `Activation()` passes its input on, as a branch that does nothing."""

    function: str = "identity"


@description("flatten")
class Flatten(Layer):
    """Joins all axes but batch and time: [height, width, channels] -> [height·width·channels]."""


@description("unflatten")
class Unflatten(Layer):
    """Splits the last axis: [..., n] -> [..., *shape]."""

    shape: Sequence[int]


@description("transpose")
class Transpose(Layer):
    """Permutes the axes other than batch and time, as numpy does: output axis i is input axis `axes[i]`.

    `Transpose((1, 2, 0))` turns [channels, height, width] into an image.
    """

    axes: Sequence[int]


@description("slice")
class Slice(Layer):
    """y = x[..., start:stop]. Negative bounds count from the end; bounds beyond the axis are an error."""

    start: int
    stop: int | None = nonzero(None)


@description("concatenate")
class Concatenate(Layer):
    """Joins its inputs on the last axis."""


@description("add")
class Add(Layer):
    """y = activation(a + b), for two inputs of one shape.

    Either may instead have 1 on its last axis, which then serves all the features of the other.
    """

    activation: str = "identity"


@description("subtract")
class Subtract(Layer):
    """y = a - b on each element. Its inputs are as for `Add`."""


@description("multiply")
class Multiply(Layer):
    """y = a·b on each element. Its inputs are as for `Add`."""


@description("divide")
class Divide(Layer):
    """y = a/b on each element. Its inputs are as for `Add`. A zero in b gives an infinity or NaN."""


@description("softmax")
class Softmax(Layer):
    """y = eˣ/Σeˣ on the last axis.

    With `causal`, x is [..., rows, n]. Row i is then the softmax of its first i + 1 elements, and zeros.
    """

    _: KW_ONLY
    causal: bool = False


@description("argmax")
class ArgMax(Layer):
    """The index of the first largest feature, in the model's dtype: [..., n] -> [..., 1].

    A NaN gives NaN. The gradient is zero.
    """
