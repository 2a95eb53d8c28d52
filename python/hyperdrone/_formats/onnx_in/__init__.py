"""Reads ONNX files."""

from dataclasses import replace

from ..._bridge.imports import importing
from ..._bridge.optional import need
from ..._errors import ArgumentError
from ..lowering import built, drafted, mismatch
from ..lowering.check import Run
from ..onnx_metadata import drop_guards, own_outputs, restore_metadata
from ..outputs import keep_outputs, name_outputs
from ..program import ChoiceError, UnsupportedError
from ..source import Choices, Imported, Placement, Source, printable

# Relative to the largest output. Real float32 policies reach 1.2e-5 on saturating inputs, and most stay below
# 1e-6.
_TOLERANCE, _HALF_TOLERANCE = 3e-5, 2e-2


def read(source: Source, placement: Placement, choices: Choices) -> Imported:
    need("onnx", "to read ONNX files")
    with importing():
        from . import ml_agents
        from .counters import with_counters, without_counters
        from .parse import parse
        from .reference import reference
        from .training import trainable
        from .translate import translate

    try:
        proto = parse(source)
        drop_guards(proto)
        if unity := ml_agents.is_ml_agents(proto):
            choices = ml_agents.make_deterministic(proto, choices)
        whole = translate(proto, source)
        program, counters = without_counters(whole)
        # Our own file is read whole, as its metadata describes all of its outputs.
        asked, own = choices.outputs, own_outputs(proto)
        choices = replace(choices, outputs=own or asked)
        draft = trainable(proto, program, drafted(program, choices), choices, placement.capability)
        lowered = with_counters(built(draft, placement), counters)
    except ChoiceError as error:
        raise ArgumentError(f"cannot load {source.name}: {printable(str(error))}") from None
    except UnsupportedError as error:
        raise source.error(printable(str(error))) from None
    wanted = [*lowered.values, *(name for _, name in lowered.state if name)]
    try:
        run: Run = reference(proto, program, list(dict.fromkeys(wanted)))
        inputs, run = ml_agents.with_boolean_masks(whole.inputs, run) if unity else (whole.inputs, run)
        cause = mismatch(lowered, inputs, run, _HALF_TOLERANCE if lowered.half else _TOLERANCE)
    except Exception as error:  # The reference raises whatever numpy does.
        reason = printable(str(error).partition("\n")[0][:300])
        raise source.error(f"its graph could not be run to check the model: {reason}") from error
    if cause:
        raise source.error(f"the model does not reproduce its graph: {cause}")
    model = lowered.model
    notes = [*lowered.notes, *restore_metadata(proto, model)]
    if unity:
        ml_agents.name_inputs(lowered)
    if not own:
        name_outputs(model, [output.name for output in lowered.outputs])
    return Imported(keep_outputs(model, asked, source) if own and asked else model, notes)
