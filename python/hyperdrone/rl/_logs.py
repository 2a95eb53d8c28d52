"""Copies an agent's history to a CSV file and to TensorBoard."""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .._bridge import Path, encode_path
from .._bridge.optional import need
from .._errors import ArgumentError, FileError
from .._formats.sink import write_file

Row = dict[str, float]


class Log:
    """The folder of one run. Rows are only ever added, even if the run resumes from an earlier save."""

    def __init__(self, parent: Path, run: str, tensorboard: bool) -> None:
        encode_path(parent)
        if os.fsdecode(parent).lower().endswith(".csv"):
            raise ArgumentError(
                f"log: expected a folder, in which each run gets one of its own, got {parent!r}"
            )
        self._library = need("tensorboardX", "to write TensorBoard's logs") if tensorboard else None
        self._folder = os.path.join(os.path.abspath(os.fsdecode(parent)), run)
        self._path = os.path.join(self._folder, "progress.csv")
        self._writer: Any = None
        self._done = 0
        with self._errors():
            os.makedirs(self._folder, exist_ok=True)
            self._columns, rows = self._read()
        self._present = {(row.get("steps"), row.get("seconds")) for row in rows}

    def write(self, history: Sequence[Row]) -> None:
        """Add the rows that are missing."""
        rows = [
            row
            for row in history[self._done :]
            if (str(row["steps"]), str(row["seconds"])) not in self._present
        ]
        if rows:
            with self._errors():
                self._append(rows)
                if self._library:
                    self._add_scalars(self._library, rows)
        self._done = len(history)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _read(self) -> tuple[list[str], list[dict[str, str]]]:
        with open(self._path, "a+", newline="", encoding="utf-8") as file:
            file.seek(0)
            reader = csv.DictReader(file)
            return list(reader.fieldnames or ()), list(reader)

    def _append(self, rows: list[Row]) -> None:
        columns = list(dict.fromkeys([*self._columns, *(name for row in rows for name in row)]))
        if columns != self._columns:  # Losses, for one, appear only after the warm-up.
            text = io.StringIO()
            writer = csv.DictWriter(text, columns)
            writer.writeheader()
            writer.writerows(self._read()[1])
            write_file(self._path, text.getvalue().encode())
            self._columns = columns
        with open(self._path, "a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, columns).writerows(rows)

    def _add_scalars(self, library: Any, rows: list[Row]) -> None:
        if self._writer is None:
            # tensorboardX names a file after the current second, so two runs could otherwise collide.
            suffix = f".{rows[0]['steps']:012}.{os.urandom(4).hex()}"
            self._writer = library.SummaryWriter(self._folder, filename_suffix=suffix, flush_secs=5)
        for row in rows:
            for name, value in row.items():
                if name != "steps":
                    self._writer.add_scalar(name, value, row["steps"])

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except FileError:
            raise
        except (OSError, ValueError, csv.Error) as error:
            raise FileError(f"cannot write the log in {self._folder}: {error}") from None
