"""Determines the shapes of a graph's inputs, which a scripted file does not record."""

from collections.abc import Sequence

from ..._errors import ArgumentError
from ..torch_file.checks import RefusalError, listed
from .graph import Example, Graph
from .runs import Runner
from .tensors import FLOAT32, RunError, WidthError

ASK = "pass input_shape= (--input-shape on the command line), with the batch axis, as in (1, 3, 64, 64)"
_MAX_TRIALS = 64
# Wide enough for the slices of an observation to be whole, so that the first layer's error reveals the
# excess.
_WIDE = 4099


def given(graph: Graph, shapes: Sequence[tuple[int, ...]]) -> list[Example]:
    if not graph.required <= len(shapes) <= len(graph.names):
        raise ArgumentError(
            f"input_shape: expected a shape for each of {listed(graph.names)}, got {len(shapes)}"
        )
    recorded = graph.examples or [_floats(graph, ())] * len(shapes)
    return [Example(shape, x.element) for shape, x in zip(shapes, recorded, strict=False)]


def inferred(graph: Graph) -> list[Example]:
    """Find the one width n for which the graph runs on [1, n]."""
    if graph.required > 1 or not graph.names:
        raise RefusalError(
            f"it does not record the shapes of its inputs, {listed(graph.names)}; {ASK}, for each"
        )
    widths = [x.shape[-1] for x in sorted(graph.stored, key=lambda x: len(x.shape) != 2) if x.shape]
    pending, errors, found = [_WIDE, *widths], dict[int, RunError](), list[int]()
    unknown: dict[str, None] = {}
    runner = Runner(graph, [])
    while pending and len(errors) + len(found) < _MAX_TRIALS and len(found) < 2:
        width = pending.pop(0)
        if width < 1 or width in errors or width in found:
            continue
        if runner.spent > 1:
            raise RefusalError(
                f"it does not record the shape of its input, and is too large to try more; {ASK}"
            )
        try:
            runner.examples = [_floats(graph, (1, width))]
            trace = runner.run().trace
            if all(len(y.shape) > 1 and y.shape[0] > 1 for y in trace.outputs.values()):
                raise RunError("it gives several rows")
        except RunError as error:
            errors[width] = error
            if isinstance(error, WidthError):
                pending.insert(0, width + error.missing)
        else:
            unknown |= {f"{call.label}: {call.problem}": None for call in trace.calls if call.problem}
            # A single number fits a normaliser of any width, by broadcasting.
            found = [*(n for n in found if n > 1), width] if width > 1 or not found else found
            pending[:0] = [width + 1, width - 1, 2 * width]
    if len(found) == 1:
        return [_floats(graph, (1, found[0]))]
    if unknown:  # An unsupported operation accepts any width.
        raise RefusalError("; ".join(unknown))
    if found:
        cause = "it runs on inputs of several widths"
    else:
        width = next((n for n in widths if n in errors), _WIDE)
        cause = f"it runs on no [1, n] that its layers suggest: on [1, {width}], {errors[width]}"
    raise RefusalError(f"it does not record the shape of its input, and {cause}; {ASK}")


def _floats(graph: Graph, shape: tuple[int, ...]) -> Example:
    kinds = {x.element for x in graph.stored if x.shape and x.element.is_floating_point}
    return Example(shape, kinds.pop() if len(kinds) == 1 else FLOAT32)
