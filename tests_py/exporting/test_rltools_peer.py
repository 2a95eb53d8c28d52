"""RLtools' own code reads our files, and we read the files that it writes."""

import io
import re

import numpy as np
import pytest
from rltools_files import randomized
from support import assert_all_same, assert_refused, normal, run

import hyperdrone as hd
from hyperdrone import nn

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*built with fast tanh")

TOLERANCE = 1e-5


def conv(channels, stride, activation, normalization=None):
    return nn.Conv2d(channels, (3, 2), (stride, 1), (1, 0), activation, normalization)


PPO = nn.Sequential(nn.Standardize(), nn.MLP(2, (8, 8), "fast_tanh"))
LOG_STD = (-0.75, 0.125)
# The types of the same names in rltools_peer.cpp, with the shape of each input.
ACTORS = {
    "raptor": (nn.Sequential(nn.Dense(16, "relu"), nn.GRU(16), nn.Dense(4)), (22,)),
    "fast_gru": (nn.Sequential(nn.GRU(3, fast_tanh=True)), (4,)),
    "ppo": (PPO, (4,)),
    "sac": (nn.Sequential(nn.MLP(4, (8, 8), "gelu_rltools"), nn.SampleAndSquash()), (4,)),
    "td3": (nn.Sequential(nn.MLP(2, (8, 8), "relu", output_activation="tanh"), nn.TD3Sampling()), (4,)),
    "conv": (nn.Sequential(nn.Unflatten((6, 4, 3)), conv(4, 2, "relu"), nn.Flatten()), (72,)),
    "norm": (
        nn.Sequential(
            nn.Unflatten((6, 4, 3)),
            conv(4, 2, "relu", "batch"),
            conv(2, 1, "tanh", "layer"),
            nn.Flatten(),
            nn.Dense(2, "tanh"),
        ),
        (72,),
    ),
    "resnet": (
        nn.Sequential(
            nn.ResNetBlock(3), nn.MaxPool2d((3, 2), (2, 1), (1, 0)), nn.ResNetBlock(4, 2), nn.AvgPool2d()
        ),
        (6, 4, 3),
    ),
    "agents": (nn.Sequential(nn.Unflatten((3, 4)), PPO, nn.Flatten()), (12,)),
    "branches": (
        nn.Parallel(
            nn.Sequential(conv(2, 1, "relu"), nn.AvgPool2d()),
            nn.Sequential(nn.Dense(3, "sigmoid")),
            head=nn.Sequential(nn.Dense(2, "tanh")),
        ),
        (6, 4, 3),
        (4,),
    ),
}


def build(name):
    layers, *shapes = ACTORS[name]
    model = randomized(hd.Model(layers, shapes if len(shapes) > 1 else shapes[0]))
    if name in ("ppo", "agents"):
        model.metadata = hd.Metadata(log_std=LOG_STD)
    return model


def exchange(peer, name, model, folder):
    """Check RLtools' outputs for our file. Return those and the inputs, and leave its files in the folder."""
    inputs = tuple(normal(5, 2, *shape, seed=i) for i, shape in enumerate(ACTORS[name][1:]))
    hd.export_rltools(model, folder / "ours.tar")
    (folder / "x").write_bytes(b"".join(x.tobytes() for x in inputs))
    run(peer, name, folder)
    x, y = inputs if len(inputs) > 1 else inputs[0], np.fromfile(folder / "y", "float32").reshape(5, 2, -1)
    assert np.ptp(y, axis=(0, 1)).max() > 0.01
    np.testing.assert_allclose(model(x), y, rtol=0, atol=TOLERANCE)
    return x, y


@pytest.mark.parametrize("name", ACTORS)
def test_there_and_back(peer, name, tmp_path):
    model = build(name)
    x, y = exchange(peer, name, model, tmp_path)
    loaded = [hd.load(tmp_path / "theirs.tar")]
    if name not in ("resnet", "agents", "branches"):  # These need an example for their input's shape.
        loaded.append(hd.load(tmp_path / "bare.tar", fast_tanh=name == "fast_gru"))
    if name == "norm":  # RLtools leaves a convolution's normalisation out of its header.
        assert_refused(lambda: hd.load(tmp_path / "theirs.h"), hd.FileError, ["does not reproduce"])
    elif name not in ("resnet", "agents", "branches"):  # The peer writes no header for these.
        loaded.append(hd.load(tmp_path / "theirs.h"))
    for again in loaded:
        assert_all_same(again.parameters, model.parameters)
        assert again.metadata == model.metadata
        np.testing.assert_allclose(again(x), y, rtol=0, atol=TOLERANCE)


def test_its_ppo_actor_keeps_log_std_through_our_own_format(peer, tmp_path):
    exchange(peer, "ppo", build("ppo"), tmp_path)
    hd.load(tmp_path / "theirs.tar").save(tmp_path / "ppo.safetensors")
    exchange(peer, "ppo", hd.load(tmp_path / "ppo.safetensors"), tmp_path)
    values = re.search(
        r"namespace log_std.*?memory\[\] = \{(.*?)\}", (tmp_path / "theirs.h").read_text(), re.S
    )
    assert tuple(float.fromhex(value.rstrip("f")) for value in values[1].split(",")) == LOG_STD


def test_it_reads_folded_layers(peer, tmp_path):
    layers = nn.Sequential(
        nn.Unflatten((6, 4, 3)),
        *(conv(4, 2, "identity", "batch"), nn.ScaleShift(), nn.Activation("relu")),
        *(conv(2, 1, "identity", "layer"), nn.BatchNorm(), nn.Activation("tanh")),
        nn.Flatten(),
        *(nn.Dense(2), nn.ScaleShift(), nn.Activation("tanh")),
    )
    exchange(peer, "norm", randomized(hd.Model(layers, 72)), tmp_path)


@pytest.mark.parametrize("name", ["raptor", "fast_gru"])
def test_its_gru_without_an_example_is_not_guessed(peer, name, tmp_path):
    exchange(peer, name, build(name), tmp_path)
    assert_refused(lambda: hd.load(tmp_path / "bare.tar"), hd.FileError, ["fast_tanh=False"])
    for file in (tmp_path / "theirs.tar", tmp_path / "theirs.h"):
        assert_refused(
            lambda file=file: hd.load(file, fast_tanh=name == "raptor"), hd.FileError, ["contradicts"]
        )


@pytest.mark.parametrize("file", ["theirs.tar", "bare.tar"])
@pytest.mark.parametrize("name", ["ppo", "sac", "norm"])
def test_its_file_with_a_tail_of_zeros_is_refused_or_whole(peer, name, file, tmp_path):
    model = build(name)
    exchange(peer, name, model, tmp_path)
    whole = (tmp_path / file).read_bytes()
    # Each offset is in a header, a text or a tensor, or between two members.
    for kept in (block + offset for block in range(0, len(whole), 512) for offset in (0, 4, 20)):
        try:
            again = hd.load(io.BytesIO(whole[:kept].ljust(len(whole), b"\0")))
        except hd.FileError:
            continue
        assert again.layers == hd.load(tmp_path / file).layers and again.metadata == model.metadata
        assert_all_same(again.parameters, model.parameters)
