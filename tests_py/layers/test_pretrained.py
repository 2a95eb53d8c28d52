"""A real network's weights give that network's answers."""

import re

import numpy as np
import timm
import torch
from support import assert_same, normal, require

import hyperdrone as hd
from hyperdrone import nn

NORMALIZATION = {
    "gamma": "weight",
    "beta": "bias",
    "running_mean": "running_mean",
    "running_var": "running_var",
}


def download(name):
    try:
        return timm.create_model(name, pretrained=True).eval()
    except (OSError, RuntimeError) as error:
        require(False, f"{name} ({error})")


def timm_modules(layer):
    """Return timm's names for the convolution and the batch norm of one of our layers."""
    if layer == "stem":
        return "conv1", "bn1"
    number, part = re.fullmatch(r"blocks\.(\d)\.(\w+)", layer).groups()
    block = f"layer{int(number) // 2 + 1}.{int(number) % 2}"
    if part == "downsample":
        return f"{block}.downsample.0", f"{block}.downsample.1"
    return f"{block}.{part}", f"{block}.bn{part[-1]}"


def translate(source, model):
    values = {"head.weights": source.pop("fc.weight"), "head.biases": source.pop("fc.bias")}
    for layer in [name.removesuffix(".gamma") for name in model.parameters if name.endswith(".gamma")]:
        conv, norm = timm_modules(layer)
        weights = source.pop(f"{conv}.weight").permute(0, 2, 3, 1)
        values |= {f"{layer}.weights": weights, f"{layer}.biases": np.zeros(len(weights))}
        values |= {
            f"{layer}.{ours}": source.pop(f"{norm}.{theirs}") for ours, theirs in NORMALIZATION.items()
        }
    assert all(name.endswith("num_batches_tracked") for name in source)
    return values


def test_timms_resnet18_gives_timms_logits(tmp_path):
    source = download("hf_hub:timm/resnet18.a1_in1k")
    model = hd.Model(nn.ResNet18(1000), (224, 224, 3), capability="forward")
    # Noise alone excites few of the trained filters, so smooth shapes are added to it.
    shapes = hd.Model(nn.Upsample2d(size=224), (9, 9, 3))(normal(3, 9, 9, 3))
    x = shapes + 0.3 * normal(3, 224, 224, 3)
    model(x[0])  # Anything derived from the old weights must be refreshed.
    model.load_state_dict(translate(dict(source.state_dict()), model))
    with torch.no_grad():
        expected = source(torch.from_numpy(x).permute(0, 3, 1, 2)).numpy()
    logits = model(x)
    assert np.ptp(expected) > 5
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3)

    model.save(tmp_path / "resnet18")
    loaded = hd.load(tmp_path / "resnet18", capability="forward")
    assert loaded.layers == eval(repr(loaded.layers), dict(vars(nn))) == nn.ResNet18(1000)
    assert_same(loaded(x), logits)
