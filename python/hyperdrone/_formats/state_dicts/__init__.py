"""Reads the actor in a training checkpoint or a state dict, without torch and without executing a pickle."""

from dataclasses import replace

from ..._errors import ArgumentError, NotFiniteError, ShapeError
from ..._model.metadata import Metadata
from ..source import Imported, Placement, Source, Training, build
from ..torch_file.checks import RefusalError, naming_file
from ..torch_file.saved import read_saved
from . import arguments, modules, plain, rl_games, rsl_rl, sample_factory, skrl
from .contents import Contents
from .run import Run


def read(source: Source, placement: Placement, given: Training, unnormalized: bool) -> Imported:
    """With `unnormalized`, the user has confirmed that the observations were not normalised by a wrapper."""
    with naming_file(source):
        contents = Contents(read_saved(source.stream, "the checkpoint"))
        run = Run(contents, given, source.path)
        readers = (modules, rsl_rl, rl_games, sample_factory, skrl)
        actor = next((reader for reader in readers if reader.wrote(run)), plain).read(run)
        run.finish(actor)
        arguments.check_observations(contents, actor, source.path, unnormalized)
        if placement.dtype is None and placement.device == "cpu" and run.is_float64:
            placement = replace(placement, dtype="float64")
        try:
            shapes = [(signal.size,) for signal in run.inputs] or [(actor.inputs,)]
            model = build(actor.description(), shapes, actor.parameters, placement)
            model.metadata = Metadata(inputs=run.inputs)
        except (ArgumentError, NotFiniteError, ShapeError) as error:
            raise RefusalError(str(error)) from None
    return Imported(model, [f"{source.name}: {note}" for note in run.notes])
