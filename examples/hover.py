"""Teach a Crazyflie to hover, export the policy as ESP32 firmware, and fly that C in the simulator.

python examples/hover.py [--out DIR] [--seed N]
python examples/hover.py --policy FILE --precision int16    # fly a policy that you have, such as RAPTOR

The policy is for this simulator, not for a real drone. Position and velocity are errors in the world frame,
and the spin is in the body frame. An output of -1 stops its rotor, and 1 is full speed. The flights start
near the target: from farther away, clamp position errors to ±0.5 m and velocity errors to ±1 m/s first.
RAPTOR's outputs also need clamping to ±1, which here the simulator does.
"""

import argparse
import math
import shutil
import sys
import tempfile
import time
from pathlib import Path

import hover_ppo
import numpy as np
from hover_firmware import Firmware, FirmwareError
from hover_flights import Flights, fly, in_python
from hover_plot import draw
from quadrotor import ACTIONS, CRAZYFLIE, OBSERVATIONS, RATE, Array, Quadrotors, Starts

import hyperdrone as hd
from hyperdrone import nn

DRONES = 512  # in training
HIDDEN = (64, 64)
ROUGH_STARTS = Starts(position=0.5, degrees=45, velocity=1, spin=1)  # harder than the test, for a margin
FLIGHTS, REQUIRED = 100, 95

METADATA = hd.Metadata(
    inputs=[
        hd.Signal("position", 3, "m"),
        hd.Signal("rotation", 9),
        hd.Signal("velocity", 3, "m/s"),
        hd.Signal("angular_velocity", 3, "rad/s"),
        hd.Signal("previous_action", ACTIONS),
    ],
    outputs=[hd.Signal(rotor, 1) for rotor in ("front_right", "back_right", "back_left", "front_left")],
    control_rate=RATE,
)


def networks(seed: int) -> tuple[hd.Model, hd.Model]:
    """Return an actor and a critic. Both scale their own inputs, so the firmware takes raw observations."""
    hover = 2 * CRAZYFLIE.hover_speed - 1
    at_rest = np.concatenate([np.zeros(3), np.eye(3).ravel(), np.zeros(6), np.full(ACTIONS, hover)])
    scale = np.repeat([5, 3, 1.5, 0.3, 1], [signal.size for signal in METADATA.inputs])
    scaling = nn.ScaleShift(scale.tolist(), (-at_rest * scale).tolist())

    actor = nn.Sequential(
        scaling,
        nn.MLP(ACTIONS, HIDDEN, init="orthogonal", output_gain=0.01),
        nn.ScaleShift(shift=math.atanh(hover)),  # untrained, it just carries its weight
        nn.Activation("tanh"),
    )
    critic = nn.Sequential(scaling, nn.MLP(1, HIDDEN, init="orthogonal", output_gain=0.1))
    seeds = np.random.default_rng(seed).integers(2**32, size=2).tolist()
    return hd.Model(actor, OBSERVATIONS, seed=seeds[0]), hd.Model(critic, OBSERVATIONS, seed=seeds[1])


def train(steps: int, seed: int) -> tuple[hd.Model, Array]:
    """Return the trained actor and its learning curve."""
    hd.set_num_threads(1)  # sums then round alike whatever the number of cores
    actor, critic = networks(seed)
    curve = hover_ppo.train(actor, critic, Quadrotors(DRONES, starts=ROUGH_STARTS, seconds=4), steps, seed)
    actor.metadata = METADATA
    return actor, curve


def load(path: Path) -> hd.Model:
    policy = hd.load(path)
    if (policy.input_shapes, policy.output_shape) != (((OBSERVATIONS,),), (ACTIONS,)):
        found = (
            f"{' and '.join(str(list(shape)) for shape in policy.input_shapes)} to {[*policy.output_shape]}"
        )
        sys.exit(f"error: {path} must map {OBSERVATIONS} observations to {ACTIONS} actions, not {found}")
    if policy.metadata.control_rate not in (None, RATE):
        sys.exit(
            f"error: {path} is for {policy.metadata.control_rate:g} Hz, and the simulator runs at {RATE}"
        )
    policy.metadata = METADATA
    return policy


def fly_firmware(policy: hd.Model, folder: Path, precision: str, seed: int) -> Flights:
    """Export the policy, compile the C, and let it fly from new starts."""
    calibration = None
    if precision == "int16":
        # Integers saturate beyond the ranges that calibration saw, so show it rough flights.
        envs = Quadrotors(FLIGHTS, starts=ROUGH_STARTS, seconds=2)
        calibration = fly(in_python(policy, FLIGHTS), envs, seed).observations
    report = hd.export_esp32(policy, folder, precision=precision, calibration=calibration)
    return fly(Firmware(folder, report, FLIGHTS), Quadrotors(FLIGHTS), seed + 1)


def run(args: argparse.Namespace) -> None:
    if args.policy:
        policy, curve = load(args.policy), None
    else:
        start = time.perf_counter()
        policy, curve = train(args.steps, args.seed)
        policy.save(args.out / "policy.safetensors")
        print(f"Trained in {time.perf_counter() - start:.0f} s, and saved {args.out / 'policy.safetensors'}")

    flights = fly_firmware(policy, args.out / "firmware", args.precision, args.seed)
    draw(args.out / "hover.png", flights, curve)
    print(f"Wrote {args.out / 'firmware'} and {args.out / 'hover.png'}")
    hovering = flights.hovering.sum()
    if hovering < REQUIRED:
        sys.exit(f"error: only {hovering} of {FLIGHTS} flights hover, and {REQUIRED} must")
    print(f"The compiled C hovers in {hovering} of {FLIGHTS} flights")
    print(f"They end {flights.remaining_error:.3f} m from the target, on average")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], exit_on_error=False)
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="where to write (build/hover; build/flight with --policy)")
    add("--seed", type=int, default=0, metavar="N", help="decides the whole run (%(default)s)")
    add(
        "--steps", type=int, default=3_000_000, metavar="N", help="of training, over all drones (%(default)s)"
    )
    add("--policy", type=Path, metavar="FILE", help="fly this policy instead of training one")
    add("--precision", choices=["float32", "int16"], default="float32", help="of the firmware (%(default)s)")
    try:
        args, unknown = parser.parse_known_args()
    except argparse.ArgumentError as error:
        sys.exit(f"error: {error}")
    if unknown:
        sys.exit(f"error: unknown argument {unknown[0]}; see --help")
    if args.steps < 1 or args.seed < 0:
        sys.exit("error: --steps must be positive, and --seed must not be negative")
    if shutil.which("cc") is None:
        sys.exit("error: no C compiler named cc is on the PATH; install gcc or clang")
    # Another policy's firmware must not land beside the checkpoint of a trained one.
    args.out = args.out or Path("build/flight" if args.policy else "build/hover")
    try:  # now, rather than after the training
        args.out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=args.out).close()
    except OSError as error:
        sys.exit(f"error: cannot write to the folder {args.out}: {error.strerror}")

    try:
        run(args)
    except (hd.Error, FirmwareError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
