"""Opens the zip, and tells it from other zips."""

import base64
import encodings.cp437  # noqa: F401 (zipfile would import it later, outside importing())
import json
import zipfile
from typing import IO

from ..source import MAX_BYTES
from .checks import RefusalError, expect, listed, shown
from .pickles import Reader

# Parsed JSON takes many times the memory of its text.
MAX_DATA_BYTES = 256 << 20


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
    if {"data.pkl", "constants.pkl"} <= leaves:
        return "it is a TorchScript archive; pass the original module to hd.from_torch, or export it as ONNX"
    if "data.pkl" in leaves:
        return "it was written by torch.save; load it into its module, and pass that to hd.from_torch"
    if {"parameters", "parameter_list"} <= leaves:
        return "it is from Stable-Baselines 2 (TensorFlow), not Stable-Baselines3; export the policy as ONNX"
    if "model.weights.h5" in leaves:
        return "it is a Keras model; export it as ONNX"
    if all(name.endswith(".npy") for name in names):
        return "it is a numpy .npz archive, which holds arrays but no model"
    return f"it is a zip of {listed(names)}; a Stable-Baselines3 zip has data and policy.pth at its top level"
