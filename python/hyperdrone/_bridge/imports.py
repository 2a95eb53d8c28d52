"""Keeps forks and lazy imports apart: a child would wait forever for a module that was half imported."""

import functools
import os
import threading
from contextlib import AbstractContextManager
from typing import Any

from .._errors import DeviceError

# The import may itself be waiting for a lock that the forking thread holds.
_PATIENCE_SECONDS = 30

_lock: Any = threading.RLock()
_forker: int | None = None  # the thread that holds the lock for a fork
_torn = False


def importing() -> AbstractContextManager[object]:
    """Return the lock for each import inside a function. Do nothing else under it."""
    if _torn:
        raise DeviceError(
            "this process was forked in the middle of an import; "
            'start the process with multiprocessing\'s "spawn" method'
        )
    return _lock  # type: ignore[no-any-return]


@functools.cache
def precede_logging() -> None:
    """Call this before importing another package, which may need the lock that logging takes for a fork."""
    with importing():
        import logging  # noqa: F401

        os.register_at_fork(before=_before_fork)  # The last one registered runs first.


def _before_fork() -> None:
    global _forker
    if not _torn and not _lock._is_owned() and _lock.acquire(timeout=_PATIENCE_SECONDS):
        _forker = threading.get_ident()


def _after_fork_in_parent() -> None:
    global _forker
    if _forker == threading.get_ident():
        _forker = None
        _lock.release()


def _after_fork_in_child() -> None:
    global _forker, _torn
    if _forker is not None:
        _forker = None
        _lock._at_fork_reinit()
    elif _lock.acquire(blocking=False):
        _lock.release()
    else:
        _torn = True


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
