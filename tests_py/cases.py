"""The table of models that the parity, CPU-level, file and export tests all run.

A new layer needs a row in CASES and a rule in reference.py.
"""

from dataclasses import dataclass

import numpy as np
from support import copies, normal

import hyperdrone as hd
from hyperdrone import nn

ACTIVATIONS = [
    *("identity", "relu", "tanh", "sigmoid", "fast_tanh", "gelu_rltools", "gelu", "gelu_tanh"),
    *("elu", "leaky_relu", "silu", "softplus", "mish", "softsign"),
]


@dataclass(frozen=True)
class Case:
    layers: nn.Layer
    input_shape: tuple | list
    leading: tuple = (7, 3)
    """[time, batch] for a recurrent model."""
    spread: float = 1.0
    """The inputs' standard deviation."""
    resets: bool = False
    samples: bool = False

    def build(self, dtype="float32", **settings):
        model = hd.Model(self.layers, self.input_shape, seed=1, dtype=dtype)
        random = np.random.default_rng(2)
        for view in model.parameters.values():
            # Parameters that start as all zeros or all ones would hide mistakes.
            if np.ptp(view) == 0:
                view += random.uniform(-0.5, 0.5, view.shape)
        return model.to(**settings) if settings else model

    def inputs(self, model, seed=0):
        """Return a tuple, with one array for each input."""
        return tuple(
            self.spread * normal(*self.leading, *shape, seed=100 * seed + i, dtype=model.dtype)
            for i, shape in enumerate(model.input_shapes)
        )

    def data(self, model):
        """Return the inputs, dy, and the keyword arguments of forward and of backward."""
        shape = self.leading + model.output_shape
        forward, backward = {}, {}
        if self.resets:
            forward["reset"] = normal(*self.leading, seed=11) > 0.7
        if self.samples:
            forward["noise"] = normal(*shape, seed=12, dtype=model.dtype)
            backward["d_log_prob"] = normal(*shape[:-1], seed=13, dtype=model.dtype)
        return self.inputs(model), normal(*shape, seed=14, dtype=model.dtype), forward, backward


POLICY = nn.Sequential(nn.Dense(16, "relu"), nn.GRU(16), nn.Dense(4))
STACKED = nn.Sequential(
    nn.GRU(9, learn_initial_state=True, auto_reset_after=3),
    nn.Dense(6, "tanh"),
    nn.GRU(17, fast_tanh=True, auto_reset_after=5),
    nn.GRU(4, learn_initial_state=True),
)
ACTOR = nn.Sequential(nn.Standardize(clip=2), nn.MLP(6, (17, 9)), nn.SampleAndSquash())

CASES = {
    **{name: Case(nn.Dense(19, name), (5,), spread=4) for name in ACTIVATIONS},
    **{f"{name}_hidden": Case(nn.MLP(3, (33, 8), name), (6,), spread=2) for name in ACTIVATIONS},
    **{
        f"dense_{rows}x{width}x{units}": Case(nn.Dense(units, "tanh"), (width,), (rows,))
        for rows, width, units in [
            *((1, 1, 1), (1, 22, 16), (1, 131, 257), (2, 7, 65), (3, 64, 64), (5, 17, 1)),
            *((13, 1, 31), (67, 33, 47), (259, 301, 130), (4, 1031, 9), (1201, 3, 5)),
        ]
    },
    "no_leading_axes": Case(nn.MLP(3, (5,)), (4,), ()),
    "three_leading_axes": Case(nn.MLP(3, (5,)), (4,), (2, 3, 5)),
    "rank_3_input": Case(nn.MLP(3, (5,), "silu"), (2, 3, 4)),
    "mlp_without_hidden": Case(nn.MLP(3, (), output_activation="tanh"), (4,)),
    "mlp_orthogonal": Case(nn.MLP(2, (64, 64), "tanh", init="orthogonal", gain=1.4), (11,), (256,)),
    "nested": Case(nn.Sequential(nn.Sequential(nn.Dense(5, "elu")), nn.Sequential(nn.MLP(2, (3,)))), (4,)),
    "gru": Case(nn.GRU(7), (5,)),
    "gru_one_step": Case(nn.GRU(16), (22,), (1, 1)),
    "gru_one_unit": Case(nn.GRU(1), (1,)),
    "gru_wide": Case(nn.GRU(67), (35,), (9, 21), resets=True),
    "gru_long": Case(nn.GRU(8), (3,), (150, 1)),
    "gru_two_batch_axes": Case(nn.GRU(5), (3,), (4, 2, 3), resets=True),
    "gru_fast_tanh": Case(nn.GRU(19, fast_tanh=True), (5,), spread=6, resets=True),
    "gru_saturated": Case(nn.GRU(19), (5,), spread=8),
    "gru_learned_start": Case(nn.GRU(7, learn_initial_state=True), (5,)),
    "gru_learned_resets": Case(nn.GRU(7, learn_initial_state=True), (5,), resets=True),
    "gru_auto_reset": Case(nn.GRU(7, learn_initial_state=True, auto_reset_after=3), (5,)),
    "gru_reset_every_step": Case(nn.GRU(7, auto_reset_after=1), (5,)),
    "gru_stacked": Case(STACKED, (5,), (13, 4), resets=True),
    "policy": Case(POLICY, (22,), (12, 5), resets=True),
    "standardize": Case(nn.Standardize(), (19,)),
    "standardize_clip": Case(nn.Standardize(clip=0.8), (2, 19)),
    "standardize_inside": Case(nn.Sequential(nn.Dense(5), nn.Standardize(clip=1), nn.Dense(2)), (3,)),
    "squash": Case(nn.SampleAndSquash(), (6,), samples=True),
    "squash_rank_2": Case(nn.SampleAndSquash(), (3, 4), samples=True),
    "squash_one_row": Case(nn.SampleAndSquash(), (4,), (), samples=True),
    "actor": Case(ACTOR, (5,), spread=2, samples=True),
    "recurrent_actor": Case(nn.Sequential(POLICY, nn.SampleAndSquash()), (5,), resets=True, samples=True),
}


def as_tuple(value):
    return value if isinstance(value, tuple) else (value,)


def run_passes(case, dtype):
    """Return {pass: {quantity: array}} for every pass of the model."""
    model = case.build(dtype)
    x, dy, forward, backward = case.data(model)
    reset = forward.get("reset")
    results = {"evaluate": {"evaluated": model.evaluate(x, reset=reset)}}

    if case.leading:
        state, steps = model.initial_state(int(np.prod(case.leading[1:]))), []
        for t in range(case.leading[0]):
            if reset is not None:
                state.reset(reset[t].ravel())
            steps.append(model.evaluate_step(tuple(part[t] for part in x), state))
        results["evaluate_step"] = {"evaluated": np.stack(steps)}

    results["forward"] = {"y": model.forward(x, **forward)}
    if case.samples:
        results["forward"]["log_prob"] = model.log_prob()
    for name in ("backward", "backward_input", "backward_full"):
        model.zero_gradient()
        dx = getattr(model, name)(dy, **backward)
        results[name] = {} if dx is None else {f"dx{i}": part for i, part in enumerate(as_tuple(dx))}
        if name != "backward_input":
            results[name] |= copies(model.gradients)
    return results
