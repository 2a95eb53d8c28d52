"""Draws hover.py's learning curve and flights."""

from pathlib import Path

import numpy as np
from hover_flights import HOLD_SECONDS, RADIUS, Flights
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from quadrotor import RATE, Array

BLUE, RED, GREEN, INK = "#2563eb", "#dc2626", "#15803d", "#1f2937"


def draw(path: Path, flights: Flights, curve: Array | None) -> None:
    """Write a picture of the flights, after the learning curve if there is one."""
    with rc_context({"axes.spines.top": False, "axes.spines.right": False, "font.size": 11}):
        count = 2 if curve is None else 3
        figure = Figure(figsize=(4 * count, 3.7), layout="constrained")
        panels = figure.subplots(1, count, gridspec_kw={"wspace": 0.06})
        if curve is not None:
            draw_curve(panels[0], curve)
        draw_paths(panels[-2], flights)
        draw_distances(panels[-1], flights)
        figure.savefig(path, dpi=110)


def draw_curve(axes: Axes, curve: Array) -> None:
    axes.plot(curve[:, 0] / 1e6, curve[:, 1], color=BLUE, linewidth=2)
    axes.set(xlabel="million steps", ylabel="return of an episode", xlim=(0, None), ylim=(0, None))
    title(axes, "Learning from scratch")


def draw_paths(axes: Axes, flights: Flights) -> None:
    x, z = flights.positions[..., 0], flights.positions[..., 2]
    for drones, color in (flights.hovering, BLUE), (~flights.hovering, RED):
        axes.plot(x[:, drones], z[:, drones], color=color, alpha=0.35, linewidth=0.9)
        axes.plot(x[0, drones], z[0, drones], "o", color=color, markersize=3)
    axes.plot(0, 0, "P", color=INK, markeredgecolor="white", markersize=10)
    axes.set(xlabel="x (m); dots are starts, + is the target", ylabel="z (m)")
    axes.set_aspect("equal", adjustable="datalim")
    title(axes, "Flights of the exported C")


def draw_distances(axes: Axes, flights: Flights) -> None:
    distances, hovering = flights.distances, flights.hovering
    time = np.arange(len(distances)) / RATE
    for drones, color in (hovering, BLUE), (~hovering, RED):
        if drones.any():
            axes.plot(time, distances[:, drones], color=color, alpha=0.25, linewidth=0.9)
    axes.fill_between([time[-1] - HOLD_SECONDS, time[-1]], RADIUS, color=GREEN, alpha=0.15, linewidth=0)
    axes.text(
        time[-1] - HOLD_SECONDS / 2, RADIUS, "must stay\nin here", color=GREEN, ha="center", va="bottom"
    )
    axes.set(xlabel="time (s)", ylabel="distance to the target (m)", xlim=(0, time[-1]), ylim=(0, None))
    title(axes, f"{hovering.sum()} of {len(hovering)} hover")


def title(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", color=INK, fontsize=11.5, fontweight="bold")
