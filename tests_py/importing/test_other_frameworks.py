"""Files and operations that cannot be imported are named, with a way forward."""

import io
import pickle
import zipfile

import h5py
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from onnx_graphs import Graph, assert_near, load, refusal

import hyperdrone as hd


def zipped(*names):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "{}")
    return file.getvalue()


def hdf5(*groups):
    with h5py.File(data := io.BytesIO(), "w") as file:
        for name in groups:
            file.create_group(name)
    return data.getvalue()


def naming(module):
    return b"\x80\x03c" + module + b"\nName\n)\x81."


FILES = {
    "TensorFlow Lite.*--tflite": b"\x1c\0\0\0TFL3" + bytes(100),
    "SavedModel.*--saved-model": b"\x08\x01\x12\x20\x0a\x0bPlaceholder\0",
    "Keras model.*load_model.*tf2onnx": zipped("metadata.json", "config.json", "model.weights.h5"),
    "Keras model.*unroll": hdf5("model_weights"),
    "Keras weights.*load_weights.*tf2onnx": hdf5("layers", "vars"),
    "Stable-Baselines 2.*simple_save": zipped("data", "parameters", "parameter_list"),
    "Stable-Baselines 2.*tf2onnx": naming(b"stable_baselines.common.policies"),
    "Stable-Baselines 2's VecNormalize": naming(b"stable_baselines.common.vec_env.vec_normalize"),
    "pass this file as vec_normalize=": naming(b"stable_baselines3.common.vec_env.vec_normalize"),
    "Brax.*preprocess_observations_fn.*jax2onnx": naming(b"brax.training.acme.running_statistics"),
    "pickle of Flax or JAX.*jax2onnx": pickle.dumps({"w": jnp.ones(2)}),
    "pickle of Flax": pickle.dumps({"params": {"Dense_0": {"kernel": np.ones((2, 2))}}}),
    "msgpack file of Flax.*jax2onnx": b"\x81\xa4bias\xc7\x11\x01\x93\x91\x01\xa7float32\xc4\x04\0\0\0\0",
    "Barracuda": b"\x10" + bytes(7) + b"\x01\0\0\0\x12\0\0\0vector_observation",
    "a Python pickle;": pickle.dumps([1, 2]),
}


@pytest.mark.parametrize("words", FILES)
def test_a_file_is_named_with_its_route(words):
    with pytest.raises(hd.FileError, match=words) as caught:
        hd.load(io.BytesIO(FILES[words]))
    assert "damaged" not in str(caught.value)
    assert ("vec_normalize" in str(caught.value)) == ("vec_normalize" in words)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["saved_model.pb"], "SavedModel.*--saved-model"),
        (["config.json", "model.weights.h5"], "Keras model"),
        (["_METADATA"], "Orbax.*Flax.*jax2onnx"),
        (["_METADATA", "ppo_network_config.json"], "Orbax.*Brax.*make_inference_fn"),
        (["100/_CHECKPOINT_METADATA"], "Orbax"),
        (["other"], "it is a directory$"),
    ],
)
def test_a_folder_is_named_with_its_route(tmp_path, names, words):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    with pytest.raises(hd.FileError, match=words):
        hd.load(tmp_path)


@pytest.mark.parametrize("form", ["Erfc", "none", "tanh"])
def test_the_gelus_that_tf2onnx_leaves_untranslated(form):
    g = Graph(opset=15)
    x = g.input("batch", 50)
    if form == "Erfc":
        y = g.Mul(g.Mul(x, 0.5), g.Erfc(g.Mul(g.Neg(x), 0.5**0.5)))
    else:
        y = g.TFL_GELU(x, approximate=int(form == "tanh"))
    x = torch.linspace(-6, 6, 50)[None]
    wanted = torch.nn.functional.gelu(x, approximate="tanh" if form == "tanh" else "none")
    assert_near(load(g.proto(y))(x.numpy()), wanted.numpy())


class Applies(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def blended(x):
    m = (x > 0).float()
    return m * x.tanh() + (1 - m) * x.sin()


@pytest.mark.parametrize(
    ("refused", "words", "advised"),
    [
        (torch.sign, r"\(x > 0\).float\(\) - ", lambda x: (x > 0).float() - (x < 0).float()),
        (lambda x: torch.where(x > 0, x.tanh(), x.sin()), "blend with a mask", blended),
        (lambda x: x.cumsum(1), "triangular matrix", lambda x: x @ torch.ones(4, 4).triu()),
        (lambda x: (x + torch.pi) % (2 * torch.pi) - torch.pi, "atan2", lambda x: x.sin().atan2(x.cos())),
        (lambda x: x.topk(1).values, "max or argmax", lambda x: x.amax(1, keepdim=True)),
        (lambda x: x.log_softmax(1), "their softmax", None),
        (lambda x: x.floor(), "your own code", None),
        (torch.nan_to_num, "leave the check out", None),
    ],
)
def test_a_refused_operation_has_advice_that_works(refused, words, advised):
    x = 3 * torch.randn(5, 4, generator=torch.Generator().manual_seed(0))
    with pytest.raises(hd.Error, match=words):
        hd.from_torch(Applies(refused), x)
    if advised:
        assert_near(hd.from_torch(Applies(advised), x)(x.numpy()), refused(x).numpy())


@pytest.mark.parametrize(
    ("op", "words"),
    [("Sign", "(x > 0)"), ("Loop", "unroll=True"), ("QuantizeLinear", "before its quantisation")],
)
def test_onnx_operators_get_the_same_advice(op, words):
    g = Graph()
    message = refusal(g.proto(getattr(g, op)(getattr(g, op)(g.input("batch", 4)))))
    assert message.count(f"({op}): this operator is not supported") == 2 and message.count(words) == 1
