"""Flies an exported Crazyflie controller on the PC, at 1 kHz, in the simulator of flight_physics.

crazyflie/ stands in for the firmware, and holds none of its text. The state estimate is perfect.
"""

import ctypes
import dataclasses
import tempfile
from pathlib import Path

import numpy as np
from exported import FLAGS, pointer
from flight_physics import FILE_KEYS, Drones, Frame, turn
from support import HELPERS, run, tool

STAND_IN = HELPERS / "crazyflie"
HEADERS = ("controller", "controller_pid", "log", "param", "platform_defaults", "stabilizer_types")
STRICT = (*FLAGS, "-Os", "-Wdouble-promotion", "-Wshadow")
COMPENSATED = "-DCONFIG_ENABLE_THRUST_BAT_COMPENSATED"
DISABLE, ABSOLUTE, VELOCITY = range(3)
LEAST_FORCE = 0.107

_MODES = [(axis, "i4") for axis in ("x", "y", "z", "roll", "pitch", "yaw", "quat")]
_VECTORS = [(name, "f4", 3) for name in ("position", "velocity", "attitude", "attitude_rate")]
_REST = [("quaternion", "f4", 4), ("thrust", "f4"), *_MODES, ("timestamp", "u4"), ("velocity_body", "?")]
SETPOINT = np.dtype(_VECTORS + _REST, align=True)


def setpoint(**fields):
    """With no fields, it says "motors off"."""
    result = np.zeros((), SETPOINT)
    for name, value in fields.items():
        result[name] = value
    return result


def go_to(position, degrees=0, **fields):
    modes = dict.fromkeys(("x", "y", "z", "yaw"), ABSOLUTE)
    return setpoint(**modes | {"position": position, "attitude": (0, 0, degrees)} | fields)


def firmware_flags(workspace, thrust_max=0.12):
    """Write the headers that a controller includes, and return the compiler's options for them."""
    for header in HEADERS:
        Path(workspace, f"{header}.h").write_text('#include "firmware.h"\n')
    return [f"-I{workspace}", f"-I{STAND_IN}", f"-DTHRUST_MAX={thrust_max}f", COMPENSATED]


def compile_controller(folder, workspace, thrust_max=0.12):
    library = Path(workspace, "controller.so")
    sources = [*Path(folder).glob("src/*.c"), STAND_IN / "stand_in.c"]
    flags = firmware_flags(workspace, thrust_max)
    run(tool("cc"), *STRICT, *flags, "-shared", "-fPIC", *sources, "-lm", "-o", library)
    return library


class _Variable(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("type", ctypes.c_char), ("address", ctypes.c_void_p))


class Crazyflie:
    """A drone that has just been switched on, on the ground. The rotors of `airframe` are M1 to M4.

    `drone["policy.enable"]` reads or writes a parameter, or reads a log variable. `forces` has a row for
    each tick, and `positions` and `active` have one for each 10 ms.
    """

    def __init__(self, library, airframe, thrust_max=0.12, degrees=0):
        # A copy under a new name has variables of its own.
        with tempfile.NamedTemporaryFile(dir=library.parent, suffix=".so", delete=False) as copy:
            copy.write(library.read_bytes())
        self.firmware, self.thrust_max = ctypes.CDLL(copy.name), thrust_max
        self.frame = frame = Frame(**{key: getattr(airframe, key) for key in (*FILE_KEYS, "drag")})
        start = np.zeros((17, 1))
        start[6:10] = turn(np.radians([[0], [0], [degrees]]))
        self.drones = Drones([frame], start, ground=True)
        self.variables = dict(self._table("parameters")) | dict(self._table("logs"))
        self.tick, self.forces, self.positions, self.active = 1, [], [], []
        self.last = setpoint()

        levers = [*np.abs(frame.rotors).sum(0)[::-1], 4 * frame.torque]
        ctypes.c_float.in_dll(self.firmware, "mass").value = frame.mass
        (ctypes.c_float * 3).in_dll(self.firmware, "authority")[:] = (
            np.divide(frame.inertia, levers) / thrust_max
        )
        self.firmware.controllerOutOfTreeTest.restype = ctypes.c_bool
        self.firmware.controllerOutOfTreeInit()
        self.passed_self_test = self.firmware.controllerOutOfTreeTest()
        for _ in range(9):  # so that each 10 ms begin with a step of the policy
            self.run_tick(self.last)

    def _table(self, name):
        group = ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(self.firmware, f"{name}_group")))
        for row in ctypes.pointer(_Variable.in_dll(self.firmware, name)):
            if not row.name:
                return
            kind = {b"B": ctypes.c_uint8, b"f": ctypes.c_float}[row.type]
            yield f"{group.decode()}.{row.name.decode()}", kind.from_address(row.address)

    def __getitem__(self, name):
        return self.variables[name].value

    def __setitem__(self, name, value):
        self.variables[name].value = value

    @property
    def state(self):
        return self.drones.state[:, 0]

    @property
    def degrees(self):
        w, x, y, z = self.state[6:10]
        return np.degrees(np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)))

    def estimate(self):
        """Position, velocity, the quaternion as x y z w, and the gyro in deg/s."""
        return np.float32([*self.state[[0, 1, 2, 3, 4, 5, 7, 8, 9, 6]], *np.degrees(self.state[10:13])])

    def run_tick(self, goal, estimate=None):
        """Call the controller once, without moving the drone, and return the forces."""
        estimate, forces = self.estimate() if estimate is None else estimate, np.zeros(4, np.float32)
        arguments = pointer(goal), pointer(estimate[10:]), pointer(estimate), self.tick, pointer(forces)
        self.firmware.run_tick(*arguments)
        self.tick += 1
        self.forces.append(forces)
        return forces

    def _received(self, goal):
        """The setpoint as the firmware hands it on. `goal` is None while the link is down."""
        if goal is not None:
            self.last = goal.copy()
            self.last["timestamp"] = self.tick
        age, goal = self.tick - self.last["timestamp"], self.last.copy()
        if age > 500:
            level = {"x": DISABLE, "y": DISABLE, "roll": ABSOLUTE, "pitch": ABSOLUTE, "yaw": VELOCITY}
            for name, mode in level.items():
                goal[name] = mode
        return setpoint() if age > 2000 else goal

    def fly(self, seconds, goal, estimate=None):
        """Send the setpoint every 10 ms. `estimate` replaces the true one."""
        c0, c1, c2 = self.frame.thrust
        for _ in range(round(100 * seconds)):
            received, seen = self._received(goal), self.estimate() if estimate is None else estimate
            forces = np.array([self.run_tick(received, seen) for _ in range(10)], float)
            assert np.isfinite(forces).all(), "the firmware does not catch a NaN"
            forces = np.where(forces < LEAST_FORCE, 0, forces.clip(0, 1)).mean(0)
            # Battery compensation finds the command at which the motor gives that force.
            missing = np.maximum(forces * self.thrust_max - c0, 0)
            command = (np.sqrt(c1 * c1 + 4 * c2 * missing) - c1) / (2 * c2) if c2 else missing / c1
            self.drones.step(2 * np.where(missing > 0, command, 0)[None] - 1)
            self.positions.append(self.state[:3].copy())
            self.active.append(self["policy.active"])

    def error(self, position, seconds=1):
        """The RMS distance from a position, over the last seconds."""
        return np.sqrt(((np.array(self.positions[-round(100 * seconds) :]) - position) ** 2).sum(1).mean())


@dataclasses.dataclass(frozen=True)
class Flight:
    policy_flew: bool
    """From take-off to the end, without a hand-back."""
    hover_error: float
    moved_error: float
    heading_error: float
    """In degrees; the other two are RMS metres."""


def fly_controller(folder, airframe, thrust_max=0.12):
    """Compile the export in `folder`, switch on, take off to 1 m, then move by 0.7 m and turn by 90°.

    `airframe` is the drone that flies: a flight.Airframe or a Frame, with its rotors as M1 to M4.
    """
    with tempfile.TemporaryDirectory() as workspace:
        drone = Crazyflie(compile_controller(folder, workspace, thrust_max), airframe, thrust_max)
    assert drone.passed_self_test, f"policy.reason is {drone['policy.reason']}"
    drone["policy.enable"] = 1
    drone.fly(0.2, setpoint())
    assert not np.any(drone.forces), "the motors ran at power-on"
    drone.fly(5, go_to((0, 0, 1)))
    hover_error = drone.error((0, 0, 1))
    drone.fly(5, go_to((0.5, -0.5, 1), 90))
    return Flight(all(drone.active[20:]), hover_error, drone.error((0.5, -0.5, 1)), abs(drone.degrees - 90))
