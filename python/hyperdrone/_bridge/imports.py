"""Makes a fork wait for lazy imports. Otherwise the child would wait forever for a half-imported module."""

import functools
import os
import threading
from contextlib import AbstractContextManager
from typing import Any

from .._errors import DeviceError

# The import may itself be waiting for a lock that the forking thread holds.
_FORK_TIMEOUT_SECONDS = 30

_lock: Any = threading.RLock()
_forking_thread: int | None = None  # the thread that holds the lock for a fork
_forked_during_import = False


def importing() -> AbstractContextManager[object]:
    """Return the lock to hold around every import inside a function. Do nothing else while holding it."""
    if _forked_during_import:
        raise DeviceError(
            "this process was forked in the middle of an import; "
            'start the process with multiprocessing\'s "spawn" method'
        )
    return _lock  # type: ignore[no-any-return]


@functools.cache
def precede_logging() -> None:
    """Make a fork take the import lock before the lock of `logging`, which an import may need.

    Call this before importing another package.
    """
    with importing():
        import logging  # noqa: F401

        os.register_at_fork(before=_before_fork)  # The last one registered runs first.


def _before_fork() -> None:
    global _forking_thread
    if not _forked_during_import and not _lock._is_owned() and _lock.acquire(timeout=_FORK_TIMEOUT_SECONDS):
        _forking_thread = threading.get_ident()


def _after_fork_in_parent() -> None:
    global _forking_thread
    if _forking_thread == threading.get_ident():
        _forking_thread = None
        _lock.release()


def _after_fork_in_child() -> None:
    global _forking_thread, _forked_during_import
    if _forking_thread is not None:
        _forking_thread = None
        _lock._at_fork_reinit()
    elif _lock.acquire(blocking=False):
        _lock.release()
    else:
        _forked_during_import = True


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
