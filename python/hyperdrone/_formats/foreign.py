"""Recognises files of other frameworks that `load` cannot read, and says how to convert them.

Pickles are never loaded, only searched for the names in them.
"""

import glob
import re

_THEN = ", and load policy.onnx"
_MANUAL = 'see "Other frameworks" in docs/importing.md'
_TF2ONNX = "convert it with `python -m tf2onnx.convert {} --output policy.onnx`" + _THEN
_KERAS = (
    'set `layer.unroll = True` for any recurrent layer, write it with `model.export("saved")`, '
    + _TF2ONNX.format("--saved-model saved")
)
_JAX2ONNX = (
    'write it with `jax2onnx.to_onnx(policy, [("B", observation_size)], return_mode="file", '
    f'output_path="policy.onnx")`{_THEN}; {_MANUAL}'
)
_FLAX = f"restore them, define `policy = lambda x: network.apply(params, x)`, {_JAX2ONNX}"
_BRAX = (
    "restore them, build the networks as in training, with the same preprocess_observations_fn, "
    "define `policy = lambda x: make_inference_fn(networks)(params, deterministic=True)"
    f"(x, None)[0]`, {_JAX2ONNX}"
)

KERAS = f"it is a Keras model; open it with `keras.saving.load_model`, {_KERAS}"
KERAS_WEIGHTS = f"it holds Keras weights without their model; build that, use its `load_weights`, {_KERAS}"
_SAVED_MODEL = "a TensorFlow SavedModel; " + _TF2ONNX.format("--saved-model FOLDER")
_STABLE_BASELINES_2 = (
    "it is from Stable-Baselines 2 (TensorFlow), not Stable-Baselines3; write the agent's deterministic "
    f"action with `tf.saved_model.simple_save`, {_TF2ONNX.format('--saved-model FOLDER')}; {_MANUAL}"
)

HEAD_BYTES = 1 << 20
_PICKLE, _MAP = rb"\x80[\x02-\x05]", rb"[\x81-\x8f\xde]"

# A pattern for the file's start, one to find in its first HEAD_BYTES, and the message. The first match wins.
_SIGNS = [
    (rb"...\0TFL3", rb"", "it is a TensorFlow Lite model; " + _TF2ONNX.format("--tflite FILE")),
    (rb"\x08\x01\x12", rb"Placeholder", f"it is part of {_SAVED_MODEL}"),
    (
        _PICKLE,
        rb"stable_baselines\.common\.vec_env\.vec_normalize",
        f"it is a pickle of Stable-Baselines 2's VecNormalize, which holds no policy; {_MANUAL}",
    ),
    (
        _PICKLE,
        rb"stable_baselines3\.common\.vec_env\.vec_normalize",
        "it is a pickle of VecNormalize's statistics; load the policy's zip, and pass this file as "
        "vec_normalize= (--vec-normalize on the command line)",
    ),
    (_PICKLE, rb"stable_baselines\.", _STABLE_BASELINES_2),
    (_PICKLE, rb"brax\.training\.", f"it is a pickle of Brax parameters without their network; {_BRAX}"),
    (
        _PICKLE,
        rb"jax\._src\.|jaxlib\.|flax\.(core|linen|nnx|training)\.|Dense_0",
        f"it is a pickle of Flax or JAX parameters without their network; {_FLAX}",
    ),
    (
        _MAP,
        rb"\x01\x93[\x90-\x98].{0,40}[\xa7\xa8]b?float(16|32|64)[\xc4-\xc6]",  # an array
        f"it is a msgpack file of Flax parameters without their network; {_FLAX}",
    ),
    (
        rb"\x10\0\0\0\0\0\0\0",
        rb"vector_observation|visual_observation",
        "it is a Barracuda (.nn) model from Unity ML-Agents, of whose files only ONNX can be read",
    ),
]
# A run keeps each checkpoint in a folder that is named after its step.
_ORBAX = ("_CHECKPOINT_METADATA", "_METADATA", "manifest.ocdbt", "[0-9]*/_CHECKPOINT_METADATA")


def of_file(head: bytes) -> str | None:
    """Return the message for a file with this beginning, if it is a known format that we cannot read."""
    for start, mark, cause in _SIGNS:
        if re.match(start, head, re.DOTALL) and re.search(mark, head, re.DOTALL):
            return cause
    return None


def of_zip(leaves: set[str]) -> str | None:
    """The same for a zip, given its members' names without their folders."""
    if {"parameters", "parameter_list"} <= leaves:
        return _STABLE_BASELINES_2
    if "config.json" in leaves and leaves & {"model.weights.h5", "model.weights.npz"}:
        return KERAS
    return None


def of_folder(path: str) -> str:
    def holds(*names: str) -> bool:
        return any(glob.glob(name, root_dir=path) for name in names)

    if holds("saved_model.pb"):
        return f"it is a directory with {_SAVED_MODEL}"
    if holds("model.weights.h5") and holds("config.json"):
        return KERAS
    if holds("*_network_config.json", "[0-9]*/*_network_config.json"):
        return f"it is a directory with an Orbax checkpoint of Brax parameters; {_BRAX}"
    if holds(*_ORBAX):
        return f"it is a directory with an Orbax checkpoint of Flax, Brax or other JAX parameters; {_FLAX}"
    return "it is a directory"
