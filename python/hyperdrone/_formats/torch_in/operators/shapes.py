"""Operations that only move elements."""

from typing import Any

from ..builder import Builder, integers, require
from ..calls import Arguments, Value
from .arithmetic import cast
from .table import translates

_END = 2**63 - 1


@translates("reshape", "view", "_unsafe_view")
def _view(b: Builder, a: Arguments, out: Value) -> str:
    return b.reshape(a["self"], out.shape)


@translates("squeeze")
def _squeeze(b: Builder, a: Arguments, out: Value) -> str:
    shape = a["self"].shape
    dim = a.get("dim", range(len(shape)))
    axes = [axis % len(shape) for axis in ([dim] if isinstance(dim, int) else dim) if shape[axis] == 1]
    return b("Squeeze", a["self"], integers(axes))


@translates("unsqueeze")
def _unsqueeze(b: Builder, a: Arguments, out: Value) -> str:
    return b("Unsqueeze", a["self"], integers([a["dim"] % len(out.shape)]))


@translates("permute")
def _permute(b: Builder, a: Arguments, out: Value) -> str:
    return b("Transpose", a["self"], perm=[axis % len(out.shape) for axis in a["dims"]])


@translates("transpose", "t")
def _transpose(b: Builder, a: Arguments, out: Value) -> str:
    axes = list(range(len(out.shape)))
    i, j = a.get("dim0", 0), a.get("dim1", -1)
    axes[i], axes[j] = axes[j], axes[i]
    return b("Transpose", a["self"], perm=axes)


@translates("expand", "copy")
def _expand(b: Builder, a: Arguments, out: Value) -> str:
    x = a.get("src") or a["self"]
    name = cast(b, x, out.dtype)
    return name if x.shape == out.shape else b("Expand", name, b.shape(out.shape))


@translates("slice")
def _slice(b: Builder, a: Arguments, out: Value) -> str:
    size, end = a["self"].shape[a["dim"]], a["end"]
    return b.slice(
        a["self"], a["dim"], a["start"] or 0, _END if end is None or end >= size else end, a["step"]
    )


@translates("select")
def _select(b: Builder, a: Arguments, out: Value) -> str:
    return b("Gather", a["self"], integers(a["index"]), axis=a["dim"])


@translates("index_select")
def _index_select(b: Builder, a: Arguments, out: Value) -> str:
    return b("Gather", a["self"], _indices(b, a["index"]), axis=a["dim"])


@translates("index")
def _index(b: Builder, a: Arguments, out: Value) -> str:
    used = [(axis, index) for axis, index in enumerate(a["indices"]) if index is not None]
    require(len(used) == 1, "indexing several axes with tensors")
    axis, index = used[0]
    return b("Gather", b.whole(a["self"]), _indices(b, index), axis=axis)


@translates("embedding")
def _embedding(b: Builder, a: Arguments, out: Value) -> str:
    return b("Gather", b.whole(a["weight"]), a["indices"], axis=0)


@translates("repeat")
def _repeat(b: Builder, a: Arguments, out: Value) -> str:
    x = a["self"]
    padded = b.reshape(x, [1] * (len(out.shape) - len(x.shape)) + list(x.shape))
    return b("Tile", padded, b.shape(a["repeats"]))


@translates("flip")
def _flip(b: Builder, a: Arguments, out: Value) -> str:
    x = a["self"]
    for axis in a["dims"]:
        x = b.slice(x, axis, -1, -_END, -1)
    return b.name(x)


def _indices(b: Builder, index: Value) -> Any:
    if index.dtype.itemsize > 1:
        return b.whole(index)
    require(index.constant is not None and len(index.shape) == 1, "this mask")
    return b.array(index).nonzero()[0]


@translates("cat")
def _cat(b: Builder, a: Arguments, out: Value) -> str:
    return b.concat([cast(b, x, out.dtype) for x in a["tensors"] if all(x.shape)], a["dim"])


@translates("stack")
def _stack(b: Builder, a: Arguments, out: Value) -> str:
    axis = a["dim"] % len(out.shape)
    return b.concat([b("Unsqueeze", cast(b, x, out.dtype), integers([axis])) for x in a["tensors"]], axis)


@translates("slice_scatter", "select_scatter")
def _scatter(b: Builder, a: Arguments, out: Value) -> str:
    require(a.get("step", 1) == 1, "a step")
    axis = a["dim"] % len(out.shape)
    return b.concat(_pieces(b, out, axis, 0, out.shape[axis]), axis)


def _pieces(b: Builder, x: Value, axis: int, start: int, stop: int) -> list[str]:
    """Part of a value, taken from what was last written there. What it overwrote may be garbage."""
    if start >= stop:
        return []
    call = x.call
    if not call or not call.op.endswith("_scatter") or call.arguments.get("dim", 0) % len(x.shape) != axis:
        return [_part(b, x, x.shape[axis], axis, start, stop)]
    a = call.arguments
    if "index" in a:
        first = a["index"] % x.shape[axis]
        last, source = first + 1, b("Unsqueeze", a["src"], integers([axis]))
    else:
        first, last, _ = slice(a["start"], a["end"]).indices(x.shape[axis])
        last, source = max(first, last), a["src"]
    low, high = max(start, first), min(stop, last)
    return [
        *_pieces(b, a["self"], axis, start, min(stop, first)),
        *([_part(b, source, last - first, axis, low - first, high - first)] if low < high else []),
        *_pieces(b, a["self"], axis, max(start, last), stop),
    ]


def _part(b: Builder, x: Value | str, size: int, axis: int, start: int, stop: int) -> str:
    if stop - start == size:
        return b.name(x)
    if isinstance(x, Value) and x.constant is not None:
        data = x.constant.take(range(start, stop), axis)
        return b.name(Value(tuple(data.shape), x.dtype, constant=data))
    return b.slice(x, axis, start, stop)
