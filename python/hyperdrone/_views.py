"""Named views of a model's flat buffers. Pickles refer to this module, so it cannot be renamed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, Shape, readable
from ._arrays.gpu import GpuTensor
from ._arrays.gpu_array import GpuArray
from ._arrays.operands import on_host
from ._errors import CapabilityError, ShapeError, UnknownNameError


def _view(flat: Array | GpuTensor, offset: int, shape: Shape, strides: Shape, writable: bool) -> object:
    if isinstance(flat, GpuTensor):
        return GpuArray(flat, offset, shape, strides, writable)
    size = flat.itemsize
    return np.ndarray(shape, flat.dtype, flat, offset * size, [stride * size for stride in strides])


class Views(Mapping[str, Array]):
    """Maps parameter names to views, in layer order. Assigning to a name writes into its view."""

    def __init__(self, flat: Array | GpuTensor, layout: list[dict[str, Any]], writable: bool) -> None:
        self._writable = writable
        self._views: dict[str, Any] = {
            p["name"]: _view(flat, p["offset"], tuple(p["shape"]), tuple(p["strides"]), writable)
            for p in layout
        }

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise UnknownNameError(f"the model has no parameter {name!r}; it has {', '.join(self._views)}")
        # A view of its own for each caller, so that reshaping one does not change the next.
        view: Array = self._views[name]
        return view.view() if isinstance(view, np.ndarray) else view

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        view, array = self[name], on_host(name, value)
        if not self._writable:
            raise CapabilityError(
                f'{name!r} is read-only under capability "forward"; use load_state_dict or copy_from'
            )
        if array.shape not in (view.shape, ()):
            raise ShapeError(
                f"parameter {name!r}: expected shape {list(view.shape)}, got {list(array.shape)}"
            )
        view[...] = readable(name, array, view.dtype)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._views

    def __iter__(self) -> Iterator[str]:
        return iter(self._views)

    def __len__(self) -> int:
        return len(self._views)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name!r}: {list(view.shape)}" for name, view in self._views.items()) + "}"
