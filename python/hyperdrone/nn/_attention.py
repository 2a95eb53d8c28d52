"""Products of two computed values."""

from dataclasses import KW_ONLY

from ._layer import Layer, description, nonzero


@description("matmul")
class MatMul(Layer):
    """y = scale·a·b, for two inputs with equal leading axes: [..., m, k] and [..., k, n] -> [..., m, n].

    With `transpose_b`, b is [..., n, k]. For a transposed a, put a `Transpose` before it.
    """

    _: KW_ONLY
    transpose_b: bool = False
    scale: float = nonzero(1.0)


@description("attention")
class Attention(Layer):
    """PyTorch's `MultiheadAttention`: [..., tokens, features] -> [..., tokens, features].

    One input attends to itself. With two, the second gives the keys and the values, and with three the
    third gives the values. Those may have other numbers of tokens and features than the first. Each
    head takes d = features/heads of the projections' features:

        head = softmax(query(x₁)·key(x₂)ᵀ/√d)·value(x₃)
        y = output([head₁ | head₂ | ...])

    With `causal`, token i attends only to the tokens up to i.

    Parameters: `weights` [features, in] and `biases` [features] of the dense layers `query`, `key`,
    `value` and `output`. As in PyTorch, biases start at 0, and weights uniform in ±√(1.5/in), or
    ±1/√in for `output`.
    """

    heads: int
    causal: bool = False
