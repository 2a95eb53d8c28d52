"""What to do instead of an operation that is not supported."""

_AFTER = "give its input as the output, and apply it in your own code"
_STEP = (
    "export one step with its state as inputs and outputs, or unroll the loop "
    "(unroll=True for a recurrent layer of Keras)"
)

# ONNX's operators and torch's, in lower case and without underscores.
_ADVICE = {
    ("where", "maskedfill"): (
        "use clamp, minimum or maximum for a limit, or blend with a mask m of 0 and 1 as m * a + (1 - m) * b"
    ),
    ("sign", "sgn"): "for float x, write (x > 0).float() - (x < 0).float()",
    ("erf", "erfc"): "it is supported only within GELU, so use the framework's own GELU",
    ("logsoftmax", "reducelogsumexp", "logsumexp"): "give the logits, their softmax or their argmax instead",
    ("convtranspose",): "upsample and then convolve, which needs training again",
    ("loop", "scan", "whileloop"): _STEP,
    ("if", "cond"): "export only the branch that the policy takes in evaluation",
    ("rnn", "rnntanh", "rnnrelu"): "only GRU and LSTM cells carry state, so train with one of those",
    ("mod", "remainder", "fmod"): (
        "wrap an angle with atan2(sin(x), cos(x)), or take the remainder before the model"
    ),
    ("floor", "ceil", "round", "trunc"): _AFTER,
    ("topk", "sort"): "use max or argmax for the largest alone",
    ("cumsum",): "multiply by a constant triangular matrix of ones",
    ("onehot",): "look the index up in an embedding whose weights are the identity",
    ("scatternd", "scatterelements", "scatter", "indexput"): "join slices with cat or Concat instead",
    ("isnan", "isinf", "nantonum"): "leave the check out: the exported C refuses an input that is not finite",
    ("quantizelinear", "dequantizelinear", "dynamicquantizelinear", "matmulinteger", "qlinearmatmul"): (
        'load the model from before its quantisation, and export that with precision="int16"'
    ),
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names}


def unsupported(op: str, kind: str = "operator") -> str:
    advice = _BY_NAME.get(op.lower().replace("_", ""))
    return f"this {kind} is not supported" + (f"; {advice}" if advice else "")


def advised_once(problems: list[str]) -> list[str]:
    """Keep each piece of advice only for the first node that needs it."""
    unsaid, texts = set(_ADVICE.values()), []
    for text in problems:
        advice = text.rpartition(" is not supported; ")[2]
        said = advice in _ADVICE.values() and advice not in unsaid
        texts.append(text.removesuffix(f"; {advice}") if said else text)
        unsaid.discard(advice)
    return texts
