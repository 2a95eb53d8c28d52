"""CSV text as spreadsheets and scripts save it."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager

from .._formats.source import Source

_MAX_BYTES = 64 << 20
UNREADABLE = "\ufffd"  # stands for a byte that is not UTF-8
_GROUPED = re.compile(r"\d[.,]\d{3}[.,]\d|\d['\u2019\s]\d{3}")


@contextmanager
def lines(source: Source) -> Iterator[list[str]]:
    """Yield a file's lines. A ValueError from parsing them becomes an error that names the file."""
    if source.size > _MAX_BYTES:
        raise source.error(f"a CSV file may have at most {_MAX_BYTES >> 20} MiB")
    text = source.read(_MAX_BYTES).decode("utf-8-sig", "replace")
    try:
        yield text.splitlines()
    except (ValueError, csv.Error) as error:
        # A stray byte is to blame only if the error quotes it. UTF-16 is full of zeros.
        if UNREADABLE in str(error) or "\0" in text[:256].rstrip("\0"):
            raise source.error(f"it is not UTF-8 text; if it is CSV, save it as UTF-8 ({error})") from None
        raise source.error(str(error)) from None


def delimiter_of(line: str) -> str:
    # Where the decimal mark is a comma, spreadsheets separate with semicolons or tabs.
    return next((mark for mark in ";\t," if mark in line), "")


def cells(line: str, delimiter: str = "") -> list[str]:
    delimiter = delimiter or delimiter_of(line)
    if not delimiter:
        return line.split()
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip().replace("−", "-") for cell in row]


def number(cell: str) -> float:
    return float(cell.replace(",", "."))


class DecimalMark:
    """Refuses thousands separators. Only the file's other numbers can show whether 1,250 means 1.25."""

    def __init__(self) -> None:
        self._examples: dict[str, str] = {}

    def check(self, line: int, numbers: list[str]) -> None:
        advice = "save the numbers without thousands separators"
        joined = "|".join(numbers)
        if _GROUPED.search(joined):
            cell = next(filter(_GROUPED.search, numbers))
            raise ValueError(f"line {line}: {cell!r:.40} has its digits in groups; {advice}")
        for mark in ",.":
            new = mark not in self._examples and mark in joined
            if new and (found := re.search(rf"\d+[{mark}]\d+", joined)):
                self._examples[mark] = found[0]
        if len(self._examples) == 2:
            both = " and ".join(f"{example!r:.40}" for example in self._examples.values())
            raise ValueError(f"line {line}: {both} cannot both have a decimal mark; {advice}")
