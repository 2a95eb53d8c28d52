"""Writing RLtools checkpoints, checked by readers that share nothing with ours."""

import io
import tarfile

import h5py
import numpy as np
import pytest
from policies import RAPTOR, policy_path
from rltools_files import randomized
from support import assert_all_same, assert_refused, assert_same, copies, fit, normal

import hyperdrone as hd
from hyperdrone import nn


def members(path):
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def px4_self_test(files):
    """Return the mean error as PX4 finds it: in float32, with compiled-in shapes and strides."""

    def read(name, *shape):
        return np.frombuffer(files[f"actor/layers/{name}/parameters/data"], "<f4").reshape(shape)

    x, y = (np.frombuffer(files[f"example/{name}/data"], "<f4") for name in ("input", "output"))
    h, errors = read("1/initial_hidden_state", 1, 16), []
    for step in range(5):
        u = np.maximum(
            x[44 * step :][:44].reshape(2, 22) @ read("0/weights", 16, 22).T + read("0/biases", 16), 0
        )
        a = u @ read("1/weights_input", 48, 16).T + read("1/biases_input", 48)
        c = h @ read("1/weights_hidden", 48, 16).T + read("1/biases_hidden", 48)
        r, z = np.split(1 / (1 + np.exp(-(a + c)[:, :32])), 2, 1)
        h = (1 - z) * np.tanh(a[:, 32:] + r * c[:, 32:]) + z * h
        errors.append(h @ read("2/weights", 4, 16).T + read("2/biases", 4) - y[8 * step :][:8].reshape(2, 4))
    return np.abs(errors).mean()


@pytest.fixture
def tuned():
    model = hd.load(policy_path(RAPTOR))
    optimizer = hd.optim.Adam(model, lr=1e-2)
    for seed in range(3):
        fit(model, optimizer, normal(8, 4, 22, seed=seed), normal(8, 4, 4))
    return model


def test_a_fine_tuned_raptor_meets_px4s_requirements(tuned, tmp_path):
    path, name = tmp_path / "policy.tar", "type: é".ljust(199, "x")
    hd.export_rltools(tuned, path, name=name)
    files, stock = members(path), members(policy_path(RAPTOR))
    assert px4_self_test(files) < 1e-5 and px4_self_test(stock) < 1e-5
    assert px4_self_test(stock | {key: files[key] for key in files if key.startswith("example")}) > 1e-3
    assert len(files["actor/meta"]) <= 256
    assert files["actor/meta"].decode() == f"type: sequential\ncheckpoint_name: {name}\n"
    layers = {key for key in stock if key.startswith("actor/layers")}
    # Newer RLtools adds an empty meta to each parameter's group.
    groups = {key.replace("parameters/data", "meta") for key in layers if key.endswith("data")}
    assert layers | groups == {key for key in files if key.startswith("actor/layers")}
    assert not any(files[key] for key in groups)
    for key in layers:
        assert len(files[key]) == len(stock[key])
        assert key.endswith("data") or sorted(files[key].splitlines()) == sorted(stock[key].splitlines())
    for side in ("input", "output"):
        assert b"dtype: float32\nnum_dims: 3\ndim_0: 16\ndim_1: 2\n" in files[f"example/{side}/meta"]
        assert files[f"example/{side}/data"] == files[f"example/{side}s/0/data"]
    whole = path.read_bytes()
    assert whole.endswith(bytes(1024)) and len(whole) <= policy_path(RAPTOR).stat().st_size
    with tarfile.open(path) as archive:
        for member in archive:
            assert member.isreg() and len(member.name) < 100 and member.offset_data == member.offset + 512
            assert whole[member.offset :].startswith(member.name.encode() + b"\0")
            assert member.size < 100 or member.name == "actor/meta" or member.name.endswith("data")


def test_hdf5_has_rltools_form(tuned, tmp_path):
    path = tmp_path / "policy.H5"
    hd.export_rltools(tuned, path)
    whole = path.read_bytes()
    assert whole[8] == 0 and b"OHDR" not in whole and b"FRHP" not in whole
    with h5py.File(path) as file:
        assert dict(file["actor"].attrs) == {"type": "sequential", "checkpoint_name": "policy"}
        assert dict(file["actor/layers/0"].attrs) == {"type": "dense", "activation_function": "RELU"}
        weights = file["actor/layers/0/weights/parameters"]
        assert dict(weights.attrs) == {"type": "tensor", "num_dims": "2", "dim_0": "16", "dim_1": "22"}
        assert weights.chunks is None and weights.dtype == "<f4"
        assert h5py.check_string_dtype(weights.attrs.get_id("type").dtype).length is None
        assert np.abs(tuned(file["example/input"][()]) - file["example/outputs/0"][()]).max() < 1e-5
    assert_all_same(hd.load(path).parameters, tuned.parameters)


def round_trip(model, format="tar"):
    file = io.BytesIO()
    hd.export_rltools(model, file, format=format)
    return hd.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        (nn.Dense(2, "gelu_rltools"), (3,)),
        (nn.Tagged(nn.MLP(2, (4, 5)), "a"), (3,)),
        (nn.Sequential(nn.Standardize(), nn.MLP(4, (5, 5, 5)), nn.SampleAndSquash()), (3,)),
        (nn.Sequential(nn.Sequential(nn.Dense(4), nn.Activation("relu")), nn.Tagged(nn.GRU(2), "a")), (3,)),
        (nn.Sequential(nn.Standardize(), nn.Conv2d(2, 3), nn.Activation("tanh"), nn.Flatten()), (5, 4, 3)),
        (nn.Sequential(nn.Flatten(), nn.MLP(2, ()), nn.TD3Sampling()), (3,)),
        (nn.ResNet18(2), (4, 4, 3)),
    ],
)
def test_a_round_trip_keeps_parameters_and_outputs(layers, shape):
    model, x = hd.Model(layers, shape), 5 * normal(4, 2, *shape)
    again = round_trip(model)
    for got, want in zip(again.parameters.values(), model.parameters.values(), strict=True):
        assert_same(got, want)
    np.testing.assert_allclose(again(x), model(x), atol=1e-6)


def test_what_the_reader_must_be_built_with_is_noted():
    model = hd.Model(nn.GRU(3, fast_tanh=True), (2,), dtype="float64")
    with pytest.warns(UserWarning) as caught:
        again = round_trip(model)
    for note, words in zip(caught, ("fast tanh", "float64"), strict=True):
        assert words in str(note.message)
    assert again.layers == model.layers
    assert_all_same(again.parameters, model.parameters)


@pytest.mark.filterwarnings("ignore:.*built with fast tanh")
@pytest.mark.parametrize("format", ["tar", "hdf5"])
@pytest.mark.parametrize("fast", [False, True])
def test_settings_that_the_example_does_not_show_come_back(fast, format):
    model = hd.Model(nn.Sequential(nn.GRU(3, fast_tanh=fast), nn.Dense(2), nn.TD3Sampling(0.3)), (2,))
    model.parameters["1.weights"][...] = 0
    assert round_trip(model, format).layers == model.layers


def test_what_would_change_the_numbers_is_refused(tmp_path):
    path = tmp_path / "policy.tar"
    resetting = hd.Model(nn.GRU(3, auto_reset_after=6), 2)
    rounding = hd.Model(nn.Dense(3), 2, matmul="bfloat16")
    for model, words in [
        (resetting, ["auto_reset_after=6", "load_state_dict"]),
        (hd.Model(nn.Conv2d(2, 2, groups=2), (4, 4, 2)), ["conv2d", "groups=2"]),
        (hd.Model(nn.Conv2d(2, 2, dilation=(1, 2)), (4, 4, 2)), ["conv2d", "dilation=[1, 2]"]),
        (rounding, ['model.to(matmul="float32")', "--matmul float32"]),
    ]:
        assert_refused(lambda model=model: hd.export_rltools(model, path), hd.ArgumentError, words)
    assert not path.exists()
    plain = hd.Model(nn.GRU(3), 2)
    plain.load_state_dict(resetting.state_dict())
    assert_all_same(round_trip(plain).parameters, resetting.parameters)
    assert_all_same(round_trip(rounding.to(matmul="float32")).parameters, rounding.parameters)


def test_a_large_models_example_still_has_five_steps(tmp_path):
    hd.export_rltools(
        hd.Model(nn.Sequential(nn.Conv2d(32, 8), nn.AvgPool2d()), (64, 64, 8)), tmp_path / "a.tar"
    )
    assert b"dim_0: 5\ndim_1: 2\n" in members(tmp_path / "a.tar")["example/input/meta"]
    assert hd.load(tmp_path / "a.tar").output_shape == (32,)


SCALE, TANH = nn.ScaleShift([2, -0.5], [0.25, -1]), nn.Activation("tanh")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("layers", "folded"),
    [
        ((nn.Dense(2), SCALE, TANH), nn.Dense(2, "tanh")),
        ((nn.Dense(2), SCALE), nn.Dense(2)),
        (
            (nn.Dense(2), nn.Tagged(SCALE, "a"), nn.Sequential(nn.BatchNorm(eps=0.1), SCALE), TANH),
            nn.Dense(2, "tanh"),
        ),
        ((nn.MLP(2, (4, 4), "relu"), SCALE, TANH), nn.MLP(2, (4, 4), "relu", output_activation="tanh")),
        ((nn.Conv2d(2, 3, 1), nn.BatchNorm(), TANH), nn.Conv2d(2, 3, 1, activation="tanh")),
        ((nn.Conv2d(2, 3, 1, normalization="batch"), SCALE), nn.Conv2d(2, 3, 1, normalization="batch")),
        ((nn.Conv2d(2, 3, 1, normalization="layer"), SCALE), nn.Conv2d(2, 3, 1, normalization="layer")),
    ],
)
def test_scaling_and_an_activation_fold_into_the_layer_before(layers, folded):
    shape = (4, 5, 3) if isinstance(folded, nn.Conv2d) else (3,)
    model, x = randomized(hd.Model(nn.Sequential(*layers), shape)), normal(20, *shape)
    before, again = copies(model.parameters), round_trip(model)
    assert again.layers == nn.Sequential(folded)
    np.testing.assert_allclose(again(x), model(x), atol=1e-6)
    assert_all_same(model.parameters, before)


def test_scaling_behind_an_activation_is_one_more_layer():
    model = randomized(hd.Model(nn.Sequential(nn.Dense(2, "relu"), SCALE, nn.BatchNorm(), TANH), 3))
    with pytest.warns(UserWarning, match="written as a dense one"):
        again = round_trip(model)
    assert again.layers == nn.Sequential(nn.Dense(2, "relu"), nn.Dense(2, "tanh"))
    np.testing.assert_allclose(again(normal(20, 3)), model(normal(20, 3)), atol=1e-6)


TWICE = nn.Shared(nn.Dense(3), "dense")
FILTER = nn.Shared(nn.Sequential(nn.Frozen(nn.Conv2d(2, 2)), nn.Activation("relu")), "filter")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        (nn.Frozen(nn.Tagged(nn.Shared(nn.MLP(2, (4, 4)), "mlp"), "a")), (3,)),
        (nn.Sequential(nn.Frozen(nn.Dense(2), ["biases"]), nn.Frozen(SCALE), nn.Shared(TANH, "f")), (3,)),
        # Only the second use takes the scale and the activation.
        (nn.Sequential(TWICE, nn.Frozen(nn.GRU(3)), TWICE, nn.ScaleShift(), TANH, TWICE), (3,)),
        (nn.Sequential(FILTER, FILTER, nn.Flatten()), (5, 4, 2)),
        (nn.Parallel(TWICE, TWICE, head=nn.Frozen(nn.Dense(1))), [(3,), (3,)]),
    ],
)
def test_frozen_and_shared_layers_are_written_as_plain_ones(layers, shape):
    model = randomized(hd.Model(layers, shape))
    x = (normal(4, 2, 3), normal(4, 2, 3, seed=1)) if isinstance(shape, list) else normal(4, 2, *shape)
    assert np.ptp(model(x), axis=(0, 1)).max() > 0.01
    np.testing.assert_allclose(round_trip(model)(x), model(x), atol=1e-6)


def test_scaling_that_cannot_be_written_is_refused():
    image = hd.Model(nn.Sequential(nn.Conv2d(2, 3, activation="relu"), SCALE), (4, 4, 1))
    assert_refused(lambda: round_trip(image), hd.ArgumentError, ["1 (scale_shift)", "without an activation"])
    huge = hd.Model(nn.Sequential(nn.Dense(2), nn.ScaleShift(1e30), nn.ScaleShift(1e30), TANH), 3)
    assert_refused(lambda: round_trip(huge), hd.ArgumentError, ["overflows"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["tar", "hdf5"])
@pytest.mark.parametrize("layers", [nn.MLP(2, (4, 4)), nn.Sequential(nn.Dense(4), nn.Dense(2))])
def test_log_std_comes_back(layers, format):
    model = hd.Model(layers, 3)
    model.metadata = hd.Metadata(log_std=np.float32([-0.7, 0.1]))
    assert round_trip(model, format).metadata.log_std == tuple(np.float32([-0.7, 0.1]))


def test_log_std_is_checked_and_adds_nothing_to_a_file_without_it(tmp_path):
    model = hd.Model(nn.Dense(4), 3)
    model.save(tmp_path / "model.safetensors")
    assert b"log_std" not in (tmp_path / "model.safetensors").read_bytes()
    for values, kind in [
        ([0, 0, 0], hd.ShapeError),
        ([1e300], hd.ArgumentError),
        ([np.nan], hd.ArgumentError),
        ("0", hd.ArgumentError),
        (np.zeros((2, 2)), hd.ArgumentError),
    ]:
        assert_refused(lambda v=values: setattr(model, "metadata", hd.Metadata(log_std=v)), kind, ["log_std"])


def test_clipping_and_rescaling_become_dense_layers(tmp_path):
    low, high = [-2, 0.5, -90], [2, 0.75, 100]
    layers = nn.Sequential(nn.Standardize(clip=5), nn.ScaleShift([3, -1, 30], 0.5), nn.Clip(low, high))
    with pytest.warns(UserWarning, match="written as") as caught:
        hd.export_rltools(hd.Model(layers, (3,)), tmp_path / "policy.tar")
    assert len(caught) == 2
    x = normal(200, 3) * np.geomspace(0.01, 1e6, 200, dtype=np.float32)[:, None]
    expected = np.clip(x.clip(-5, 5) * [3, -1, 30] + 0.5, low, high)
    np.testing.assert_allclose(hd.load(tmp_path / "policy.tar").evaluate(x), expected, atol=5e-5)
    with pytest.raises(hd.ArgumentError, match="two bounds"):
        hd.export_rltools(hd.Model(nn.Clip(low=0), (3,)), tmp_path / "policy.tar")


def test_everything_that_rltools_lacks_is_named_and_the_old_file_stays(tmp_path):
    path = tmp_path / "policy.tar"
    path.write_bytes(b"old")
    layers = (
        nn.Standardize(clip=500),
        nn.LSTM(3),
        nn.MLP(2, (4,), "gelu"),
        nn.Parallel(nn.LayerNorm(), nn.Dense(1)),
        nn.GRU(2, reset_before_linear=True),
    )
    model = hd.Model(nn.Sequential(*layers), (3,))
    model.parameters["2.1.biases"][0] = np.nan
    words = [
        "0 (standardize)",
        "1 (lstm)",
        "2.0 (dense)",
        "gelu",
        "3 (parallel)",
        "3.0 (layer_norm)",
        "4 (gru)",
        "reset_before_linear",
        "2.1.biases",
    ]
    assert_refused(lambda: hd.export_rltools(model, path), hd.ArgumentError, words)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "options",
    [{"name": name} for name in ("", "a\ntype: gru", "a\0", " a", "é" * 101, "\ud800", None)]
    + [{"format": None}, {"format": "zip"}],
)
def test_bad_options(options):
    model, file = hd.Model(nn.Dense(1), (1,)), io.BytesIO()
    assert_refused(
        lambda: hd.export_rltools(model, file, **{"format": "tar"} | options), hd.ArgumentError, options
    )
    assert not file.getvalue()
