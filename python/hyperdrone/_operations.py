"""The operations on all of a model's parameters or gradients at once."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from . import _arrays
from ._arrays import Array
from ._bridge import control, core, native
from ._built import Built
from ._checks import flag, integer, real
from ._errors import ArgumentError, ShapeError, own_memory_errors
from ._operands import on_host
from ._selectors import Selector, chosen

if TYPE_CHECKING:
    from ._model import Model


class Operations(Built):
    """The part of `Model` that works on its flat buffers."""

    def zero_gradient(self) -> None:
        """Clear the parameter gradients, which otherwise add up."""
        native.run(native.ZERO_GRADIENT, self._long_update, self._handle)

    def add_gradient(self, source: "Model") -> None:
        """Add the parameter gradients of `source`, whatever its dtype and device."""
        self._with(native.ADD_GRADIENT, model_handle(source))

    def copy_gradient(self, source: "Model") -> None:
        """Set the parameter gradients to those of `source`, whatever its dtype and device."""
        self._with(native.COPY_GRADIENT, model_handle(source))

    def gradient_norm(self) -> float:
        """Return the L2 norm of all parameter gradients together."""
        return self._with(native.GRADIENT_NORM)

    def clip_gradient_norm(self, max_norm: float) -> float:
        """Scale the gradients down to that L2 norm, if need be, and return the norm that they had."""
        return self._with(native.CLIP_GRADIENT_NORM, value=real("max_norm", max_norm, positive=True))

    def init_weights(self, seed: int) -> None:
        """Give the model the parameters and the noise of a new one with that seed."""
        control(core.InitWeights, self._handle, integer("seed", seed, 0, 2**64 - 1))

    def branch_noise(self, n: int) -> None:
        """Move to a new stream of noise, which depends only on n and on where this one has got to.

        Workers that load one file would otherwise draw the same noise; give each its own n.
        """
        control(core.BranchNoise, self._handle, integer("n", n, 0, 2**64 - 1))

    @own_memory_errors()
    def state_dict(self) -> dict[str, Array]:
        """Return a C-contiguous numpy copy of every parameter, whatever the device."""
        return self._read(native.READ_PARAMETERS)[0]

    def load_state_dict(self, state_dict: Mapping[str, ArrayLike]) -> None:
        """Set every parameter. Nothing changes unless the names and shapes are exactly the model's."""
        if not isinstance(state_dict, Mapping):
            raise ArgumentError(f"expected a mapping from names to arrays, got {type(state_dict).__name__}")
        own = dict.fromkeys(p["name"] for p in self._layout)
        problems = [f"parameter {name!r} is missing" for name in own if name not in state_dict]
        problems += [f"the model has no parameter {name!r}" for name in state_dict if name not in own]
        if problems:
            raise ShapeError("; ".join(problems))
        # Copied, since a value may be a view of another of this model's parameters.
        arrays = tuple(_arrays.copy(name, on_host(name, state_dict[name]), self._dtype) for name in own)
        native.call(native.LOAD_STATE_DICT, self._long_update, self._handle, arrays)

    def copy_from(self, source: "Model") -> None:
        """Set the parameters to those of `source`, whatever its dtype, capability and device."""
        self._with(native.COPY_FROM, model_handle(source))

    def polyak_update(self, source: "Model", rho: float) -> None:
        """Set every parameter to rho·itself + (1 - rho)·source's. A usual rho is 0.995.

        A `Standardize`'s precision of 0 counts as the 1 that it stands for.
        """
        self._with(native.POLYAK_UPDATE, model_handle(source), real("rho", rho))

    def abs_diff(self, other: "Model") -> float:
        """Return the sum of the absolute differences between the two models' parameters."""
        return self._with(native.ABS_DIFF, model_handle(other))

    def is_nan(self, *, parameters_only: bool = False) -> bool:
        """Say whether a parameter, a gradient or anything that the last `forward` computed is NaN."""
        return bool(self._with(native.IS_NAN, value=float(flag("parameters_only", parameters_only))))

    def select(self, selector: Selector) -> list[str]:
        """Return the names of the parameters that a selector from `hyperdrone.selectors` chooses."""
        return chosen(selector, self._layout)

    def _read(self, operation: int) -> tuple[dict[str, Array], bool]:
        """Return copies that no other thread's call cuts through, and whether they are partial gradients."""
        arrays = {p["name"]: _arrays.empty(tuple(p["shape"]), self._dtype) for p in self._layout}
        partial = native.call(operation, self._long_update, self._handle, tuple(arrays.values()))
        return arrays, bool(partial)

    def _with(self, operation: int, other: Any = None, value: float = 0.0) -> float:
        result: float = native.call(operation, self._long_update, self._handle, (), other, value)
        return result


def model_handle(model: object) -> Any:
    if not isinstance(model, Built):
        raise ArgumentError(f"expected a hyperdrone.Model, got {type(model).__name__}")
    return model._handle
