"""The table of models that the parity, CPU-level, file and export tests all run.

A new layer needs a row in CASES and a rule in reference.py.
"""

from dataclasses import dataclass, field, fields

import numpy as np
from support import copies, normal

import hyperdrone as hd
from hyperdrone import nn

ACTIVATIONS = [
    *("identity", "relu", "tanh", "sigmoid", "fast_tanh", "gelu_rltools", "gelu", "gelu_tanh"),
    *("elu", "leaky_relu", "silu", "softplus", "mish", "softsign"),
]


@dataclass(frozen=True, eq=False)
class Case:
    layers: nn.Layer
    input_shape: tuple | list
    leading: tuple = (7, 3)
    """[time, batch] for a recurrent model."""
    spread: float = 1.0
    """The inputs' standard deviation."""
    resets: bool = False
    samples: bool = False
    """Whether the model ends in a sampling layer."""
    mode: str = "default"
    indices: dict = field(default_factory=dict)
    """Maps the number of each input that holds indices to its count of classes."""
    ties: bool = False
    """Whether to round the inputs, so that many are equal."""

    @property
    def has_log_prob(self):
        return nn.SampleAndSquash in layer_types(self.layers)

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
        arrays = []
        for i, shape in enumerate(model.input_shapes):
            x = self.spread * normal(*self.leading, *shape, seed=100 * seed + i, dtype=model.dtype)
            if i in self.indices:
                x = np.floor(1000 * np.abs(x)) % self.indices[i]
            arrays.append(x.round() if self.ties else x)
        return tuple(arrays)

    def data(self, model):
        """Return the inputs, dy, and the keyword arguments of forward and of backward."""
        shape = self.leading + model.output_shape
        forward, backward = {}, {}
        if self.resets:
            forward["reset"] = normal(*self.leading, seed=11) > 0.7
        if self.samples:
            forward["noise"] = normal(*shape, seed=12, dtype=model.dtype)
        if self.has_log_prob:
            backward["d_log_prob"] = normal(*shape[:-1], seed=13, dtype=model.dtype)
        return self.inputs(model), normal(*shape, seed=14, dtype=model.dtype), forward, backward


def layer_types(value):
    """Return the classes of a description and of all that it contains."""
    if isinstance(value, nn.Layer):
        return {type(value)} | layer_types(tuple(getattr(value, f.name) for f in fields(value)))
    return set().union(*map(layer_types, value)) if isinstance(value, tuple) else set()


def generated_kernels(*shape):
    """One branch encodes the image, and the other turns a command into kernels of that shape."""
    kernels = nn.Sequential(nn.MLP(int(np.prod(shape)), (8,), "tanh"), nn.Unflatten(shape))
    image = nn.Conv2d(shape[-3], 3, activation="tanh")
    joined = nn.Parallel(image, kernels, head=nn.DynamicConv2d(shape[-2:], 1, 1, "silu"), separate=True)
    return nn.Sequential(joined, nn.AvgPool2d(), nn.Dense(3))


POLICY = nn.Sequential(nn.Dense(16, "relu"), nn.GRU(16), nn.Dense(4))
STACKED = nn.Sequential(
    nn.GRU(9, learn_initial_state=True, auto_reset_after=3),
    nn.Dense(6, "tanh"),
    nn.GRU(17, fast_tanh=True, auto_reset_after=5),
    nn.GRU(4, learn_initial_state=True),
)
ACTOR = nn.Sequential(nn.Standardize(clip=2), nn.MLP(6, (17, 9)), nn.SampleAndSquash())
VISION = nn.Sequential(
    nn.Conv2d(6, 3, 2, 1, "relu", "batch"), nn.MaxPool2d(2), nn.Flatten(), nn.GRU(9), nn.Dense(4)
)
TWICE = nn.Parallel(nn.Activation(), nn.Activation(), head=nn.Add("tanh"), separate=True)
ABOVE_ONE = nn.Sequential(nn.Activation("softplus"), nn.ScaleShift(shift=1))
GATED = nn.Graph(
    *(
        nn.Dense(4),
        nn.Dense(4, "sigmoid"),
        nn.Multiply(),
        nn.Multiply(),
        nn.GRU(4),
        nn.Add(),
        nn.Concatenate(),
    ),
    inputs=[[0], [0], [1, 2], [2, 2], [3], [5, 1], [6, 4, 0]],
)
ENCODER = nn.Sequential(
    nn.Residual(nn.Attention(2)), nn.LayerNorm(), nn.Residual(nn.MLP(8, (16,), "gelu")), nn.LayerNorm()
)
FUNCTIONS = nn.Parallel(
    *(nn.Exp(), nn.Sin(), nn.Cos(), nn.Abs(), nn.Power(3)),
    nn.Sequential(ABOVE_ONE, nn.Parallel(nn.Log(), nn.Sqrt(), *map(nn.Power, (-2, -0.5, 1)))),
)
LENGTHS = nn.Parallel(
    nn.Sum(),
    nn.Mean(),
    *map(nn.Norm, (1, 2, "inf")),
    *map(nn.Normalize, (1, 2, "inf")),
    nn.Normalize(eps=2.1),
)
FRAMES = nn.Graph(
    *(nn.Dense(3), nn.Dense(3), nn.Cross(), nn.Norm(), nn.Subtract(), nn.Atan2(), nn.Concatenate()),
    inputs=[[0], [0], [1, 2], [1], [3, 4], [2, 4], [5, 6]],
)
SQUARE = nn.Shared(nn.Dense(4, "tanh"), "square")
EYE = nn.Shared(nn.Sequential(nn.Conv2d(4, 3, 1, 1, "tanh", "layer"), nn.AvgPool2d(), SQUARE), "eye")


def twice(layer):
    return nn.Sequential(nn.Shared(layer, "key"), nn.Activation("tanh"), nn.Shared(layer, "key"))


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
    "gru_in_bands": Case(nn.GRU(33, learn_initial_state=True), (21,), (7, 101), resets=True),
    "gru_reset_before": Case(nn.GRU(7, reset_before_linear=True), (5,)),
    "gru_reset_before_in_bands": Case(
        nn.GRU(33, learn_initial_state=True, auto_reset_after=4, reset_before_linear=True),
        (21,),
        (7, 101),
        resets=True,
    ),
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
    "lstm": Case(nn.LSTM(7), (5,)),
    "lstm_one_step": Case(nn.LSTM(1), (1,), (1, 1)),
    "lstm_wide": Case(nn.LSTM(35), (19,), (9, 2, 5), spread=4, resets=True),
    "lstm_learned_resets": Case(nn.LSTM(7, learn_initial_state=True), (5,), resets=True),
    "lstm_auto_reset": Case(nn.LSTM(7, learn_initial_state=True, auto_reset_after=3), (5,), resets=True),
    "lstm_in_bands": Case(nn.LSTM(33, learn_initial_state=True), (21,), (7, 101), resets=True),
    "scan_gru": Case(nn.Scan(nn.GRU(6)), (4, 5)),
    "scan_reset_before": Case(nn.Scan(nn.GRU(6, reset_before_linear=True)), (4, 5)),
    "scan_in_bands": Case(nn.Scan(nn.GRU(20)), (4, 9), (50,)),
    "scan_lstm_stack": Case(nn.Sequential(nn.Scan(nn.LSTM(6)), nn.Scan(nn.GRU(3)), nn.Flatten()), (3, 2)),
    "lstm_and_gru": Case(nn.Parallel(nn.LSTM(5), nn.GRU(3), head=nn.LSTM(4)), (5,), resets=True),
    "conv": Case(nn.Conv2d(5, 3), (6, 7, 3)),
    "conv_uneven": Case(nn.Conv2d(19, (2, 5), (3, 2), (0, 2), "gelu"), (9, 8, 3), (2,)),
    "conv_pointwise": Case(nn.Conv2d(33, 1, activation="relu"), (3, 4, 17), ()),
    "conv_wide": Case(nn.Conv2d(70, 3, 1, 1, "relu"), (9, 11, 67), (2,)),
    "conv_winograd": Case(nn.Conv2d(40, 3, 1, 1, "tanh"), (19, 21, 130), (5,)),
    "conv_depthwise": Case(nn.Conv2d(19, 3, 1, 1, "relu", groups=19), (6, 7, 19)),
    "conv_multiplier": Case(nn.Conv2d(6, (3, 2), 2, 2, "silu", "batch", groups=3, dilation=2), (7, 6, 3)),
    "conv_grouped": Case(nn.Conv2d(26, 3, (1, 2), 1, "tanh", "layer", groups=2), (5, 6, 6)),
    "conv_dilated": Case(nn.Conv2d(5, 3, (2, 1), (1, 3), "elu", dilation=(2, 3)), (7, 6, 3)),
    "conv_stride_beyond_kernel": Case(nn.Conv2d(4, 2, 5), (13, 8, 2)),
    "conv_padding_beyond_kernel": Case(nn.Conv2d(4, 2, 1, 3, "tanh"), (1, 2, 1)),
    **{
        f"conv_{kind}_{name}_{mode}": Case(nn.Conv2d(19, 3, 2, 1, name, kind), (5, 6, 3), mode=mode)
        for kind, mode in [("batch", "default"), ("batch", "evaluation"), ("layer", "default")]
        for name in ("identity", "relu", "silu")
    },
    "conv_batch_one_image": Case(nn.Conv2d(3, 2, normalization="batch"), (5, 4, 2), (), mode="rollout"),
    "conv_batch_one_cell": Case(nn.Conv2d(17, 3, normalization="batch"), (3, 3, 2)),
    "conv_batch_frames": Case(nn.Conv2d(4, 2, normalization="batch"), (2, 4, 3, 2), (3,)),
    "conv_layer_frames": Case(nn.Conv2d(4, 2, normalization="layer"), (2, 4, 3, 2), (3,)),
    "block": Case(nn.ResNetBlock(5), (6, 5, 5), (4,)),
    "block_wider": Case(nn.ResNetBlock(17), (4, 5, 3), (4,)),
    "block_strided": Case(nn.ResNetBlock(5, 2), (7, 6, 5), (4,)),
    "block_evaluation": Case(nn.ResNetBlock(6, (1, 2)), (4, 5, 6), (2,), mode="evaluation"),
    "dynamic_depthwise": Case(nn.DynamicConv2d(3, 1, 1), [(5, 6, 19), (19, 3, 3)]),
    "dynamic_depthwise_uneven": Case(nn.DynamicConv2d((1, 3), 2, (0, 1), "relu"), [(5, 6, 3), (3, 1, 3)]),
    "dynamic_full": Case(nn.DynamicConv2d(3), [(5, 6, 3), (17, 3, 3, 3)]),
    "dynamic_full_uneven": Case(nn.DynamicConv2d((2, 3), (3, 1), 1, "gelu"), [(7, 4, 5), (5, 5, 2, 3)], ()),
    "generated_depthwise": Case(generated_kernels(5, 3, 3), [(7, 6, 2), (4,)], (6,)),
    "generated_full": Case(generated_kernels(4, 3, 2, 3), [(7, 6, 2), (4,)], (6,)),
    "max_pool": Case(nn.MaxPool2d(2), (5, 6, 19)),
    "max_pool_ties": Case(nn.MaxPool2d(3, 2, 1), (7, 6, 19), spread=0.7, ties=True),
    "max_pool_all_equal": Case(nn.MaxPool2d((3, 2), 1, 1), (4, 5, 3), spread=0),
    "max_pool_frames": Case(nn.MaxPool2d((1, 2), 3), (2, 7, 8, 1)),
    "avg_pool_global": Case(nn.AvgPool2d(), (5, 6, 19)),
    "avg_pool_frames": Case(nn.AvgPool2d(), (2, 1, 3, 4)),
    "avg_pool": Case(nn.AvgPool2d(2), (5, 6, 3)),
    "avg_pool_padded": Case(nn.AvgPool2d((3, 2), (2, 1), 1), (6, 5, 19)),
    "upsample_scale": Case(nn.Upsample2d(scale=(2, 3)), (3, 4, 19)),
    "upsample_size": Case(nn.Upsample2d(size=(7, 3)), (3, 8, 2)),
    "upsample_one_cell": Case(nn.Upsample2d(size=4), (2, 1, 1, 3)),
    "flatten": Case(nn.Flatten(), (2, 3, 4)),
    "unflatten": Case(nn.Sequential(nn.Dense(24), nn.Unflatten((2, 3, 4)), nn.Conv2d(2, 2)), (5,)),
    "vision": Case(VISION, (9, 8, 2), (5, 3), resets=True),
    "embedding": Case(nn.Embedding(5, 19), (3,), indices={0: 5}),
    "embedding_beside_dense": Case(
        nn.Parallel(
            nn.Dense(3), nn.Sequential(nn.Slice(1), nn.Embedding(50, 4), nn.Flatten()), head=nn.GRU(5)
        ),
        [(4,), (3,)],
        indices={1: 50},
    ),
    "layer_norm": Case(nn.LayerNorm(), (19,), spread=3),
    "layer_norm_rank_2": Case(nn.LayerNorm(eps=0.1), (3, 130)),
    "activation": Case(nn.Activation("mish"), (3, 7), spread=3),
    "activation_identity": Case(nn.Activation(), (5,)),
    "softmax": Case(nn.Softmax(), (2, 19), spread=4),
    "softmax_causal": Case(nn.Softmax(causal=True), (2, 5, 4), spread=4),
    "argmax": Case(nn.ArgMax(), (2, 19), ties=True),
    "argmax_after_dense": Case(nn.Sequential(nn.Dense(5), nn.ArgMax()), (3,)),
    "slice": Case(nn.Slice(2, -3), (2, 9)),
    "slice_tail": Case(nn.Slice(-2), (5,)),
    "clip": Case(nn.Clip(-1, (0.0, 0.5, 2.0)), (2, 3)),
    "clip_low": Case(nn.Clip(low=0), (19,)),
    "clip_high": Case(nn.Clip(high=0), (19,)),
    "scale_shift": Case(nn.ScaleShift((2, 0, -3), 0.5), (2, 3)),
    "td3": Case(nn.TD3Sampling(), (19,), samples=True),
    "td3_actor": Case(
        nn.Sequential(nn.MLP(4, (8,), "elu", output_activation="tanh"), nn.TD3Sampling(0.7)),
        (5,),
        samples=True,
    ),
    "ppo_actor": Case(nn.Parallel(nn.MLP(4, (8,)), nn.LearnedVector(4, -0.5)), (5,)),
    "learned_vector": Case(nn.LearnedVector(19), (2, 3)),
    "add": Case(nn.Add("silu"), [(2, 19), (2, 19)]),
    "concatenate": Case(nn.Concatenate(), [(2, 3), (2, 1), (2, 19)]),
    "residual": Case(nn.Residual(nn.Residual(nn.MLP(5, (7,), "tanh"), "gelu"), "relu"), (5,)),
    "fan_out": Case(nn.Sequential(nn.Dense(6), nn.Parallel(TWICE, nn.Slice(1, 4), nn.Dense(2), TWICE)), (3,)),
    "fan_out_of_input": Case(nn.Parallel(TWICE, nn.Residual(nn.Dense(3)), nn.Softmax()), (3,)),
    "critic": Case(nn.Parallel(nn.Dense(9, "relu"), nn.Activation(), head=nn.MLP(1, (8,))), [(5,), (2,)]),
    "routed": Case(
        nn.Parallel(nn.Add(), nn.Concatenate(), nn.Dense(2), inputs=((0, 0), (2, 0, 1), (1,))),
        [(3,), (4,), (1,)],
    ),
    "matmul": Case(nn.MatMul(), [(2, 3, 5, 19), (2, 3, 19, 7)]),
    "matmul_transposed": Case(nn.MatMul(transpose_b=True, scale=-0.3), [(35, 9), (18, 9)], ()),
    "matmul_tiny": Case(nn.MatMul(), [(3, 3), (3, 1)]),
    "matmul_square": Case(nn.Graph(nn.MatMul(), inputs=[[0, 0]]), (6, 6)),
    "attention": Case(nn.Attention(3), (5, 12), spread=2),
    "attention_causal": Case(nn.Attention(2, causal=True), (2, 7, 6), (3,), spread=2),
    "attention_cross": Case(nn.Attention(1), [(1, 8), (19, 5)]),
    "attention_three_inputs": Case(nn.Attention(4, causal=True), [(3, 4), (5, 3), (5, 7)]),
    "transformer": Case(nn.Sequential(nn.Dense(8), ENCODER, nn.Flatten(), nn.GRU(5)), (4, 3), resets=True),
    "multiply": Case(nn.Multiply(), [(2, 19), (2, 19)]),
    "divide": Case(nn.Graph(ABOVE_ONE, nn.Divide(), inputs=[[1], [0, 2]]), [(2, 19), (2, 19)]),
    "math_functions": Case(FUNCTIONS, (2, 7)),
    "math_lengths": Case(LENGTHS, (2, 5)),
    "math_lengths_wide": Case(LENGTHS, (131,), spread=0.2),
    "math_frames": Case(FRAMES, (2, 4)),
    "math_atan2": Case(nn.Atan2(), [(2, 19), (2, 19)]),
    "math_broadcast": Case(
        nn.Parallel(nn.Add("tanh"), nn.Subtract(), nn.Multiply(), inputs=((0, 1), (1, 0), (0, 1))),
        [(2, 35), (2, 1)],
    ),
    "math_on_images": Case(
        nn.Sequential(nn.Conv2d(3, 2), nn.Sin(), nn.Parallel(nn.Normalize(), nn.Norm("inf"))), (4, 3, 2)
    ),
    "graph": Case(GATED, (5,), resets=True),
    "graph_unused_inputs": Case(nn.Graph(nn.Dense(3), inputs=[[1]]), [(2, 3), (4,), (1,)]),
    "batch_norm": Case(nn.BatchNorm(), (19,), spread=3),
    "batch_norm_rank_2": Case(nn.BatchNorm(eps=0.1), (3, 5), ()),
    "batch_norm_evaluation": Case(nn.Sequential(nn.Dense(5), nn.BatchNorm()), (3,), mode="evaluation"),
    "transpose": Case(nn.Transpose((3, 1, 0, -2)), (2, 3, 4, 5)),
    "transpose_tiles": Case(nn.Transpose((1, 0)), (67, 70), (2,)),
    "pad": Case(nn.Pad2d((1, 0, 2, 3), -0.7), (2, 3, 4, 5)),
    "channels_first": Case(
        nn.Sequential(nn.Transpose((1, 2, 0)), nn.Pad2d((0, 1, 0, 1)), nn.Conv2d(4, 3, 2)), (3, 8, 10), (2,)
    ),
    "tagged": Case(nn.Sequential(nn.Tagged(nn.Tagged(nn.Dense(4), "a"), "b", "c"), nn.Dense(2)), (3,)),
    "frozen": Case(nn.Sequential(nn.Dense(4), nn.Frozen(nn.MLP(3, (5,), "tanh")), nn.Dense(2)), (3,)),
    "frozen_in_part": Case(
        nn.Frozen(
            nn.Sequential(nn.MLP(4, (5,)), nn.Frozen(nn.LayerNorm(), ["gamma"]), nn.GRU(3)),
            ["0.0.weights", "0.1.biases", "2.weights_input", "2.biases_hidden"],
        ),
        (3,),
    ),
    "frozen_batch_norm": Case(nn.Sequential(nn.Dense(5), nn.Frozen(nn.BatchNorm())), (5,)),
    "select": Case(
        nn.Sequential(
            nn.Select(nn.Parallel(nn.Dense(3), nn.Activation("tanh"), nn.Dense(3), separate=True), [2, 0]),
            nn.Multiply(),
        ),
        (4,),
    ),
    "frozen_conv": Case(nn.Frozen(nn.Conv2d(4, 3, normalization="layer"), ["weights", "beta"]), (5, 4, 2)),
    "shared_on_two_ranks": Case(nn.Sequential(SQUARE, nn.Unflatten((1, 4)), SQUARE, SQUARE), (4,)),
    "shared_nested": Case(
        nn.Sequential(nn.Parallel(EYE, EYE, head=nn.Add(), separate=True), SQUARE), [(4, 5, 2), (3, 3, 2)]
    ),
    "shared_conv_batch": Case(twice(nn.Conv2d(3, 3, 1, 1, "silu", "batch")), (4, 5, 3)),
    "shared_batch_norm": Case(twice(nn.BatchNorm()), (5,)),
    "shared_gru": Case(twice(nn.GRU(5, learn_initial_state=True)), (5,), resets=True),
    "shared_lstm": Case(twice(nn.Frozen(nn.LSTM(5), ["biases_input"])), (5,), resets=True),
    "shared_standardize": Case(twice(nn.Sequential(nn.Frozen(nn.Standardize()), nn.Dense(3))), (3,)),
}

# Too large for every test that runs the table.
RESNET18 = Case(nn.ResNet18(10), (40, 36, 3), (4,))


def as_tuple(value):
    return value if isinstance(value, tuple) else (value,)


def run_passes(case, dtype, **settings):
    """Return {pass: {quantity: array}} for every pass of the model."""
    model = case.build(dtype, **settings)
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

    results["forward"] = {"y": model.forward(x, mode=case.mode, **forward)}
    results["forward"] |= {
        f"moved {name}": v.copy() for name, v in model.parameters.items() if "running" in name
    }
    if case.has_log_prob:
        results["forward"]["log_prob"] = model.log_prob()
    for name in ("backward", "backward_input", "backward_full"):
        model.zero_gradient()
        dx = getattr(model, name)(dy, **backward)
        results[name] = {} if dx is None else {f"dx{i}": part for i, part in enumerate(as_tuple(dx))}
        if name != "backward_input":
            results[name] |= copies(model.gradients)
    return results
