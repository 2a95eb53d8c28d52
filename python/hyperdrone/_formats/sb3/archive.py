"""Opens the zip, and tells it from other zips."""

import base64
import json
from typing import IO

from .. import foreign
from ..source import MAX_BYTES
from ..torch_file.checks import RefusalError, expect, listed
from ..torch_file.pickles import Reader
from ..torch_file.zips import Zip

# Parsed JSON takes many times the memory of its text.
MAX_DATA_BYTES = 256 << 20


class Data:
    """The algorithm's attributes: JSON, with a base64 pickle for each that JSON cannot hold."""

    def __init__(self, text: bytes) -> None:
        try:
            self._entries = expect(json.loads(text), dict, "data")
        except (ValueError, RecursionError):
            raise RefusalError("its member named data is not valid JSON") from None

    def has(self, name: str) -> bool:
        return name in self._entries

    def get(self, name: str) -> object:
        entry = self._entries.get(name)
        if not isinstance(entry, dict) or ":serialized:" not in entry:
            return entry
        try:
            pickled = base64.b64decode(expect(entry[":serialized:"], str, name))
        except ValueError:
            raise RefusalError(f"{name} is not valid base64") from None
        return Reader(pickled, name).load()


def unpack(stream: IO[bytes]) -> tuple[Data, bytes]:
    """Return the attributes and policy.pth."""
    archive = Zip(stream, "the zip", MAX_BYTES)
    if not {"data", "policy.pth"} <= archive.members.keys():
        raise RefusalError(_other_kind(list(archive.members)))
    if archive.members["data"].file_size > MAX_DATA_BYTES:
        raise RefusalError(f"data in the zip expands beyond the limit of {MAX_DATA_BYTES} bytes")
    return Data(archive.read("data")), archive.read("policy.pth")


def _other_kind(names: list[str]) -> str:
    leaves = {name.rpartition("/")[2] for name in names}
    if not names:
        return "it is an empty zip"
    if cause := foreign.of_zip(leaves):
        return cause
    if all(name.endswith(".npy") for name in names):
        return "it is a numpy .npz archive, which holds arrays but no model"
    return f"it is a zip of {listed(names)}; a Stable-Baselines3 zip has data and policy.pth at its top level"
