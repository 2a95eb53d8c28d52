"""Runs a module on its own device and in its own dtype, while repeating each operation in float64."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from .calls import Arguments


class Layout(NamedTuple):
    """Which elements of its storage a tensor shows."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


def layout(tensor: Tensor) -> Layout:
    return Layout(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))


def tensors(value: Any) -> Iterator[Tensor]:
    """Yield the tensors in an operation's arguments or results."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors(item)


def bind(op: Any, args: Any, kwargs: Any) -> Arguments:
    """Name all of an operation's arguments, the defaults too."""
    return {
        formal.name: args[i] if i < len(args) else kwargs.get(formal.name, formal.default_value)
        for i, formal in enumerate(op._schema.arguments)
    }


def written(op: Any, arguments: Arguments) -> list[Tensor]:
    """The arguments whose elements an operation overwrites."""
    if torch.Tag.inplace_view in op.tags:
        return []
    names = [a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]
    return list(tensors([arguments[name] for name in names]))


def is_random(op: Any, arguments: Arguments) -> bool:
    switches = [
        arguments[name] for name in ("train", "training", "dropout", "dropout_p") if name in arguments
    ]
    return torch.Tag.nondeterministic_seeded in op.tags and all(switches)


class Shadow(TorchDispatchMode):
    """Keeps a float64 copy on the CPU of every tensor storage, and repeats each operation on those copies.

    Copying storages instead of tensors keeps views and in-place writes consistent. Converting the whole
    module would fail for modules that cannot be copied, or whose code names a dtype or a device.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._copies: WeakKeyDictionary[Any, Tensor] = WeakKeyDictionary()
        self._safe: WeakKeyDictionary[Any, None] = WeakKeyDictionary()
        self._backups: list[tuple[Any, Any]] = []

    def exact(self, tensor: Tensor, where: Layout | None = None) -> Tensor:
        """Return the float64 copy of a tensor, or of another part of its storage. Integers are kept."""
        storage = tensor.untyped_storage()
        if storage not in self._copies:
            whole = tensor.detach().as_strided([storage.nbytes() // tensor.element_size()], [1], 0).cpu()
            self._copies[storage] = whole.to(_widened(tensor.dtype), copy=True)
        return self._copies[storage].as_strided(*(where or layout(tensor)))

    def undo(self) -> None:
        """Restore the tensors that existed before the run and were written to."""
        with torch.inference_mode():
            for storage, backup in self._backups:
                storage.copy_(backup)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.run(op, args, kwargs or {}, twice=True)

    def run(self, op: Any, args: Any, kwargs: Arguments, *, twice: bool) -> Any:
        if op._schema.name == "aten::_cudnn_rnn_flatten_weight":
            return torch.empty(0)  # It would move the module's weights, only for speed.
        if op._schema.name == "aten::rms_norm" and (named := bind(op, args, kwargs))["eps"] is None:
            # The default depends on the dtype, and the float64 run must use the module's.
            named["eps"] = torch.finfo(torch.promote_types(named["input"].dtype, torch.float32)).eps
            args, kwargs = tuple(named.values()), {}
        # The module's own generator must not advance. torch's is put back afterwards.
        kwargs = {name: None if name == "generator" else item for name, item in kwargs.items()}
        arguments = bind(op, args, kwargs)
        targets = written(op, arguments)
        # Batch normalisation does not declare that it writes to its statistics.
        for tensor in [*targets, *tensors([arguments.get("running_mean"), arguments.get("running_var")])]:
            if (storage := tensor.untyped_storage()) not in self._safe:
                self._safe[storage] = None
                self._backups.append((storage, storage.clone()))  # type: ignore[no-untyped-call]
        in_float64 = self._convert([args, kwargs]) if twice else None
        given = {tensor.untyped_storage() for tensor in tensors(arguments)}
        result = op(*args, **kwargs)
        results = list(tensors(result))
        fresh = [i for i, tensor in enumerate(results) if tensor.untyped_storage() not in given]
        self._safe.update({results[i].untyped_storage(): None for i in fresh})
        if in_float64 and is_random(op, arguments):
            for tensor in targets:
                self.exact(tensor).copy_(tensor)
        elif in_float64 and (fresh or targets):
            self._repeat(op, in_float64[0], in_float64[1], results, fresh)
        return result

    def _repeat(self, op: Any, args: Any, kwargs: Any, results: list[Tensor], fresh: list[int]) -> None:
        floats = any(tensor.is_floating_point() for tensor in tensors([args, kwargs]))
        if not floats and args and isinstance(args[0], Tensor) and results and results[0].is_floating_point():
            args = (args[0].double(), *args[1:])  # image / 255 would be float32
        in_float64 = list(tensors(op(*args, **kwargs)))
        if "empty" in op._schema.name:
            in_float64[0].zero_()  # Garbage would look like a constant that differs between rows.
        for i in fresh:
            # Shapes differ where they depend on rounding, and then the module's own result is used.
            if in_float64[i].shape == results[i].shape:
                self.exact(results[i]).copy_(in_float64[i])

    def _convert(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self.exact(value)
        if isinstance(value, list | tuple):
            return [self._convert(item) for item in value]
        if isinstance(value, dict):
            return {name: self._convert(item) for name, item in value.items()}
        if isinstance(value, torch.dtype):
            return _widened(value)
        return torch.device("cpu") if isinstance(value, torch.device) else value


def _widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype.is_floating_point else dtype
