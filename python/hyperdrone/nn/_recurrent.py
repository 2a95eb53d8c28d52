"""The recurrent layers."""

from dataclasses import KW_ONLY

from ._layer import Layer, description, nonzero


@description("gru")
class GRU(Layer):
    """A gated recurrent unit with PyTorch's equations: [in] -> [units] at each time step.

    With a = Wᵢx + bᵢ and c = Wₕh + bₕ, each split into the blocks r, z and n::

        r = σ(a_r + c_r)    z = σ(a_z + c_z)    n = tanh(a_n + r⊙c_n)    h' = (1-z)⊙n + z⊙h

    The parameters `weights_input` [3·units, in] and `biases_input` [3·units] start uniform in ±1/√in.
    `weights_hidden` [3·units, units] and `biases_hidden` [3·units] start uniform in ±1/√units.
    `initial_hidden_state` [units] starts at zero.

    Args:
        units: the size of the hidden state.
        fast_tanh: use fast_tanh for tanh and ½ + ½·fast_tanh(x/2) for σ, which need no exponential.
        learn_initial_state: train the initial state, which is used at the first step and after every reset.
        auto_reset_after: reset a sequence's state whenever it has run this many steps, as RLtools does
            after its training sequence length.
        reset_before_linear: apply r before the hidden projection: n = tanh(a_n + (Wₕ(r⊙h) + bₕ)_n). This is
            Keras's `reset_after=False` and ONNX's `linear_before_reset=0`. It is slower, and cannot be
            combined with `fast_tanh`.
    """

    units: int
    _: KW_ONLY
    fast_tanh: bool = False
    learn_initial_state: bool = False
    auto_reset_after: int | None = nonzero(None)
    reset_before_linear: bool = False


@description("lstm")
class LSTM(Layer):
    """A long short-term memory with PyTorch's equations: [in] -> [units] at each time step.

    With Wᵢx + bᵢ + Wₕh + bₕ split into the blocks i, f, g and o::

        c' = σ(f)⊙c + σ(i)⊙tanh g        h' = σ(o)⊙tanh c'

    The parameters are those of `GRU`, with 4·units rows instead of 3·units, and `initial_cell_state` [units].

    Args:
        units: the size of the hidden state and of the cell state.
        learn_initial_state: as for `GRU`.
        auto_reset_after: as for `GRU`.
    """

    units: int
    _: KW_ONLY
    learn_initial_state: bool = False
    auto_reset_after: int | None = nonzero(None)


@description("scan")
class Scan(Layer):
    """Runs a `GRU` or an `LSTM` along the first axis of its input: [steps, in] -> [steps, units].

    Use it for a window of past observations. Every call starts from the initial state, so the model does
    not become recurrent. The layer's parameters keep their names.
    """

    layer: Layer
