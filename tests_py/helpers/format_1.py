"""The models behind testdata/format-1. Run this file to write those that are missing.

A file there is never rewritten. A new layer kind gets a new entry in MODELS.
"""

import gzip
import json
import pickle

import numpy as np
from cases import ACTIVATIONS, FRAMES, FUNCTIONS, LENGTHS
from support import ROOT, assert_close, normal

import hyperdrone as hd
from hyperdrone import nn

FOLDER = ROOT / "testdata" / "format-1"

METADATA = hd.Metadata(
    inputs=[hd.Signal("position", 2, "m"), hd.Signal("rate", 1, "°/s")],
    outputs=[hd.Signal("thrust", 2)],
    control_rate=250,
)
OPTIMIZERS = {
    "adam": lambda model, lr: hd.optim.Adam(model, lr),
    "sgd": lambda model, lr: hd.optim.SGD(model, lr, momentum=0.9),
}

# Every branch reaches the output, and has settings other than the defaults.
_IMAGES = nn.Sequential(
    nn.Transpose((1, 2, 0)),
    nn.Pad2d((1, 0, 2, 1), -0.5),
    nn.Conv2d(3, (3, 2), (1, 2), (1, 0), "silu", "batch"),
    nn.Upsample2d(scale=(1, 2)),
    nn.Conv2d(2, 2, normalization="layer", init="kaiming", gain=0.5),
    nn.ResNetBlock(3, (1, 2)),
    nn.Upsample2d(size=(5, 4)),
    nn.Parallel(
        nn.Sequential(nn.MaxPool2d((3, 2), (2, 3), (1, 0)), nn.Flatten()),
        nn.Sequential(nn.AvgPool2d((2, 3), (3, 2), (0, 1)), nn.Flatten()),
        nn.AvgPool2d(),
    ),
)
_DYNAMIC = nn.Parallel(
    nn.Transpose((-2, -1, 0)),
    nn.Sequential(nn.Dense(12, init="orthogonal"), nn.Unflatten((2, 3, 2))),
    head=nn.Sequential(nn.DynamicConv2d((3, 2), (2, 3), (1, 0), "tanh"), nn.Flatten()),
    separate=True,
)
_ARITHMETIC = nn.Graph(
    nn.Dense(4),
    nn.Sequential(nn.Activation("softplus"), nn.ScaleShift((1, 2, 3, 4), 1)),
    *(nn.Divide(), nn.Multiply(), nn.Add("elu"), nn.Concatenate()),
    inputs=[[0], [0], [1, 2], [3, 0], [4, 1], [5, 3]],
)
_VECTORS = (
    _ARITHMETIC,
    nn.Parallel(*map(nn.Activation, ACTIVATIONS)),
    nn.GRU(3, fast_tanh=True, learn_initial_state=True, auto_reset_after=2),
    nn.LSTM(2, learn_initial_state=True, auto_reset_after=2),
    nn.Sequential(nn.Unflatten((2, 2)), nn.Scan(nn.GRU(2)), nn.Flatten()),
    nn.Sequential(nn.ArgMax(), nn.Embedding(4, 2), nn.Flatten()),
    nn.Residual(nn.Tagged(nn.MLP(4, (3, 2), "identity", output_activation="tanh"), "body", "old"), "relu"),
    nn.Sequential(nn.Standardize(clip=1), nn.SampleAndSquash()),
    nn.Sequential(nn.Slice(1, -1), nn.TD3Sampling(0.3)),
    *(nn.LayerNorm(eps=0.1), nn.BatchNorm(eps=0.2), nn.Softmax(), nn.LearnedVector(2, -0.5)),
    nn.Clip(-0.5, (0.0, 0.5, 1.0, 2.0)),
)
_TIED = nn.Shared(nn.Frozen(nn.MLP(3, (2,), "tanh"), ["0.weights", "1.biases"]), "tied")

MODELS = {
    "layers": lambda: _varied(
        nn.Parallel(_IMAGES, _DYNAMIC, *_VECTORS, inputs=[[0], [0, 1], *[[1]] * len(_VECTORS)]),
        [(2, 4, 3), (4,)],
    ),
    "resnet18": lambda: _repetitive(nn.ResNet18(3), (9, 8, 1)),
    "actor": lambda: _varied(
        nn.Sequential(nn.Standardize(), nn.MLP(4, (5,)), nn.SampleAndSquash()), (3,), dtype="float64"
    ),
    "groups": lambda: _varied(
        nn.Sequential(
            nn.Conv2d(8, (3, 2), 1, 2, "tanh", groups=2, dilation=(2, 3)),
            nn.Conv2d(8, 2, 2, groups=8),
            nn.Flatten(),
        ),
        (4, 3, 4),
    ),
    "select": lambda: _varied(
        nn.Select(nn.Graph(nn.Dense(2), nn.Activation("tanh"), inputs=[[0], [1]], outputs=[2, 1]), [1]), (3,)
    ),
    "attention": lambda: _varied(
        nn.Graph(
            *(nn.Attention(2, causal=True), nn.MatMul(transpose_b=True, scale=0.5), nn.Softmax(causal=True)),
            inputs=[[0], [1, 0], [2]],
        ),
        (3, 4),
    ),
    "math": lambda: _varied(nn.Parallel(FUNCTIONS, LENGTHS, FRAMES), (4,)),
    "reset_before": lambda: _varied(nn.GRU(3, reset_before_linear=True), (4,)),
    "wrappers": lambda: _varied(nn.Sequential(_TIED, nn.Frozen(nn.LayerNorm()), _TIED), (3,)),
}


def _varied(layers, shape, **settings):
    model = hd.Model(layers, shape, seed=7, **settings)
    random = np.random.default_rng(0)
    for view in model.parameters.values():
        if np.ptp(view) == 0:
            view += random.uniform(-0.5, 0.5, view.shape)
    return model


def _repetitive(layers, shape):
    """Weights with a short period shrink from 45 MB to a few kB when gzipped twice."""
    model = hd.Model(layers, shape)
    for seed, view in enumerate(model.parameters.values()):
        pattern = np.resize(normal(61 if view.ndim > 1 else 7, seed=seed), view.shape)
        view[...] = pattern / np.sqrt(view[0].size) if view.ndim > 1 else view.round() + 0.1 * pattern
    return model


def _stored(array):
    return {"shape": array.shape, "values": array.ravel().tolist()}


def train(model, optimizer, x):
    """Take one step on half the sum of the squared outputs."""
    model.zero_gradient()
    model.backward(model.forward(x, mode="evaluation"))
    optimizer.step()


def _optimizers(model, x):
    """Save each optimizer two steps into the model's training, and return the outputs after a third."""
    import torch
    from reference import Reference

    peers = {"adam": torch.optim.Adam, "sgd": lambda p, lr: torch.optim.SGD(p, lr, momentum=0.9)}
    outputs = {}
    for kind, make in OPTIMIZERS.items():
        # At a rate of 0 the moments grow while the model stays as it is saved.
        copy, reference = model.to(), Reference(model)
        optimizer, peer = make(copy, 0), peers[kind](reference.parameters.values(), 0)
        for step, rows in enumerate([x[0], x[1], x]):
            if step == 2:
                optimizer.lr = peer.param_groups[0]["lr"] = 0.05
                optimizer.save(FOLDER / f"actor.{kind}.safetensors")
            train(copy, optimizer, rows)
            for name, gradient in reference.backward(reference(rows))[1].items():
                reference.parameters[name].grad = torch.from_numpy(gradient)
            peer.step()
        assert_close(copy(x), reference(x), "float64")
        outputs[f"output_after_{kind}"] = _stored(reference(x))
    return outputs


def write(name):
    from reference import Reference

    model, path = MODELS[name](), FOLDER / f"{name}.safetensors"
    x = tuple(normal(3, 2, *shape, dtype="float64").round(2) for shape in model.input_shapes)
    answers = {"inputs": [_stored(part) for part in x]}
    if name == "actor":
        model.metadata = METADATA
        model.update_statistics(2 * x[0] + 1, prior_rows=0)
        answers |= _optimizers(model, x[0])
    expected = Reference(model)(x)
    assert_close(model(x), expected, model.dtype.name)
    model.save(path)
    if path.stat().st_size > 100_000:
        packed = gzip.compress(gzip.compress(path.read_bytes(), mtime=0), mtime=0)
        path.with_suffix(".safetensors.gz.gz").write_bytes(packed)
        path.unlink()
    path.with_suffix(".json").write_text(json.dumps(answers | {"output": _stored(expected)}) + "\n")


def write_pickle():
    model = hd.load(FOLDER / "actor.safetensors")
    optimizer = hd.optim.Adam(model, update=hd.selectors.Only("default"), clip_norm=1e9)
    optimizer.load(FOLDER / "actor.adam.safetensors")
    (FOLDER / "actor.pickle").write_bytes(pickle.dumps((model, optimizer), protocol=4))


if __name__ == "__main__":
    for name in MODELS:
        if not (FOLDER / f"{name}.json").exists():
            write(name)
    if not (FOLDER / "actor.pickle").exists():
        write_pickle()
