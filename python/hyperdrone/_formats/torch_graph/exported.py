"""Reads a .pt2 archive from torch.export: a list of operations in JSON, and the tensors that they use."""

import io
import json
import math
import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from ..._arrays import Array
from ..torch_file.checks import RefusalError, shown, sizes
from ..torch_file.pickles import mapping
from ..torch_file.saved import is_tensor, read_saved, requires_grad, strided
from ..torch_file.zips import Zip
from . import scalars
from .graph import Example, Graph, pickled
from .machine import Machine
from .tensors import ELEMENTS, Element, Instance, Stored, Tensor

# Parsed JSON takes many times the memory of its text.
MAX_JSON_BYTES = 64 << 20

_OLDEST = "serialized_exported_program.json"
_TARGET = re.compile(r"(?:torch\.ops\.(?:aten|prims?)|_operator|math|torch)\.(\w+)(?:\.\w+)?")
_NO_GRAD = "torch.ops.higher_order.wrap_with_set_grad_enabled"
_LITERALS = {"as_int", "as_ints", "as_bool", "as_bools", "as_string", "as_strings"}
_LISTS = {"as_tensors", "as_optional_tensors", "as_sym_ints", "as_sym_floats", "as_sym_bools"}
_SINGLES = {"as_tensor", "as_optional_tensor", "as_sym_int", "as_sym_float", "as_sym_bool"}


class Exported(Graph):
    def __init__(self, archive: Zip) -> None:
        self._archive = archive
        self._paths = {name.partition("/")[2] or name: name for name in archive.members}
        self._bytes = cache(self._read)
        if "byteorder" in self._paths and self._bytes("byteorder") != b"little":
            raise RefusalError("it was written on a big-endian machine")
        programs = [
            name for name in self._paths if re.fullmatch(r"models/[^/]+\.json", name) or name == _OLDEST
        ]
        if len(programs) != 1:
            raise RefusalError(
                f"it holds {len(programs)} exported programs; write one with torch.export.save, "
                "not with AOTInductor"
            )
        module = self._json(programs[0])["graph_module"]
        self._graph, self._signature = module["graph"], module["signature"]
        self._structure = json.loads(module["module_call_graph"][0]["signature"]["out_spec"])[1]
        self._stored = dict(self._tensors(programs[0].removeprefix("models/").removesuffix(".json")))
        self.stored = list(self._stored.values())
        specs = [spec for kind, spec in map(_chosen, self._signature["input_specs"]) if kind == "user_input"]
        # An argument that is not a tensor was built into the graph.
        self.names = [str(a["name"]) for kind, a in (_chosen(s["arg"]) for s in specs) if kind == "as_tensor"]
        self.required = len(self.names)
        described = [self._graph["tensor_values"][name] for name in self.names]
        self.examples = [Example(_sizes(each["sizes"]), _element(each["dtype"])) for each in described]

    def fresh(self) -> dict[str, Any]:
        return {"self": Instance("", {name: Tensor(stored=each) for name, each in self._stored.items()})}

    def forward(self, m: Machine, held: dict[str, Any], inputs: list[Tensor]) -> Any:
        tensors, scope = held["self"].attributes, dict(zip(self.names, inputs, strict=True))
        for kind, spec in map(_chosen, self._signature["input_specs"]):
            if kind in ("parameter", "buffer", "tensor_constant"):
                scope[spec["arg"]["name"]] = tensors[spec[f"{kind}_name"]]
        results = []
        # The inputs may be among the outputs, so nothing is written before all are read.
        outputs = [Tensor(m.read(x)) if isinstance(x, Tensor) else x for x in _run(m, self._graph, scope)]
        for (kind, spec), output in zip(map(_chosen, self._signature["output_specs"]), outputs, strict=True):
            if kind == "user_output":
                results.append(output)
            elif kind in ("buffer_mutation", "parameter_mutation"):
                m.write(tensors[spec[kind.replace("mutation", "name")]], m.read(output))
            elif kind != "user_input_mutation":
                raise RefusalError(f"it has an output of the kind {shown(kind)}, which is not supported")
        return _structured(self._structure, iter(results))

    def _read(self, name: str) -> bytes:
        return self._archive.read(self._paths.get(name, name))

    def _json(self, name: str) -> Any:
        if self._archive.members[self._paths[name]].file_size > MAX_JSON_BYTES:
            raise RefusalError(f"{shown(name)} expands beyond the limit of {MAX_JSON_BYTES} bytes")
        return json.loads(self._bytes(name))

    def _tensors(self, model: str) -> Iterator[tuple[str, Stored]]:
        for kind, oldest in [("weights", "state_dict"), ("constants", "constants")]:
            if (config := f"data/{kind}/{model}_{kind}_config.json") in self._paths:
                for name, entry in self._json(config)["config"].items():
                    if not entry["use_pickle"]:
                        path, meta = f"data/{kind}/{entry['path_name']}", entry["tensor_meta"]
                        trains = bool(entry["is_param"] and meta["requires_grad"])
                        shape, element = _sizes(meta["sizes"]), _element(meta["dtype"])
                        yield name, Stored(name, shape, element, path, trains, partial(self._raw, path, meta))
            # Before torch 2.9 they are in one file from torch.save.
            for path in (f"data/{kind}/{model}.pt", f"serialized_{oldest}.pt", f"serialized_{oldest}.json"):
                if path in self._paths and self._bytes(path):
                    saved = read_saved(io.BytesIO(self._bytes(path)), path)
                    for name, item in mapping(saved.root, path).items():
                        if is_tensor(item):
                            yield name, pickled(saved, item, name, kind == "weights" and requires_grad(item))

    def _raw(self, path: str, meta: Any) -> Array:
        element, data = _element(meta["dtype"]), self._bytes(path)
        shape, (offset, *strides) = _sizes(meta["sizes"]), _sizes([meta["storage_offset"], *meta["strides"]])
        dtype = np.dtype("<u2" if element.name == "bfloat16" else element.name)
        last = offset + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        if not math.prod(shape) or max(last + 1, math.prod(shape) // 64) * dtype.itemsize > len(data):
            raise RefusalError(f"the tensor in {shown(path)} is empty, or reaches beyond its storage")
        return strided(data, dtype, offset, shape, strides)


def _chosen(union: Any) -> tuple[str, Any]:
    """Return the one alternative of a union that is set."""
    if "$type" in union:
        return union["$type"], union["$value"]
    ((kind, value),) = ((kind, value) for kind, value in union.items() if value is not None)
    return kind, value


def _code(number: int) -> int:
    """Turn the number of a dtype into TorchScript's."""
    if (code := {13: 15}.get(number, number - 1)) not in ELEMENTS:
        raise RefusalError("it uses a dtype that is not supported, such as a complex or an 8-bit float")
    return code


def _element(number: int) -> Element:
    return ELEMENTS[_code(number)]


def _sizes(items: Any) -> tuple[int, ...]:
    """A dynamic size is that of the example. The text of its expression is never read."""
    chosen = (
        _chosen(value["hint"])[1] if kind == "as_expr" else value for kind, value in map(_chosen, items)
    )
    return sizes(tuple(chosen), "a tensor")


def _run(m: Machine, graph: Any, scope: Any) -> list[Any]:
    for node in graph["nodes"]:
        m.count(1 + len(node["inputs"]))
        stack = str(node.get("metadata", {}).get("nn_module_stack", "")).rpartition(";")[2].split(",")
        m.place = f'"{stack[1]}" ({stack[2].rpartition(".")[2]})' if len(stack) == 3 and stack[1] else ""
        if node["target"] == _NO_GRAD:
            result = _with_gradients(m, [item["arg"] for item in node["inputs"]], scope)
        elif target := _TARGET.fullmatch(node["target"]):
            named = {item["name"]: _argument(item["arg"], scope) for item in node["inputs"]}
            result = scalars.call(m, target[1], [], named)
        else:
            advice = "; a model has no control flow" * ("higher_order" in node["target"])
            raise RefusalError(f"{m.label(node['target'])}: this operation is not supported{advice}")
        several = len(node["outputs"]) != 1 or node["target"] == _NO_GRAD
        _bind(node["outputs"], result if several else [result], scope)
    m.place = ""
    return [_argument(output, scope) for output in graph["outputs"]]


def _with_gradients(m: Machine, arguments: list[Any], scope: Any) -> list[Any]:
    enabled, inner, *operands = arguments
    graph, local, outer = _chosen(inner)[1]["graph"], {}, m.gradients  # type: ignore[var-annotated]
    _bind(graph["inputs"], [_argument(operand, scope) for operand in operands], local)
    m.gradients = _argument(enabled, scope)
    results = _run(m, graph, local)
    m.gradients = outer
    return results


def _bind(outputs: list[Any], results: Any, scope: Any) -> None:
    # An unsupported operation gives one tensor for any number of results.
    parts = [results] * len(outputs) if isinstance(results, Tensor) or not outputs else results
    for output, result in zip(outputs, parts, strict=True):
        kind, value = ("name", output["name"]) if "name" in output else _chosen(output)
        if kind in ("name", "as_name"):
            scope[value] = result
        elif kind in _SINGLES:
            _bind([value], [result], scope)
        elif kind in _LISTS:
            _bind(value, result, scope)


def _argument(union: Any, scope: Any) -> Any:
    kind, value = ("name", union["name"]) if "name" in union else _chosen(union)
    if kind in ("name", "as_name"):
        return scope[value]
    if kind in _SINGLES:
        return scope[value] if isinstance(value, str) else _argument(value, scope)
    if kind in _LISTS:
        return [_argument(item, scope) for item in value]
    if kind in _LITERALS:
        return value
    if kind in ("as_float", "as_floats"):  # Infinity is text.
        return float(value) if kind == "as_float" else [float(item) for item in value]
    if kind == "as_scalar_type":
        return _code(value)
    if kind in ("as_none", "as_device", "as_layout", "as_memory_format"):
        return None
    raise RefusalError(f"it has an argument of the kind {shown(kind)}, which is not supported")


def _structured(spec: Any, results: Iterator[Any]) -> Any:
    """Put the results back into their tuples and dicts."""
    if spec["type"] is None:
        return next(results, None)
    parts = [_structured(child, results) for child in spec["children_spec"]]
    if spec["type"] not in ("builtins.dict", "collections.OrderedDict"):
        return parts
    return dict(zip(map(scalars.key, json.loads(spec["context"])), parts, strict=True))
