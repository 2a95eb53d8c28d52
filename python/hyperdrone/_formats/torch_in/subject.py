"""The user's module and example, and how to run them without changing them."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._errors import ArgumentError
from .attributes import snapshot
from .calls import Keys, path_of
from .shadow import Shadow


class ModuleFailedError(Exception):
    """The module raised, perhaps only because we chose an input that it does not take."""


class Subject:
    def __init__(self, module: Any, example: Any) -> None:
        self._function = module
        self.module = getattr(module, "__self__", module)
        if not isinstance(self.module, torch.nn.Module):
            raise ArgumentError(f"expected a torch.nn.Module or a method of one, got {type(module).__name__}")
        self.name: str = getattr(self.module, "original_name", type(self.module).__name__)
        own = [*self.module.parameters(), *self.module.buffers()]
        if any(torch.nn.parameter.is_lazy(tensor) or tensor.is_meta for tensor in own):
            raise self.error(
                "some of its parameters have no values yet; load them, or run a lazy module once"
            )
        self._arguments = tuple(example) if isinstance(example, tuple | list) else (example,)
        named = [
            (path_of("example", keys), item) for keys, item in leaves(self._arguments) if _is_array(item)
        ]
        if not named:
            raise ArgumentError(
                f"the example must be an array, a tensor or a tuple of them, got {type(example).__name__}"
            )
        single = not isinstance(example, tuple | list)
        self.names = [path.replace("[0]", "", 1) if single else path for path, _ in named]
        given = [_tensor(name, item) for name, (_, item) in zip(self.names, named, strict=True)]
        floats = [tensor.dtype for tensor in [*own, *given] if tensor.is_floating_point()]
        weights = [tensor.dtype for tensor in self.module.parameters() if tensor.is_floating_point()]
        self.dtype = [*weights, *floats, torch.float32][0]
        self._devices = [tensor.device for tensor in [*own, *given]]
        self.example = [tensor.cpu() for tensor in given]
        self.takes_float64 = False
        """Whether float64 inputs stay so, though the module's weights are narrower."""

    def error(self, cause: str) -> ArgumentError:
        return ArgumentError(f"cannot import {self.name}: {cause}")

    def place(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Copies, since the module may write to them, on its device and in its dtype."""
        dtypes = [
            self.dtype if x.is_floating_point() and not self._stays(x) else x.dtype for x in self.example
        ]
        return [
            tensor.contiguous().to(self._devices[0], dtype, copy=True)
            for tensor, dtype in zip(inputs, dtypes, strict=True)
        ]

    def call_by_path(self, shadow: Shadow, placed: Sequence[Tensor]) -> dict[str, Any]:
        """Like `call`, with the names that a trace gives the results."""
        return {path_of("result", keys): item for keys, item in self.call(shadow, placed).items()}

    def _stays(self, x: Tensor) -> bool:
        return self.takes_float64 and x.dtype == torch.float64

    @contextmanager
    def episode(self, shadow: Shadow, *, gradients: bool = False) -> Iterator[None]:
        """Put the module in evaluation mode for some calls, and afterwards everything back as it was."""
        restore = snapshot(self.module)
        gpus = sorted({device.index for device in self._devices if device.type == "cuda"})
        try:
            # Optimised TorchScript fuses operations, which hides them.
            plain = torch.jit.optimized_execution(False)  # type: ignore[attr-defined]
            with torch.random.fork_rng(gpus), torch.inference_mode(not gradients), plain:
                # What torch.export made has its mode built in.
                with shadow, suppress(NotImplementedError):
                    self.module.eval()
                yield
        finally:
            shadow.undo()
            restore()

    def call(self, shadow: Shadow, placed: Sequence[Tensor]) -> dict[Keys, Any]:
        """Run the module within an episode, and return its results in order."""
        supply = iter(placed)
        arguments = _rebuilt(self._arguments, lambda: next(supply))
        try:
            with shadow:
                result = self._function(*arguments)
        except Exception as error:
            lines = str(error).strip().splitlines() or [""]
            # TorchScript puts its traceback first.
            line = lines[-1] if "TorchScript" in lines[0] else lines[0]
            raise ModuleFailedError(f"{type(error).__name__}: {line}") from error
        return dict(leaves(result))


def leaves(item: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    if dataclasses.is_dataclass(item) and not isinstance(item, Mapping):
        item = vars(item)
    if isinstance(item, Mapping | tuple | list):
        fields = getattr(item, "_fields", None) or getattr(item, "__match_args__", None) or itertools.count()
        for key, part in item.items() if isinstance(item, Mapping) else zip(fields, item, strict=False):
            yield from leaves(part, (*keys, key))
    else:
        yield keys, item


def _rebuilt(item: Any, supply: Callable[[], Tensor]) -> Any:
    """The same structure with other arrays, in the order of `leaves`."""
    if dataclasses.is_dataclass(item) and not isinstance(item, Mapping | type):
        return dataclasses.replace(item, **_rebuilt(vars(item), supply))
    if isinstance(item, Mapping):
        return {key: _rebuilt(part, supply) for key, part in item.items()}
    if isinstance(item, tuple | list):
        parts = [_rebuilt(part, supply) for part in item]
        return getattr(item, "_make", type(item))(parts)
    return supply() if _is_array(item) else item


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor | np.ndarray)


def _tensor(name: str, item: Any) -> Tensor:
    if isinstance(item, np.ndarray) and item.dtype.kind in "biuf":
        item = torch.from_numpy(np.array(item, item.dtype.newbyteorder("="), order="C"))
    if not isinstance(item, Tensor) or item.is_complex() or item.is_meta or item.layout != torch.strided:
        raise ArgumentError(f"{name} must be a dense array of real numbers, got one of {item.dtype}")
    return item.detach()
