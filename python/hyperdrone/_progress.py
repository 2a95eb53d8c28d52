"""The progress bar of training."""

import sys
from typing import Any

from ._bridge.optional import need


def progress_bar(label: str, done: int, total: int, **options: object) -> Any:
    """Return a tqdm bar on standard error. It updates rarely in a log file, which keeps every update."""
    interval = 0.1 if sys.stderr.isatty() else 5
    tqdm = need("tqdm", "to show progress").tqdm
    return tqdm(desc=label, total=total, initial=done, mininterval=interval, **options)
