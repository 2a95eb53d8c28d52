"""Loading models from files."""

import json
import warnings

from numpy.typing import DTypeLike

from ._arrays import dtype_name
from ._bridge import Path, control, core, encode_path, request
from ._model import Model, adopt_model, placement


def load(
    path: Path, *, dtype: DTypeLike | None = None, device: str = "cpu", capability: str = "gradient"
) -> Model:
    """Read a file written by `Model.save`, or an RLtools tar checkpoint.

    The format is recognised by content. If the file embeds an example, the model must reproduce it.
    `dtype` defaults to the file's; `device` and `capability` are as for `Model`.
    """
    settings = placement(None if dtype is None else dtype_name(dtype), device, capability)
    loaded = json.loads(control(core.Load, request(path=encode_path(path), **settings)))
    model = adopt_model(loaded["handle"])
    for note in loaded["notes"] or ():
        warnings.warn(note, stacklevel=2)
    return model
