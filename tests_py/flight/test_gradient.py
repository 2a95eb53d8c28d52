"""The Go simulator's flight and its gradient, beside PyTorch's autograd, in float64."""

import dataclasses
import json

import flight_autograd
import numpy as np
import pytest
import torch
from flight_autograd import World, tensor
from flight_physics import CRAZYFLIE, DT, X500, turn
from flight_targets import random_frames
from support import ROOT, assert_close, run, tool

STEPS = 40
WEIGHTS = {"Position": 1, "Velocity": 0.3, "Rates": 0.05, "ActionChange": 0.4, "Heading": 0.6, "Tilt": 0.2}
WEIGHTS |= {"Sinking": 0.7, "Straying": 0.9}
BODY = {"Position": 3, "Velocity": 3, "Attitude": 4, "Rates": 3, "Rotors": 4}
NOISES = ("Position", "Attitude", "Velocity", "Rates", "Gust")

EXTRAS = World(
    dataclasses.replace(random_frames(1)[0], drag=0.4, dead_zone=0.2),
    rotor_gains=(1.05, 0.96, 1, 0.98),
    drain=0.003,
    empty=0.93,
    wind=(0.3, -0.4, 0.1),
    gust_keep=0.95,
    gust_kick=0.1,
    noise=(0.005, 0.02, 0.03, 0.05),
    gyro_bias=(0.02, -0.01, 0.03),
    attitude_bias=(-0.01, 0.02, 0.01),
    delay=2,
    first_action=0.1,
    fix_delay=2,
    fix_interval=3,
    centre=(0.1, 0, -0.1),
    size=(0.5, 0.25, 0.1),
    pace=(1.1, 2.3, 0.7),
)
WORLDS = {
    "bare crazyflie": World(CRAZYFLIE),
    "bare x500": World(X500),
    "all extras": EXTRAS,
    "long delays": dataclasses.replace(EXTRAS, delay=9, fix_delay=7, fix_interval=10),
    "tumble": World(CRAZYFLIE),
    "take-off": dataclasses.replace(EXTRAS, frame=X500, ground=-0.3, first_action=-1),
}


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    program = tmp_path_factory.mktemp("probe") / "probe"
    run(tool("go"), "build", "-o", program, "./rltools/flight/internal/sim/probe", cwd=ROOT)
    return lambda request: json.loads(run(program, input=json.dumps(request, default=np.ndarray.tolist)))


def as_request(world, start, gain, offsets):
    """Put a flight in the simulator's terms, in which forces are accelerations."""
    frame, inertia, pace = world.frame, np.array(world.frame.inertia), np.array(world.pace, float)
    x, y = np.transpose(frame.rotors)
    drone = {
        "Thrust": np.outer(world.rotor_gains, frame.thrust) / frame.mass,
        "Turn": np.array([y, -x, frame.torque * np.array(frame.spin)]) * frame.mass / inertia[:, None],
        "Coupling": (np.roll(inertia, -1) - np.roll(inertia, -2)) / inertia,
        "Rise": 1 / frame.lag[0],
        "Fall": 1 / frame.lag[1],
        "DeadZone": frame.dead_zone,
        "Drain": world.drain,
        "Empty": world.empty,
        "Drag": frame.drag,
        "Wind": world.wind,
        "GustKeep": world.gust_keep,
        "GustKick": world.gust_kick,
        "Ground": world.ground,
        "Reach": 100,
        "Noise": world.noise,
        "GyroBias": world.gyro_bias,
        "AttitudeBias": world.attitude_bias,
        "Swing": {
            "Centre": world.centre,
            "Cos": np.cos(pace * DT),
            "SinOver": np.sin(pace * DT) / pace,
            "SinTimes": np.sin(pace * DT) * pace,
        },
        "Costs": WEIGHTS,
    }
    timing = {"Delay": world.delay, "FixDelay": world.fix_delay, "FixInterval": world.fix_interval}
    return {
        "Drone": drone,
        "Body": dict(zip(BODY, np.split(start, np.cumsum([*BODY.values()])[:-1]), strict=True)),
        "Target": {"Position": world.centre, "Velocity": pace * world.size},
        "Timing": timing | {"Command": [world.first_action] * 4},
        "Gain": gain,
        "Actions": offsets,
    }


@pytest.mark.parametrize("name", WORLDS)
def test_the_flight_and_its_gradient_match_pytorch(probe, name):
    world, rng = WORLDS[name], np.random.default_rng(0)
    attitude, rotors = turn(rng.normal(0, 0.3, 3)), rng.uniform(0.3, 0.9, 4)
    start = np.concatenate([[0.65, -0.2, 0.1], [1.2, 0.3, -1], attitude, [1, -2, 0.5], rotors])
    if name == "take-off":
        start[2], start[3:6], start[10:] = world.ground, 0, 0
    gain, offsets = rng.normal(0, 0.05, (4, 22)), rng.normal(0.4, 0.6, (STEPS, 4))
    if name != "tumble":
        # Damping the rates keeps the drone flying under such wild actions.
        x, y = np.transpose(world.frame.rotors)
        gain[:, 15:18] -= 0.1 * np.sign([y, -x, world.frame.spin]).T
    steps = probe(as_request(world, start, gain, offsets))

    leaves = tensor(offsets).requires_grad_()
    noises = tensor([[step["Noise"][key] for key in NOISES] for step in steps])
    flown = flight_autograd.fly(
        world, tensor(start), lambda k, x: leaves[k] + tensor(gain) @ x, noises, WEIGHTS
    )
    [gradient] = torch.autograd.grad(flown[-1].sum(), leaves)
    observations, states, costs = (part.detach().numpy() for part in flown)

    bodies = [np.concatenate([step["Body"][key] for key in BODY]) for step in steps]
    assert_close(bodies, states, "float64", "states")
    assert_close([step["Observation"] for step in steps], observations, "float64", "observations")
    assert_close([step["Cost"] for step in steps], costs, "float64", "costs")
    assert_close([step["Gradient"] for step in steps], gradient.numpy(), "float64", "gradient")

    # The flight took both sides of each branch.
    assert (costs[-1] == 0) == (name == "tumble")
    actions = observations[1:, 18:]
    assert (actions == 1).any() and (actions < 2 * EXTRAS.frame.dead_zone - 1).any()
    if name == "take-off":
        assert states[3, 2] == world.ground < states[-1, 2]
    else:
        assert (observations[:, 0] == 0.5).any() and (np.abs(observations[:, 12:15]) == 1).any()
