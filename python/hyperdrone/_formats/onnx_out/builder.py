"""An ONNX graph under construction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._arrays import Array, Shape
from ..._bridge.optional import need
from ..._errors import ArgumentError
from ..onnx_metadata import MARKS_TRAINED, TRAINED

# Old enough for runtimes from 2022, and the first with LayerNormalization.
OPSET, IR_VERSION = 17, 8

# Protobuf's limit, less room for what `Builder` does not count: the inputs, outputs and metadata.
MAX_BYTES = (2 << 30) - (16 << 20)
_FRAMING = 128  # at most, around a tensor's data or a node


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    """As the model sees it: channels last, without the batch."""
    planar: bool = False
    """Whether the tensor is [images, C, H, W] instead. It stays so from one image layer to the next."""


class Builder:
    """Collects nodes and constants, and names them after the layer that `path` points at."""

    def __init__(self, dtype: np.dtype[Any], parameters: Mapping[str, Array], trained: set[str]) -> None:
        self._onnx = need("onnx", "to write ONNX files")
        self.dtype = dtype
        self.path = ""
        self.states = 0
        """The recurrent layers so far."""
        self.carried: dict[str, Value] = {}
        """The next value of each state input."""
        self.checks: list[str] = []
        """Tensors [batch, 1] that are 0 in rows with a bad value, and 1 in the others."""
        self.nodes: list[Any] = []
        self._parameters, self._trained = parameters, trained
        self._constants: dict[str, Any] = {}
        self._forms: dict[str, Array] = {}
        self._literals: dict[tuple[str, Shape, bytes], str] = {}
        self._converted: dict[Value, str] = {}
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._bytes = 0

    def __getitem__(self, name: str) -> Array:
        """Return a parameter of the current layer."""
        return self._parameters[self._qualified(name)]

    def trains(self, name: str) -> bool:
        return self._qualified(name) in self._trained

    def parameter(self, name: str, array: ArrayLike | None = None, *, like: str | None = None) -> str:
        """Store a parameter of the current layer, or an array that stands for it or for `like`."""
        trains = self.trains(like or name)
        form, name = np.asarray(self[name] if array is None else array), self._qualified(name)
        # Layers that share a parameter may each need it in another layout.
        first = self._forms.setdefault(name, form)
        self._store(name, first)
        self._constants[name].doc_string = TRAINED if trains else ""
        if np.array_equal(form, first):
            return name
        if form.ndim == 2 and np.array_equal(form, first.T):
            return self.op("Transpose", name, perm=[1, 0])
        assert np.array_equal(form.ravel(), first.ravel())
        return self.op("Reshape", name, self.integers(*form.shape))

    def literal(self, value: ArrayLike, dtype: DTypeLike | None = None) -> str:
        with np.errstate(over="ignore"):  # A bound too large for float32 may become infinite.
            array = np.asarray(value, self.dtype if dtype is None else dtype)
        key = (array.dtype.name, array.shape, array.tobytes())
        return self._store(self._literals.setdefault(key, f"constant_{len(self._literals)}"), array)

    def integers(self, *values: int) -> str:
        return self.literal(values, np.int64)

    def op(self, kind: str, *inputs: str | float, **attributes: Any) -> str:
        """Add a node and return its output. A number among the inputs becomes a constant."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, count: int, *inputs: str | float, **attributes: Any) -> list[str]:
        """The same for a node with several outputs."""
        name = self._qualified(f"{kind}_{len(self.nodes)}")
        outputs = [f"{name}:{i}" for i in range(count)]
        self._node(kind, name, inputs, outputs, attributes)
        return outputs

    def cast(self, x: str, dtype: DTypeLike) -> str:
        return self.op("Cast", x, to=self._type(dtype))

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        """Return x the shape [whatever is left, *shape]."""
        return self.op("Reshape", x, self.integers(-1, *shape))

    def repeat(self, row: str, units: int, like: str) -> str:
        """Return row [units] once for each row of like."""
        return self.op(
            "Expand", row, self.op("Concat", self.op("Shape", like, end=1), self.integers(units), axis=0)
        )

    def plain(self, x: Value) -> str:
        """Return x as [batch, *shape]."""
        if x.planar and x not in self._converted:
            y = self.op("Transpose", x.name, perm=[0, 2, 3, 1])
            self._converted[x] = self.reshape(y, x.shape) if len(x.shape) > 3 else y
        return self._converted[x] if x.planar else x.name

    def planar(self, x: Value) -> str:
        """Return x as [images, C, H, W]."""
        if not x.planar and x not in self._converted:
            y = self.reshape(x.name, x.shape[-3:]) if len(x.shape) > 3 else x.name
            self._converted[x] = self.op("Transpose", y, perm=[0, 3, 1, 2])
        return x.name if x.planar else self._converted[x]

    def input(self, name: str, shape: Shape, doc: str = "") -> str:
        self._inputs.append(self._declare(name, shape, doc))
        return name

    def output(self, name: str, x: str, shape: Shape) -> None:
        self._node("Identity", name, [x], [name], {})
        self._outputs.append(self._declare(name, shape, ""))

    def serialize(self, properties: dict[str, str]) -> bytes:
        helper = self._onnx.helper
        graph = helper.make_graph(self.nodes, "model", self._inputs, self._outputs, self._constants.values())
        graph.doc_string = MARKS_TRAINED
        model = helper.make_model(
            graph,
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="hyperdrone",
        )
        helper.set_model_props(model, properties)
        return bytes(model.SerializeToString(deterministic=True))

    def _qualified(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name

    def _type(self, dtype: DTypeLike) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _declare(self, name: str, shape: Shape, doc: str) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._type(self.dtype), ["batch", *shape], doc)

    def _node(
        self,
        kind: str,
        name: str,
        inputs: Sequence[str | float],
        outputs: list[str],
        attributes: dict[str, Any],
    ) -> None:
        names = [x if isinstance(x, str) else self.literal(x) for x in inputs]
        self.nodes.append(self._onnx.helper.make_node(kind, names, outputs, name, **attributes))
        self._spend(self.nodes[-1].ByteSize())

    def _store(self, name: str, array: Array) -> str:
        if name not in self._constants:
            self._spend(array.nbytes + len(name))
            self._constants[name] = self._onnx.numpy_helper.from_array(array, name)
        return name

    def _spend(self, size: int) -> None:
        self._bytes += size + _FRAMING
        if self._bytes > MAX_BYTES:
            raise ArgumentError("cannot export to ONNX: the model exceeds the 2 GB that one file can hold")


# A rule writes one kind of operation. It takes the builder, the operation, its output shape and its inputs.
# It returns a Value, or the name of a tensor [batch, *shape].
Rule = Callable[..., str | Value]
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(*kinds: str) -> Callable[[R], R]:
    def register(write: R) -> R:
        RULES.update(dict.fromkeys(kinds, write))
        return write

    return register
