"""The elementary functions, and the operations on vectors that changes of frame need."""

from ._layer import Layer, description, nonzero
from ._settings import Ord


@description("exp")
class Exp(Layer):
    """y = eˣ on each element."""


@description("log")
class Log(Layer):
    """y = ln x on each element. Zero gives -∞, and a negative number NaN."""


@description("sqrt")
class Sqrt(Layer):
    """y = √x on each element. A negative number gives NaN, and the slope at 0 is infinite."""


@description("sin")
class Sin(Layer):
    """y = sin x on each element, in radians."""


@description("cos")
class Cos(Layer):
    """y = cos x on each element, in radians."""


@description("abs")
class Abs(Layer):
    """`y = |x|` on each element. The slope at 0 is 0."""


@description("power")
class Power(Layer):
    """y = x**exponent on each element.

    Args:
        exponent: 0.5, -0.5, or a whole number from -16 to 16 other than 0.
    """

    exponent: float


@description("atan2")
class Atan2(Layer):
    """The angle of each point (x, y), from -π to π.

    Its two inputs are y and then x, with shapes as for `Add`. The gradient at the origin is 0.
    """


@description("sum")
class Sum(Layer):
    """y = Σx on the last axis: [..., n] -> [..., 1]."""


@description("mean")
class Mean(Layer):
    """y = Σx/n on the last axis: [..., n] -> [..., 1]."""


@description("norm")
class Norm(Layer):
    """The vector norm over the last axis: [..., n] -> [..., 1]. The gradient at the zero vector is 0.

    Args:
        ord: 1 for `Σ|x|`, 2 for √Σx², and math.inf or "inf" for `max |x|`. Equal maxima share the gradient
            evenly.
    """

    ord: Ord = 2


@description("normalize")
class Normalize(Layer):
    """y = x/max(‖x‖, eps) on the last axis, as torch.nn.functional.normalize. `ord` is as for `Norm`."""

    ord: Ord = 2
    eps: float = nonzero(1e-12)


@description("cross")
class Cross(Layer):
    """The cross product of two inputs that have the same shape, [..., 3]."""
