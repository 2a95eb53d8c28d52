"""Merges neighbouring steps into the layers that a person would have written."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ... import nn
from ..._arrays import Array
from ..source import one_if_equal
from .products import factor_of
from .steps import Step, leading_to

_ACTIVATED = nn.Dense | nn.Conv2d | nn.DynamicConv2d | nn.Add


def fuse(ends: list[Step]) -> None:
    """Rewrite the steps in place. A step absorbs the one before it if nothing else reads that one."""
    steps = leading_to(*ends)
    readers = Counter(before for step in steps for before in step.inputs) + Counter(ends)
    learned: set[Step] = set()
    for step in steps:
        before = step.inputs[0]
        if any(name.startswith("weights") for name in step.parameters) or learned.intersection(step.inputs):
            learned.add(step)
        if readers[before] == 1 and (joined := _joined(before, step, step not in learned)):
            step.layer, step.parameters = joined
            step.inputs = before.inputs
    for step in leading_to(*ends):
        _spell_out(step)


def _joined(first: Step, second: Step, observed: bool) -> tuple[nn.Layer, dict[str, Array]] | None:
    """Merge two steps, if possible. Only an `observed` value, before any weights, can get a Standardize."""
    a, b, p, q = first.layer, second.layer, first.parameters, second.parameters
    plain = isinstance(a, _ACTIVATED) and a.activation == "identity"
    if isinstance(b, nn.Activation) and isinstance(a, _ACTIVATED) and plain:
        return replace(a, activation=b.function), p
    if isinstance(a, nn.Conv2d) and plain and a.normalization is None and b == nn.BatchNorm():
        return replace(a, normalization="batch"), p | q
    if isinstance(a, nn.Pad2d) and isinstance(b, nn.Conv2d) and not a.value and not b.padding:
        top, bottom, left, right = a.padding
        return (replace(b, padding=(top, left)), q) if (top, left) == (bottom, right) else None
    if isinstance(a, nn.MatMul) and (factor := factor_of(second)):
        return replace(a, scale=a.scale * factor), p
    if isinstance(b, nn.Clip):
        limit = float(q["high"][0])
        if a == nn.Standardize() and 0 < limit < np.inf and ({*q["high"], *-q["low"]} == {limit}):
            return nn.Standardize(clip=limit), p
        if isinstance(a, nn.Clip):
            return b, {name: np.clip(bound, q["low"], q["high"]) for name, bound in p.items()}
    if a is None or not isinstance(b, nn.ScaleShift):
        return None
    only_shifts, only_scales = (q["scale"] == 1).all(), not q["shift"].any()
    # Fold a constant only into a parameter that the source lacks, since its own may be trainable.
    if isinstance(a, nn.Dense | nn.Conv2d) and plain and only_shifts and p.keys() == {"weights"}:
        return a, p | {"biases": q["shift"]}
    if isinstance(a, nn.LayerNorm) and "beta" not in p:
        if only_scales and not p:
            return a, {"gamma": q["scale"]}
        if only_shifts or not p:
            return a, ({} if only_shifts else {"gamma": q["scale"]}) | p | {"beta": q["shift"]}
    if not isinstance(a, nn.ScaleShift):
        return None
    if observed and only_scales and (p["scale"] == 1).all() and (q["scale"] > 0).all():
        return nn.Standardize(), {"mean": -p["shift"], "precision": q["scale"]}
    # Multiplying a shift out could cancel digits.
    if not p["shift"].any() or (only_scales and (np.abs(p["shift"]) <= np.abs(p["scale"])).all()):
        return a, {"scale": p["scale"] * q["scale"], "shift": p["shift"] * q["scale"] + q["shift"]}
    return (
        (a, {"scale": p["scale"], "shift": p["shift"] + q["shift"]}) if only_shifts and not observed else None
    )


def _spell_out(step: Step) -> None:
    """Move the numbers of a ScaleShift or a Clip into its description, where a reader looks for them."""
    p = step.parameters
    if isinstance(step.layer, nn.ScaleShift):
        step.layer, step.parameters = nn.ScaleShift(one_if_equal(p["scale"]), one_if_equal(p["shift"])), {}
    elif isinstance(step.layer, nn.Clip):
        # A description cannot hold infinity, and a float32 model no more than this.
        most = float(np.finfo(np.float32).max)
        low = None if (p["low"] <= -most).all() else one_if_equal(p["low"].clip(-most, most))
        high = None if (p["high"] >= most).all() else one_if_equal(p["high"].clip(-most, most))
        step.layer = nn.Activation() if low is None and high is None else nn.Clip(low, high)
        step.parameters = {}
