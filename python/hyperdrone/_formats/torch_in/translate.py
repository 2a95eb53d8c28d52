"""Turns a trace into a Program."""

from collections.abc import Iterator

from ..lowering.refusal import NodeError, unsupported
from ..program import Input, Node, Program, Result
from .builder import Builder, dtype_name
from .calls import Batch, Call, Trace, Value, path_of, values_in
from .operators import OPERATORS


def translate(trace: Trace, batch: Batch | None, any_length: bool) -> Program:
    size, axis = (batch.size, batch.axes[0]) if batch else (None, 0)
    b = Builder(trace.calls, size, (next(iter(trace.inputs)), axis))
    inputs = trace.inputs | {kept.name: kept.before for kept in trace.kept}
    outputs = trace.outputs | {f"the next {kept.name}": kept.after for kept in trace.kept}
    b.names.update({value: name for name, value in inputs.items()})
    for call in trace.calls:
        b.label = call.label
        try:
            names = _apply(b, call)
        except NodeError as error:
            sources = [b.names[value] for value in values_in(call.arguments) if value in b.names]
            names = b.node(call.op, sources, len(call.outputs))
            b.nodes[-1].problem = str(error)
        b.names.update(zip(call.outputs, names, strict=True))
    for name, value in outputs.items():
        try:
            source = b.name(value)
        except NodeError:  # A constant that differs between rows matters only if it is chosen.
            source = b.name(b.array(value))
        b.nodes.append(Node("Identity", [source], [name], label=name))

    declared = [
        Input(name, _shape(value, size), dtype_name(value.dtype), name not in trace.inputs)
        for name, value in inputs.items()
    ]
    return Program(declared, list(outputs), b.nodes, b.constants, list(_results(trace, size)), any_length)


def _shape(value: Value, batch: int | None) -> tuple[int | str, ...]:
    return tuple("batch" if n == batch else n for n in value.shape)


def _results(trace: Trace, batch: int | None) -> Iterator[Result]:
    for position, (keys, kind) in enumerate(trace.results.items()):
        path = path_of("result", keys)
        name = "".join(f".{key}" if isinstance(key, str) else f"[{key!r}]" for key in keys).removeprefix(".")
        if path in trace.outputs:
            yield Result(position, name or path, path, _shape(trace.outputs[path], batch))
        elif not issubclass(kind, type(None) | str | int | float):
            # A distribution may be the policy, and the only tensor its critic's value.
            yield Result(position, name, path, None, kind.__name__)


def _apply(b: Builder, call: Call) -> list[str]:
    if call.problem or call.op not in OPERATORS:
        raise NodeError(call.problem or unsupported(call.op, "operation"))
    result = OPERATORS[call.op](b, call.arguments, call.outputs[0])
    names = [result] if isinstance(result, str) else result
    # What a translation leaves out, such as the indices of a pooling, matters only if it is used.
    for _ in call.outputs[len(names) :]:
        names.append(b("Identity", names[0]))
        b.nodes[-1].problem = "only its first result is supported"
    return names
