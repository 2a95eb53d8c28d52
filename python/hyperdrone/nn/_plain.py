"""The layers without parameters: activations, changes of shape and elementwise arithmetic."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from ._layer import Layer, description, nonzero


@description("activation")
class Activation(Layer):
    """y = function(x) on each element. `Activation()` is the identity, for a branch that does nothing."""

    function: str = "identity"


@description("flatten")
class Flatten(Layer):
    """Merges all axes except batch and time: [height, width, channels] -> [height·width·channels]."""


@description("unflatten")
class Unflatten(Layer):
    """Splits the last axis: [..., n] -> `[..., *shape]`."""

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
    """Concatenates its inputs on the last axis."""


@description("add")
class Add(Layer):
    """y = activation(a + b), for two inputs of the same shape.

    Either input may instead have size 1 on its last axis, which is then broadcast.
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

    Args:
        causal: for x of shape [..., rows, n], row i is the softmax of its first i + 1 elements, then zeros.
    """

    _: KW_ONLY
    causal: bool = False


@description("argmax")
class ArgMax(Layer):
    """The index of the largest element on the last axis, in the model's dtype: [..., n] -> [..., 1].

    The first of equal elements wins. A NaN in the input gives NaN. The gradient is zero.
    """
