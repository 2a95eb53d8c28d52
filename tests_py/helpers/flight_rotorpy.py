"""RotorPy's Crazyflie, behind the interface of flight_physics.Drones."""

import numpy as np
from flight_physics import DT, Frame
from rotorpy.vehicles.crazyflie_params import quad_params as STOCK
from rotorpy.vehicles.multirotor import Multirotor

TOP_SPEED = STOCK["rotor_speed_max"]
# RotorPy lists the front left rotor first, and we list it last.
OURS, THEIRS = [1, 2, 3, 0], [3, 0, 1, 2]

# The same vehicle for flight_physics, which flies it a hundred times faster.
ROTORPY = Frame(
    mass=STOCK["mass"],
    inertia=(STOCK["Ixx"], STOCK["Iyy"], STOCK["Izz"]),
    rotors=tuple(map(tuple, np.array([*STOCK["rotor_pos"].values()])[OURS, :2])),
    spin=tuple(STOCK["rotor_directions"][OURS]),
    thrust=(0, 0, STOCK["k_eta"] * TOP_SPEED**2),
    torque=STOCK["k_m"] / STOCK["k_eta"],
    lag=(STOCK["tau_m"],) * 2,
    rotor_drag=(STOCK["k_d"] * TOP_SPEED, STOCK["k_z"] * TOP_SPEED),
)


class RotorPy:
    """Its frames may differ from ROTORPY in mass and lag."""

    def __init__(self, frames, state):
        assert all(frame.rotors == ROTORPY.rotors and frame.lag[0] == frame.lag[1] for frame in frames)
        self.state = state
        # Left to choose its first step, the adaptive solver takes longer to the same result.
        solver = {"method": "RK45", "first_step": DT}
        self.vehicles = [
            Multirotor(STOCK | {"mass": frame.mass, "tau_m": frame.lag[0]}, integrator_kwargs=solver)
            for frame in frames
        ]

    def step(self, actions, flying):
        self.state = self.state.copy()
        for i in np.flatnonzero(flying):
            x, v, q, w, rotors = np.split(self.state[:, i], [3, 6, 10, 13])
            old = {"x": x, "v": v, "q": np.roll(q, -1), "w": w, "wind": np.zeros(3)}
            old["rotor_speeds"] = TOP_SPEED * rotors[THEIRS]
            new = self.vehicles[i].step(
                old, {"cmd_motor_speeds": TOP_SPEED * (actions[i, THEIRS] + 1) / 2}, DT
            )
            rotors = new["rotor_speeds"][OURS] / TOP_SPEED
            self.state[:, i] = np.concatenate([new["x"], new["v"], np.roll(new["q"], 1), new["w"], rotors])
