"""Products and attention, from modules and from the files of torch's exporters."""

import io
import math
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx_sources import Policy
from support import assert_close, assert_refused, normal
from torch import nn as tn
from torch.nn import functional as f

import hyperdrone as hd
from hyperdrone import nn

pytestmark = pytest.mark.filterwarnings("error:the model is frozen", "ignore:enable_nested_tensor")

TOKENS, FEATURES = 5, 8
FUTURE = torch.ones(TOKENS, TOKENS, dtype=torch.bool).triu(1)
FAR = FUTURE.triu(2) | FUTURE.T.tril(-3)


def attention(**settings):
    return tn.MultiheadAttention(FEATURES, 2, **{"batch_first": True} | settings)


def layer(**settings):
    return tn.TransformerEncoderLayer(FEATURES, 2, 12, 0.0, **{"batch_first": True} | settings)


def encoder(**settings):
    return tn.TransformerEncoder(layer(**settings), 2, tn.LayerNorm(FEATURES))


def parameter(*shape):
    return tn.Parameter(torch.randn(*shape))


def projected(function):
    """function takes queries, keys and values [batch, 2 heads, tokens, 4]."""

    def run(m, x):
        return function(*m.a(x).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)).transpose(1, 2).flatten(2)

    return lambda: Policy(run, a=tn.Linear(FEATURES, 3 * FEATURES))


def self_attention(**options):
    return lambda: Policy(lambda m, x: m.a(x, x, x, **options)[0], a=attention())


def cross_attention(m, x):
    memory = x[:, 2:]
    return m.a(x[:, :2], memory, memory, need_weights=False)[0]


def tokens_first(m, x):
    x = x.transpose(0, 1)
    return m.b(m.a(x, x, x)[0])[-1]


def with_class_token(m, x):
    return m.a(torch.cat([m.token.expand(x.shape[0], -1, -1), x], 1))[:, 0]


def sinusoidal():
    module = Policy(lambda m, x: m.a(m.b(x) * math.sqrt(8) + m.table[:TOKENS]), a=layer(), b=tn.Linear(8, 8))
    module.register_buffer("table", torch.outer(torch.arange(9.0), 0.5 ** torch.arange(8.0)).sin())
    return module


def of_two(function):
    return lambda: Policy(lambda m, x: function(m.a(x), x), a=tn.Linear(FEATURES, FEATURES))


def sdpa(**options):
    return projected(lambda q, k, v: f.scaled_dot_product_attention(q, k, v, **options))


SOURCES = {
    "matmul": of_two(lambda a, b: a @ b.transpose(1, 2)),
    "bmm": of_two(lambda a, b: torch.bmm(a.transpose(1, 2), b)),
    "broadcast": of_two(lambda a, b: a.unflatten(-1, (2, 4)).transpose(1, 2) @ b[:, None, :4]),
    "rotation": of_two(lambda a, b: (a[:, :3, :3] @ b[:, 0, :3, None]).squeeze(-1)),
    "einsum": of_two(lambda a, b: torch.einsum("bid,bjd->bji", a, b)),
    "einsum dot": of_two(lambda a, b: torch.einsum("...d,...d->...", a, b)),
    "einsum outer": of_two(lambda a, b: torch.einsum("bi,bj->bij", a[:, 0], b[:, 1, :3])),
    "einsum of three": lambda: Policy(
        lambda m, x: torch.einsum("bid,de,bje->bij", x, m.w, x), w=parameter(8, 8)
    ),
    "einsum heads": projected(
        lambda q, k, v: torch.einsum("bhqk,bhkd->bhqd", torch.einsum("bhqd,bhkd->bhqk", q, k).softmax(-1), v)
    ),
    "masked_fill": projected(
        lambda q, k, v: (q @ k.transpose(2, 3) / 2).masked_fill(FUTURE, -math.inf).softmax(-1) @ v
    ),
    "scaled after the mask": projected(
        lambda q, k, v: ((q @ k.transpose(2, 3)).masked_fill(FAR, -1e9) / 2).softmax(-1) @ v
    ),
    "sdpa": sdpa(),
    "sdpa causal": sdpa(is_causal=True, scale=0.25),
    "sdpa mask": sdpa(attn_mask=~FAR),
    "sdpa shared keys": projected(
        lambda q, k, v: f.scaled_dot_product_attention(q, k[:, :1], v[:, :1], enable_gqa=True)
    ),
    "learned queries": lambda: Policy(
        lambda m, x: (m.q @ x.unflatten(-1, (2, 4)).permute(0, 2, 3, 1)).softmax(-1), q=parameter(2, 3, 4)
    ),
    "self": self_attention(),
    "self causal": self_attention(attn_mask=FUTURE),
    "self mask": self_attention(attn_mask=FAR, need_weights=False),
    "weights": lambda: Policy(lambda m, x: m.a(x, x, x)[1][:, 0], a=attention(bias=False)),
    "cross": lambda: Policy(cross_attention, a=attention()),
    "separate": lambda: Policy(
        lambda m, x: m.a(x, x[:, 1:, :3], x[:, :-1, 3:])[0], a=attention(kdim=3, vdim=5)
    ),
    "added keys": lambda: Policy(
        lambda m, x: m.a(x, x, x)[0], a=attention(add_bias_kv=True, add_zero_attn=False)
    ),
    "tokens first": lambda: Policy(tokens_first, a=attention(batch_first=False), b=layer(batch_first=False)),
    "layer": layer,
    "norm first": lambda: layer(norm_first=True, activation="gelu"),
    "encoder": lambda: Policy(lambda m, x: m.a(x, FUTURE, is_causal=True).mean(1), a=encoder()),
    "class token": lambda: Policy(with_class_token, a=layer(), token=parameter(1, 1, FEATURES)),
    "sinusoidal": sinusoidal,
    "learned table": lambda: Policy(
        lambda m, x: m.a(x + m.table)[:, -1], a=layer(), table=parameter(1, 5, 8)
    ),
    "embedded positions": lambda: Policy(
        lambda m, x: m.a(m.c(x) + m.b(torch.arange(TOKENS))),
        a=layer(),
        b=tn.Embedding(TOKENS, FEATURES),
        c=tn.Linear(8, 8),
    ),
}
# Another exporter's file cannot say whether a table is learned, so it stays as it is.
TABLES = {"learned table": "table", "embedded positions": "b.weight"}


def made(make):
    """With parameters that all differ, as after training."""
    torch.manual_seed(0)
    module = make().eval()
    with torch.no_grad():
        for p in module.parameters():
            p += 0.1 * torch.randn_like(p)
    return module


def inputs(batch=3, dtype="float64"):
    return normal(batch, TOKENS, FEATURES, dtype=dtype)


def output(module, x):
    with torch.no_grad():
        return module(torch.from_numpy(x)).numpy()


def assert_trains_alike(model, module, dtype="float64"):
    x, module = inputs(), module.double()
    target = normal(*output(module, x).shape, seed=1, dtype="float64")
    ours = hd.optim.SGD(model, 0.02, weight_decay=0.1)
    theirs = torch.optim.SGD(module.parameters(), 0.02, weight_decay=0.1)
    for _ in range(3):
        assert_close(model(x), output(module, x), dtype)
        model.zero_gradient()
        model.backward(hd.losses.mse(model.forward(x), target.astype(model.dtype))[1])
        ours.step()
        theirs.zero_grad()
        f.mse_loss(module(torch.from_numpy(x)), torch.from_numpy(target)).backward()
        theirs.step()


def exported(module, example, **options):
    with warnings.catch_warnings(action="ignore"):
        if options.get("dynamo"):
            return torch.onnx.export(
                module, example, verbose=False, **options
            ).model_proto.SerializeToString()
        # The wrapper keeps it from turning a layer's default arguments into tensors.
        module = Policy(lambda m, x: m.inner(x), inner=module).eval()
        torch.onnx.export(module, example, file := io.BytesIO(), dynamo=False, **options)
    return file.getvalue()


def kinds(model):
    return [type(layer).__name__ for layer in model.layers.layers]


@pytest.mark.parametrize("name", SOURCES)
def test_a_module_trains_alike_and_so_does_our_file_of_it(name):
    module = made(SOURCES[name]).double()
    model = hd.from_torch(module, inputs(1))
    hd.export_onnx(model.to(dtype="float32"), file := io.BytesIO())
    assert_trains_alike(model, module)
    assert_trains_alike(hd.load(io.BytesIO(file.getvalue())), made(SOURCES[name]), "float32")


@pytest.mark.parametrize(
    ("name", "free"),
    [
        *((name, True) for name in SOURCES if name != "sdpa shared keys"),  # which it cannot export
        *((name, False) for name in ("einsum", "self mask", "encoder", "class token")),
    ],
)
def test_the_legacy_exporter(name, free):
    module, axes = made(SOURCES[name]), {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    example = (torch.from_numpy(inputs(1, "float32")),)
    model = hd.load(io.BytesIO(exported(module, example, **(axes if free else {}))))
    if name in TABLES:
        module.get_parameter(TABLES[name]).requires_grad_(False)
    assert_trains_alike(model, module, "float32")


# It takes over a second for each file. Opset 23 has the operator Attention.
DYNAMO = [
    ("encoder", 20),
    ("self mask", 20),
    ("einsum heads", 20),
    ("class token", 23),
    ("sdpa mask", 23),
    ("sdpa shared keys", 23),
]


@pytest.mark.parametrize(("name", "opset"), DYNAMO)
def test_the_dynamo_exporter(name, opset):
    module, example = made(SOURCES[name]), (torch.from_numpy(inputs(2, "float32")),)
    free = torch.export.ShapesCollection()
    free[example[0]] = {0: torch.export.Dim.DYNAMIC}
    shapes = free.dynamic_shapes(module, example)
    model = hd.load(
        io.BytesIO(exported(module, example, dynamo=True, opset_version=opset, dynamic_shapes=shapes))
    )
    if name in TABLES:
        module.get_parameter(TABLES[name]).requires_grad_(False)
    assert_trains_alike(model, module, "float32")


def test_causal_attention_becomes_the_layers_that_a_person_would_write():
    model = hd.from_torch(made(SOURCES["self causal"]), inputs(1))
    computing = [
        layer
        for layer in model.layers.layers
        if not isinstance(layer, nn.Slice | nn.Transpose | nn.Flatten | nn.Unflatten)
    ]
    assert computing == [
        nn.Dense(24),
        nn.MatMul(transpose_b=True, scale=0.5),
        nn.Softmax(causal=True),
        nn.MatMul(),
        nn.Dense(8),
    ]
    assert len(model.layers.layers) <= 20


class Scripted(tn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = attention(), layer(), layer(norm_first=True, activation="gelu")
        self.register_buffer("far", FAR)

    def forward(self, x):
        return self.c(self.b(self.a(x, x, x, attn_mask=self.far)[0]), self.far)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_the_fused_fast_path_of_torchscript():
    module = made(Scripted).double()
    scripted = torch.jit._script.script(module)
    with torch.profiler.profile() as profile:
        output(scripted, inputs())
    fused = {"aten::_native_multi_head_attention", "aten::_transformer_encoder_layer_fwd"}
    assert fused <= {event.name for event in profile.events()}
    assert_trains_alike(hd.from_torch(scripted, inputs(1)), module)


def test_a_new_module_trains_its_zero_biases_table_and_token():
    def run(m, x):
        return m.a(torch.cat([m.token.expand(len(x), -1, -1), x], 1) + m.table).mean(1)

    zeros = {"token": tn.Parameter(torch.zeros(1, 1, 8)), "table": tn.Parameter(torch.zeros(1, 6, 8))}
    torch.manual_seed(0)
    module = Policy(run, a=encoder(), **zeros).double()
    assert_trains_alike(hd.from_torch(module, inputs(1)), module)


@pytest.mark.parametrize("through_onnx", [False, True])
def test_tokens_first_with_one_row_takes_the_same_array(through_onnx):
    module, x = made(lambda: layer(batch_first=False)), normal(TOKENS, 1, FEATURES)

    def load(x):
        return (
            hd.load(io.BytesIO(exported(module, (torch.from_numpy(x),))))
            if through_onnx
            else hd.from_torch(module, x)
        )

    model = load(x)
    assert model.input_shapes == (x.shape,)
    several = normal(TOKENS, 3, FEATURES)
    assert_refused(lambda: model(several), hd.ShapeError, ["[5, 3, 8]"])
    assert_refused(
        lambda: load(several), hd.FileError if through_onnx else hd.ArgumentError, ["take the batch first"]
    )
    assert_close(model(x), output(module.double(), x.astype(np.float64)), "float32")


def padding(x):
    return x[..., 0] > 3


REFUSED = {
    "padding": (
        lambda m, x: m.a(x, x, x, key_padding_mask=padding(x))[0],
        "a mask that depends on the input",
    ),
    "encoder padding": (
        lambda m, x: m.b(x, src_key_padding_mask=padding(x)),
        "a mask that depends on the input",
    ),
    "sdpa": (
        lambda m, x: f.scaled_dot_product_attention(x, x, x, ~padding(x)[:, None]),
        "a mask that depends on the input",
    ),
    "whole row": (lambda m, x: m.a(x, x, x, attn_mask=~FUTURE)[0], "hides all the scores of a row"),
    "over the batch": (lambda m, x: x[:, 0] @ x[:, 1].T @ x[:, 2], "mixes the rows"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_supported_is_refused_by_name(name):
    run, words = REFUSED[name]
    module, x = Policy(run, a=attention(), b=encoder()).eval(), inputs(2, "float32")
    assert_refused(lambda: hd.from_torch(module, x), hd.ArgumentError, [words])
    file = io.BytesIO(exported(module, (torch.from_numpy(x),)))
    assert_refused(lambda: hd.load(file), hd.FileError, [words])


def single_node(op, shapes, **attributes):
    names = [f"x{i}" for i in range(len(shapes))]
    declared = [
        onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["n", *s])
        for n, s in zip(names, shapes, strict=True)
    ]
    y = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, names, ["y"], **attributes)], "g", declared, [y]
    )
    return onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 23)], ir_version=10
    ).SerializeToString()


@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("Attention", [(3, 16), (5, 8), (5, 6)], {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1}),
        ("Einsum", [(3, 4), (4, 2)], {"equation": "...ij, ...jk"}),
        ("Einsum", [(3, 4)], {"equation": "bij->bji"}),
    ],
)
def test_operators_in_forms_that_torch_does_not_write(op, shapes, attributes):
    file, x = single_node(op, shapes, **attributes), [normal(2, *s, seed=i) for i, s in enumerate(shapes)]
    wanted = onnxruntime.InferenceSession(file).run(None, {f"x{i}": each for i, each in enumerate(x)})[0]
    assert_close(hd.load(io.BytesIO(file))(tuple(x)), wanted, "float32")


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "words"),
    [
        ("Attention", [(1, 3, 4)] * 3, {"softcap": 2.0}, "softcap=2.0"),
        ("Einsum", [(3, 3)], {"equation": "bii->bi"}, "a diagonal"),
        ("Einsum", [(3, 4), (4,)], {"equation": "bij,bj->b"}, "a sum within one operand"),
    ],
)
def test_unsupported_forms_of_operators(op, shapes, attributes, words):
    assert_refused(
        lambda: hd.load(io.BytesIO(single_node(op, shapes, **attributes))), hd.FileError, [op, words]
    )


@pytest.mark.filterwarnings("ignore:.*written as a dense one")
def test_a_learned_shift_trains_and_exports_to_rltools():
    module = made(lambda: Policy(lambda m, x: m.a(x).tanh() + m.b, a=tn.Linear(3, 2), b=parameter(2)))
    model, x = hd.from_torch(module, torch.zeros(1, 3)), normal(4, 3)
    assert model.layers.layers[-1] == nn.Residual(nn.LearnedVector(2))
    hd.export_rltools(model, file := io.BytesIO(), format="tar")
    assert_close(hd.load(io.BytesIO(file.getvalue()))(x), output(module, x), "float32")
