"""Reads single members of the zip that an agent saves. The core reads the whole."""

import io

from .source import MAX_BYTES, Source
from .torch_file.checks import RefusalError
from .torch_file.zips import Zip

HEADER, POLICY = "agent.json", "policy.safetensors"


def member(source: Source, name: str) -> Source | None:
    """Return None if the member is missing, or if the zip is not an agent's."""
    try:
        archive = Zip(source.stream, "the zip", MAX_BYTES)
        if not {HEADER, name} <= archive.members.keys():
            return None
        data = archive.read(name)
    except RefusalError as error:
        raise source.error(str(error)) from None
    return Source(f"{name} in {source.name}", io.BytesIO(data), len(data), None)
