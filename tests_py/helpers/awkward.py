"""What the property tests draw from: arrays in every layout, wrong shapes, and things that are not arrays.

HYPOTHESIS_SCALE=20 runs twenty times the examples, from a fresh seed.
"""

import datetime
import fractions
import os

import numpy as np
import torch
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided
from support import assert_close, assert_same

import hyperdrone as hd

_SCALE = int(os.environ.get("HYPOTHESIS_SCALE", "1"))


def examples(count, **more):
    return settings(
        max_examples=count * _SCALE,
        derandomize=_SCALE == 1,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        **more,
    )


def read_only(x):
    x.flags.writeable = False
    return x


def misaligned(x):
    moved = np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, np.uint8), 1)
    moved[...] = x
    return moved


class Subclass(np.ndarray):
    pass


# Broadcast and overlapping layouts change the values, so a test reads them back with `values_of`.
LAYOUTS = {
    "plain": lambda x: x,
    "read_only": read_only,
    "misaligned": misaligned,
    "byte_swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "strided": lambda x: np.stack([x, np.ones_like(x)], -1)[..., 0],
    "reversed": lambda x: np.flip(np.flip(x).copy()) if x.ndim else x,
    "fortran": lambda x: x.copy("F"),
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape) if x.ndim else x,
    "overlapping": lambda x: as_strided(x, strides=(x.itemsize,) * x.ndim),
    "subclass": lambda x: x.view(Subclass),
    "unmasked": np.ma.masked_array,
    "list": lambda x: x.tolist() if x.size else x,
    "memoryview": lambda x: memoryview(x) if x.size else x,
    "tensor": lambda x: x if x.dtype == np.longdouble else torch.from_numpy(x),
}
DTYPES = ["float32", "float64", "float16", "longdouble", "int8", "int64", "uint8", "bool"]

JUNK = [
    *(None, True, -1, 0, 3, 2**40, 2**63, 10**400, -0.5, 1e-320, 1e300, float("nan"), float("inf"), 1j),
    *("", "word", "a\0b", "\udc80", b"word", ..., object(), int, {}, {"a": 1}, {1}, range(3), slice(1)),
    *((), [], (None,), (1, 2), [[1], [1, 2]], [[[]]], ["1"], [10**400], (np.ones(2), np.ones(3))),
    *(fractions.Fraction(1, 3), datetime.date(2020, 1, 1), np.float16(0.5), np.int8(2), np.timedelta64(1)),
    *(np.array(2), np.array([2]), np.ones((2, 2)), np.ones(0), np.ones(2, complex), np.array(["a", "b"])),
    *(np.array([None]), np.zeros(2, "f4,f4"), np.zeros(2, "M8[s]"), np.ma.masked, np.ones((1,) * 32)),
    *(torch.ones(2), torch.ones(2, device="meta"), torch.ones(2).to_sparse(), torch.ones(2) * 1j),
]

seeds = st.integers(0, 999)


def rarely(draw):
    return draw(seeds) % 10 == 7


@st.composite
def numbers(draw, shape, dtype):
    """Return an ordinary array, of that dtype half the time."""
    kind = np.dtype(draw(st.just(dtype) | st.sampled_from(DTYPES)))
    x = np.asarray(np.random.default_rng(draw(seeds)).standard_normal(shape))
    return np.array(x > 0 if kind.kind in "bu" else x, kind)


@st.composite
def laid_out(draw, x):
    return LAYOUTS[draw(st.just("plain") | st.sampled_from(list(LAYOUTS)))](np.array(x))


def arrays(shape, dtype):
    """Anything of that shape that must be accepted."""
    return numbers(shape, dtype).flatmap(laid_out)


@st.composite
def other_shapes(draw, shape):
    """A near miss: an axis more, an axis fewer, another size, or the same elements arranged otherwise."""
    near = {(), (*shape, 1), (1, *shape), (2, *shape), shape[::-1], (int(np.prod(shape)),)}
    for i, size in enumerate(shape):
        near |= {(*shape[:i], *sizes, *shape[i + 1 :]) for sizes in [(), (0,), (1,), (size + 1,)]}
    return draw(st.sampled_from(sorted(near - {shape})))


def misfits(shape, dtype, also_fine=()):
    """Anything that must be refused where that shape is wanted."""
    shapes = other_shapes(shape).filter(lambda other: other not in also_fine)
    unreal = st.sampled_from([complex, object, str, "m8[s]"]).map(
        lambda kind: np.ones(shape, int).astype(kind)
    )
    return shapes.flatmap(lambda other: arrays(other, dtype)) | unreal


def values_of(x, dtype):
    """Return a copy of what numpy sees in x."""
    return np.array(np.asarray(x), dtype)


class Untouched:
    """Remembers arguments, to show that a call left them alone."""

    def __init__(self, *arguments):
        self.pairs = [(x, np.asarray(x).copy()) for x in arguments if x is not None]

    def check(self):
        for x, before in self.pairs:
            assert_same(np.asarray(x), before)


def refuses(call, *arguments, **options):
    """Say whether the call raises an error of ours. Any other fails the test."""
    try:
        call(*arguments, **options)
    except hd.Error as error:
        assert str(error) and type(error).__name__ != "InternalError", error
        return True
    return False


def assert_near(actual, expected, dtype, name="result"):
    """A few drawn numbers may all be small by cancellation, so the bound is for terms of size 1 at least."""
    assert_close(actual, expected, str(dtype), name, max(1, np.abs(expected).max(initial=0)))
