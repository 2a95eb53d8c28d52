from dataclasses import KW_ONLY

from ._layer import Layer, description, nonzero


@description("gru")
class GRU(Layer):
    """A gated recurrent unit with PyTorch's equations: [in] -> [units] at each step.

    With a = Wᵢx + bᵢ and c = Wₕh + bₕ, each in blocks r, z, n:

        r = σ(a_r + c_r)    z = σ(a_z + c_z)    n = tanh(a_n + r⊙c_n)    h' = (1-z)⊙n + z⊙h

    Parameters: `weights_input` [3·units, in] and `biases_input` [3·units], uniform in ±1/√in;
    `weights_hidden` [3·units, units] and `biases_hidden` [3·units], uniform in ±1/√units;
    `initial_hidden_state` [units], zero.

    Args:
        fast_tanh: use fast_tanh for tanh and ½ + ½·fast_tanh(x/2) for σ, which need no exponential.
        learn_initial_state: train the initial state, on the first step and on every reset.
        auto_reset_after: start a row afresh whenever it has run this many steps, as RLtools does
            after its training sequence length.
        reset_before_linear: apply r before the hidden projection, n = tanh(a_n + (Wₕ(r⊙h) + bₕ)_n). That is
            Keras's `reset_after=False` and ONNX's `linear_before_reset=0`. It is slower, and excludes
            `fast_tanh`.
    """

    units: int
    _: KW_ONLY
    fast_tanh: bool = False
    learn_initial_state: bool = False
    auto_reset_after: int | None = nonzero(None)
    reset_before_linear: bool = False


@description("lstm")
class LSTM(Layer):
    """A long short-term memory with PyTorch's equations: [in] -> [units] at each step.

    With Wᵢx + bᵢ + Wₕh + bₕ in blocks i, f, g, o:

        c' = σ(f)⊙c + σ(i)⊙tanh g        h' = σ(o)⊙tanh c'

    The parameters and options are `GRU`'s, with 4·units rows, and `initial_cell_state` [units].
    """

    units: int
    _: KW_ONLY
    learn_initial_state: bool = False
    auto_reset_after: int | None = nonzero(None)


@description("scan")
class Scan(Layer):
    """Runs a `GRU` or an `LSTM` along the first axis of its input: [steps, in] -> [steps, units].

    Use it for a window of past observations. Each row starts from the initial state on every call, so
    the model does not become recurrent. It adds nothing to the names of the layer's parameters.
    """

    layer: Layer
