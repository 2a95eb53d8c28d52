"""The `Model` class. It converts arguments and allocates results, and the core checks the shapes."""

import dataclasses
import functools
import itertools
import json
import math
import numbers
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Never, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _arrays
from .._arrays import Array, Shape, operands
from .._arrays.operands import Operand, on_host
from .._arrays.sources import Source
from .._bridge import LONG_CALL, File, Owner, control, core, create, native, request
from .._bridge.buffers import Buffer, written
from .._bridge.fork import cached_property, new_lock
from .._checks import flag, integer, real
from .._errors import ArgumentError, CallOrderError, CapabilityError, ShapeError, own_memory_errors
from .._formats.sink import save
from .._training.selectors import Selector, selection
from .._views import Views
from ..nn._layer import Layer, from_json, to_json
from .graph import Node, read_graph
from .metadata import Metadata, metadata_from_json
from .state import State, adopt_state, state_handle
from .unroll import Unroll

Inputs: TypeAlias = ArrayLike | tuple[ArrayLike, ...]
Outputs: TypeAlias = Array | tuple[Array, ...]
Gradients: TypeAlias = ArrayLike | tuple[ArrayLike | None, ...]

_MODES = {None: 0, "default": 1, "rollout": 2, "evaluation": 3}

# Ctrl-C can stop a pass with at least this many multiply-adds. The slowest kernels need about 0.1 s for it.
_SLOW_PASS = 64_000_000


class Model(Owner):
    """A neural network and its parameters.

    Any number of threads may evaluate one model at once. All other calls run one at a time.

    Args:
        layers: the network's description, built from `hyperdrone.nn`.
        input_shape: the shape of the input without its batch and time axes, such as `(22,)`. For several
            inputs, a list of shapes.
        seed: the seed for the initial parameters and for any noise that the model samples.
        dtype: "float32" or "float64".
        matmul: "bfloat16" rounds both operands of every matrix product to that type, and keeps everything
            else in float32. By default the products use `dtype`.
        device: "cpu", or an NVIDIA GPU such as "cuda:0" or "cuda:1". "cuda" is short for "cuda:0", and
            `devices()` lists them all. GPUs support only float32.
        capability: which calls the model allows, and therefore how much memory it holds. "forward" allows
            `evaluate` and `evaluate_step`. "backward" adds `forward` and `backward_input`. "gradient" adds
            `backward`, `backward_full` and optimizers.
    """

    # Slots are faster than ordinary attributes, which is noticeable in a small training step.
    __slots__ = (
        "__dict__",
        "__weakref__",
        "_input_shape",
        "_last",
        "_lock",
        "_per_thread",
        "_single_io",
        "_source",
    )

    @own_memory_errors()
    def __init__(
        self,
        layers: Layer,
        input_shape: int | Sequence[int] | Sequence[Sequence[int]],
        *,
        seed: int = 0,
        dtype: DTypeLike = "float32",
        matmul: str | None = None,
        device: str = "cpu",
        capability: str = "gradient",
    ) -> None:
        name = _arrays.dtype_name(dtype)
        settings = request(
            layers=to_json(layers),
            input_shapes=_input_shapes(input_shape),
            seed=integer("seed", seed, 0, 2**64 - 1),
            matmul=_precision(matmul, name),
            **placement(name, device, capability),
        )
        self._adopt(create(core.NewModel, settings)[0])

    def _adopt(self, handle: Any) -> None:
        facts = json.loads(control(core.DescribeModel, handle))
        self._facts: dict[str, Any] = facts
        self._dtype: np.dtype[Any] = np.dtype(facts["dtype"])
        self._gpu = None if self.device == "cpu" else int(self.device.removeprefix("cuda:"))
        self._input_shapes = tuple(tuple(shape) for shape in facts["input_shapes"])
        self._output_shape: Shape = tuple(facts["output_shape"])
        self._output_shapes: tuple[Shape, ...] = tuple(map(tuple, facts["output_shapes"]))
        self._layout: list[dict[str, Any]] = facts["parameters"] or []
        self._size: int = sum(math.prod(parameter["shape"]) for parameter in self._layout)
        self._bytes = self._size * self._dtype.itemsize
        work = int(facts["work"])
        self._long_output: int = -(-LONG_CALL // work) * math.prod(self._output_shape)
        self._long_update: bool = 8 * self._size >= LONG_CALL
        self._tuples: bool = len(self._output_shapes) > 1 or facts["layers"].get("as_tuple", False)
        # The shim's fast paths handle only one input and one output.
        self._single_io = len(self._input_shapes) == 1 and not self._tuples
        rank = len(self._input_shapes[0]) if self._single_io else 0
        self._handle = native.hold_model(
            handle,
            self._gpu is not None,
            self._dtype == np.float64,
            rank,
            self._output_shape,
            self._long_output,
            -(-_SLOW_PASS // work) * math.prod(self._output_shapes[0]),
        )
        # An RLock knows its owner, which lets us refuse a nested pass. That would overwrite the outer one.
        self._lock = new_lock()
        self._per_thread = threading.local()
        self._forget_forward()

    # Properties

    @cached_property
    def _layers(self) -> Layer:
        return from_json(self._facts["layers"])  # type: ignore[no-any-return]

    @cached_property
    def _graph(self) -> list[Node]:
        return read_graph(self._handle)[0]

    @property
    def layers(self) -> Layer:
        """The description that the model was built from."""
        return self._layers

    @property
    def input_shapes(self) -> tuple[Shape, ...]:
        """The shape of each input, without batch and time."""
        return self._input_shapes

    @property
    def output_shape(self) -> Shape:
        """The shape of the output, without batch and time.

        Several outputs count as one flat, concatenated output, as in the exported C.
        """
        return self._output_shape

    @property
    def output_shapes(self) -> tuple[Shape, ...]:
        """The shape of each output. If there are several, methods return and accept tuples of arrays."""
        return self._output_shapes

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the parameters and of the results: float32 or float64."""
        return self._dtype

    @property
    def matmul(self) -> str:
        """The type of the operands of matrix products: "bfloat16", or the name of the dtype."""
        return "bfloat16" if self._facts["matmul"] == "bfloat16" else self._dtype.name

    @property
    def device(self) -> str:
        """Where the model runs: "cpu", or a GPU such as "cuda:0"."""
        return str(self._facts["device"])

    @property
    def capability(self) -> str:
        """Which passes the model allows: "forward", "backward" or "gradient"."""
        return str(self._facts["capability"])

    @property
    def recurrent(self) -> bool:
        """Whether the model carries a state from one time step to the next."""
        return bool(self._facts["recurrent"])

    @cached_property
    def _parameters(self) -> Views:
        writable = self.capability != "forward"
        return Views(native.flat(native.PIN_PARAMETERS, self._handle, writable), self._layout, writable)

    @cached_property
    def _gradients(self) -> Views:
        return Views(native.flat(native.PIN_GRADIENTS, self._handle, True), self._layout, True)

    @property
    def parameters(self) -> Views:
        """The parameters by name, such as "1.weights_hidden", as views of the model's own memory.

        Writing to a view changes the model at once. With capability "forward" the views are read-only. A
        view may be non-contiguous, and stays valid after the model has been deleted.

        On a GPU, a view is not a numpy array. It has `shape`, `dtype` and `copy()`. Indexing it or passing
        it to numpy gives a read-only copy, while item assignment and in-place operators write to the GPU.
        `torch.from_dlpack` and similar functions share its memory. If you write through such a tensor,
        synchronize its stream before you next call the model.
        """
        return self._parameters

    @property
    def gradients(self) -> Views:
        """The parameters' gradients by name, as views like `parameters`. Those of constants stay zero."""
        if self.capability != "gradient":
            raise CapabilityError(
                f'gradients needs capability "gradient", but the model was built with "{self.capability}"'
            )
        return self._gradients

    def summary(self) -> str:
        """Return a table of the layers, their output shapes and their parameter counts."""
        rows = [("name", "layer", "output", "parameters")]
        rows += [("", "input", str(list(shape)), "") for shape in self._input_shapes]
        rows += [
            (row["path"], repr(from_json(row["layer"])), str(row["output_shape"]), f"{row['parameters']:,}")
            for row in self._facts["summary"]
        ]
        name, layer, shape, count = (max(map(len, column)) for column in zip(*rows, strict=True))
        types = f"{self._dtype}, matmul bfloat16" if self.matmul == "bfloat16" else self._dtype
        title = f"Model: {self._size:,} parameters, {types}, {self.device}, capability {self.capability}"
        lines = [f"  {a:<{name}}  {b:<{layer}}  {c:<{shape}}  {d:>{count}}".rstrip() for a, b, c, d in rows]
        return "\n".join([title, *lines])

    def __repr__(self) -> str:
        return self.summary()

    # Evaluation

    def evaluate(
        self,
        x: Inputs,
        *_: Never,
        out: Outputs | None = None,
        mode: str | None = None,
        reset: ArrayLike | None = None,
        state: State | None = None,
        noise: ArrayLike | None = None,
    ) -> Any:
        """Compute the output, without keeping anything for a backward pass. `model(x)` does the same.

        A C-contiguous array of the model's dtype is read in place, and anything else is converted. A model
        on a GPU accepts numpy arrays, which it copies, and then returns numpy arrays. It also reads torch,
        CuPy and JAX arrays on its own GPU in place, through DLPack, and then returns an array of the same
        library.

        Args:
            x: the input, of shape `[..., *input_shape]`, or `[time, batch, *input_shape]` for a recurrent
                model. For several inputs, a tuple of such arrays.
            out: an array to write the result into, or a tuple of them for several outputs. It may be on the
                model's GPU.
            mode: "evaluation", the default, is deterministic. "default" and "rollout" sample noise.
            reset: a mask of shape [time, batch]. Where it is true, that step starts from the initial state.
            state: the recurrent state to start from, instead of the initial state. It is updated in place
                to the state after the last step.
            noise: the ε for the model's sampling layer to use instead of drawing its own. It applies even
                if `mode` is omitted, and is an error with mode "evaluation".

        Returns:
            The output, or a tuple if the model has several.
        """
        if _:
            _refuse_extra_arguments("model((a, b))")
        return self._run(native.EVALUATE, self._handle, self._inputs(x), out, mode, reset, state, noise)

    __call__ = evaluate

    def initial_state(self, batch: int = 1) -> State:
        """Return a new recurrent state, as it is before the first step.

        Args:
            batch: the number of sequences that will be stepped together.
        """
        batch = integer("batch", batch)
        return adopt_state(create(core.InitialState, self._handle, batch, parent=self._handle)[0], batch)

    def evaluate_step(
        self,
        x: Inputs,
        state: State,
        *_: Never,
        out: Outputs | None = None,
        mode: str | None = None,
        noise: ArrayLike | None = None,
    ) -> Any:
        """Compute the output for one time step, and update the recurrent state.

        Args:
            x: the input, of shape `[batch, *input_shape]`. For several inputs, a tuple of such arrays.
            state: a state from `initial_state`, which is updated in place.
            out: as for `evaluate`.
            mode: as for `evaluate`.
            noise: as for `evaluate`.

        Returns:
            The output, or a tuple if the model has several.
        """
        if _:
            _refuse_extra_arguments("model.evaluate_step((a, b), state)")
        state_handle(state)
        return self._run(native.EVALUATE_STEP, self._handle, self._inputs(x), out, mode, None, state, noise)

    def update_statistics(self, x: Inputs, *_: Never, prior_rows: int | None = None) -> None:
        """Update the mean and precision of every `Standardize` layer with a batch of inputs.

        Afterwards the statistics describe all samples given so far. The model counts those samples, and
        `save` stores the count.

        Args:
            x: a batch of inputs, as for `evaluate`.
            prior_rows: how many samples the current statistics represent, or 0 to replace them. It is
                required if they came without a count, for example through `load_state_dict`.
        """
        if _:
            _refuse_extra_arguments("model.update_statistics((a, b))")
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
            return (operands.readable("input", x, dtype, gpu),)
        return tuple([operands.readable(name, value, dtype, gpu) for name, value in self._split(x, "input")])

    def _run(
        self,
        operation: int,
        handle: Any,
        inputs: tuple[Operand, ...],
        out: Outputs | None,
        mode: str | None,
        reset: ArrayLike | None,
        state: State | None,
        noise: ArrayLike | None,
    ) -> Any:
        if mode is not None and not (isinstance(mode, str) and mode in _MODES):
            raise ArgumentError(f'mode: expected "default", "rollout" or "evaluation", got {mode!r}')
        leading = _leading_axes(inputs[0].shape, self._input_shapes[0])
        if inputs[0].shape[len(leading) :] != self._input_shapes[0]:
            # The core will say what is wrong with the input; nothing else can be sized from it.
            leading, reset = (), None
        epsilon = None if noise is None else operands.readable("noise", noise, self._dtype, self._gpu)
        source = None if self._gpu is None or out is not None else operands.source_among(inputs)
        if out is None:
            results, y = self._results(leading, self._output_shapes, source)
        else:
            results, y = (
                [],
                [operands.writable(part, self._dtype, self._gpu) for part in self._per_output("out", out)],
            )
        native.call(
            operation,
            math.prod(leading + self._output_shape) >= self._long_output,
            handle,
            (*y, epsilon, *inputs),
            None if state is None else state_handle(state),
            0.0,
            _MODES[mode],
            None if reset is None else operands.mask("reset", reset, leading),
        )
        return _deliver(results, source, self._tuples) if out is None else out

    def _per_output(self, name: str, value: Any) -> Sequence[Any]:
        """Return a value for each output."""
        count = len(self._output_shapes)
        if self._tuples and (not isinstance(value, tuple | list) or len(value) != count):
            got = len(value) if isinstance(value, tuple | list) else f"one {type(value).__name__}"
            raise ShapeError(f"{name}: expected a tuple for {count} outputs, got {got}")
        return value if self._tuples else (value,)

    def _results(
        self, leading: Shape, shapes: Sequence[Shape | None], source: Source | None
    ) -> tuple[list[Any], list[Any]]:
        """Return new arrays for `_deliver`, and the operands through which the core writes them."""
        results, written = [], []
        for shape in shapes:
            pair = (None, None) if shape is None else operands.empty(leading + shape, self._dtype, source)
            results.append(pair[0])
            written.append(pair[1])
        return results, written

    # Training passes

    def _forget_forward(self) -> None:
        # A token for the last forward pass, if any. `_per_thread.forward` is the token of this thread's last.
        self._last: object = None
        self._input_shape: Shape = ()  # of its first input
        self._source: Source | None = None  # of its inputs, if they were on a GPU

    def _check_forward(self) -> None:
        """Refuse if another thread replaced this thread's forward pass. One that ran none may use any."""
        if self._last is not None and getattr(self._per_thread, "forward", self._last) is not self._last:
            _refuse_replaced()

    def forward(
        self,
        x: Inputs,
        *_: Never,
        out: Outputs | None = None,
        mode: str | None = None,
        reset: ArrayLike | None = None,
        state: State | None = None,
        noise: ArrayLike | None = None,
    ) -> Any:
        """Compute the output, and keep the intermediate values that a backward pass needs.

        The arguments and the result are those of `evaluate`, except that `mode` defaults to "default",
        which samples noise. Gradients do not flow across a reset or into `state`.

        `x` is copied, so you may reuse its array at once. If it is on a GPU, then `output()`, `log_prob()`
        and the input gradients are arrays of the same library on that GPU.
        """
        if _:
            _refuse_extra_arguments("model.forward((a, b))")
        plain = out is None and mode is None and reset is None and state is None and noise is None
        handle = self._handle
        inputs: tuple[Any, ...] = (x,) if native.takes(handle, x) else self._inputs(x)
        if self._lock._is_owned():
            _refuse_reentry()
        with self._lock:
            # Only the shim knows whether the pass finished, as a signal handler may raise anything after it.
            handle.forwarded = False
            try:
                y = native.forward(handle, inputs[0]) if plain else None
                if y is None:
                    y = self._run(native.FORWARD, self._handle, inputs, out, mode, reset, state, noise)
            finally:
                if handle.forwarded:
                    self._last = self._per_thread.forward = object()
                    self._input_shape = inputs[0].shape
                    self._source = None if self._gpu is None else operands.source_among(inputs)
        return y

    def output(self) -> Any:
        """Return the result of the last `forward` again, as a new array."""
        if self._lock._is_owned():
            _refuse_reentry()
        with self._lock:
            return self._fetch(native.OUTPUT, self._batch_shape, self._output_shapes, self._tuples)

    def reset_forward_state(self) -> None:
        """Forget the last `forward`, and release the model's working memory."""
        if self._lock._is_owned():
            _refuse_reentry()
        with self._lock:
            control(core.ResetForwardState, self._handle)
            self._forget_forward()
            vars(self._per_thread).clear()

    def log_prob(self) -> Array:
        """Return the log-probability of the actions that `SampleAndSquash` drew in the last `forward`."""
        if self._lock._is_owned():
            _refuse_reentry()
        with self._lock:
            log_prob: Array = self._fetch(native.LOG_PROB, self._batch_shape, (self._log_prob_row,), False)
            return log_prob

    def backward(self, dy: Gradients, *, d_log_prob: ArrayLike | None = None) -> None:
        """Backpropagate through the last `forward`, and add the result to `gradients`.

        After one `forward`, you may call `backward`, `backward_input` and `backward_full` any number of
        times and in any order, until an optimizer step or a load changes the parameters.

        Args:
            dy: the gradient of the loss with respect to the output. For several outputs, a tuple, with None
                for an output that the loss does not use.
            d_log_prob: the gradient of the loss with respect to `log_prob()`.
        """
        self._backward(native.BACKWARD, dy, d_log_prob, None)

    def backward_input(
        self, dy: Gradients, *, d_log_prob: ArrayLike | None = None, inputs: Sequence[int] | None = None
    ) -> Any:
        """Return the gradient with respect to the input, without changing `gradients`.

        Args:
            dy: as for `backward`.
            d_log_prob: as for `backward`.
            inputs: the positions of the inputs whose gradients you need. By default, all. For example,
                `inputs=[1]` computes only the gradient of the kernels of a `DynamicConv2d`.

        Returns:
            The gradient, or a tuple for several inputs, with None for those that were not requested.
        """
        return self._backward(native.BACKWARD_INPUT, dy, d_log_prob, inputs)

    def backward_full(
        self, dy: Gradients, *, d_log_prob: ArrayLike | None = None, inputs: Sequence[int] | None = None
    ) -> Any:
        """Do `backward` and `backward_input` in one pass, with the latter's arguments and result."""
        return self._backward(native.BACKWARD_FULL, dy, d_log_prob, inputs)

    def unroll(self, state: State | None = None) -> Unroll:
        """Return an `Unroll`, for training on a sequence in which each input depends on earlier outputs.

        Args:
            state: the recurrent state that each sequence starts from and updates, instead of the initial
                state. No gradient flows into it, and nothing else may change it during a sequence.
        """
        unroll = object.__new__(Unroll)
        unroll._start(self, state)
        return unroll

    @property
    def _batch_shape(self) -> Shape:
        return _leading_axes(self._input_shape, self._input_shapes[0])

    def _fetch(self, operation: int, leading: Shape, shapes: Sequence[Shape], as_tuple: bool) -> Any:
        self._check_forward()
        if not as_tuple and (plain := native.fetch(self._handle, operation, leading + shapes[0])) is not None:
            return plain
        results, written = self._results(leading, shapes, self._source)
        native.call(operation, False, self._handle, tuple(written))
        return _deliver(results, self._source, as_tuple)

    @cached_property
    def _log_prob_row(self) -> Shape:
        rows = [row for row in self._facts["summary"] if row["layer"]["type"] == "sample_and_squash"]
        return tuple(rows[0]["output_shape"][:-1]) if rows else ()

    def _wanted_shapes(self, inputs: Sequence[int] | None) -> tuple[Shape | None, ...]:
        if inputs is None:
            return self._input_shapes
        if not isinstance(inputs, tuple | list):
            raise ArgumentError(f"inputs: expected a list of input numbers, got {inputs!r}")
        wanted = {integer("inputs", i, 0, len(self._input_shapes) - 1) for i in inputs}
        return tuple(shape if i in wanted else None for i, shape in enumerate(self._input_shapes))

    def _backward(
        self, operation: int, dy: Gradients, d_log_prob: ArrayLike | None, inputs: Sequence[int] | None
    ) -> Any:
        if self._lock._is_owned():
            _refuse_reentry()
        with self._lock:
            if inputs is None and self._last is not None and self._single_io:
                self._check_forward()
                shape = None if operation == native.BACKWARD else self._input_shape
                dx = native.backward(self._handle, operation, dy, d_log_prob, shape)
                if dx is not NotImplemented:
                    return dx
        shapes = () if operation == native.BACKWARD else self._wanted_shapes(inputs)
        given = self._output_gradients(dy, d_log_prob)
        with self._lock:
            self._check_forward()
            return self._run_backward(operation, self._handle, given, self._batch_shape, shapes, self._source)

    def _output_gradients(self, dy: Gradients, d_log_prob: ArrayLike | None) -> list[Operand | None]:
        dtype, gpu, several = self._dtype, self._gpu, len(self._output_shapes) > 1
        given = [
            None if d is None and several else operands.readable("dy", d, dtype, gpu)
            for d in self._per_output("dy", dy)
        ]
        return [
            *given,
            None if d_log_prob is None else operands.readable("d_log_prob", d_log_prob, dtype, gpu),
        ]

    def _run_backward(
        self,
        operation: int,
        handle: Any,
        given: list[Operand | None],
        leading: Shape,
        shapes: Sequence[Shape | None],
        source: Source | None,
    ) -> Any:
        dx, written = self._results(leading, shapes, source)
        is_long = 2 * math.prod(leading + self._output_shape) >= self._long_output
        native.call(operation, is_long, handle, (*given, *written))
        return _deliver(dx, source, len(dx) != 1)

    # Operations on all parameters or gradients at once

    def zero_gradient(self) -> None:
        """Set the parameter gradients to zero. Otherwise each backward pass adds to them."""
        native.run(native.ZERO_GRADIENT, self._long_update, self._handle)

    def add_gradient(self, source: "Model") -> None:
        """Add the parameter gradients of `source`, which may have another dtype or device."""
        self._call(native.ADD_GRADIENT, model_handle(source))

    def copy_gradient(self, source: "Model") -> None:
        """Copy the parameter gradients of `source`, which may have another dtype or device."""
        self._call(native.COPY_GRADIENT, model_handle(source))

    def gradient_norm(self) -> float:
        """Return the L2 norm of all parameter gradients together."""
        return self._call(native.GRADIENT_NORM)

    def clip_gradient_norm(self, max_norm: float) -> float:
        """Scale the gradients down so that their L2 norm is at most `max_norm`.

        Returns:
            The norm before clipping.
        """
        return self._call(native.CLIP_GRADIENT_NORM, value=real("max_norm", max_norm, positive=True))

    def init_weights(self, seed: int) -> None:
        """Reset the parameters and the noise generator to those of a new model with this seed."""
        control(core.InitWeights, self._handle, integer("seed", seed, 0, 2**64 - 1))

    def branch_noise(self, n: int) -> None:
        """Switch to a new stream of random noise, determined by `n` and the generator's current state.

        Workers that load the same file or pickle draw the same noise. To avoid that, call this in each.

        Args:
            n: a number that differs between workers, such as the worker's index.
        """
        control(core.BranchNoise, self._handle, integer("n", n, 0, 2**64 - 1))

    @own_memory_errors()
    def state_dict(self) -> dict[str, Array]:
        """Return the parameters by name, as C-contiguous numpy copies, even for a model on a GPU."""
        return self._read(native.READ_PARAMETERS)[0]

    def load_state_dict(self, state_dict: Mapping[str, ArrayLike]) -> None:
        """Set all parameters from a mapping of names to arrays.

        Raises:
            ShapeError: the names or shapes are not exactly the model's. Nothing has been changed.
        """
        if not isinstance(state_dict, Mapping):
            raise ArgumentError(f"expected a mapping from names to arrays, got {type(state_dict).__name__}")
        own = dict.fromkeys(p["name"] for p in self._layout)
        problems = [f"parameter {name!r} is missing" for name in own if name not in state_dict]
        problems += [f"the model has no parameter {name!r}" for name in state_dict if name not in own]
        if problems:
            raise ShapeError("; ".join(problems))
        # Copied, since a value may be a view of another of this model's parameters.
        arrays = tuple(_arrays.copy(name, on_host(name, state_dict[name]), self._dtype) for name in own)
        native.call(native.LOAD_STATE_DICT, self._long_update, self._handle, arrays)

    def copy_from(self, source: "Model") -> None:
        """Copy the parameters of `source`, which may have another dtype, capability or device."""
        self._call(native.COPY_FROM, model_handle(source))

    def polyak_update(self, source: "Model", rho: float) -> None:
        """Move the parameters towards those of `source`, as for a target network.

        Each parameter θ becomes rho·θ + (1 - rho)·θ_source. A `Standardize` precision of 0 is treated as 1,
        which is what it means.

        Args:
            source: the model to follow.
            rho: the share of its own value that each parameter keeps, typically 0.995.
        """
        self._call(native.POLYAK_UPDATE, model_handle(source), real("rho", rho))

    def abs_diff(self, other: "Model") -> float:
        """Return the sum of the absolute differences between the two models' parameters."""
        return self._call(native.ABS_DIFF, model_handle(other))

    def is_nan(self, *, parameters_only: bool = False) -> bool:
        """Return whether any parameter, gradient or value computed by the last `forward` is NaN.

        Args:
            parameters_only: check only the parameters.
        """
        return bool(self._call(native.IS_NAN, value=float(flag("parameters_only", parameters_only))))

    def select(self, selector: Selector) -> list[str]:
        """Return the names of the parameters that a selector from `hyperdrone.selectors` chooses."""
        return list(json.loads(control(core.Select, self._handle, request(update=selection(selector)))))

    def _read(self, operation: int) -> tuple[dict[str, Array], bool]:
        """Copy all parameters or gradients atomically. Also return whether the gradients are partial."""
        arrays = {p["name"]: _arrays.empty(tuple(p["shape"]), self._dtype) for p in self._layout}
        partial = native.call(operation, self._long_update, self._handle, tuple(arrays.values()))
        return arrays, bool(partial)

    def _call(self, operation: int, other: Any = None, value: float = 0.0) -> float:
        result: float = native.call(operation, self._long_update, self._handle, (), other, value)
        return result

    # Copying and saving

    def to(
        self,
        device: str | None = None,
        *,
        dtype: DTypeLike | None = None,
        matmul: str | None = None,
        capability: str | None = None,
    ) -> "Model":
        """Return a copy of the model, optionally with another device, dtype, matmul or capability.

        The arguments are as for `Model`, and default to this model's. Gradients are not copied. Like every
        copy, the result draws different noise than the original.
        """
        name = _arrays.dtype_name(self._dtype if dtype is None else dtype)
        precision = self._facts["matmul"] if matmul is None else _precision(matmul, name)
        settings = placement(
            name,
            self.device if device is None else device,
            self.capability if capability is None else capability,
        )
        return adopt_model(create(core.ConvertModel, self._handle, request(matmul=precision, **settings))[0])

    @property
    def metadata(self) -> Metadata:
        """A `Metadata` that describes the inputs and outputs. Assign one to have it saved and exported."""
        return metadata_from_json(json.loads(control(core.Metadata, self._handle)))

    @metadata.setter
    def metadata(self, value: Metadata) -> None:
        if not isinstance(value, Metadata):
            raise ArgumentError(f"metadata: expected a hyperdrone.Metadata, got {type(value).__name__}")
        control(core.SetMetadata, self._handle, request(**dataclasses.asdict(value)))

    def save(self, file: File) -> None:
        """Save the model in the safetensors format. `hyperdrone.load` reads it back.

        Args:
            file: a path or a binary file object. If saving fails, an existing file at the path is unchanged.
        """
        save(file, core.Save, self._handle, self._bytes)

    @own_memory_errors()
    def __getstate__(self) -> dict[str, Any]:
        """Pickles and copies hold a checkpoint and the gradients, but not the last forward pass."""
        trains = self.capability == "gradient"
        gradients, partial = self._read(native.READ_GRADIENTS) if trains else ({}, False)
        copies = control(core.CountPickle, self._handle)
        return {
            # The random bytes only identify this pickle. They do not affect the noise.
            "noise": (copies, os.urandom(16)) if copies else None,
            "checkpoint": written(core.Save, self._handle, self._bytes)[0],
            "matmul": self._facts["matmul"],
            "device": self.device,
            "capability": self.capability,
            "gradients": {name: values for name, values in gradients.items() if values.any()},
            "partial_gradients": partial,
            "attributes": {name: value for name, value in vars(self).items() if not name.startswith("_")},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        settings = placement(None, state["device"], state["capability"])
        settings["matmul"] = state["matmul"]
        data = Buffer(state["checkpoint"])
        self._adopt(create(core.Load, request(bytes=data, **settings))[0])
        if noise := state.get("noise"):
            control(core.Unpickled, self._handle, noise[0], next(_load_counter(noise[1])))
        for name, values in state["gradients"].items():
            self.gradients[name] = values
        if state["partial_gradients"]:
            self._call(native.MARK_PARTIAL)
        vars(self).update(state["attributes"])


# The Python methods that the shim's fast paths fall back on.
SHORTCUT_METHODS = {"evaluate": Model.evaluate, "evaluate_step": Model.evaluate_step}


def _add_shortcuts(cls: Any) -> None:
    """Wrap two methods in C fast paths, which handle the calls whose arrays need no conversion."""
    for is_step, name, signature in (
        (False, "evaluate", "x, *, out=None, mode=None, reset=None, state=None, noise=None"),
        (True, "evaluate_step", "x, state, *, out=None, mode=None, noise=None"),
    ):
        method = SHORTCUT_METHODS[name]
        doc = f"{name}($self, {signature})\n--\n\n{method.__doc__}"
        setattr(cls, name, native.add_shortcut(cls, is_step, method, name, doc))
    cls.__call__ = cls.evaluate


_add_shortcuts(Model)


@functools.lru_cache(4096)
def _load_counter(pickle: bytes) -> Iterator[int]:
    """Count this process's loads of one pickle."""
    return itertools.count()


def adopt_model(handle: Any) -> Model:
    model = object.__new__(Model)
    model._adopt(handle)
    return model


def placement(dtype: str | None, device: str, capability: str) -> dict[str, str | None]:
    for name, value in (("device", device), ("capability", capability)):
        if not isinstance(value, str):
            raise ArgumentError(f"{name}: expected a string, got {value!r}")
    return {"dtype": dtype, "device": device, "capability": capability}


def _precision(matmul: str | None, dtype: str) -> str:
    """Go's name for a matmul."""
    if matmul is not None and not (isinstance(matmul, str) and matmul in ("bfloat16", dtype)):
        choices = '"float32" or "bfloat16"' if dtype == "float32" else f'"{dtype}"'
        raise ArgumentError(f"matmul: expected {choices} for a {dtype} model, got {matmul!r}")
    return "bfloat16" if matmul == "bfloat16" else "full"


def _input_shapes(shape: Any) -> list[list[int]]:
    if isinstance(shape, numbers.Integral):
        shape = (shape,)
    if not isinstance(shape, tuple | list):
        raise ArgumentError(f"input_shape: expected a shape or a list of shapes, got {shape!r}")
    several = len(shape) > 0 and all(isinstance(part, tuple | list) for part in shape)
    return [[integer("input_shape", size) for size in one] for one in (shape if several else [shape])]


def model_handle(model: object) -> Any:
    if not isinstance(model, Model):
        raise ArgumentError(f"expected a hyperdrone.Model, got {type(model).__name__}")
    return model._handle


def _deliver(results: list[Any], source: Source | None, as_tuple: bool) -> Any:
    if source is not None:
        results = [operands.deliver(result, source) for result in results]
    return tuple(results) if as_tuple else results[0]


def _leading_axes(whole: Shape, row: Shape) -> Shape:
    return whole[: max(0, len(whole) - len(row))]


def _refuse_extra_arguments(call: str) -> NoReturn:
    raise ArgumentError(f"too many arguments: pass several inputs as one tuple, {call}, and options by name")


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
