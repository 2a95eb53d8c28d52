"""Attention and its masks. The fused layers arrive only from TorchScript: a trace turns the fast path off."""

from typing import Any

import numpy as np

from ..builder import Builder, dtype_name, require
from ..calls import Arguments, Value
from .arithmetic import scaled
from .table import translates

_KEY_PADDING = 1


@translates("scaled_dot_product_attention")
def _scaled_dot_product(b: Builder, a: Arguments, out: Value) -> str:
    scale = {} if a["scale"] is None else {"scale": float(a["scale"])}
    operands = (a[name] for name in ("query", "key", "value", "attn_mask"))
    return b("Attention", *operands, is_causal=int(a["is_causal"]), **scale)


@translates("baddbmm")
def _baddbmm(b: Builder, a: Arguments, out: Value) -> str:
    y = scaled(b, b("MatMul", a["batch1"], a["batch2"]), a["alpha"])
    return b("Add", y, scaled(b, a["self"], a["beta"])) if a["beta"] else b.name(y)


@translates("masked_fill")
def _masked_fill(b: Builder, a: Arguments, out: Value) -> str:
    value = a["value"] if isinstance(a["value"], Value) else np.array(a["value"], dtype_name(out.dtype))
    return b("Where", a["mask"], value, a["self"])


@translates("where")
def _where(b: Builder, a: Arguments, out: Value) -> str:
    require("self" in a, "finding the indices of a condition")
    return b("Where", a["condition"], a["self"], a["other"])


def _linear(b: Builder, x: Any, weight: Any, bias: Any) -> str:
    return b("Add", b("MatMul", x, weight.T), bias)


def _multi_head(b: Builder, a: Arguments, inputs: list[Any], heads: int) -> str:
    weights, biases = (np.split(b.array(a[name]), 3) for name in ("qkv_weight", "qkv_bias"))
    projected = [_linear(b, *operands) for operands in zip(inputs, weights, biases, strict=True)]
    mask = a["mask"]
    if mask is not None and mask.constant is not None:
        # Whatever is not zero hides its key.
        mask = b.collapsed(mask) == 0
        mask = mask[:, None, None] if a["mask_type"] == _KEY_PADDING else mask
    y = b("Attention", *projected, mask, q_num_heads=heads, kv_num_heads=heads)
    return _linear(b, y, b.array(a["proj_weight"]), b.array(a["proj_bias"]))


@translates("_native_multi_head_attention")
def _fused_attention(b: Builder, a: Arguments, out: Value) -> str:
    return _multi_head(b, a, [a["query"], a["key"], a["value"]], a["num_head"])


@translates("_transformer_encoder_layer_fwd")
def _fused_encoder_layer(b: Builder, a: Arguments, out: Value) -> str:
    def pair(name: str, number: int) -> list[Any]:
        return [b.array(a[f"{name}_{kind}_{number}"]) for kind in ("weight", "bias")]

    def feed_forward(x: Any) -> str:
        hidden = b("Gelu" if a["use_gelu"] else "Relu", _linear(b, x, *pair("ffn", 1)))
        return _linear(b, hidden, *pair("ffn", 2))

    def normalized(x: Any, number: int) -> str:
        return b("LayerNormalization", x, *pair("norm", number), axis=-1, epsilon=a["eps"])

    x = b.name(a["src"])
    for number, block in enumerate((lambda x: _multi_head(b, a, [x] * 3, a["num_heads"]), feed_forward), 1):
        if a["norm_first"]:
            x = b("Add", x, block(normalized(x, number)))
        else:
            x = normalized(b("Add", x, block(x)), number)
    return x
