"""What a fit to flight logs found, as data, a table and a picture."""

from dataclasses import dataclass, field

import numpy as np

from ..._bridge import Path
from ..._errors import UnknownNameError
from ..._pictures import check_picture, new_figure, save_figure
from .._airframe import Airframe
from .fit import STRIDE
from .log import Floats
from .signals import RATE

_MEANINGS = {
    "force": "a force",
    "pwm": "PWM, after any battery compensation",
    "speed": "a throttle for the rotor's speed",
    "": "not stated",
}
_SHOWN_SECONDS = 6
_MEASURED, _PREDICTED = "#888888", "#1f6fb5"


@dataclass(frozen=True, kw_only=True)
class Fit:
    """One fitted quantity of an `Identification`.

    Attributes:
        name: one of "thrust", "roll", "pitch", "yaw", "rising lag", "falling lag" and "delay".
        value: its value in the airframe. For roll, pitch and yaw, the angular acceleration per newton at a
            rotor.
        unit: the unit of the value.
        error: the standard error, or None if the quantity was not fitted.
        r2: R² on held-out data, or None for the lags and the delay.
        fitted: False if the flight did not move the drone enough to determine it.
    """

    name: str
    value: float
    unit: str
    error: float | None
    r2: float | None
    fitted: bool


@dataclass(frozen=True, kw_only=True)
class Identification:
    """The result of `fit_logs`. Print it to see a table, or index it by name, as in `result["roll"]`.

    Attributes:
        airframe: the fitted airframe.
        fits: the value and the quality of each fitted quantity.
        airborne: the parts that were used: a log's name, and the start and end in seconds from its start.
        flown: the range of motor commands in the logs. Outside it, the thrust curve is extrapolated.
        notes: warnings about damaged logs, and about what was not fitted and how to fly to fit it.
        measured: the acceleration along z and about x, y and z in those parts, at 50 Hz: [samples, 4].
        predicted: the predictions of `measured`, each from a fit that left that sample out.
    """

    airframe: Airframe
    fits: tuple[Fit, ...]
    airborne: tuple[tuple[str, float, float], ...]
    flown: tuple[float, float]
    notes: tuple[str, ...]
    measured: Floats = field(repr=False, compare=False)
    predicted: Floats = field(repr=False, compare=False)

    def __getitem__(self, name: str) -> Fit:
        for fit in self.fits:
            if fit.name == name:
                return fit
        names = ", ".join(repr(fit.name) for fit in self.fits)
        raise UnknownNameError(f"no fit is named {name!r}; the fits are {names}")

    def __str__(self) -> str:
        lines = [f"In the air: {name}, {start:.1f} to {end:.1f} s" for name, start, end in self.airborne]
        lines += ["", f"{'':12}{'value':>8}  {'error':12}{'':19}held-out R²"]
        for fit in self.fits:
            error = "not fitted" if fit.error is None else f"± {fit.error:.2g}"
            score = "" if fit.r2 is None else f"{fit.r2:.2f}"
            lines.append(f"{fit.name:12}{fit.value:8.4g}  {error:12}{fit.unit:19}{score}".rstrip())
        drone = self.airframe
        lines += [
            "",
            f"The command is {_MEANINGS[drone.command]}. It hovers at {drone.hover_command:.3f}.",
            f"The thrust curve is extrapolated below {self.flown[0]:.2f} and above {self.flown[1]:.2f}.",
        ]
        return "\n".join(lines)

    def plot(self, path: Path) -> None:
        """Plot the predicted and the measured motion to a file, such as a .png. Needs matplotlib."""
        check_picture(path)
        figure = new_figure(12, 10)
        rows = figure.subplots(4, 2, width_ratios=(3, 1))
        time = np.arange(len(self.measured)) * STRIDE / RATE
        length = min(_SHOWN_SECONDS * RATE // STRIDE, len(time))
        for fit, measured, predicted, (trace, cloud) in zip(
            self.fits[:4], self.measured.T, self.predicted.T, rows, strict=True
        ):
            start = np.convolve((measured - measured.mean()) ** 2, np.ones(length), "valid").argmax()
            shown, unit = slice(start, start + length), "m/s²" if fit.name == "thrust" else "rad/s²"
            trace.plot(time[shown], measured[shown], color=_MEASURED, linewidth=1.6, label="measured")
            trace.plot(time[shown], predicted[shown], color=_PREDICTED, linewidth=1, label="predicted")
            trace.set(xlabel="time in the air (s)", ylabel=unit)
            verdict = "" if fit.fitted else ", not excited enough"
            trace.set_title(f"{fit.name}: held-out R² {fit.r2:.2f}{verdict}", loc="left", fontsize=10)
            cloud.plot(measured, predicted, ".", color=_PREDICTED, markersize=2, alpha=0.3, rasterized=True)
            cloud.axline((measured.mean(),) * 2, slope=1, color="black", linewidth=0.8)
            cloud.set(xlabel=f"measured ({unit})", ylabel="predicted")
            for axes in (trace, cloud):
                axes.spines[["top", "right"]].set_visible(False)
        title = f"Predicted and measured: the liveliest {_SHOWN_SECONDS} s, and all samples"
        figure.suptitle(title, x=0.005, ha="left", fontweight="bold")
        figure.legend(handles=rows[0, 0].lines, loc="upper right", ncols=2, frameon=False, borderaxespad=0)
        save_figure(figure, path)
