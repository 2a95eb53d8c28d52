"""Records a module's run on given inputs, and finds the state that it keeps between runs."""

from collections.abc import Sequence

from torch import Tensor

from ..._arrays import Array
from .attributes import held_plain, held_tensors
from .calls import Kept, Trace, Value, kept_problem, needed, path_of
from .subject import Subject
from .tracer import Exits, Tracer


def record(subject: Subject, inputs: Sequence[Tensor], values: Sequence[tuple[Tensor, Array]] = ()) -> Trace:
    """The trace holds `values` in place of those of the module's tensors."""
    tracer = Tracer({id(part): path for path, part in subject.module.named_modules()})
    with subject.episode(tracer):
        for tensor, array in values:
            tracer.exact(tensor).numpy()[...] = array
        trace = _run(subject, tracer, inputs)
        if not _held(subject, tracer) and not trace.changed:
            return trace
        # The first run may be special, as it has no earlier state. The second and the third must be alike.
        changed = _run(subject, tracer, inputs).changed
        held = _held(subject, tracer)
        trace = _run(subject, tracer, inputs)
    trace.changed, trace.settles = list(dict.fromkeys(changed + trace.changed)), True
    second, third = tracer.memory.steps[2:]
    successors = dict(zip(second, third, strict=False))
    steady = [value.shape for value in second] == [value.shape for value in third]
    pending = _earlier(trace, tracer.memory.step)
    while pending:
        before = pending[0]
        name = held.get(before, "a tensor")
        if not steady or before not in successors:
            raise subject.error(kept_problem(name))
        taken = sum(kept.name.startswith(name) for kept in trace.kept)
        trace.kept.append(Kept(f"{name}[{taken}]" if taken else name, before, successors[before]))
        trace.calls = needed([*trace.outputs.values(), *(kept.after for kept in trace.kept)], third)
        pending = _earlier(trace, tracer.memory.step)
    return trace


def _run(subject: Subject, tracer: Tracer, inputs: Sequence[Tensor]) -> Trace:
    memory, placed = tracer.memory, subject.place(inputs)
    memory.steps.append([])
    given = {}
    for name, tensor in zip(subject.names, placed, strict=True):
        given[name] = memory.make(tensor.shape, tensor.dtype)
        memory.write(tensor, given[name], name)
    before = held_plain(subject.module)
    with Exits(tracer):
        results = subject.call(tracer, placed)
    changed = [name for name, summary in held_plain(subject.module).items() if before.get(name) != summary]
    outputs = {
        path_of("result", keys): memory.read(x) for keys, x in results.items() if isinstance(x, Tensor)
    }
    if not outputs:
        kind = type(next(iter(results.values()), None)).__name__
        cause = f"it must return a tensor, such as a distribution's mean, not {kind}"
        raise subject.error("; ".join([*dict.fromkeys(tracer.escapes), cause]))
    kinds = {keys: type(item) for keys, item in results.items()}
    return Trace(given, outputs, kinds, needed(outputs.values(), memory.steps[-1]), tracer.escapes, changed)


def _held(subject: Subject, tracer: Tracer) -> dict[Value, str]:
    """The values that the runs have left in the module's attributes."""
    held = reversed(list(held_tensors(subject.module)))  # The first name wins.
    return {
        value: f'"{path}"' for path, tensor in held for value in tracer.memory.values(tensor) if value.step
    }


def _earlier(trace: Trace, step: int) -> list[Value]:
    """What the trace takes from earlier runs, and is not yet known as state."""
    known = {kept.before for kept in trace.kept}
    used = [*trace.values(), *trace.outputs.values(), *(kept.after for kept in trace.kept)]
    return [value for value in used if 0 < value.step < step and value not in known]
