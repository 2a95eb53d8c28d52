"""Files from torch's real exporters, loaded and compared with onnxruntime."""

import warnings

import numpy as np
import onnxruntime
import pytest
import torch
from exported import Exported
from onnx_sources import CASES
from support import assert_close, assert_refused, normal
from torch_actors import onnx_file

import hyperdrone as hd

CALLS = 4
SLICED = "Transpose Slice Flatten"
LAYERS = {
    "mlp": "Dense Dense Dense Dense Dense Dense ScaleShift Activation ScaleShift Dense Clip",
    "layer_norm": "Flatten Dense LayerNorm Activation Dense Unflatten",
    "image_and_vector": "Transpose Conv2d MaxPool2d Conv2d Transpose Flatten Concatenate Dense",
    "residual": "Transpose Conv2d Conv2d Conv2d Add AvgPool2d Dense",
    "dynamic_convolution": "Transpose Dense Unflatten DynamicConv2d Flatten Dense",
    "ppo": "Dense Dense Dense",
    "ppo_discrete": "Dense Dense Dense ArgMax",
    "ppo_dict": "ScaleShift Transpose Conv2d Conv2d Conv2d Flatten Dense Concatenate Dense Dense Dense",
    "sac": "Dense Dense Dense",
    "gru_cell": "Dense GRU Dense",
    "lstm_cell": "Dense LSTM Dense",
    "gru_loop": f"Scan {SLICED} Dense",
    "lstm_loop": f"Scan {SLICED} Dense",
    "gru_rsl_rl": "Standardize GRU GRU Dense Dense",
    "lstm_rsl_rl": "Standardize LSTM LSTM Dense Dense",
    "gru_sequence": "GRU Dense",
    "lstm_sequence": "LSTM Dense",
    "gru_last": f"Scan Scan {SLICED} Dense",
    "lstm_last": f"Scan Scan {SLICED} Dense",
    "gru_last_state": f"Scan Scan {SLICED} Dense",
}
# The dynamo exporter takes over a second for each file, so only the forms that differ most go through it.
FILES = [
    *((name, "legacy", 1) for name in LAYERS),
    *((name, "legacy", None) for name in LAYERS if name not in ("dynamic_convolution", "ppo_dict")),
    ("mlp", "dynamo", 1),
    ("ppo_discrete", "dynamo", None),
    ("gru_cell", "unoptimised", 1),
    ("gru_sequence", "unrolled", 2),
]


def reference(path, kind, batch, scale):
    """Inputs and onnxruntime's first output over several calls, arranged as [time, batch, ...]."""
    session, rng = onnxruntime.InferenceSession(path), np.random.default_rng(batch)
    shapes = {x.name: [n if isinstance(n, int) else batch for n in x.shape] for x in session.get_inputs()}
    given = session.get_inputs() if kind == "plain" else session.get_inputs()[:1]
    state = {name: np.zeros(shapes[name], np.float32) for name in list(shapes)[len(given) :]}
    calls = []
    for _ in range(1 if kind == "sequence" and not state else CALLS):
        feed = {
            x.name: rng.integers(0, 256, shapes[x.name], np.uint8)
            if "uint8" in x.type
            else scale * rng.standard_normal(shapes[x.name], np.float32)
            for x in given
        }
        y, *rest = session.run(None, feed | state)
        state = dict(zip(state, rest, strict=False))
        calls.append([*feed.values(), y if y.ndim > 1 else y[:, None]])
    *x, y = map(np.concatenate if kind == "sequence" else np.stack, zip(*calls, strict=True))
    return x, y


def compare(model, path, kind, folder=None):
    for batch, scale in ((1, 1), (5, 1), (3, 20)):
        x, y = reference(path, kind, batch, scale)
        # Rounding grows with the sums inside, which saturation hides from the output.
        bound = max(np.abs(y).max(), scale if y.dtype.kind == "f" else 0)
        assert_close(model(x if x[1:] else x[0]), y, "float32", scale=bound)
        # A file with a fixed batch size still gives a model for any.
        tiled = [np.concatenate([part] * 3, axis=1) for part in x]
        assert_close(
            model(tiled if x[1:] else tiled[0]), np.concatenate([y] * 3, axis=1), "float32", scale=bound
        )
    if folder:
        steps = np.hstack([part[:, 0].reshape(len(y), -1) for part in x])
        assert_close(
            Exported(model, folder).episode(steps), y[:, 0].reshape(len(y), -1), "float32", scale=bound
        )


@pytest.fixture(autouse=True)
def exportable(monkeypatch):
    torch.manual_seed(0)
    # The dynamo exporter cannot translate the checks on a distribution's arguments.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", False)


def load(name, exporter, batch, folder, **options):
    case, path = CASES[name](), folder / "policy.onnx"
    case.export(path, exporter, batch)
    with warnings.catch_warnings(action="error"):
        model = hd.load(path, outputs=0 if name.startswith("ppo") else None, **options)
    assert model.recurrent == (case.kind != "plain")
    return model, path, case.kind


@pytest.mark.parametrize(("name", "exporter", "batch"), FILES)
def test_the_model_is_compact_and_agrees_with_onnxruntime(name, exporter, batch, tmp_path):
    model, path, kind = load(name, exporter, batch, tmp_path)
    layers = [layer.layer if isinstance(layer, hd.nn.Frozen) else layer for layer in model.layers.layers]
    assert " ".join(type(layer).__name__ for layer in layers) == LAYERS[name]
    compare(
        model, path, kind, tmp_path if (exporter, batch) == ("legacy", 1) and name != "ppo_dict" else None
    )


def test_last_states_that_were_joined_along_the_batch(tmp_path):
    # The exporter folds a copy of each bias into the first step, so the model is frozen.
    model, path, kind = load("gru_last_state", "unrolled", 2, tmp_path, capability="forward")
    assert isinstance(model.layers.layer, hd.nn.Sequential)
    compare(model, path, kind)


def test_a_sampled_action_is_refused(tmp_path):
    CASES["ppo_sampling"]().export(tmp_path / "policy.onnx", "legacy", 1)
    words = ["policy.onnx", "RandomNormalLike", "deterministic"]
    assert_refused(lambda: hd.load(tmp_path / "policy.onnx", outputs=0), hd.FileError, words)


def test_a_free_number_of_steps_gives_a_recurrent_model(tmp_path):
    case, path = CASES["gru_last"](), tmp_path / "policy.onnx"
    axes = {"x": {0: "batch", 1: "time"}}
    path.write_bytes(onnx_file(case.module, (torch.zeros(1, 3, 5),), input_names=["x"], dynamic_axes=axes))
    assert_refused(lambda: hd.load(path), hd.FileError, ["only the last step", "time_major=True"])
    model = hd.load(path, time_major=True)
    x = normal(4, 9, 5)
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    assert_close(model(x.swapaxes(0, 1))[-1], y, "float32")
