"""The error that refuses a file, and type checks for values that were read from one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from ..source import Source, printable

T = TypeVar("T")

_MAX_AXES = 8
_MAX_LISTED = 20


class RefusalError(Exception):
    """Why a file cannot be read. The code that opened the file adds its name."""


@contextmanager
def naming_file(source: Source) -> Iterator[None]:
    """Turn a RefusalError into a FileError that names the file."""
    try:
        yield
    except RefusalError as error:
        raise source.error(str(error)) from None


def expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise RefusalError(f"{what} is missing or damaged")
    return value


def fields(value: object, count: int, what: str) -> tuple[Any, ...]:
    """The first items of a tuple, to which newer writers may have added."""
    if not isinstance(value, tuple) or len(value) < count:
        raise RefusalError(f"{what} is missing or damaged")
    return value[:count]


def sizes(value: object, what: str) -> tuple[int, ...]:
    items = expect(value, tuple, what)
    if len(items) > _MAX_AXES or not all(type(n) is int and 0 <= n < 1 << 40 for n in items):
        raise RefusalError(f"{what} has impossible sizes")
    return items


def shown(name: str) -> str:
    return printable(name if len(name) <= 120 else name[:117] + "...")


def listed(names: Iterable[str]) -> str:
    every = list(names)
    rest = len(every) - _MAX_LISTED
    return ", ".join(map(shown, every[:_MAX_LISTED])) + (f" and {rest} more" if rest > 0 else "")
