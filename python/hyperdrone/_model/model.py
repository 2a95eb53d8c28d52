"""The model. The core checks every shape; this converts arguments and makes results."""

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

# From this many multiply-adds, which the slowest kernels do in about 0.1 s, Ctrl-C can stop a pass.
_SLOW_PASS = 64_000_000


class Model(Owner):
    """A network with its parameters.

    Args:
        layers: a description from `hyperdrone.nn`.
        input_shape: the shape of one input, without batch and time, such as `(22,)`. A list of
            shapes declares several inputs.
        seed: decides the initial parameters and the noise that the model samples.
        dtype: "float32" or "float64".
        matmul: "bfloat16" rounds both operands of every matrix product to that type, and leaves all
            else float32. The default is the dtype's name, which rounds nothing.
        device: "cpu", or an NVIDIA GPU: "cuda:0", for short "cuda", "cuda:1" and so on. `devices()`
            lists them. A GPU takes only float32.
        capability: what the model allows, and so which memory it holds. "forward" allows `evaluate`
            and `evaluate_step`; "backward" adds `forward` and `backward_input`; "gradient" adds
            `backward`, `backward_full` and optimizers.

    Any number of threads may evaluate one model at once. Other calls take turns.
    """

    # Slots are the fastest to reach, which shows in a small training step.
    __slots__ = ("__dict__", "__weakref__", "_input_shape", "_last", "_own", "_plain", "_source", "_turn")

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
        # The shim's shortcuts take one array and give one.
        self._plain = len(self._input_shapes) == 1 and not self._tuples
        rank = len(self._input_shapes[0]) if self._plain else 0
        self._handle = native.hold_model(
            handle,
            self._gpu is not None,
            self._dtype == np.float64,
            rank,
            self._output_shape,
            self._long_output,
            -(-_SLOW_PASS // work) * math.prod(self._output_shapes[0]),
        )
        # An RLock only because it knows its owner: a nested pass would replace the outer one.
        self._turn = new_lock()
        self._own = threading.local()
        self._forget_forward()

    # What the model is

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
        """The shape of the output, without batch and time. Several count as concatenated, as in the C."""
        return self._output_shape

    @property
    def output_shapes(self) -> tuple[Shape, ...]:
        """The shape of each output. With several, calls give and take a tuple of arrays in place of one."""
        return self._output_shapes

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32 or float64."""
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
        """Whether the model carries a state from step to step."""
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
        """Maps each name, such as "1.weights_hidden", to a view of the model's own memory.

        Writes take effect at once; under capability "forward" the views are read-only. A view may be
        strided, and stays valid after the model is gone.

        On a GPU a view is not a numpy array. It has `shape`, `dtype` and `copy()`; numpy and indexing
        read it as a read-only copy; item assignment and in-place operators write to the GPU; and
        `torch.from_dlpack` and its kin share its memory. Synchronize the stream that writes through
        such a tensor before the model's next call.
        """
        return self._parameters

    @property
    def gradients(self) -> Views:
        """The same for the parameters' gradients. Those of constants stay zero."""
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

    # Evaluation, which keeps nothing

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
        """Compute the output and keep nothing. `model(x)` does the same.

        Args:
            x: [..., *input_shape], or [time, batch, *input_shape] for a recurrent model; a tuple of
                such arrays for several inputs. A C-contiguous array of the model's dtype is read
                in place, and anything else is converted. A model on a GPU copies host arrays in and
                returns numpy. It reads arrays on its own GPU in place, through DLPack, and returns one
                of the same library there: torch, CuPy or JAX.
            out: an array to write the result into, instead of a new one. It may lie on the model's GPU.
                A model with several outputs returns a tuple, and takes one here.
            mode: "evaluation", the default, is deterministic; "default" and "rollout" sample noise.
            reset: a mask [time, batch]. Where it is set, the step starts from the initial state.
            state: where the sequence starts, instead of the initial state. It is advanced to the end.
            noise: the ε for the model's sampling layer, instead of drawing it. It is applied even if
                `mode` is left out, and is an error with mode "evaluation".
        """
        if _:
            _refuse_loose_inputs("model((a, b))")
        return self._run(native.EVALUATE, self._handle, self._inputs(x), out, mode, reset, state, noise)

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
        out: Outputs | None = None,
        mode: str | None = None,
        noise: ArrayLike | None = None,
    ) -> Any:
        """Compute one step for x [batch, *input_shape] and advance `state`. See `evaluate`."""
        if _:
            _refuse_loose_inputs("model.evaluate_step((a, b), state)")
        state_handle(state)
        return self._run(native.EVALUATE_STEP, self._handle, self._inputs(x), out, mode, None, state, noise)

    def update_statistics(self, x: Inputs, *_: Never, prior_rows: int | None = None) -> None:
        """Merge a batch into every `Standardize` layer's mean and precision.

        They then describe all the rows given so far. The model counts those, and `save` keeps the
        count. Statistics that came without one, as through `load_state_dict`, need `prior_rows`: how
        many rows they stand for, or 0 to replace them.
        """
        if _:
            _refuse_loose_inputs("model.update_statistics((a, b))")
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
                [operands.writable(part, self._dtype, self._gpu) for part in self._each("out", out)],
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

    def _each(self, name: str, value: Any) -> Sequence[Any]:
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
        out: Outputs | None = None,
        mode: str | None = None,
        reset: ArrayLike | None = None,
        state: State | None = None,
        noise: ArrayLike | None = None,
    ) -> Any:
        """Compute the output and keep what the backward passes need.

        The arguments are those of `evaluate`, but `mode` defaults to "default". No gradient crosses
        a reset or flows into `state`.

        x is copied, so its array may be refilled at once. If it lies on a GPU, so do `output()`,
        `log_prob()` and the input gradients, as arrays of its library.
        """
        if _:
            _refuse_loose_inputs("model.forward((a, b))")
        plain = out is None and mode is None and reset is None and state is None and noise is None
        handle = self._handle
        inputs: tuple[Any, ...] = (x,) if native.takes(handle, x) else self._inputs(x)
        if self._turn._is_owned():
            _refuse_reentry()
        with self._turn:
            # Only the shim knows whether the pass finished, as a signal handler may raise anything after it.
            handle.forwarded = False
            try:
                y = native.forward(handle, inputs[0]) if plain else None
                if y is None:
                    y = self._run(native.FORWARD, self._handle, inputs, out, mode, reset, state, noise)
            finally:
                if handle.forwarded:
                    self._last = self._own.forward = object()
                    self._input_shape = inputs[0].shape
                    self._source = None if self._gpu is None else operands.source_among(inputs)
        return y

    def output(self) -> Any:
        """Return the last `forward`'s result again, as a new array."""
        if self._turn._is_owned():
            _refuse_reentry()
        with self._turn:
            return self._fetch(native.OUTPUT, self._batch_shape, self._output_shapes, self._tuples)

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
            log_prob: Array = self._fetch(native.LOG_PROB, self._batch_shape, (self._log_prob_row,), False)
            return log_prob

    def backward(self, dy: Gradients, *, d_log_prob: ArrayLike | None = None) -> None:
        """Add to the parameter gradients, given dy, the gradient of the last `forward`'s output.

        After one `forward`, the three backward passes may be repeated in any order until an
        optimizer step or a load changes the parameters. `d_log_prob` is the gradient of `log_prob()`.
        For several outputs dy is a tuple, in which None leaves an output out.
        """
        self._backward(native.BACKWARD, dy, d_log_prob, None)

    def backward_input(
        self, dy: Gradients, *, d_log_prob: ArrayLike | None = None, inputs: Sequence[int] | None = None
    ) -> Any:
        """Return the gradient of the input, or a tuple for several; leave the parameter gradients alone.

        `inputs` lists the inputs whose gradients are wanted. The others are not computed and come back
        as None, so `inputs=[1]` gives only the kernels' gradient of a `DynamicConv2d`.
        """
        return self._backward(native.BACKWARD_INPUT, dy, d_log_prob, inputs)

    def backward_full(
        self, dy: Gradients, *, d_log_prob: ArrayLike | None = None, inputs: Sequence[int] | None = None
    ) -> Any:
        """Do `backward` and `backward_input` in one pass."""
        return self._backward(native.BACKWARD_FULL, dy, d_log_prob, inputs)

    def unroll(self, state: State | None = None) -> Unroll:
        """Return an `Unroll`, to step forward and then back when each input depends on the last output.

        Each of its sequences starts from the initial state. With `state`, it starts there instead and
        advances it; no gradient flows into that, and nothing else may change it during a sequence.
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

    def _wanted(self, inputs: Sequence[int] | None) -> tuple[Shape | None, ...]:
        if inputs is None:
            return self._input_shapes
        if not isinstance(inputs, tuple | list):
            raise ArgumentError(f"inputs: expected a list of input numbers, got {inputs!r}")
        wanted = {integer("inputs", i, 0, len(self._input_shapes) - 1) for i in inputs}
        return tuple(shape if i in wanted else None for i, shape in enumerate(self._input_shapes))

    def _backward(
        self, operation: int, dy: Gradients, d_log_prob: ArrayLike | None, inputs: Sequence[int] | None
    ) -> Any:
        if self._turn._is_owned():
            _refuse_reentry()
        with self._turn:
            if inputs is None and self._last is not None and self._plain:
                self._check_forward()
                shape = None if operation == native.BACKWARD else self._input_shape
                dx = native.backward(self._handle, operation, dy, d_log_prob, shape)
                if dx is not NotImplemented:
                    return dx
        shapes = () if operation == native.BACKWARD else self._wanted(inputs)
        given = self._output_gradients(dy, d_log_prob)
        with self._turn:
            self._check_forward()
            return self._go_back(operation, self._handle, given, self._batch_shape, shapes, self._source)

    def _output_gradients(self, dy: Gradients, d_log_prob: ArrayLike | None) -> list[Operand | None]:
        dtype, gpu, several = self._dtype, self._gpu, len(self._output_shapes) > 1
        given = [
            None if d is None and several else operands.readable("dy", d, dtype, gpu)
            for d in self._each("dy", dy)
        ]
        return [
            *given,
            None if d_log_prob is None else operands.readable("d_log_prob", d_log_prob, dtype, gpu),
        ]

    def _go_back(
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
        """Clear the parameter gradients, which otherwise add up."""
        native.run(native.ZERO_GRADIENT, self._long_update, self._handle)

    def add_gradient(self, source: "Model") -> None:
        """Add the parameter gradients of `source`, whatever its dtype and device."""
        self._with(native.ADD_GRADIENT, model_handle(source))

    def copy_gradient(self, source: "Model") -> None:
        """Set the parameter gradients to those of `source`, whatever its dtype and device."""
        self._with(native.COPY_GRADIENT, model_handle(source))

    def gradient_norm(self) -> float:
        """Return the L2 norm of all parameter gradients together."""
        return self._with(native.GRADIENT_NORM)

    def clip_gradient_norm(self, max_norm: float) -> float:
        """Scale the gradients down to that L2 norm, if need be, and return the norm that they had."""
        return self._with(native.CLIP_GRADIENT_NORM, value=real("max_norm", max_norm, positive=True))

    def init_weights(self, seed: int) -> None:
        """Give the model the parameters and the noise of a new one with that seed."""
        control(core.InitWeights, self._handle, integer("seed", seed, 0, 2**64 - 1))

    def branch_noise(self, n: int) -> None:
        """Move to a new stream of noise, which depends only on n and on where this one has got to.

        Workers that load one file, or one pickle, would otherwise draw the same noise; give each its own n.
        """
        control(core.BranchNoise, self._handle, integer("n", n, 0, 2**64 - 1))

    @own_memory_errors()
    def state_dict(self) -> dict[str, Array]:
        """Return a C-contiguous numpy copy of every parameter, whatever the device."""
        return self._read(native.READ_PARAMETERS)[0]

    def load_state_dict(self, state_dict: Mapping[str, ArrayLike]) -> None:
        """Set every parameter. Nothing changes unless the names and shapes are exactly the model's."""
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
        """Set the parameters to those of `source`, whatever its dtype, capability and device."""
        self._with(native.COPY_FROM, model_handle(source))

    def polyak_update(self, source: "Model", rho: float) -> None:
        """Set every parameter to rho·itself + (1 - rho)·source's. A usual rho is 0.995.

        A `Standardize`'s precision of 0 counts as the 1 that it stands for.
        """
        self._with(native.POLYAK_UPDATE, model_handle(source), real("rho", rho))

    def abs_diff(self, other: "Model") -> float:
        """Return the sum of the absolute differences between the two models' parameters."""
        return self._with(native.ABS_DIFF, model_handle(other))

    def is_nan(self, *, parameters_only: bool = False) -> bool:
        """Say whether a parameter, a gradient or anything that the last `forward` computed is NaN."""
        return bool(self._with(native.IS_NAN, value=float(flag("parameters_only", parameters_only))))

    def select(self, selector: Selector) -> list[str]:
        """Return the names of the parameters that a selector from `hyperdrone.selectors` chooses."""
        return list(json.loads(control(core.Select, self._handle, request(update=selection(selector)))))

    def _read(self, operation: int) -> tuple[dict[str, Array], bool]:
        """Return copies that no other thread's call cuts through, and whether they are partial gradients."""
        arrays = {p["name"]: _arrays.empty(tuple(p["shape"]), self._dtype) for p in self._layout}
        partial = native.call(operation, self._long_update, self._handle, tuple(arrays.values()))
        return arrays, bool(partial)

    def _with(self, operation: int, other: Any = None, value: float = 0.0) -> float:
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
        """Return a copy with another device, dtype, matmul or capability.

        Gradients are not copied. Like every copy, it draws noise of its own.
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
        """What the inputs and outputs mean. Assign a `Metadata`; files and exports then carry it."""
        return metadata_from_json(json.loads(control(core.Metadata, self._handle)))

    @metadata.setter
    def metadata(self, value: Metadata) -> None:
        if not isinstance(value, Metadata):
            raise ArgumentError(f"metadata: expected a hyperdrone.Metadata, got {type(value).__name__}")
        control(core.SetMetadata, self._handle, request(**dataclasses.asdict(value)))

    def save(self, file: File) -> None:
        """Write the model as safetensors, to a path or a binary file object.

        If that fails, a file already at the path stays whole.
        """
        save(file, core.Save, self._handle, self._bytes)

    @own_memory_errors()
    def __getstate__(self) -> dict[str, Any]:
        """Pickles and copies hold a checkpoint and the gradients, but not the last forward pass."""
        trains = self.capability == "gradient"
        gradients, partial = self._read(native.READ_GRADIENTS) if trains else ({}, False)
        copies = control(core.CountPickle, self._handle)
        return {
            # The random part only tells pickles apart, and never reaches the noise.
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
            control(core.Unpickled, self._handle, noise[0], next(_loads(noise[1])))
        for name, values in state["gradients"].items():
            self.gradients[name] = values
        if state["partial_gradients"]:
            self._with(native.MARK_PARTIAL)
        vars(self).update(state["attributes"])


# The Python methods that the shim's shortcuts fall back on.
SHORTCUT_METHODS = {"evaluate": Model.evaluate, "evaluate_step": Model.evaluate_step}


def _add_shortcuts(cls: Any) -> None:
    """Put the shim in front of two methods, to serve the calls whose arrays need no conversion."""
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
def _loads(pickle: bytes) -> Iterator[int]:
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


def _refuse_loose_inputs(call: str) -> NoReturn:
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
