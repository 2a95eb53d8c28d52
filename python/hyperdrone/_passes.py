"""The training passes, and the inputs that they borrow."""

from collections.abc import Sequence
from typing import Any, Never, NoReturn

from numpy.typing import ArrayLike

from . import _arrays, _operands
from ._arrays import Array, Shape
from ._bridge import control, core, native
from ._checks import integer
from ._errors import ArgumentError, CallOrderError
from ._evaluation import Evaluation, Inputs, leading_axes, refuse_loose_inputs
from ._fork import cached_property, new_lock
from ._operands import Operand
from ._sources import Source
from ._state import State


def _refuse_reentry() -> NoReturn:
    raise CallOrderError(
        "a training pass of this model is under way on this thread; "
        "in a signal handler, set a flag and make the call afterwards"
    )


def _lasting(x: Any) -> Any:
    """Copy a view of a torch tensor, whose memory torch frees when it shares the tensor with a process."""
    return _arrays.copy(x, x.dtype) if hasattr(getattr(x, "base", None), "share_memory_") else x


class Passes(Evaluation):
    """The part of `Model` that trains."""

    # Slots are the fastest to reach, which shows in a small training step.
    __slots__ = ("_borrowed", "_borrowed_shape", "_borrowing", "_source")

    def _adopt(self, handle: Any) -> None:
        super()._adopt(handle)
        # The core reads the last forward's inputs in place, so they must outlive it.
        self._borrowed: list[tuple[Operand, ...]] = []
        # An RLock only because it knows its owner: a nested pass would drop the outer one's inputs.
        self._borrowing = new_lock()
        self._borrowed_shape: Shape = ()  # of the first
        self._source: Source | None = None  # of the last forward's inputs, if they lay on a GPU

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

        x is borrowed, not copied: leave it unchanged until the last backward pass. If it lies on a
        GPU, so do `output()`, `log_prob()` and the input gradients, as arrays of its library.
        """
        if _:
            refuse_loose_inputs("model.forward((a, b))")
        plain = out is None and mode is None and reset is None and state is None and noise is None
        handle = self._handle
        inputs: tuple[Any, ...] = (x,) if native.takes(handle, x) else tuple(map(_lasting, self._inputs(x)))
        if self._borrowing._is_owned():
            _refuse_reentry()
        with self._borrowing:
            # Only the shim knows whether the pass finished, as a signal handler may raise anything after it.
            handle.forwarded = False
            # Added before the call and dropped after it, so that no interrupt leaves them unheld.
            self._borrowed.append(inputs)
            try:
                y: Array | None = native.forward(handle, inputs[0]) if plain else None
                if y is None:
                    y = self._run(native.FORWARD, inputs, out, mode, reset, state, noise)
            finally:
                if handle.forwarded:
                    del self._borrowed[:-1]
                    self._borrowed_shape = inputs[0].shape
                    self._source = None if self._gpu is None else _operands.source_among(inputs)
                    self._parameters._assigned = False
                else:
                    self._borrowed.pop()
        return y

    def output(self) -> Array:
        """Return the last `forward`'s result again, as a new array."""
        if self._borrowing._is_owned():
            _refuse_reentry()
        with self._borrowing:
            return self._fetch(native.OUTPUT, self._batch_shape + self._output_shape)

    def reset_forward_state(self) -> None:
        """Forget the last `forward`, and let go of its input and of the planned working memory."""
        if self._borrowing._is_owned():
            _refuse_reentry()
        with self._borrowing:
            control(core.ResetForwardState, self._handle)
            self._borrowed.clear()
            self._borrowed_shape, self._source = (), None

    def log_prob(self) -> Array:
        """Return log π of the actions that the last `forward` sampled in its `SampleAndSquash`."""
        if self._borrowing._is_owned():
            _refuse_reentry()
        with self._borrowing:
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
        return leading_axes(self._borrowed_shape, self._input_shapes[0])

    def _lent(self) -> tuple[Operand, ...]:
        """Return the borrowed inputs. Their streams must wait for each call that may read them, or
        their library could reuse the memory too soon after we let go of it."""
        return () if self._gpu is None else sum(self._borrowed, ())

    def _fetch(self, operation: int, shape: Shape) -> Array:
        if (plain := native.fetch(self._handle, operation, shape)) is not None:
            return plain  # type: ignore[no-any-return]
        result, written = _operands.empty(shape, self._dtype, self._source)
        native.call(operation, False, self._handle, (written,), None, 0.0, 0, None, self._lent())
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
        if self._borrowing._is_owned():
            _refuse_reentry()
        with self._borrowing:
            if inputs is None and self._borrowed and not self._parameters._assigned:
                shape = None if operation == native.BACKWARD else self._borrowed_shape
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
