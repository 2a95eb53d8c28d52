"""Backpropagation through time, one step at a time."""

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
    """Backpropagation through time for a closed loop, such as a differentiable simulator.

    Create one with `Model.unroll`. Call `forward` for each time step, then `backward` for each in reverse
    order. The gradient of the recurrent state is passed between steps for you. After `backward` of the
    first step, the next `forward` starts a new sequence and reuses the memory. `len(unroll)` is the number
    of steps that still await their `backward`.
    """

    __slots__ = ("_batch", "_handle", "_model", "_source")

    def __init__(self) -> None:
        raise ArgumentError("make an unroll with model.unroll()")

    def _start(self, model: "Model", state: State | None) -> None:
        start = 0 if state is None else state_handle(state)
        self._handle = create(core.NewUnroll, model._handle, start, parent=model._handle)[0]
        self._model = model
        # The batch axes and the library of the steps' inputs, which the results also get.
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
        """Compute one time step, and keep its intermediate values for `backward`.

        The arguments and the result are those of `Model.forward`, but `x` has the shape
        `[batch, *input_shape]` and `reset` the shape [batch]. Batch normalisation uses the statistics of this
        step alone.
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
        """Backpropagate through the latest remaining step, and return the gradient of its input.

        With capability "gradient" this also adds to the parameter gradients. They are complete only after
        `backward` of the first step, or after `finish`. Until then, optimizers refuse them.

        Args:
            dy: the gradient of the loss with respect to that step's output. Include its effect through
                later inputs, but not through the recurrent state.
            d_log_prob: as for `Model.backward`.
            inputs: as for `Model.backward_input`.
        """
        model = self._model
        given, shapes = model._output_gradients(dy, d_log_prob), model._wanted_shapes(inputs)
        return model._run_backward(
            native.STEP_BACKWARD, self._handle, given, self._batch, shapes, self._source
        )

    def log_prob(self) -> Array:
        """Return the log-probability of the actions sampled in the latest remaining step."""
        model, source = self._model, self._source
        result, written = operands.empty(self._batch + model._log_prob_row, model._dtype, source)
        native.call(native.STEP_LOG_PROB, False, self._handle, (written,))
        return operands.deliver(result, source)  # type: ignore[no-any-return]

    def finish(self) -> None:
        """Discard the remaining steps, and complete the parameter gradients of those already done."""
        control(core.FinishUnroll, self._handle)

    def __len__(self) -> int:
        return int(control(core.UnrollSteps, self._handle))

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("an Unroll belongs to one model, and cannot be copied or pickled")

    def __repr__(self) -> str:
        return f"Unroll(steps={len(self)})"
