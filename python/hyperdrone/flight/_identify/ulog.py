"""Reads PX4's ULog files, through pyulog."""

import contextlib
import io
import struct

import numpy as np

from ..._bridge.optional import need
from ..._formats.source import Source
from .log import CUT, Floats, Log

MAGIC = b"ULog\x01\x12\x35"

# PX4's y is right and its z down.
_FLIP = np.array([1, 1, -1, -1])
# Its usual motors 1 to 4 are front right, back left, front left and back right.
_QUAD_X = np.array([[1.0, -1], [-1, 1], [1, 1], [-1, -1]])
_FASTER = 'add "High rate" to the parameter SDLOG_PROFILE, and fly again'


def read(source: Source) -> Log:
    pyulog = need("pyulog", "to read PX4's logs")
    data = source.read()
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # It prints what it finds damaged.
            log = pyulog.ULog(io.BytesIO(data), ["sensor_combined", "actuator_motors"])
    except MemoryError:
        raise
    except Exception as error:  # Its errors are of many kinds.
        raise source.error(f"the ULog is damaged: {error!s:.200}") from None
    topics = {topic.name: topic.data for topic in log.data_list if topic.multi_id == 0}
    parameters = log.initial_parameters
    if parameters.get("CA_ROTOR_COUNT", 4) != 4:
        raise source.error(f"expected a quadrotor, but CA_ROTOR_COUNT is {parameters['CA_ROTOR_COUNT']}")

    def stream(topic: str, field: str, count: int) -> Floats:
        names = ["timestamp", *(f"{field}[{i}]" for i in range(count))]
        if not set(names) <= set(topics.get(topic, ())):
            raise source.error(f"it lacks {topic}.{field}; use PX4 1.14 or newer, {_FASTER}")
        with np.errstate(invalid="ignore"):  # Damage may leave signalling NaNs.
            rows = np.column_stack([topics[topic][name].astype(float) for name in names])
        rows[:, 0] /= 1e6
        return rows

    def of_rotors(key: str) -> Floats:
        return np.array([parameters.get(f"CA_ROTOR{i}_{key}", 0) for i in range(4)], float)

    motors = stream("actuator_motors", "control", 4)
    motors[np.isnan(motors)] = 0  # which is how PX4 stops a motor
    places = np.column_stack([of_rotors("PX"), -of_rotors("PY")])
    notes = [CUT] if not log.has_data_appended and _ends_within_a_message(data) else []
    if log.file_corruption:
        notes.append("parts of it are damaged, and are left out")
    return Log(
        source.name,
        stream("sensor_combined", "accelerometer_m_s2", 3) * _FLIP,
        stream("sensor_combined", "gyro_rad", 3) * _FLIP,
        motors,
        # With a thrust model, PX4 takes the command as a force and works out the throttle itself.
        command="force" if parameters.get("THR_MDL_FAC", 0) > 0 else "speed",
        places=places if places.any(axis=1).all() else _QUAD_X,
        spin=-np.sign(of_rotors("KM")) if of_rotors("KM").all() else None,
        notes=tuple(notes),
        faster=_FASTER,
    )


def _ends_within_a_message(data: bytes) -> bool:
    """pyulog stops there silently. Each message is its size, a type and that many bytes."""
    at = 16
    while at + 3 <= len(data):
        at += 3 + struct.unpack_from("<H", data, at)[0]
    return at != len(data)
