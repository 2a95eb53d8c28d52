"""Wraps a draft's layers in Frozen and Shared, so that training changes what it would in the source."""

from dataclasses import dataclass, field, replace

import numpy as np

from ... import nn
from ..._arrays import Array
from .draft import Draft
from .marks import Marks
from .tables import with_learned_tables

_CELLS = nn.GRU | nn.LSTM | nn.Scan
_VECTORS = nn.LearnedVector | nn.Residual  # The second adds a learned table.
_WEIGHTED = nn.Dense | nn.Conv2d | nn.Embedding | nn.LayerNorm | nn.BatchNorm | _VECTORS | _CELLS
_COMPUTED = "a parameter is used in a form that no layer trains"


class UntrainableError(Exception):
    """A model cannot be made to train the same parameters as the source."""

    def __init__(self, cause: str, found: frozenset[str] | None = None) -> None:
        super().__init__(cause)
        self.found = found
        """If some parameters were not found in the model, the names of those that were."""


@dataclass
class _Use:
    """A layer with weights."""

    index: int
    layer: nn.Layer
    values: dict[str, Array]
    frozen: list[str] = field(default_factory=list)
    positions: dict[str, Array] = field(default_factory=dict)
    """Where the trained parameters lie among the marks."""
    first: "_Use | None" = None
    """The first of the uses that share these parameters."""


def frozen(draft: Draft, cause: UntrainableError, capability: str) -> Draft:
    """Return a model that evaluates and exports, and that no optimizer takes, even after a conversion."""
    note = (
        f"the model is frozen and optimizers refuse it, since it would not train as its source does: "
        f'{cause}. Change or freeze that part of the source, or pass capability="forward" if you do not train'
    )
    notes = [*draft.interface.notes, *[note] * (capability == "gradient")]
    return replace(draft, layers=nn.Frozen(draft.layers), interface=replace(draft.interface, notes=notes))


def as_trained(
    draft: Draft, marked: Draft, marks: Marks, *, complete: bool
) -> tuple[Draft, dict[str, Array]]:
    """Return the wrapped draft, and the positions of its trained parameters among the marks.

    Args:
        marked: the draft of the source with marks for values.
        complete: whether all trainable parameters have marks. If not, weights without marks are trained too.
    """
    if complete:
        draft, marked = with_learned_tables(draft, marked, marks)
    uses, others = _uses(draft), _uses(marked)
    exact = [_kind(use.layer) for use in uses] == [_kind(use.layer) for use in others]
    for use, other in zip(uses, others, strict=True) if exact else ():
        exact &= _classify(use, other.values, marks, draft.absent, complete)
    if not exact or (complete and not _same_otherwise(draft, marked, uses)):
        found = (marks.find(values) for other in others for values in other.values.values())
        names = frozenset(name for each in found if each is not None for name in marks.owners(each))
        raise UntrainableError(_COMPUTED, names)
    _find_ties(uses, marks)

    assert isinstance(draft.layers, nn.Sequential | nn.Graph)
    layers, parameters = list(draft.layers.layers), dict(draft.parameters)
    positions: dict[str, Array] = {}
    for use in uses:
        layers[use.index], inside = _wrapped(use, [other for other in uses if other.first is use.first])
        for name in use.values:
            del parameters[f"{use.index}.{name}"]
        if use.first is use:
            parameters |= {f"{use.index}.{inside}{name}": values for name, values in use.values.items()}
            positions |= {f"{use.index}.{inside}{name}": each for name, each in use.positions.items()}
    return draft.with_layers(layers, parameters), positions


def _uses(draft: Draft) -> list[_Use]:
    assert isinstance(draft.layers, nn.Sequential | nn.Graph)
    layers = enumerate(draft.layers.layers)
    uses = {str(i): _Use(i, layer, {}) for i, layer in layers if isinstance(layer, _WEIGHTED)}
    for path, values in draft.parameters.items():
        index, name = path.split(".")
        if index in uses:
            uses[index].values[name] = values
    return list(uses.values())


def _kind(layer: nn.Layer) -> nn.Layer:
    """Leave out the activation, in which the uses of one layer may differ."""
    return replace(layer, activation="identity") if isinstance(layer, nn.Dense | nn.Conv2d) else layer


def _classify(use: _Use, marked: dict[str, Array], marks: Marks, absent: set[str], complete: bool) -> bool:
    """Sort the parameters into trained and frozen ones. False if one is neither."""
    for name, values in marked.items():
        own = use.values.get(name, np.zeros(values.shape))  # An initial state of zeros is left out.
        if own.shape != values.shape:
            return False
        if np.array_equal(own, values, equal_nan=True):
            if complete or f"{use.index}.{name}" in absent:
                use.frozen.append(name)
            continue
        if (positions := marks.find(values)) is None:
            return False
        owners = set(marks.owners(positions)) if marks.fixed else set()
        if owners.isdisjoint(marks.fixed):
            use.positions[name] = positions
        elif owners <= marks.fixed:
            use.frozen.append(name)
        else:
            return False
    return True


def _same_otherwise(draft: Draft, marked: Draft, uses: list[_Use]) -> bool:
    """Whether the marks left alone the layers that never train."""
    weighted = {f"{use.index}.{name}" for use in uses for name in use.values}
    constants = draft.parameters.keys() - weighted
    return draft.layers == marked.layers and all(
        np.array_equal(draft.parameters[name], marked.parameters[name], equal_nan=True) for name in constants
    )


def _find_ties(uses: list[_Use], marks: Marks) -> None:
    holders = np.full(marks.size, -1, np.int32)
    held = 0
    for number, use in enumerate(uses):
        earlier = max((int(holders[each].max()) for each in use.positions.values()), default=-1)
        use.first = use if earlier < 0 else uses[earlier]
        if use.first is use:
            for positions in use.positions.values():
                holders[positions] = number
                held += positions.size
        elif not _same_layer(use, use.first):
            tied = np.concatenate([each[holders[each] >= 0] for each in use.positions.values()])
            raise UntrainableError(
                f"{marks.owners(tied)[0]!r} is tied between layers that differ in their other parameters, "
                "their settings or their layout"
            )
    if held != np.count_nonzero(holders >= 0):
        every = [each.ravel() for use in uses if use.first is use for each in use.positions.values()]
        repeated = np.flatnonzero(np.bincount(np.concatenate(every)) > 1)
        raise UntrainableError(f"{marks.owners(repeated)[0]!r} is repeated within one layer")


def _same_layer(a: _Use, b: _Use) -> bool:
    def same(first: dict[str, Array], second: dict[str, Array]) -> bool:
        return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)

    alike = _kind(a.layer) == _kind(b.layer) and a.frozen == b.frozen
    return alike and same(a.values, b.values) and same(a.positions, b.positions)


def _wrapped(use: _Use, group: list[_Use]) -> tuple[nn.Layer, str]:
    """Return the layer in its wrappers, and what they add to its parameters' names."""
    apart = len({other.layer for other in group}) > 1
    layer = _kind(use.layer) if apart else use.layer
    fixed = [name for name in use.frozen if not name.startswith("initial")]
    if learned := [name for name in use.positions if name.startswith("initial")]:
        if not isinstance(layer, nn.GRU | nn.LSTM):
            raise UntrainableError("a cell that runs over a window cannot learn its initial state")
        states = ["initial_hidden_state", *["initial_cell_state"] * isinstance(layer, nn.LSTM)]
        fixed += [name for name in states if name not in learned]
        layer = replace(layer, learn_initial_state=True)
    if fixed:
        whole = not learned and all(name in fixed or name.startswith("initial") for name in use.values)
        layer = nn.Frozen(layer, () if whole else fixed)
    if len(group) > 1:
        layer = nn.Shared(layer, str(group[0].index))
    if apart and isinstance(use.layer, nn.Dense | nn.Conv2d) and use.layer.activation != "identity":
        return nn.Sequential(layer, nn.Activation(use.layer.activation)), "0."
    return layer, ""
