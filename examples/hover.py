"""Train a Crazyflie's policy, export it as ESP32 firmware, and fly that C with simulated delay and noise.

python examples/hover.py [--out DIR] [--seed N]
python examples/hover.py --policy FILE --precision int16    # fly a policy that you have, such as RAPTOR

No real drone has flown these policies. docs/flight.md describes the simulator and the test.
"""

import argparse
import importlib.util
import shutil
import sys
import tempfile
from pathlib import Path

import hyperdrone as hd
from hyperdrone import flight


def run(args: argparse.Namespace) -> flight.Report:
    if args.policy:
        policy = hd.load(args.policy)
    else:
        policy = flight.train(args.airframe, seed=args.seed)
        policy.save(args.out / "policy.safetensors")

    hd.export_esp32(policy, args.out / "firmware", precision=args.precision)

    # Another seed, for flights that training has not seen.
    report = flight.evaluate(args.out / "firmware", args.airframe, seed=args.seed + 1)
    print(f"\nThe compiled C in flight:\n{report}")
    report.plot(args.out / "hover.png")
    print(f"Wrote {args.out / 'firmware'} and {args.out / 'hover.png'}")
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="where to write (build/hover; build/flight with --policy)")
    add("--seed", type=int, default=0, metavar="N", help="the random seed (%(default)s)")
    add("--airframe", default="crazyflie", metavar="FILE", help="a TOML file or a preset (%(default)s)")
    add("--policy", type=Path, metavar="FILE", help="fly this policy instead of training one")
    add(
        "--precision",
        choices=["float32", "int16"],
        default="float32",
        help="the firmware's number format (%(default)s)",
    )
    args = parser.parse_args()
    # A separate folder, so that an imported policy's firmware is not mistaken for the trained one's.
    args.out = args.out or Path("build/flight" if args.policy else "build/hover")
    if shutil.which("cc") is None:
        sys.exit("error: no C compiler named cc is on the PATH; install gcc or clang")
    if importlib.util.find_spec("matplotlib") is None:
        sys.exit("error: the picture needs matplotlib: pip install matplotlib")
    try:  # now, rather than after the training
        args.out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=args.out).close()
    except OSError as error:
        sys.exit(f"error: cannot write to the folder {args.out}: {error.strerror}")

    try:
        report = run(args)
    except hd.Error as error:
        sys.exit(f"error: {error}")
    # An imported policy only has to hover, since few are trained for delay. `hyperdrone fly` requires every
    # case.
    if args.policy and not report["hover"].passed:
        sys.exit("error: the compiled C does not hover")
    if not args.policy and not report.passed:
        sys.exit("error: the compiled C fails the flight test")


if __name__ == "__main__":
    main()
