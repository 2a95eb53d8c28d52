"""`hyperdrone identify`."""

import argparse
import dataclasses
import os
import warnings

from .._pictures import check_picture
from ..flight import fit_logs, presets
from ..flight._identify import COMMANDS
from .command import Outcome, UsageError, check_writable

SUMMARY = "fit an airframe file to flight logs"
DESCRIPTION = """\
Estimate a drone's thrust curve, motor lag, delay and response in roll, pitch and yaw
from its flight logs, and write an airframe file. Each LOG is a log from a Crazyflie's
SD card, a PX4 ULog, or a CSV file with the columns
t, acc_x, acc_y, acc_z, gyro_x, gyro_y, gyro_z and m1 to m4."""
EXAMPLES = """\
examples:
  hyperdrone identify log00 log01 --base crazyflie --mass 0.027 --out drone.toml
  hyperdrone identify flight.ulg --base x500 --mass 1.9 --out drone.toml --plot fits.png"""


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", metavar="LOG", help="logs of the same drone, flown at the same mass")
    add(
        "--base",
        required=True,
        metavar="AIRFRAME",
        help=f"a similar drone, as a TOML file or a preset: {', '.join(presets())}",
    )
    add("--mass", required=True, type=float, metavar="KG", help="the mass as flown, including the battery")
    add("--out", required=True, metavar="TOML", help="the airframe file to write")
    add("--plot", metavar="FILE", help="plot the predicted and measured motion, as .png, .svg or .pdf")
    add(
        "--command",
        dest="meaning",
        choices=COMMANDS,
        help="for CSV: what the logged motor commands represent",
    )


def execute(arguments: argparse.Namespace) -> Outcome:
    out, plot = arguments.out, arguments.plot
    # After `--out log*`, the shell has made the first log the output.
    if not out.lower().endswith(".toml"):
        raise UsageError(f"--out: expected a name that ends in .toml, got {out!r}")
    if plot is not None:
        check_picture(plot)
    written = [out] if plot is None else [out, plot]
    for file in written:
        check_writable(file)
        if os.path.realpath(file) in map(os.path.realpath, [*arguments.logs, arguments.base]):
            raise UsageError(f"{file!r} is a file being read; choose another name")
    found = fit_logs(arguments.logs, base=arguments.base, mass=arguments.mass, command=arguments.meaning)
    for note in found.notes:
        warnings.warn(note, stacklevel=1)
    if plot is not None:
        found.plot(plot)
    # If only the hover thrust was fitted, write a new file but do not overwrite an earlier fit.
    ok = any(fit.fitted for fit in found.fits) or not os.path.exists(out)
    if ok:
        found.airframe.save(out)
    endings = [f"Wrote {out}" if ok else f"Did not replace {out}: the flight shows no more than the hover."]
    endings += [f"Wrote {file}" for file in written[1:]]
    fields = {
        "file": out if ok else None,
        "plot": plot,
        "airframe": dataclasses.asdict(found.airframe),
        "hover_command": found.airframe.hover_command,
        "fits": [dataclasses.asdict(fit) for fit in found.fits],
        "airborne": found.airborne,
        "flown": found.flown,
    }
    return Outcome("\n".join([str(found), *endings]), fields, ok)
