"""Releases locks in a forked child, where the threads that held them no longer exist."""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from . import native

_T = TypeVar("_T")

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def new_lock() -> Any:
    """Return an RLock that is free in a forked child."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


class cached_property(functools.cached_property[_T]):
    """`functools.cached_property`, whose lock on Python 3.11 must also be released after a fork."""

    def __init__(self, function: Callable[[Any], _T]) -> None:
        super().__init__(function)
        if hasattr(self, "lock"):
            _locks.add(self.lock)


def _free_locks() -> None:
    for lock in _locks:
        lock._at_fork_reinit()


os.register_at_fork(
    before=native.before_fork, after_in_parent=native.after_fork_in_parent, after_in_child=_free_locks
)
