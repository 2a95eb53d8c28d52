"""Reads the binary logs of the Crazyflie's SD-card deck."""

import io
import re
import struct
import zlib
from typing import Any

import numpy as np

from ..._formats.source import Source
from .log import CUT, GRAVITY, Floats, Log

MAGIC = b"\xbc"
# M1 to M4 are front right, back right, back left and front left.
PLACES = np.array([[1.0, -1], [-1, -1], [-1, 1], [1, 1]])
FULL_PWM = 65535

# For each version, the type of a record's time and its seconds.
_CLOCKS = {1: ("<u4", 1e-3), 2: ("<u8", 1e-6)}
_VARIABLE = re.compile(r"(.+)\(([bBhHiIlLqQefd?])\)")
_CRC_BYTES = 4


def read(source: Source) -> Log:
    data = source.read()
    header = io.BytesIO(data)
    try:
        version, count = struct.unpack("<xHH", header.read(5))
        clock, tick = _CLOCKS[version]
        layouts = dict(_event(header, clock) for _ in range(count))
    except KeyError:
        raise source.error(f"expected a Crazyflie log of version 1 or 2, got version {version}") from None
    except (struct.error, ValueError):
        raise source.error("it starts like a Crazyflie log, but its header is damaged or cut short") from None

    whole = zlib.crc32(data[:-_CRC_BYTES]) == int.from_bytes(data[-_CRC_BYTES:], "little")
    at, end = header.tell(), len(data) - (_CRC_BYTES if whole else 0)
    records = {key: bytearray() for key in layouts}
    while (key := data[at : at + 2]) in layouts and at + (size := layouts[key].itemsize) <= end:
        records[key] += data[at : at + size]
        at += size
    events = [np.frombuffer(records[key], layout) for key, layout in layouts.items()]

    def stream(names: list[str], scale: float) -> Floats:
        having = [event for event in events if set(names) <= set(event.dtype.names or ())]
        if not having:
            raise source.error(f"it lacks {', '.join(names)}; add them to config.txt on the card")
        rows = max(having, key=len)
        with np.errstate(invalid="ignore"):  # Damage may leave signalling NaNs.
            return np.column_stack([rows[" time"] * tick, *(rows[n].astype(float) * scale for n in names)])

    notes: tuple[str, ...] = ()
    if not whole and end - at == _CRC_BYTES and key not in layouts:
        notes = ("its checksum is wrong, so some values may be damaged",)
    elif not whole or at != end:
        notes = (f"{CUT} at byte {at} of {len(data)}",)
    return Log(
        source.name,
        stream([f"acc.{axis}" for axis in "xyz"], GRAVITY),
        stream([f"gyro.{axis}" for axis in "xyz"], np.pi / 180),
        stream([f"motor.m{motor}" for motor in "1234"], 1 / FULL_PWM),
        command="pwm",
        places=PLACES,
        notes=notes,
        faster="raise the frequency in config.txt on the card",
    )


def _event(header: io.BytesIO, clock: str) -> tuple[bytes, np.dtype[Any]]:
    """Return an event's id and the layout of its records."""
    key = header.read(2)
    _text(header)
    fields = [(" id", "<u2"), (" time", clock)]
    for _ in range(struct.unpack("<H", header.read(2))[0]):
        variable = _VARIABLE.fullmatch(_text(header))
        if variable is None:
            raise ValueError
        # numpy's l has 8 bytes, where struct's has 4.
        fields.append((variable[1], "<" + {"l": "i", "L": "I"}.get(variable[2], variable[2])))
    return key, np.dtype(fields)


def _text(header: io.BytesIO) -> str:
    start = header.tell()
    text = header.read(256)
    length = text.index(0)
    header.seek(start + length + 1)
    return text[:length].decode("ascii")
