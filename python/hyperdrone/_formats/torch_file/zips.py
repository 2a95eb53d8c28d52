"""Reads the members of a zip within a limit."""

import encodings.cp437  # noqa: F401 (zipfile would import it later, outside importing())
import zipfile
from typing import IO

from .checks import RefusalError, shown


class Zip:
    """An archive whose members, as far as they are read, may expand to `limit` bytes in all."""

    def __init__(self, stream: IO[bytes], what: str, limit: int) -> None:
        self._what, self._limit, self._used = what, limit, 0
        try:
            self._file = zipfile.ZipFile(stream)
        except Exception as error:  # zipfile raises a dozen kinds on damaged input.
            raise RefusalError(f"{what} is truncated or damaged: {shown(str(error))}") from None
        self.members = {info.filename: info for info in self._file.infolist()}

    def read(self, name: str) -> bytes:
        if name not in self.members:
            raise RefusalError(f"{self._what} lacks {shown(name)}")
        info, what = self.members[name], f"{shown(name)} in {self._what}"
        self._used += info.file_size
        if self._used > self._limit:
            raise RefusalError(f"{what} expands beyond the limit of {self._limit} bytes")
        # zipfile cannot bound what the other methods produce.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or info.flag_bits & 1:
            raise RefusalError(f"{what} is encrypted, or compressed by another method than deflate")
        try:
            with self._file.open(info) as member:
                data = member.read(info.file_size)
        except Exception as error:
            raise RefusalError(f"{what} is truncated or damaged: {shown(str(error))}") from None
        if len(data) != info.file_size:
            raise RefusalError(f"{what} declares {info.file_size} bytes but has {len(data)}")
        return data
