"""The passes that keep nothing. The core checks every shape; this converts arguments and makes results."""

from typing import Any, Never, NoReturn, TypeAlias

from numpy.typing import ArrayLike

from . import _operands
from ._arrays import Array, Shape
from ._bridge import core, create, native
from ._built import Built
from ._checks import integer
from ._errors import ArgumentError, ShapeError
from ._operands import Operand
from ._state import State, adopt_state, state_handle

Inputs: TypeAlias = ArrayLike | tuple[ArrayLike, ...]

_MODES = {None: 0, "default": 1, "rollout": 2, "evaluation": 3}


def leading_axes(whole: Shape, row: Shape) -> Shape:
    return whole[: max(0, len(whole) - len(row))]


def refuse_loose_inputs(call: str) -> NoReturn:
    raise ArgumentError(f"too many arguments: pass several inputs as one tuple, {call}, and options by name")


class Evaluation(Built):
    """The part of `Model` that evaluates."""

    def evaluate(
        self,
        x: Inputs,
        *_: Never,
        out: Array | None = None,
        mode: str | None = None,
        reset: ArrayLike | None = None,
        state: State | None = None,
        noise: ArrayLike | None = None,
    ) -> Array:
        """Compute the output and keep nothing. `model(x)` does the same.

        Args:
            x: [..., *input_shape], or [time, batch, *input_shape] for a recurrent model; a tuple of
                such arrays for several inputs. A C-contiguous array of the model's dtype is read
                where it lies, and anything else is converted. A model on a GPU copies host arrays in and
                returns numpy. It reads arrays on its own GPU in place, through DLPack, and returns one
                of the same library there: torch, CuPy or JAX.
            out: an array to write the result into, instead of a new one. It may lie on the model's GPU.
            mode: "evaluation", the default, is deterministic; "default" and "rollout" sample noise.
            reset: a mask [time, batch]. Where it is set, the step starts from the initial state.
            state: where the sequence starts, instead of the initial state. It is advanced to the end.
            noise: the ε for the model's sampling layer, instead of drawing it. It is applied even if
                `mode` is left out, and is an error with mode "evaluation".
        """
        if _:
            refuse_loose_inputs("model((a, b))")
        return self._run(native.EVALUATE, self._inputs(x), out, mode, reset, state, noise)

    __call__ = evaluate

    def initial_state(self, batch: int = 1) -> State:
        """Return the state before the first step, for `batch` rows."""
        batch = integer("batch", batch)
        return adopt_state(create(core.InitialState, self._handle, batch, parent=self._handle)[0], batch)

    def evaluate_step(
        self,
        x: Inputs,
        state: State,
        *_: Never,
        out: Array | None = None,
        mode: str | None = None,
        noise: ArrayLike | None = None,
    ) -> Array:
        """Compute one step for x [batch, *input_shape] and advance `state`. See `evaluate`."""
        if _:
            refuse_loose_inputs("model.evaluate_step((a, b), state)")
        state_handle(state)
        return self._run(native.EVALUATE_STEP, self._inputs(x), out, mode, None, state, noise)

    def update_statistics(self, x: Inputs, *_: Never, prior_rows: int | None = None) -> None:
        """Merge a batch into every `Standardize` layer's mean and precision.

        They then describe all the rows given so far. The model counts those, and `save` keeps the
        count. Statistics that came without one, as through `load_state_dict`, need `prior_rows`: how
        many rows they stand for, or 0 to replace them.
        """
        if _:
            refuse_loose_inputs("model.update_statistics((a, b))")
        prior = -1 if prior_rows is None else integer("prior_rows", prior_rows, 0, 2**53)
        native.call(native.UPDATE_STATISTICS, True, self._handle, self._inputs(x), None, prior)

    def _split(self, x: Any, name: str) -> list[tuple[str, Any]]:
        """Return each input with its name for errors."""
        count = len(self._input_shapes)
        if count == 1:
            return [(name, x[0] if type(x) is tuple and len(x) == 1 and getattr(x[0], "ndim", 0) > 0 else x)]
        if not isinstance(x, tuple | list) or len(x) != count:
            got = len(x) if isinstance(x, tuple | list) else f"one {type(x).__name__}"
            raise ShapeError(f"{name}: expected a tuple of {count} inputs, got {got}")
        return [(f"{name} {i}", value) for i, value in enumerate(x)]

    def _inputs(self, x: Any) -> tuple[Operand, ...]:
        dtype, gpu = self._dtype, self._gpu
        if len(self._input_shapes) == 1 and type(x) is not tuple:
            return (_operands.readable("input", x, dtype, gpu),)
        return tuple([_operands.readable(name, value, dtype, gpu) for name, value in self._split(x, "input")])

    def _run(
        self,
        operation: int,
        inputs: tuple[Operand, ...],
        out: Array | None,
        mode: str | None,
        reset: ArrayLike | None,
        state: State | None,
        noise: ArrayLike | None,
    ) -> Array:
        if mode is not None and not (isinstance(mode, str) and mode in _MODES):
            raise ArgumentError(f'mode: expected "default", "rollout" or "evaluation", got {mode!r}')
        leading = leading_axes(inputs[0].shape, self._input_shapes[0])
        if inputs[0].shape[len(leading) :] != self._input_shapes[0]:
            # The core will say what is wrong with the input; nothing else can be sized from it.
            leading, reset = (), None
        epsilon = None if noise is None else _operands.readable("noise", noise, self._dtype, self._gpu)
        if out is None:
            source = None if self._gpu is None else _operands.source_among(inputs)
            result, y = _operands.empty(leading + self._output_shape, self._dtype, source)
        else:
            source, result, y = None, out, _operands.writable(out, self._dtype, self._gpu)
        native.call(
            operation,
            y.size >= self._long_output,
            self._handle,
            (y, epsilon, *inputs),
            None if state is None else state_handle(state),
            0.0,
            _MODES[mode],
            None if reset is None else _operands.mask("reset", reset, leading),
        )
        return _operands.deliver(result, source)  # type: ignore[no-any-return]


def add_shortcuts(cls: Any) -> None:
    """Put the shim in front of two methods, to serve the calls whose arrays need no conversion.

    It goes on the final class, as CPython calls a C method fastest on exactly its own.
    """
    for is_step, method, signature in (
        (False, Evaluation.evaluate, "x, *, out=None, mode=None, reset=None, state=None, noise=None"),
        (True, Evaluation.evaluate_step, "x, state, *, out=None, mode=None, noise=None"),
    ):
        name = method.__name__
        doc = f"{name}($self, {signature})\n--\n\n{method.__doc__}"
        setattr(cls, name, native.add_shortcut(cls, is_step, method, name, doc))
    cls.__call__ = cls.evaluate
