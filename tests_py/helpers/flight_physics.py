"""A quadrotor simulator in numpy that shares no code with hyperdrone's. Every drone has its own airframe."""

import dataclasses
import json

import numpy as np

DT, GRAVITY = 0.01, 9.81
FILE_KEYS = ("mass", "inertia", "rotors", "spin", "thrust", "torque", "lag")


@dataclasses.dataclass(frozen=True)
class Frame:
    """The keys of an airframe file, and one more for RotorPy's model."""

    mass: float
    inertia: tuple
    rotors: tuple
    spin: tuple
    thrust: tuple
    torque: float
    lag: tuple
    drag: float = 0.0
    dead_zone: float = 0.0
    # Newtons for each m/s of airspeed at a hub at full speed: across the rotor's axis, and along it.
    rotor_drag: tuple = (0.0, 0.0)

    @property
    def thrust_to_weight(self):
        return 4 * sum(self.thrust) / (self.mass * GRAVITY)

    @property
    def hover(self):
        """The rotor speed that carries the weight."""
        c0, c1, c2 = self.thrust
        missing = self.mass * GRAVITY / 4 - c0
        return 2 * missing / (c1 + np.sqrt(c1 * c1 + 4 * c2 * missing))

    def heavier(self, factor):
        return dataclasses.replace(self, mass=self.mass * factor)

    def toml(self):
        return "".join(f"{key} = {json.dumps(np.array(getattr(self, key)).tolist())}\n" for key in FILE_KEYS)


def cross_layout(x, y):
    """Front right, back right, back left, front left."""
    return ((x, -y), (-x, -y), (-x, y), (x, y))


SPIN = (-1, 1, -1, 1)
# Both are from RLtools' L2F simulator.
CRAZYFLIE = Frame(
    mass=0.0306,
    inertia=(9.416556729e-6, 9.644051702e-6, 1.745951732e-5),
    rotors=cross_layout(0.028, 0.028),
    spin=SPIN,
    thrust=(0.00352526, 0.01437313, 0.09223048),
    torque=4.665e-3,
    lag=(0.0554545, 0.2493939),
)
X500 = Frame(
    mass=2.0,
    inertia=(0.021705, 0.021304, 0.039396),
    rotors=cross_layout(0.176777, 0.176777),
    spin=SPIN,
    thrust=(0, 0, 15.92612),
    torque=0.10847,
    lag=(0.054, 0.054),
)


def rotation(q):
    """Turn quaternions [4, n], as w x y z, into matrices [3, 3, n]."""
    (_, wx, wy, wz), (_, xx, xy, xz), (_, _, yy, yz), (_, _, _, zz) = 2 * q[:, None] * q
    return np.array(
        [[1 - yy - zz, xy - wz, xz + wy], [xy + wz, 1 - xx - zz, yz - wx], [xz - wy, yz + wx, 1 - xx - yy]]
    )


def turn(vectors):
    """Return the quaternions [4, ...] of rotation vectors [3, ...]."""
    angle = np.sqrt((vectors * vectors).sum(0, keepdims=True))
    return np.concatenate([np.cos(angle / 2), vectors * np.sinc(angle / (2 * np.pi)) / 2])


class Drones:
    """`state` is [17, n]: position, velocity, attitude, body rates and rotor speeds.

    With `ground`, a drone that sinks to z = 0 rests there. `impact` keeps the speed of its hardest landing.
    """

    def __init__(self, frames, state, ground=False):
        def column(key):
            return np.ascontiguousarray(np.array([getattr(frame, key) for frame in frames], float).T)

        self.state, self.ground, self.impact = np.array(state, float), ground, np.zeros(len(frames))
        self.mass, self.inertia, self.curve, self.lag = map(column, ("mass", "inertia", "thrust", "lag"))
        self.drag, self.dead_zone, self.rotor_drag = map(column, ("drag", "dead_zone", "rotor_drag"))
        self.x, self.y = column("rotors")
        self.yaw_arm = column("torque") * column("spin")

    def slope(self, state, command):
        v, q, (wx, wy, wz), r = state[3:6], state[6:10], state[10:13], state[13:]
        matrix = rotation(q)
        thrust = self.curve[0] + r * (self.curve[1] + r * self.curve[2])

        ax, ay, az = (matrix * v[:, None]).sum(0)
        across, along = self.rotor_drag[:, None] * r
        fx, fy = across * (wz * self.y - ax), -across * (wz * self.x + ay)
        fz = thrust - along * (az + wx * self.y - wy * self.x)
        yaw = self.yaw_arm * thrust + self.x * fy - self.y * fx
        wrench = np.array([fx, fy, fz, self.y * fz, -self.x * fz, yaw]).sum(1)

        acceleration = (matrix * wrench[:3]).sum(1) / self.mass - self.drag * v
        acceleration[2] -= GRAVITY
        a, b, c, d = q / 2
        turning = [
            -b * wx - c * wy - d * wz,
            a * wx + c * wz - d * wy,
            a * wy + d * wx - b * wz,
            a * wz + b * wy - c * wx,
        ]
        jx, jy, jz = self.inertia
        gyroscopic = np.array([(jz - jy) * wy * wz, (jx - jz) * wz * wx, (jy - jx) * wx * wy])
        spooling = (command - r) / np.where(command >= r, *self.lag)
        return np.concatenate([v, acceleration, turning, (wrench[3:] - gyroscopic) / self.inertia, spooling])

    def step(self, actions, flying=True):
        """Advance the drones that are `flying` by 10 ms, under actions [n, 4]."""
        command = (np.clip(actions.T, -1, 1, order="C") + 1) / 2
        command[command < self.dead_zone] = 0
        old = self.state
        k1 = self.slope(old, command)
        k2 = self.slope(old + DT / 2 * k1, command)
        k3 = self.slope(old + DT / 2 * k2, command)
        k4 = self.slope(old + DT * k3, command)
        new = old + DT / 6 * (k1 + 2 * (k2 + k3) + k4)
        new[6:10] /= np.sqrt((new[6:10] ** 2).sum(0))
        new[13:] = new[13:].clip(0, 1)
        if self.ground:
            down = (new[2] <= 0) & flying
            self.impact[down] = np.maximum(self.impact, np.linalg.norm(old[3:6], axis=0))[down]
            new[:13, down] = old[:13, down]
            new[2:6, down] = new[10:13, down] = 0
        self.state = np.where(flying, new, old)
