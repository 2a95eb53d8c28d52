"""CSV text as spreadsheets and scripts save it."""

import codecs
import csv
from collections.abc import Iterator
from contextlib import contextmanager

from .._formats.source import Source

_MAX_BYTES = 64 << 20


@contextmanager
def lines(source: Source, *, any_encoding: bool = False) -> Iterator[list[str]]:
    """Give a file's lines, and turn a ValueError from parsing them into an error that names the file."""
    if source.size > _MAX_BYTES:
        raise source.error(f"a CSV file may have at most {_MAX_BYTES >> 20} MiB")
    data = source.read(_MAX_BYTES)
    try:
        yield (_guessed(data) if any_encoding else data.decode("utf-8-sig")).splitlines()
    except UnicodeError:
        raise source.error("expected CSV text in UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise source.error(str(error)) from None


def _guessed(data: bytes) -> str:
    """Excel's "Unicode text" is UTF-16, and its plain CSV has ° and ² in Windows' code page."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        return data.decode("cp1252", "replace")


def delimiter_of(line: str) -> str:
    # Where the decimal mark is a comma, spreadsheets separate with semicolons or tabs.
    return next((mark for mark in ";\t," if mark in line), "")


def cells(line: str, delimiter: str = "") -> list[str]:
    delimiter = delimiter or delimiter_of(line)
    if not delimiter:
        return line.split()
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip().replace(",", ".").replace("−", "-") for cell in row]
