"""The training passes."""

import threading
from collections.abc import Sequence
from typing import Any, Never, NoReturn

from numpy.typing import ArrayLike

from . import _operands
from ._arrays import Array, Shape
from ._bridge import control, core, native
from ._checks import integer
from ._errors import ArgumentError, CallOrderError
from ._evaluation import Evaluation, Inputs, leading_axes, refuse_loose_inputs
from ._fork import cached_property, new_lock
from ._sources import Source
from ._state import State


def _refuse_reentry() -> NoReturn:
    raise CallOrderError(
        "a training pass of this model is under way on this thread; "
        "in a signal handler, set a flag and make the call afterwards"
    )


def _refuse_replaced() -> NoReturn:
    raise CallOrderError(
        "another thread's forward has replaced this thread's, as a model keeps only the last one; "
        "give each thread its own model with model.to(), or hold a lock from forward to backward"
    )


class Passes(Evaluation):
    """The part of `Model` that trains."""

    # Slots are the fastest to reach, which shows in a small training step.
    __slots__ = ("_input_shape", "_last", "_own", "_source", "_turn")

    def _adopt(self, handle: Any) -> None:
        super()._adopt(handle)
        # An RLock only because it knows its owner: a nested pass would replace the outer one.
        self._turn = new_lock()
        self._own = threading.local()
        self._forget_forward()

    def _forget_forward(self) -> None:
        # Names the last forward, if there is one. Each thread's last is `_own.forward`.
        self._last: object = None
        self._input_shape: Shape = ()  # of its first input
        self._source: Source | None = None  # of its inputs, if they lay on a GPU

    def _check_forward(self) -> None:
        """A thread that has run no forward of its own may use another's."""
        if self._last is not None and getattr(self._own, "forward", self._last) is not self._last:
            _refuse_replaced()

    def forward(
        self,
        x: Inputs,
        *_: Never,
        out: Array | None = None,
        mode: str | None = None,
        reset: ArrayLike | None = None,
        state: State | None = None,
        noise: ArrayLike | None = None,
    ) -> Array:
        """Compute the output and keep what the backward passes need.

        The arguments are those of `evaluate`, but `mode` defaults to "default". No gradient crosses
        a reset or flows into `state`.

        x is copied, so its array may be refilled at once. If it lies on a GPU, so do `output()`,
        `log_prob()` and the input gradients, as arrays of its library.
        """
        if _:
            refuse_loose_inputs("model.forward((a, b))")
        plain = out is None and mode is None and reset is None and state is None and noise is None
        handle = self._handle
        inputs: tuple[Any, ...] = (x,) if native.takes(handle, x) else self._inputs(x)
        if self._turn._is_owned():
            _refuse_reentry()
        with self._turn:
            # Only the shim knows whether the pass finished, as a signal handler may raise anything after it.
            handle.forwarded = False
            try:
                y: Array | None = native.forward(handle, inputs[0]) if plain else None
                if y is None:
                    y = self._run(native.FORWARD, inputs, out, mode, reset, state, noise)
            finally:
                if handle.forwarded:
                    self._last = self._own.forward = object()
                    self._input_shape = inputs[0].shape
                    self._source = None if self._gpu is None else _operands.source_among(inputs)
        return y

    def output(self) -> Array:
        """Return the last `forward`'s result again, as a new array."""
        if self._turn._is_owned():
            _refuse_reentry()
        with self._turn:
            return self._fetch(native.OUTPUT, self._batch_shape + self._output_shape)

    def reset_forward_state(self) -> None:
        """Forget the last `forward`, and let go of the planned working memory."""
        if self._turn._is_owned():
            _refuse_reentry()
        with self._turn:
            control(core.ResetForwardState, self._handle)
            self._forget_forward()
            vars(self._own).clear()

    def log_prob(self) -> Array:
        """Return log π of the actions that the last `forward` sampled in its `SampleAndSquash`."""
        if self._turn._is_owned():
            _refuse_reentry()
        with self._turn:
            row = self._log_prob_row
            return self._fetch(native.LOG_PROB, () if row is None else self._batch_shape + row)

    def backward(self, dy: ArrayLike, *, d_log_prob: ArrayLike | None = None) -> None:
        """Add to the parameter gradients, given dy, the gradient of the last `forward`'s output.

        After one `forward`, the three backward passes may be repeated in any order until an
        optimizer step or a load changes the parameters. `d_log_prob` is the gradient of `log_prob()`.
        """
        self._backward(native.BACKWARD, dy, d_log_prob, None)

    def backward_input(
        self, dy: ArrayLike, *, d_log_prob: ArrayLike | None = None, inputs: Sequence[int] | None = None
    ) -> Any:
        """Return the gradient of the input, or a tuple for several; leave the parameter gradients alone.

        `inputs` lists the inputs whose gradients are wanted. The others are not computed and come back
        as None, so `inputs=[1]` gives only the kernels' gradient of a `DynamicConv2d`.
        """
        return self._backward(native.BACKWARD_INPUT, dy, d_log_prob, inputs)

    def backward_full(
        self, dy: ArrayLike, *, d_log_prob: ArrayLike | None = None, inputs: Sequence[int] | None = None
    ) -> Any:
        """Do `backward` and `backward_input` in one pass."""
        return self._backward(native.BACKWARD_FULL, dy, d_log_prob, inputs)

    @property
    def _batch_shape(self) -> Shape:
        return leading_axes(self._input_shape, self._input_shapes[0])

    def _fetch(self, operation: int, shape: Shape) -> Array:
        self._check_forward()
        if (plain := native.fetch(self._handle, operation, shape)) is not None:
            return plain  # type: ignore[no-any-return]
        result, written = _operands.empty(shape, self._dtype, self._source)
        native.call(operation, False, self._handle, (written,))
        return _operands.deliver(result, self._source)  # type: ignore[no-any-return]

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
        self, operation: int, dy: ArrayLike, d_log_prob: ArrayLike | None, inputs: Sequence[int] | None
    ) -> Any:
        if self._turn._is_owned():
            _refuse_reentry()
        with self._turn:
            if inputs is None and self._last is not None:
                self._check_forward()
                shape = None if operation == native.BACKWARD else self._input_shape
                dx = native.backward(self._handle, operation, dy, d_log_prob, shape)
                if dx is not NotImplemented:
                    return dx
        shapes = () if operation == native.BACKWARD else self._wanted(inputs)
        return self._convert_and_backward(operation, dy, d_log_prob, shapes)

    def _convert_and_backward(
        self, operation: int, dy: ArrayLike, d_log_prob: ArrayLike | None, shapes: tuple[Shape | None, ...]
    ) -> Any:
        dtype, gpu = self._dtype, self._gpu
        given = _operands.readable("dy", dy, dtype, gpu)
        extra = None if d_log_prob is None else _operands.readable("d_log_prob", d_log_prob, dtype, gpu)
        with self._turn:
            self._check_forward()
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
            native.call(operation, is_long, self._handle, tuple(tensors))
        if source is not None:
            dx = [_operands.deliver(result, source) for result in dx]
        return dx[0] if len(dx) == 1 else tuple(dx)
