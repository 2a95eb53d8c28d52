"""The model: building, copying and saving it."""

import dataclasses
import functools
import itertools
import json
import numbers
import os
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import DTypeLike

from . import _arrays
from ._bridge import File, control, core, create, native, request
from ._checks import integer
from ._errors import ArgumentError, own_memory_errors
from ._evaluation import add_shortcuts
from ._formats.sink import save
from ._lending import Lent, written
from ._metadata import Metadata, metadata_from_json
from ._operations import Operations
from ._passes import Passes
from .nn._layer import Layer, to_json


class Model(Passes, Operations):
    """A network with its parameters.

    Args:
        layers: a description from `hyperdrone.nn`.
        input_shape: the shape of one input, without batch and time, such as `(22,)`. A list of
            shapes declares several inputs.
        seed: decides the initial parameters and the noise that the model samples.
        dtype: "float32" or "float64".
        matmul: "bfloat16" rounds both operands of every matrix product to that type, and leaves all
            else float32. The default is the dtype's name, which rounds nothing.
        device: "cpu", or an NVIDIA GPU: "cuda:0", for short "cuda", "cuda:1" and so on. `devices()`
            lists them. A GPU takes only float32.
        capability: what the model allows, and so which memory it holds. "forward" allows `evaluate`
            and `evaluate_step`; "backward" adds `forward` and `backward_input`; "gradient" adds
            `backward`, `backward_full` and optimizers.

    Any number of threads may evaluate one model at once. Other calls take turns.
    """

    @own_memory_errors()
    def __init__(
        self,
        layers: Layer,
        input_shape: int | Sequence[int] | Sequence[Sequence[int]],
        *,
        seed: int = 0,
        dtype: DTypeLike = "float32",
        matmul: str | None = None,
        device: str = "cpu",
        capability: str = "gradient",
    ) -> None:
        name = _arrays.dtype_name(dtype)
        settings = request(
            layers=to_json(layers),
            input_shapes=_input_shapes(input_shape),
            seed=integer("seed", seed, 0, 2**64 - 1),
            matmul=_precision(matmul, name),
            **placement(name, device, capability),
        )
        self._adopt(create(core.NewModel, settings)[0])

    def to(
        self,
        device: str | None = None,
        *,
        dtype: DTypeLike | None = None,
        matmul: str | None = None,
        capability: str | None = None,
    ) -> "Model":
        """Return a copy with another device, dtype, matmul or capability.

        Gradients are not copied. Like every copy, it draws noise of its own.
        """
        name = _arrays.dtype_name(self._dtype if dtype is None else dtype)
        precision = self._facts["matmul"] if matmul is None else _precision(matmul, name)
        settings = placement(
            name,
            self.device if device is None else device,
            self.capability if capability is None else capability,
        )
        return adopt_model(create(core.ConvertModel, self._handle, request(matmul=precision, **settings))[0])

    @property
    def metadata(self) -> Metadata:
        """What the inputs and outputs mean. Assign a `Metadata`; files and exports then carry it."""
        return metadata_from_json(json.loads(control(core.Metadata, self._handle)))

    @metadata.setter
    def metadata(self, value: Metadata) -> None:
        if not isinstance(value, Metadata):
            raise ArgumentError(f"metadata: expected a hyperdrone.Metadata, got {type(value).__name__}")
        control(core.SetMetadata, self._handle, request(**dataclasses.asdict(value)))

    def save(self, file: File) -> None:
        """Write the model as safetensors, to a path or a binary file object.

        If that fails, a file already at the path stays whole.
        """
        save(file, core.Save, self._handle, self._bytes)

    @own_memory_errors()
    def __getstate__(self) -> dict[str, Any]:
        """Pickles and copies hold a checkpoint and the gradients, but not the last forward pass."""
        trains = self.capability == "gradient"
        gradients, partial = self._read(native.READ_GRADIENTS) if trains else ({}, False)
        copies = control(core.CountPickle, self._handle)
        return {
            # The random part only tells pickles apart, and never reaches the noise.
            "noise": (copies, os.urandom(16)) if copies else None,
            "checkpoint": written(core.Save, self._handle, self._bytes)[0],
            "matmul": self._facts["matmul"],
            "device": self.device,
            "capability": self.capability,
            "gradients": {name: values for name, values in gradients.items() if values.any()},
            "partial_gradients": partial,
            "attributes": {name: value for name, value in vars(self).items() if not name.startswith("_")},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        settings = placement(None, state["device"], state["capability"])
        settings["matmul"] = state["matmul"]
        data = Lent(state["checkpoint"])
        self._adopt(create(core.Load, request(bytes=data, **settings))[0])
        if noise := state.get("noise"):
            control(core.Unpickled, self._handle, noise[0], next(_loads(noise[1])))
        for name, values in state["gradients"].items():
            self.gradients[name] = values
        if state["partial_gradients"]:
            self._with(native.MARK_PARTIAL)
        vars(self).update(state["attributes"])


add_shortcuts(Model)


@functools.lru_cache(4096)
def _loads(pickle: bytes) -> Iterator[int]:
    """Count this process's loads of one pickle."""
    return itertools.count()


def adopt_model(handle: Any) -> Model:
    model = object.__new__(Model)
    model._adopt(handle)
    return model


def placement(dtype: str | None, device: str, capability: str) -> dict[str, str | None]:
    for name, value in (("device", device), ("capability", capability)):
        if not isinstance(value, str):
            raise ArgumentError(f"{name}: expected a string, got {value!r}")
    return {"dtype": dtype, "device": device, "capability": capability}


def _precision(matmul: str | None, dtype: str) -> str:
    """Go's name for a matmul."""
    if matmul is not None and not (isinstance(matmul, str) and matmul in ("bfloat16", dtype)):
        choices = '"float32" or "bfloat16"' if dtype == "float32" else f'"{dtype}"'
        raise ArgumentError(f"matmul: expected {choices} for a {dtype} model, got {matmul!r}")
    return "bfloat16" if matmul == "bfloat16" else "full"


def _input_shapes(shape: Any) -> list[list[int]]:
    if isinstance(shape, numbers.Integral):
        shape = (shape,)
    if not isinstance(shape, tuple | list):
        raise ArgumentError(f"input_shape: expected a shape or a list of shapes, got {shape!r}")
    several = len(shape) > 0 and all(isinstance(part, tuple | list) for part in shape)
    return [[integer("input_shape", size) for size in one] for one in (shape if several else [shape])]
