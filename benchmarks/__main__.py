"""The command line: python -m benchmarks [NAME ...] [--cores N] [--rounds N] [--avx2] [--json FILE].

The exit code is 1 if the libraries disagree or a target is missed.
"""

import argparse
import json
import platform
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from . import machine
from .command import PAUSE_SECONDS, describe_cores, prepare

PACKAGES = ("numpy", "torch", "jax", "onnx", "onnxruntime")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Time hyperdrone beside torch, JAX and onnxruntime."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only workloads whose name contains one")
    parser.add_argument("--cores", type=int, default=1, metavar="N", help="cores for everyone (default 1)")
    parser.add_argument("--rounds", type=int, default=15, metavar="N", help="turns for each (default 15)")
    parser.add_argument("--compile", action="store_true", help="also try torch.compile (minutes; needs C++)")
    parser.add_argument("--avx2", action="store_true", help="keep everyone but onnxruntime off AVX-512")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every measurement here")
    args = parser.parse_args()
    if args.cores < 1 or args.rounds < 1:
        parser.error("--cores and --rounds must be positive")
    if args.json and (args.json.is_dir() or not args.json.parent.is_dir()):
        parser.error(f"--json: expected a file in an existing folder, got {args.json}")
    cpus = prepare(parser, args.cores, PACKAGES)
    if args.avx2:
        machine.force_avx2()
    run(args, cpus)


def run(args: argparse.Namespace, cpus: list[int] | None) -> None:
    # Imported only now, so that every library loads into a process that is already confined.
    import hyperdrone as hd

    from . import harness, ours, peak, report
    from .workloads import WORKLOADS, Workload

    for part in args.names:
        if not any(part in name for name in WORKLOADS):
            sys.exit(f"error: no workload's name contains {part!r}; they are {', '.join(WORKLOADS)}")
    names = [name for name in WORKLOADS if not args.names or any(part in name for part in args.names)]

    from .peers import with_jax, with_onnxruntime, with_torch

    libraries: dict[str, Callable[[Workload, int], list[harness.Contestant]]] = {
        ours.LIBRARY: ours.contestants,
        with_torch.LIBRARY: partial(with_torch.contestants, compiled=args.compile),
        with_jax.LIBRARY: with_jax.contestants,
        with_onnxruntime.LIBRARY: with_onnxruntime.contestants,
    }
    versions = {"Python": platform.python_version(), ours.LIBRARY: hd.__version__}
    versions |= {package: version(package) for package in PACKAGES}
    flops = peak.measure(hd.cpu_level(), cpus or [None] * args.cores)
    setup = {
        "processor": machine.processor(),
        "system": f"{platform.system()} {platform.machine()}",
        "cores": args.cores,
        "pinned_to": cpus,
        "cpu_level": hd.cpu_level(),
        "peak_flops": flops,
        "versions": versions,
    }
    print(f"Processor: {setup['processor']}, {setup['system']}")
    print(f"Cores:     {describe_cores(args.cores, cpus)}")
    print(f"Kernels:   {setup['cpu_level']}")
    print(f"Peak:      {flops / 1e9:.0f} GFLOP/s in float32, measured")
    print(f"Versions:  {', '.join(f'{name} {number}' for name, number in versions.items())}")
    print(f"Times:     float32, per call; median of {args.rounds} rounds ± half the interquartile range\n")

    results = []
    for name in names:
        workload = WORKLOADS[name].on_cores(args.cores)
        contestants = [one for build in libraries.values() for one in build(workload, args.cores)]
        try:
            harness.check(contestants)
        except harness.DisagreementError as error:
            sys.exit(f"error: {name}: {error}")
        timings = harness.measure(contestants, args.rounds, PAUSE_SECONDS if args.cores > 1 else 0)
        results.append(report.Result(name, workload, timings, flops))
        print(results[-1].details(), end="\n\n", flush=True)

    print(report.table(results, list(libraries)))
    if args.json:
        document = setup | {"workloads": [result.to_json() for result in results]}
        args.json.write_text(json.dumps(document, indent=2) + "\n")
    if any(result.met is False for result in results):
        sys.exit(1)


if __name__ == "__main__":
    main()
