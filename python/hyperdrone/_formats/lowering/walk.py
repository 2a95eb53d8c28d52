"""Goes through a program's nodes once, with one reading of its axes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import nn
from ..._arrays import Array
from ..program import TO_THE_END, Node, Program, UnsupportedError
from . import attention, elementwise, features, functions, images, patches, windows
from .axes import Axes
from .folding import ELEMENTWISE, FOLDS, cast_target, reduced_axes
from .moving import MOVES, integers
from .patterns import Patterns
from .recurrent import State, lower_cell
from .refusal import MAX_ELEMENTS, NodeError, RowError, bounded, unsupported, why_unsupported
from .tensor import Tensor, constant

CELLS = ("GRU", "LSTM")
_OPERATORS = (
    attention.OPERATORS
    | elementwise.OPERATORS
    | features.OPERATORS
    | functions.OPERATORS
    | windows.OPERATORS
    | images.OPERATORS
    | patches.OPERATORS
)
_KNOWN = {*_OPERATORS, *MOVES, *CELLS, "Cast", "CastLike", "Shape", "Size"}
_SAME_SHAPE = {*ELEMENTWISE, *elementwise.OPERATORS, "Softmax", "LogSoftmax", "Cast", "Identity"}
_INVALID = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)
_MAX_TOTAL = 4 * MAX_ELEMENTS


@dataclass(frozen=True)
class Problem:
    text: str
    rows: bool = False
    """It mixes rows."""
    invalid: bool = False
    """The source could not run with these sizes either."""


@dataclass(frozen=True, eq=False)
class Failed:
    """A value that cannot be computed, which matters only if the output needs more than its shape."""

    problem: Problem | None
    causes: tuple["Failed", ...] = ()
    shape: tuple[int, ...] | None = None

    def problems(self) -> list[Problem]:
        found, seen, stack = [], set(), [self]
        while stack:
            failed = stack.pop()
            if failed not in seen:
                seen.add(failed)
                found += [failed.problem] if failed.problem else []
                stack += failed.causes
        return list(dict.fromkeys(reversed(found)))


class Walk:
    def __init__(
        self, program: Program, axes: Axes, inputs: dict[str, Any], state: dict[str, Array], along_time: bool
    ) -> None:
        """With `along_time`, a cell whose state is not an input remembers the earlier steps."""
        self.axes, self._along_time = axes, along_time
        self.values: dict[str, Any] = {name: np.asarray(a) for name, a in program.constants.items()} | inputs
        # Tracks recurrent state through changes of layout: n for an element of a state input, -n for its
        # next value, and 0 for the last state of a layer that starts from constants.
        self.state = dict(state)
        self._limits = [(state[x.name], x.reset_after) for x in program.inputs if x.name in state]
        # The constant that has been added to such a value on its way, if any.
        self.offsets: dict[str, Array] = {}
        self.state_reads: list[Array] = []
        # The steps of each cell that starts again on every call.
        self.windows: list[int] = []
        self.dtypes: set[str] = set()
        self._total = 0
        patterns = Patterns(self.values)
        with np.errstate(all="ignore"):
            for node in program.nodes:
                if node.outputs:
                    self._visit(node, patterns)

    def offset(self, name: str) -> Array:
        return self.offsets.get(name, np.zeros(self.state[name].shape))

    def _visit(self, node: Node, patterns: Patterns) -> None:
        label, results, problem = node.label or node.op, [], None
        causes: list[Failed] = []
        try:
            node = patterns.simplified(node)
            operands = [self._operand(node, i) for i in range(len(node.inputs))]
            causes = [value for value in operands if isinstance(value, Failed)]
            self._move_state(node, operands)
            results = self._apply(node, operands, causes)
        except NodeError as error:
            problem = Problem(f"{label}: {error}", rows=isinstance(error, RowError))
        except _INVALID as error:
            problem = Problem(f"{label} is not valid: {error}", invalid=True)
        if results:
            problem = Problem(f"{label}: only its first output is supported")
        self._total += sum(math.prod(value.shape) for value in results)
        if self._total > _MAX_TOTAL:
            raise UnsupportedError(
                [f"{label}: the values up to here are too large; export with a smaller batch"]
            )
        for i, name in enumerate(node.outputs):
            self.values[name] = (
                results[i] if i < len(results) else Failed(problem, (*causes,), self._shape(node, name))
            )

    def _operand(self, node: Node, i: int) -> Any:
        name = node.inputs[i]
        if node.op in CELLS and i in (5, 6) and name in self.state and (self.state[name] > 0).all():
            numbers = self.state[name]
            limits = frozenset(limit for own, limit in self._limits if np.isin(own, numbers).any())
            return State(numbers, self.offset(name), limits)
        if name and name not in self.values:
            raise ValueError(f"nothing before it gives {name!r}")
        return self.values[name] if name else None

    def _shape(self, node: Node, output: str) -> tuple[int, ...] | None:
        """Return the shape of a value that failed, where that is easy."""
        if output in self.state:
            return self.state[output].shape
        try:
            shapes = [self.values[name].shape for name in node.inputs if name]
            if None in shapes or node.problem:
                return None
            if node.op.startswith("Reduce") and node.attributes.get("keepdims", 1):
                axes = reduced_axes(node, len(shapes[0]), constant(self.values[node.inputs[1]], "axes"))
                return tuple(1 if axis in axes else size for axis, size in enumerate(shapes[0]))
            if node.op.endswith("Like"):
                return bounded(shapes[0])
            return bounded(np.broadcast_shapes(*shapes)) if node.op in _SAME_SHAPE else None
        except (NodeError, *_INVALID):
            return None

    def _move_state(self, node: Node, operands: list[Any]) -> None:
        data = node.inputs if node.op == "Concat" else node.inputs[:1]
        if node.problem or not all(name in self.state for name in data):
            return
        rest = operands[len(data) :]
        if node.op == "Cast" and cast_target(node) in ("float32", "float64"):
            self.state[node.outputs[0]] = self.state[data[0]]
            self.offsets[node.outputs[0]] = self.offset(data[0])
        elif node.op in ("Add", "Sub") and isinstance(rest[0], np.ndarray):
            offset = ELEMENTWISE[node.op](self.offset(data[0]), rest[0])
            if offset.shape == self.state[data[0]].shape:
                self.state[node.outputs[0]], self.offsets[node.outputs[0]] = self.state[data[0]], offset
        elif (node.op in MOVES or node.op == "Concat") and not any(
            isinstance(v, Tensor | Failed) for v in rest
        ):
            moved = FOLDS[node.op](node, *(self.state[name] for name in data), *rest)
            self.state.update(zip(node.outputs, _listed(moved), strict=False))
            moved = FOLDS[node.op](node, *map(self.offset, data), *rest)
            self.offsets.update(zip(node.outputs, _listed(moved), strict=False))

    def _apply(self, node: Node, operands: list[Any], causes: list[Failed]) -> list[Any]:
        """Return the outputs, or none if an operand has already failed."""
        if reason := why_unsupported(node):
            raise NodeError(reason)
        if node.op in ("Shape", "Size") and operands[0].shape is not None:
            shape = np.array(operands[0].shape, np.int64)
            part = slice(node.attributes.get("start"), node.attributes.get("end"))
            return [shape[part] if node.op == "Shape" else np.asarray(shape.prod())]
        tensors = [value for value in operands if isinstance(value, Tensor)]
        if node.op not in _KNOWN and (tensors or causes or node.op not in FOLDS):
            raise NodeError(unsupported(node.op))
        if causes:
            return []
        if node.op in ("Cast", "CastLike"):
            x, dtype = operands[0], cast_target(node) if node.op == "Cast" else str(operands[1].dtype)
            return [elementwise.cast(x, dtype) if isinstance(x, Tensor) else x.astype(dtype)]
        if not tensors:
            if node.op not in FOLDS:
                raise NodeError("this operator is not supported on constants alone")
            return _listed(FOLDS[node.op](node, *operands))
        if node.op == "Gather" and isinstance(operands[1], Tensor):
            return [features.embed(node, *operands)]
        if node.op in MOVES:
            return self._move(node, *operands)
        if node.op not in ("Concat", "ArgMax", "ArgMin") and "float" not in tensors[0].dtype:
            raise NodeError(f"arithmetic in {tensors[0].dtype} is not supported")
        self.dtypes.add(tensors[0].dtype)
        return self._cell(node, operands) if node.op in CELLS else [_OPERATORS[node.op](node, *operands)]

    def _move(self, node: Node, x: Any, *rest: Any) -> list[Tensor]:
        settings = [value if value is None else constant(value, "shape or indices") for value in rest]
        if node.op == "Slice" and self.axes.free:
            # A bound that the trial sizes do not reach would cut a larger batch.
            starts, ends, axes = [*settings, None][:3]
            for i, axis in enumerate(range(rest[0].size) if axes is None else integers(axes)):
                bounds = integers(starts)[i], integers(ends)[i]
                if (
                    any(x.shape[axis] < abs(n) < TO_THE_END for n in bounds)
                    and np.diff(x.rows, axis=axis).any()
                ):
                    raise RowError
        return [x.view(index) for index in _listed(MOVES[node.op](node, x.index, *settings))]

    def _cell(self, node: Node, operands: list[Any]) -> list[Tensor]:
        results = lower_cell(node, self.axes, self._along_time, operands)
        if isinstance(results[0].step.layer, nn.Scan):
            self.windows.append(results[0].step.shape[0])
        last, initial = results[1].shape, [*operands[5:7], None, None]
        for name, value in zip(node.outputs[1:], initial, strict=False):
            self.state[name] = -value.numbers if isinstance(value, State) else np.zeros(last, np.int64)
            self.offsets[name] = value.offset if isinstance(value, State) else np.zeros(last)
        self.state.pop("", None)
        self.state_reads += [value.numbers.ravel() for value in initial if isinstance(value, State)]
        if isinstance(initial[0], State) and results[0].index.size == math.prod(last) and node.outputs[0]:
            self.state[node.outputs[0]] = -initial[0].numbers.reshape(results[0].shape)
            self.offsets[node.outputs[0]] = initial[0].offset.reshape(results[0].shape)
        return results


def _listed(result: Any) -> list[Array]:
    return [np.asarray(item) for item in (result if isinstance(result, list) else [result])]
