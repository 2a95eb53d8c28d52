"""CSV text as spreadsheets and scripts save it."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager

from .._formats.source import Source

_MAX_BYTES = 64 << 20


@contextmanager
def lines(source: Source) -> Iterator[list[str]]:
    """Give a file's lines, and turn a ValueError from parsing them into an error that names the file."""
    if source.size > _MAX_BYTES:
        raise source.error(f"a CSV file may have at most {_MAX_BYTES >> 20} MiB")
    data = source.read(_MAX_BYTES)
    try:
        yield data.decode("utf-8-sig").splitlines()
    except UnicodeError:
        raise source.error("expected CSV text in UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise source.error(str(error)) from None


def cells(line: str) -> list[str]:
    # Where the decimal mark is a comma, spreadsheets separate with semicolons or tabs.
    delimiter = next((mark for mark in ";\t," if mark in line), None)
    if delimiter is None:
        return line.split()
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip().replace(",", ".").replace("−", "-") for cell in row]
