"""Draws an agent's history."""

import math
from collections.abc import Sequence
from typing import Any

from .._pictures import new_figure
from ._logs import Row

_LEFT_OUT = ("steps", "updates", "seconds", "episodes", "eval_return", "eval_length")
_COLUMNS = 3


def draw(history: Sequence[Row], title: str) -> Any:
    found = (name for row in history for name in row if name not in _LEFT_OUT)
    names = list(dict.fromkeys(["return", "length", *found]))
    rows = math.ceil(len(names) / _COLUMNS)
    figure = new_figure(3.6 * _COLUMNS, 2.6 * rows + 0.4)
    figure.suptitle(title, x=0.005, ha="left", fontweight="bold", parse_math=False)
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, _COLUMNS, place)
        for column, style, label in ((name, ".-", "training"), (f"eval_{name}", "o-", "evaluation")):
            if having := [row for row in history if column in row]:
                steps, values = ([row[key] for row in having] for key in ("steps", column))
                axes.plot(steps, values, style, markersize=4, linewidth=1, label=label)
        axes.set_title(name, loc="left", fontsize=10)
        axes.set_xlabel("steps", fontsize=9)
        axes.tick_params(labelsize=8)
        axes.ticklabel_format(axis="x", scilimits=(0, 4))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        if place == 1 and axes.lines:
            axes.legend(frameon=False, fontsize=8)
    return figure
