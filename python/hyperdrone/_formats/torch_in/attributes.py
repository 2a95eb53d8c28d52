"""Finds the values that a module keeps in its attributes, in order to name them and to restore them."""

import itertools
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from .shadow import layout

# How far to follow containers and plain objects, which may lead to a whole simulator.
_DEPTH = 3
# Larger arrays are replay buffers and the like, too slow to read on every run.
_MAX_ELEMENTS = 1 << 20
_PLAIN = (int, float, complex, str, bytes, Enum, np.generic, itertools.count)


def held_tensors(module: Module) -> Iterator[tuple[str, Tensor]]:
    yield from ((path, item) for path, item in _held(module) if isinstance(item, Tensor))


def held_plain(module: Module) -> dict[str, list[Any]]:
    """Summarise, for each attribute, what a trace cannot follow: all that is not a tensor."""
    summaries: dict[str, list[Any]] = {}
    for path, part in module.named_modules():
        for name, item in (_of_class(part) | vars(part) | _scripted(part)).items():
            inside = [found for _, found in _walk("", item, _DEPTH, set()) if not isinstance(found, Tensor)]
            items = [item, *(each for container in inside for _, each in _items(container))]
            summaries[f"{path}.{name}".lstrip(".")] = [*map(_summary, items)]
    return summaries


def _of_class(module: Module) -> dict[str, Any]:
    """Return the plain values that the module's classes hold, such as a counter for all instances."""
    items = (item for cls in reversed(type(module).__mro__) for item in vars(cls).items())
    return {name: item for name, item in items if isinstance(item, _PLAIN) and not name.startswith("__")}


def _summary(item: Any) -> Any:
    if isinstance(item, np.ndarray) and item.size <= _MAX_ELEMENTS:
        return zlib.crc32(item.tobytes())
    if isinstance(item, set):
        return len(item)
    return repr(item) if isinstance(item, _PLAIN) else type(item)


def snapshot(module: Module) -> Callable[[], None]:
    """Return a function that puts every attribute back, mode flags included."""
    saved = [(item, _items(item)) for _, item in _held(module) if isinstance(item, dict | list | deque)]
    scripted = [(part, _scripted(part)) for part in module.modules()]
    contents = [(tensor, tensor.data) for _, tensor in held_tensors(module) if tensor.layout == torch.strided]

    def restore() -> None:
        for tensor, data in contents:
            if tensor.untyped_storage() is not data.untyped_storage() or layout(tensor) != layout(data):
                with torch.inference_mode(data.is_inference()):
                    tensor.data = data
        for container, items in saved:
            now = _items(container)
            if [(key, id(item)) for key, item in now] != [(key, id(item)) for key, item in items]:
                container.clear()
                if isinstance(container, dict):
                    container.update(items)
                else:
                    container.extend(item for _, item in items)
        for part, attributes in scripted:
            for name, item in attributes.items():
                part._c.setattr(name, item)  # type: ignore[union-attr,operator]

    return restore


def _held(module: Module) -> Iterator[tuple[str, Any]]:
    seen: set[int] = set()
    for path, part in module.named_modules():
        prefix = f"{path}." if path else ""
        yield path, vars(part)
        own = [*part.named_parameters(recurse=False), *part.named_buffers(recurse=False)]
        for name, item in [*own, *_scripted(part).items(), *vars(part).items()]:
            yield from _walk(prefix + name, item, _DEPTH, seen)


def _walk(path: str, item: Any, depth: int, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if isinstance(item, Tensor):
        yield path, item
    elif depth and id(item) not in seen and not callable(item) and not isinstance(item, ModuleType):
        content = item if isinstance(item, dict | list | tuple | deque) else getattr(item, "__dict__", None)
        if isinstance(content, dict | list | tuple | deque):
            seen.add(id(item))
            yield path, content
            for _, part in _items(content):
                yield from _walk(path, part, depth - 1, seen)


def _items(container: Any) -> list[tuple[Any, Any]]:
    return list(container.items() if isinstance(container, dict) else enumerate(container))


def _scripted(module: Module) -> dict[str, Any]:
    """TorchScript keeps attributes on the C++ side."""
    if not isinstance(module, torch.jit.ScriptModule):
        return {}
    listed = torch._C._jit_debug_module_iterators(module._c)["named_attributes"]  # type: ignore[attr-defined]
    return {name: item for name, item in listed if not isinstance(item, torch._C.ScriptModule)}
