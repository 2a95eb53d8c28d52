"""A sequence that is stepped forward and then back."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Never, NoReturn

from numpy.typing import ArrayLike

from .._arrays import Array, Shape, operands
from .._bridge import control, core, create, native
from .._errors import ArgumentError
from .state import State, state_handle

if TYPE_CHECKING:
    from .._arrays.sources import Source
    from .model import Gradients, Inputs, Model, Outputs


class Unroll:
    """A sequence in which each input may depend on the last output, as in a differentiable simulator.

    `Model.unroll` makes one. Call `forward` for each step, then `backward` for each, last first. It carries
    the gradient of the recurrent state. Once it has gone all the way back it starts a new sequence, in
    the same memory. `len` gives the steps that are left to go back through.
    """

    __slots__ = ("_batch", "_handle", "_model", "_source")

    def __init__(self) -> None:
        raise ArgumentError("make an unroll with model.unroll()")

    def _start(self, model: "Model", state: State | None) -> None:
        start = 0 if state is None else state_handle(state)
        self._handle = create(core.NewUnroll, model._handle, start, parent=model._handle)[0]
        self._model = model
        # The batch axes and the library of the steps' inputs, which results follow.
        self._batch: Shape = ()
        self._source: Source | None = None

    def forward(
        self,
        x: "Inputs",
        *_: Never,
        out: "Outputs | None" = None,
        mode: str | None = None,
        reset: ArrayLike | None = None,
        noise: ArrayLike | None = None,
    ) -> Any:
        """Take one step for x [batch, *input_shape], and keep it.

        The arguments are those of `Model.forward`, with a `reset` of shape [batch]. Batch norm takes its
        statistics from each step alone.
        """
        if _:
            raise ArgumentError("too many arguments: pass several inputs as one tuple, and options by name")
        model = self._model
        inputs = model._inputs(x)
        batch, earlier = inputs[0].shape[: -len(model._input_shapes[0])], (self._batch, self._source)
        # Set first, since Ctrl-C may be raised after the step has been taken.
        self._batch, self._source = batch, operands.source_among(inputs)
        try:
            return model._run(native.STEP_FORWARD, self._handle, inputs, out, mode, reset, None, noise)
        except Exception:
            self._batch, self._source = earlier
            raise

    def backward(
        self, dy: "Gradients", *, d_log_prob: ArrayLike | None = None, inputs: Sequence[int] | None = None
    ) -> Any:
        """Go back through the last step that is left, and return the gradient of its input.

        dy is the gradient of that step's output, by every way but the recurrent state. The other
        arguments are those of `Model.backward_full`.

        Under capability "gradient" this also adds the parameter gradients. They are whole, and optimizers
        take them, only after the first step's `backward` or after `finish`.
        """
        model = self._model
        given, shapes = model._output_gradients(dy, d_log_prob), model._wanted(inputs)
        return model._go_back(native.STEP_BACKWARD, self._handle, given, self._batch, shapes, self._source)

    def log_prob(self) -> Array:
        """Return log π of the actions that the last step that is left sampled in its `SampleAndSquash`."""
        model, source = self._model, self._source
        result, written = operands.empty(self._batch + model._log_prob_row, model._dtype, source)
        native.call(native.STEP_LOG_PROB, False, self._handle, (written,))
        return operands.deliver(result, source)  # type: ignore[no-any-return]

    def finish(self) -> None:
        """Forget the steps that are left, and complete the parameter gradients of the others."""
        control(core.FinishUnroll, self._handle)

    def __len__(self) -> int:
        return int(control(core.UnrollSteps, self._handle))

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("an Unroll belongs to one model, and cannot be copied or pickled")

    def __repr__(self) -> str:
        return f"Unroll(steps={len(self)})"
