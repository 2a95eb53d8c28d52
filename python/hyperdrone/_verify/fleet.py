"""Runs an export on the PC in closed loop, for many drones at once.

The C runs in a separate process, so that a crash or a hang in edited sources only raises an error.
"""

import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from .._arrays import Array
from .build import build
from .folder import Export
from .run import TIMEOUT, RunError


@contextmanager
def fleet(export: Export, drones: int) -> Iterator[Callable[[Array], Array]]:
    """Compile an export, run its self-test, and yield a function that steps all drones.

    That function takes float32 [drones, inputs]. A drone whose step returns an error gets NaN.
    """
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryDirectory(prefix="hyperdrone-") as workspace:
        program, log = build(export, Path(workspace), driver="fleet.c").program, Path(workspace, "log")
        with log.open("wb") as output:
            command, kept = [str(program), str(theirs.fileno()), str(drones)], [theirs.fileno()]
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, pass_fds=kept
            )

        def exchange(question: bytes, answer: Array) -> Array:
            rest = answer.data.cast("B")
            try:
                if question:
                    ours.sendall(question)
                while rest and (count := ours.recv_into(rest)):
                    rest = rest[count:]
            except TimeoutError:
                raise RunError(f"{export.source} did not finish a step within {TIMEOUT:g} s") from None
            except ConnectionError:
                pass
            if rest:
                status, said = process.wait(), log.read_text(errors="replace")[:4000]
                raise RunError(f"{export.source} stopped with status {status}\n{said}".strip())
            return answer

        try:
            theirs.close()
            ours.settimeout(TIMEOUT)
            if code := int(exchange(b"", np.empty(1, np.int32))[0]):
                raise RunError(
                    f"the self-test of {export.source} returned {export.code_name(code)}; export it again"
                )
            yield lambda x: exchange(x.tobytes(), np.empty((drones, export.output_size), np.float32))
        finally:
            process.kill()
            process.wait()
