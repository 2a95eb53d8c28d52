"""Draws the flights of a report."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._bridge import Path
from .._pictures import check_picture, new_figure, save_figure
from ._scenario import RATE

if TYPE_CHECKING:
    from ._report import Case, Report

_MOST_FLIGHTS = 40  # in a panel
_FLOWN, _LOST, _TARGET = "#1f6fb5", "#d1342b", "#111111"


def draw(report: "Report", path: Path) -> None:
    check_picture(path)
    columns = 4 if len(report.cases) <= 8 else 3
    rows = math.ceil(len(report.cases) / columns)
    figure = new_figure(3.3 * columns, 2.8 * rows + 0.4)
    for place, case in enumerate(report.cases, 1):
        _panel(figure.add_subplot(rows, columns, place), case)
    verdict = "passed" if report.passed else "FAILED"
    figure.suptitle(f"Flight test in simulation: {verdict}", x=0.005, ha="left", fontweight="bold")
    keys = (("flight", _FLOWN, "-"), ("lost", _LOST, "-"), ("target", _TARGET, "--"))
    lines = [figure.axes[0].plot([], [], style, color=colour, label=name)[0] for name, colour, style in keys]
    figure.legend(handles=lines, loc="upper right", ncols=3, frameon=False, borderaxespad=0)
    save_figure(figure, path)


def _panel(axes: Any, case: "Case") -> None:
    lost = np.isnan(case.positions[-1, :, 0])
    shown = np.argsort(~lost, kind="stable")[:_MOST_FLIGHTS]
    positions, targets = case.positions[:, shown], case.targets[:, shown]
    time = np.broadcast_to(np.arange(1, len(positions) + 1)[:, None] / RATE, positions.shape[:2])
    if case.name in ("take-off", "upset"):
        flown, wanted = (time, (positions - targets)[..., 2]), (time, 0 * time)
        labels = ("time (s)", "height above the target (m)")
    elif case.name.startswith(("hover", "step")):
        flown, wanted = (time, np.linalg.norm(positions - targets, axis=2)), (time, 0 * time)
        labels = ("time (s)", "distance from the target (m)")
    else:
        # The two axes along which the target moves most.
        a, b = sorted(np.argsort(-np.ptp(targets[:, 0], axis=0), kind="stable")[:2])
        flown, wanted = (positions[..., a], positions[..., b]), (targets[..., a], targets[..., b])
        labels = (f"{'xyz'[a]} (m)", f"{'xyz'[b]} (m)")
        axes.set_aspect("equal", adjustable="datalim")

    for colour, chosen in ((_FLOWN, ~lost[shown]), (_LOST, lost[shown])):
        axes.plot(flown[0][:, chosen], flown[1][:, chosen], color=colour, linewidth=0.8, alpha=0.5)
    axes.plot(wanted[0][:, 0], wanted[1][:, 0], "--", color=_TARGET, linewidth=1)

    error = "" if case.error is None else f", error {100 * case.error:.1f} cm"
    title = f"{case.name}\n{case.survived} of {case.flights} survive{error}"
    axes.set_title(title, loc="left", fontsize=10, color=_TARGET if case.passed else _LOST)
    axes.set_xlabel(labels[0], fontsize=9)
    axes.set_ylabel(labels[1], fontsize=9)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
