"""Attention, and the matrix product of two inputs."""

from dataclasses import KW_ONLY

from ._layer import Layer, description, nonzero


@description("matmul")
class MatMul(Layer):
    """The matrix product y = scale·a·b of two inputs: [..., m, k] and [..., k, n] -> [..., m, n].

    The leading axes of both must be equal. To transpose a, put a `Transpose` before this layer.

    Args:
        transpose_b: b has the shape [..., n, k], and is transposed first.
        scale: a constant factor.
    """

    _: KW_ONLY
    transpose_b: bool = False
    scale: float = nonzero(1.0)


@description("attention")
class Attention(Layer):
    """Multi-head attention, as PyTorch's `MultiheadAttention`. The output has the first input's shape.

    Inputs have the shape [..., tokens, features]. With one input, this is self-attention. With two, the
    second supplies the keys and the values. With three, the third supplies the values. The second and third
    may have other numbers of tokens and features than the first. Each head uses d = features/heads of the
    projected features::

        head = softmax(query(x₁)·key(x₂)ᵀ/√d)·value(x₃)
        y = output([head₁ | head₂ | ...])

    The dense layers `query`, `key`, `value` and `output` each have the parameters `weights` [features, in]
    and `biases` [features]. As in PyTorch, the biases start at 0, and the weights start uniform in
    ±√(1.5/in), or in ±1/√in for `output`.

    Args:
        heads: the number of heads.
        causal: token i attends only to the tokens up to and including i.
    """

    heads: int
    causal: bool = False
