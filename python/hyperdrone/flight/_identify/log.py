"""What every reader of flight logs returns."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

GRAVITY = 9.81
CUT = "it was cut short, and is used up to the cut"


@dataclass(frozen=True)
class Log:
    """Rows that start with a time in seconds, in SI units with x forward, y left and z up."""

    name: str
    accelerometer: Floats
    gyro: Floats
    motors: Floats
    """Four commands from 0 to 1."""
    command: str = ""
    """What those commands are, if the format says."""
    places: Floats | None = None
    """Each motor's x and y, of which only the direction counts. None stands for the base's order."""
    spin: Floats | None = None
    notes: tuple[str, ...] = ()
    faster: str = "log them more often"
    """The advice to give if the logging rate is too low."""
