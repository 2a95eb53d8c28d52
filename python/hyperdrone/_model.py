"""The model: building, copying and saving it, and the operations on all its parameters."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from . import _arrays
from ._arrays import Array
from ._bridge import Path, control, core, encode_path, integer, native, real, request
from ._errors import ArgumentError, ShapeError
from ._passes import Passes, add_shortcuts
from .nn._layer import Layer, to_json


class Model(Passes):
    """A network with its parameters.

    Args:
        layers: a description from `hyperdrone.nn`.
        input_shape: the shape of one input, without batch and time, such as `(22,)`. A list of
            shapes declares several inputs.
        seed: decides the initial parameters and the noise that the model samples.
        dtype: "float32" or "float64".
        device: "cpu".
        capability: what the model allows, and so which memory it holds. "forward" allows `evaluate`
            and `evaluate_step`; "backward" adds `forward` and `backward_input`; "gradient" adds
            `backward`, `backward_full` and optimizers.

    Any number of threads may evaluate one model at once. Other calls take turns.
    """

    def __init__(
        self,
        layers: Layer,
        input_shape: int | Sequence[int] | Sequence[Sequence[int]],
        *,
        seed: int = 0,
        dtype: DTypeLike = "float32",
        device: str = "cpu",
        capability: str = "gradient",
    ) -> None:
        settings = request(
            layers=to_json(layers),
            input_shapes=_input_shapes(input_shape),
            seed=integer("seed", seed, 0, 2**64 - 1),
            **placement(_arrays.dtype_name(dtype), device, capability),
        )
        self._adopt(control(core.NewModel, settings))

    def to(
        self, device: str | None = None, *, dtype: DTypeLike | None = None, capability: str | None = None
    ) -> "Model":
        """Return a copy with another device, dtype or capability. Gradients are not copied."""
        settings = placement(
            _arrays.dtype_name(self._dtype if dtype is None else dtype),
            self.device if device is None else device,
            self.capability if capability is None else capability,
        )
        return adopt_model(control(core.ConvertModel, self._handle, request(**settings)))

    def save(self, path: Path) -> None:
        """Write the model as a safetensors file. If that fails, a file already there stays whole."""
        control(core.Save, self._handle, request(path=encode_path(path)))

    def zero_gradient(self) -> None:
        """Clear the parameter gradients, which otherwise add up."""
        native.call(native.ZERO_GRADIENT, self._long_update, self._handle)

    def state_dict(self) -> dict[str, Array]:
        """Return a C-contiguous copy of every parameter."""
        return {name: view.copy() for name, view in self.parameters.items()}

    def load_state_dict(self, values: Mapping[str, ArrayLike]) -> None:
        """Set every parameter. Nothing changes unless the names and shapes are exactly the model's."""
        if not isinstance(values, Mapping):
            raise ArgumentError(f"expected a mapping from names to arrays, got {type(values).__name__}")
        own = self.parameters
        problems = [f"parameter {name!r} is missing" for name in own if name not in values]
        problems += [f"the model has no parameter {name!r}" for name in values if name not in own]
        if problems:
            raise ShapeError("; ".join(problems))
        # Copied, since a value may be a view of another of this model's parameters.
        arrays = tuple(_arrays.copy(_arrays.numeric(name, values[name]), self._dtype) for name in own)
        native.call(native.LOAD_STATE_DICT, self._long_update, self._handle, arrays)

    def copy_from(self, source: "Model") -> None:
        """Set the parameters to those of `source`, whatever its dtype, capability and device."""
        self._with(native.COPY_FROM, source)

    def polyak_update(self, source: "Model", rho: float) -> None:
        """Set every parameter to rho·itself + (1 - rho)·source's. A usual rho is 0.995."""
        self._with(native.POLYAK_UPDATE, source, real("rho", rho))

    def _with(self, operation: int, other: "Model", value: float = 0.0) -> float:
        result: float = native.call(
            operation, self._long_update, self._handle, (), model_handle(other), value
        )
        return result


add_shortcuts(Model)


def adopt_model(handle: int) -> Model:
    model = object.__new__(Model)
    model._adopt(handle)
    return model


def model_handle(model: object) -> Any:
    if not isinstance(model, Model):
        raise ArgumentError(f"expected a hyperdrone.Model, got {type(model).__name__}")
    return model._handle


def placement(dtype: str | None, device: str, capability: str) -> dict[str, str | None]:
    for name, value in (("device", device), ("capability", capability)):
        if not isinstance(value, str):
            raise ArgumentError(f"{name}: expected a string, got {value!r}")
    return {"dtype": dtype, "device": device, "capability": capability}


def _input_shapes(shape: Any) -> list[list[int]]:
    if isinstance(shape, numbers.Integral):
        shape = (shape,)
    if not isinstance(shape, tuple | list):
        raise ArgumentError(f"input_shape: expected a shape or a list of shapes, got {shape!r}")
    several = len(shape) > 0 and all(isinstance(part, tuple | list) for part in shape)
    return [[integer("input_shape", size) for size in one] for one in (shape if several else [shape])]
