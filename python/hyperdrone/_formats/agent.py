"""Reads single members of a saved agent's zip. Loading a whole agent is the core's job."""

import io

from .source import MAX_BYTES, Source
from .torch_file.checks import naming_file
from .torch_file.zips import Zip

HEADER, POLICY = "agent.json", "policy.safetensors"


def member(source: Source, name: str) -> Source | None:
    """Return None if the member is missing, or if the zip is not an agent's."""
    with naming_file(source):
        archive = Zip(source.stream, "the zip", MAX_BYTES)
        if not {HEADER, name} <= archive.members.keys():
            return None
        data = archive.read(name)
    return Source(f"{name} in {source.name}", io.BytesIO(data), len(data), None)
