"""What all commands share."""

import argparse
from dataclasses import dataclass
from typing import Any, NoReturn

from .._errors import Error

FILE_HELP = "a model, in any format that hyperdrone.load reads"


@dataclass(frozen=True)
class Outcome:
    """A command's result, for people and for --json."""

    text: str
    fields: dict[str, Any]
    ok: bool = True


class UsageError(Error):
    """The arguments make no sense."""


class Parser(argparse.ArgumentParser):
    """Raises instead of exiting, so that usage errors can be JSON too."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings)
        # Suppressed, or a command's default would undo a --json given before the command.
        self.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON object instead"
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")
