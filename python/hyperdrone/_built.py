"""What is known of a model once the core has built it."""

import json
import math
from typing import Any

import numpy as np

from ._arrays import Shape
from ._bridge import LONG_CALL, Owner, control, core, native
from ._errors import CapabilityError
from ._fork import cached_property
from ._views import Views
from ._work import work_per_row
from .nn._layer import Layer, from_json

# From this many multiply-adds, which the slowest kernels do in about 0.1 s, Ctrl-C can stop a pass.
_SLOW_PASS = 64_000_000


class Built(Owner):
    """The part of `Model` that describes it."""

    def _adopt(self, handle: Any) -> None:
        facts = json.loads(control(core.DescribeModel, handle))
        self._facts: dict[str, Any] = facts
        self._dtype: np.dtype[Any] = np.dtype(facts["dtype"])
        self._gpu = None if self.device == "cpu" else int(self.device.removeprefix("cuda:"))
        self._input_shapes = tuple(tuple(shape) for shape in facts["input_shapes"])
        self._output_shape: Shape = tuple(facts["output_shape"])
        self._layout: list[dict[str, Any]] = facts["parameters"] or []
        self._size: int = sum(math.prod(parameter["shape"]) for parameter in self._layout)
        self._bytes = self._size * self._dtype.itemsize
        work = work_per_row(facts)
        self._long_output: int = -(-LONG_CALL // work) * math.prod(self._output_shape)
        self._long_update: bool = 8 * self._size >= LONG_CALL
        rank = len(self._input_shapes[0]) if len(self._input_shapes) == 1 else 0
        self._handle = native.hold_model(
            handle,
            self._gpu is not None,
            self._dtype == np.float64,
            rank,
            self._output_shape,
            self._long_output,
            -(-_SLOW_PASS // work) * math.prod(self._output_shape),
        )

    @cached_property
    def _layers(self) -> Layer:
        return from_json(self._facts["layers"])  # type: ignore[no-any-return]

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
        """The shape of the output, without batch and time."""
        return self._output_shape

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
