"""Records the operations of a real run.

In inference mode they arrive whole (linear, gru, batch_norm), from TorchScript too.
"""

import inspect
import os
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

import torch
import torch._dynamo  # A trace would import it later, outside importing().
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .calls import SAMPLING, Arguments, Call
from .memory import Memory, View
from .operators import OPERATORS
from .shadow import Shadow, bind, is_random, layout, tensors, written

_SPLITS = {"split", "unsafe_split", "split_with_sizes", "unsafe_split_with_sizes"}
_SHAPE_ONLY = {"new_zeros", "new_ones", "new_full", "new_empty", "zero", "fill"} | {
    f"{kind}_like" for kind in ("zeros", "ones", "full", "empty")
}


class Tracer(Shadow):  # type: ignore[no-untyped-call]
    def __init__(self, paths: Mapping[int, str]) -> None:
        """paths names the submodules, by id."""
        super().__init__()
        self.memory = Memory(self)
        self.escapes: list[str] = []
        """The places where values left torch. The trace cannot show whether the output depends on them."""
        self._paths = paths
        self._outer = ""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = op._schema.name.removeprefix("aten::").rstrip("_")
        if (
            name not in OPERATORS
            and (result := self._decompose(op, name, args, kwargs)) is not NotImplemented
        ):
            return result
        arguments = bind(op, args, kwargs)
        targets = written(op, arguments)
        sources = {key: item for key, item in arguments.items() if key != "out"}
        if name in _SHAPE_ONLY or name == "copy":
            del sources["self"]
        random = is_random(op, arguments)
        varies = random or any(map(self.memory.varies, tensors(sources)))
        parents = {tensor.untyped_storage(): layout(tensor) for tensor in tensors(arguments)}
        # A write destroys what the call read. Otherwise reading can wait, since views need none.
        read = self._read(sources) if varies and targets else None
        result = self.run(op, args, kwargs, twice=not varies)  # Only constants go into the program.
        label = self.label(self._outer or name)
        outputs = list(tensors(result))
        if not targets and outputs and all(tensor.untyped_storage() in parents for tensor in outputs):
            for i, tensor in enumerate(outputs):
                view = _single_view(name, arguments, outputs, i)
                self.memory.add_view(tensor, View(parents[tensor.untyped_storage()], *view, label))
        elif not varies:
            for tensor in targets:
                self.memory.write(tensor, self.memory.constant(tensor), label)
        elif outputs or targets:
            call = Call(name, read or self._read(sources), label, SAMPLING if random else "")
            for tensor in targets or outputs:
                self.memory.write(tensor, self.memory.make(tensor.shape, tensor.dtype, call), label)
        else:
            self.escape("a Python number or condition")
        return result

    def label(self, operation: str) -> str:
        for frame in _frames():
            owner = frame.f_locals.get("self")
            if path := self._paths.get(id(owner)):
                return f'{operation} in "{path}" ({type(owner).__name__})'
        return operation

    def escape(self, target: str) -> None:
        frames = list(_frames())
        if any(_is_validation(frame) for frame in frames):
            return
        ours = __name__.partition(".")[0]
        lines = [
            f" at {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
            for frame in frames
            if frame.f_globals.get("__name__", "").partition(".")[0] not in ("torch", ours)
        ]
        self.escapes.append(
            f"{self.label(target)}{lines[0] if lines else ''}: it depends on the input's values, "
            "so a trace would hold only for the example"
        )

    def _decompose(self, op: Any, name: str, args: Any, kwargs: Any) -> Any:
        """Record an operation that torch defines through others as those, under its own name."""
        outer = self._outer
        self._outer = outer or name
        try:
            with self:
                return op.decompose(*args, **kwargs)
        finally:
            self._outer = outer

    def _read(self, item: Any) -> Any:
        if isinstance(item, dict):
            return {name: self._read(part) for name, part in item.items()}
        if isinstance(item, list | tuple):
            return [self._read(part) for part in item]
        return self.memory.read(item) if isinstance(item, Tensor) else item


class Exits(TorchFunctionMode):
    """Detects conversions to numpy, lists and DLPack, which are not dispatched as operations."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("numpy", "tolist", "__array__", "__dlpack__") and self._tracer.memory.varies(args[0]):
            self._tracer.escape(f"the result of {name}()")
        return func(*args, **(kwargs or {}))


def _single_view(name: str, arguments: Arguments, outputs: list[Tensor], i: int) -> tuple[str, Arguments]:
    """The operation that makes only the i-th of several views."""
    if name in _SPLITS:
        dim = arguments["dim"]
        start = sum(tensor.shape[dim] for tensor in outputs[:i])
        return "slice", {"dim": dim, "start": start, "end": start + outputs[i].shape[dim], "step": 1}
    if name == "unbind":
        return "select", {"dim": arguments["dim"], "index": i}
    kept = {key: item for key, item in arguments.items() if not any(True for _ in tensors(item))}
    return name, kept


def _frames() -> Iterator[FrameType]:
    """From the innermost to the one that started the run."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != f"{__package__}.subject":
        yield frame
        frame = frame.f_back


def _is_validation(frame: FrameType) -> bool:
    """A distribution's checks of its arguments can raise, but cannot change a result."""
    in_base = frame.f_globals.get("__name__") == torch.distributions.Distribution.__module__
    return in_base and frame.f_code.co_name in ("__init__", "_validate_sample")
