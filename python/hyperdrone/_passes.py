"""A model's passes. The core checks every shape; this converts arguments and makes the results."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from . import _operands
from ._arrays import Array, Shape
from ._bridge import control, core, integer, native
from ._built import Built
from ._errors import ArgumentError, CallOrderError, Error, ShapeError
from ._operands import Operand
from ._sources import Source
from ._state import State, adopt_state, state_handle

Inputs: TypeAlias = ArrayLike | tuple[ArrayLike, ...]

_MODES = {None: 0, "default": 1, "rollout": 2, "evaluation": 3}


def _leading(whole: Shape, row: Shape) -> Shape:
    return whole[: max(0, len(whole) - len(row))]


class Passes(Built):
    """The part of `Model` that computes."""

    # Slots are the fastest to reach, which shows in a small training step.
    __slots__ = ("_borrowed", "_borrowed_shape", "_borrowing", "_source")

    def _adopt(self, handle: int) -> None:
        super()._adopt(handle)
        # The core reads the last forward's inputs in place, so they must outlive it.
        self._borrowed: list[tuple[Operand, ...]] = []
        self._borrowing = threading.Lock()
        self._borrowed_shape: Shape = ()  # of the first
        self._source: Source | None = None  # of the last forward's inputs, if they lay on a GPU

    def evaluate(
        self,
        x: Inputs,
        *,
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
        return self._run(native.EVALUATE, self._inputs(x), out, mode, reset, state, noise)

    __call__ = evaluate

    def initial_state(self, batch: int = 1) -> State:
        """Return the state before the first step, for `batch` rows."""
        batch = integer("batch", batch)
        return adopt_state(control(core.InitialState, self._handle, batch), batch, self._handle)

    def evaluate_step(
        self,
        x: Inputs,
        state: State,
        *,
        out: Array | None = None,
        mode: str | None = None,
        noise: ArrayLike | None = None,
    ) -> Array:
        """Compute one step for x [batch, *input_shape] and advance `state`. See `evaluate`."""
        state_handle(state)
        return self._run(native.EVALUATE_STEP, self._inputs(x), out, mode, None, state, noise)

    def forward(
        self,
        x: Inputs,
        *,
        out: Array | None = None,
        mode: str | None = None,
        reset: ArrayLike | None = None,
        state: State | None = None,
        noise: ArrayLike | None = None,
    ) -> Array:
        """Compute the output and keep what the backward passes need.

        The arguments are those of `evaluate`, but `mode` defaults to "default". No gradient crosses
        a reset or flows into `state`.

        x is borrowed, not copied: leave it unchanged until the last backward pass. If it lies on a
        GPU, so do `output()`, `log_prob()` and the input gradients, as arrays of its library.
        """
        plain = out is None and mode is None and reset is None and state is None and noise is None
        inputs: tuple[Any, ...] = (x,) if native.takes(self._handle, x) else self._inputs(x)
        with self._borrowing:
            # Added before the call and dropped after it, so that no interrupt leaves them unheld.
            self._borrowed.append(inputs)
            try:
                y: Array | None = native.forward(self._handle, inputs[0]) if plain else None
                if y is None:
                    y = self._run(native.FORWARD, inputs, out, mode, reset, state, noise)
            except Error:
                self._borrowed.pop()
                raise
            del self._borrowed[:-1]
            self._borrowed_shape = inputs[0].shape
            self._source = None if self._gpu is None else _operands.source_among(inputs)
            self._parameters._assigned = False
        return y

    def output(self) -> Array:
        """Return the last `forward`'s result again, as a new array."""
        with self._borrowing:
            return self._fetch(native.OUTPUT, self._batch_shape + self._output_shape)

    def reset_forward_state(self) -> None:
        """Forget the last `forward`, and let go of its input and of the planned working memory."""
        with self._borrowing:
            control(core.ResetForwardState, self._handle)
            self._borrowed.clear()
            self._borrowed_shape, self._source = (), None

    def log_prob(self) -> Array:
        """Return log π of the actions that the last `forward` sampled in its `SampleAndSquash`."""
        with self._borrowing:
            row = self._log_prob_row
            return self._fetch(native.LOG_PROB, () if row is None else self._batch_shape + row)

    def backward(self, dy: ArrayLike, *, d_log_prob: ArrayLike | None = None) -> None:
        """Add to the parameter gradients, given dy, the gradient of the last `forward`'s output.

        After one `forward`, the three backward passes may be repeated in any order until an
        optimizer step or a load changes the parameters. `d_log_prob` is the gradient of `log_prob()`.
        """
        if d_log_prob is None:
            with self._borrowing:
                if self._borrowed and not self._parameters._assigned and native.backward(self._handle, dy):
                    return
        self._backward(native.BACKWARD, dy, d_log_prob, ())

    def backward_input(
        self, dy: ArrayLike, *, d_log_prob: ArrayLike | None = None, inputs: Sequence[int] | None = None
    ) -> Any:
        """Return the gradient of the input, or a tuple for several; leave the parameter gradients alone.

        `inputs` lists the inputs whose gradients are wanted. The others are not computed and come back
        as None, so `inputs=[1]` gives only the kernels' gradient of a `DynamicConv2d`.
        """
        return self._backward(native.BACKWARD_INPUT, dy, d_log_prob, self._wanted(inputs))

    def backward_full(
        self, dy: ArrayLike, *, d_log_prob: ArrayLike | None = None, inputs: Sequence[int] | None = None
    ) -> Any:
        """Do `backward` and `backward_input` in one pass."""
        return self._backward(native.BACKWARD_FULL, dy, d_log_prob, self._wanted(inputs))

    def update_statistics(self, x: Inputs, *, prior_rows: int | None = None) -> None:
        """Merge a batch into every `Standardize` layer's mean and precision.

        They then describe all the rows given so far. The model counts those, and `save` keeps the
        count. Statistics that came without one, as through `load_state_dict`, need `prior_rows`: how
        many rows they stand for, or 0 to replace them.
        """
        prior = -1 if prior_rows is None else integer("prior_rows", prior_rows, 0, 2**53)
        native.call(native.UPDATE_STATISTICS, True, self._handle, self._inputs(x), None, prior)

    @property
    def _batch_shape(self) -> Shape:
        return _leading(self._borrowed_shape, self._input_shapes[0])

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

    def _lent(self) -> tuple[Operand, ...]:
        """Return the borrowed inputs. Their streams must wait for each call that may read them, or
        their library could reuse the memory too soon after we let go of it."""
        return () if self._gpu is None else sum(self._borrowed, ())

    def _fetch(self, operation: int, shape: Shape) -> Array:
        result, written = _operands.empty(shape, self._dtype, self._source)
        native.call(operation, False, self._handle, (written,), None, 0.0, 0, None, self._lent())
        return _operands.deliver(result, self._source)  # type: ignore[no-any-return]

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
        leading = _leading(inputs[0].shape, self._input_shapes[0])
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

    @cached_property
    def _log_prob_row(self) -> Shape | None:
        for row in self._facts["summary"]:
            if row["layer"]["type"] == "sample_and_squash":
                return tuple(row["output_shape"][:-1])
        return None

    def _wanted(self, inputs: Sequence[int] | None) -> tuple[Shape | None, ...]:
        if inputs is None:
            return self._input_shapes
        if not isinstance(inputs, tuple | list):
            raise ArgumentError(f"inputs: expected a list of input numbers, got {inputs!r}")
        wanted = {integer("inputs", i, 0, len(self._input_shapes) - 1) for i in inputs}
        return tuple(shape if i in wanted else None for i, shape in enumerate(self._input_shapes))

    def _backward(
        self, operation: int, dy: ArrayLike, d_log_prob: ArrayLike | None, shapes: tuple[Shape | None, ...]
    ) -> Any:
        dtype, gpu = self._dtype, self._gpu
        given = _operands.readable("dy", dy, dtype, gpu)
        extra = None if d_log_prob is None else _operands.readable("d_log_prob", d_log_prob, dtype, gpu)
        with self._borrowing:
            if self._borrowed and self._parameters._assigned:
                raise CallOrderError("backward needs a new forward pass: the parameters have changed")
            source, tensors, dx = self._source, [given, extra], []
            for shape in shapes:
                result, written = (
                    (None, None)
                    if shape is None
                    else _operands.empty(self._batch_shape + shape, dtype, source)
                )
                dx.append(result)
                tensors.append(written)
            is_long = 2 * given.size >= self._long_output
            native.call(operation, is_long, self._handle, tuple(tensors), None, 0.0, 0, None, self._lent())
        if source is not None:
            dx = [_operands.deliver(result, source) for result in dx]
        return dx[0] if len(dx) == 1 else tuple(dx)


def add_shortcuts(cls: Any) -> None:
    """Put the shim in front of two methods, to serve the calls whose arrays need no conversion.

    It goes on the final class, as CPython calls a C method fastest on exactly its own.
    """
    for is_step, method, signature in (
        (False, Passes.evaluate, "x, *, out=None, mode=None, reset=None, state=None, noise=None"),
        (True, Passes.evaluate_step, "x, state, *, out=None, mode=None, noise=None"),
    ):
        name = method.__name__
        doc = f"{name}($self, {signature})\n--\n\n{method.__doc__}"
        setattr(cls, name, native.add_shortcut(cls, is_step, method, name, doc))
    cls.__call__ = cls.evaluate
