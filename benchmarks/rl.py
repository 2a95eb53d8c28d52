"""Times whole jobs of SAC, TD3 and PPO on Pendulum, beside RLtools' C++ and Stable-Baselines3.

python -m benchmarks.rl [JOB ...] [--cores N] [--seed N] [--turns N]. A time covers building the agent and
training it, the environment included, but neither imports nor the evaluation that follows.
"""

import argparse
import shutil
import sys
from importlib.metadata import version

from . import machine
from .command import describe_cores, prepare
from .rl_workloads import CONTESTS

PACKAGES = {"rltools": ("scipy_openblas32",), "sb3": ("torch", "stable_baselines3")}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rl", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"from {', '.join(CONTESTS)} (default all)")
    add("--cores", type=int, default=1, metavar="N", help="cores for every library (default 1)")
    add("--seed", type=int, default=0, metavar="N", help="of the first turn; each adds 1 (default 0)")
    add("--turns", type=int, default=5, metavar="N", help="runs, of which the median counts (default 5)")
    args = parser.parse_args()
    if args.cores < 1 or args.turns < 1 or not 0 <= args.seed < 2**31:
        parser.error("--cores and --turns must be positive, and --seed from 0 to 2³¹ - 1")
    if unknown := [name for name in args.jobs if name not in CONTESTS]:
        parser.error(f"no job is named {unknown[0]}; choose from {', '.join(CONTESTS)}")
    chosen = {name: CONTESTS[name] for name in args.jobs or CONTESTS}
    peers = sorted({contest.peer for contest in chosen.values()})
    packages = ["gymnasium", *(package for peer in peers for package in PACKAGES[peer])]
    cpus = prepare(parser, args.cores, packages)

    # Imported only now, so that every library loads into a process that is already confined.
    import hyperdrone as hd

    from . import rl_turns
    from .peers import with_rltools

    if "rltools" in peers and not (with_rltools.HEADERS.is_dir() and shutil.which("g++")):
        sys.exit("error: RLtools' jobs need g++, and the headers that `make .tools/rltools-include` fetches")
    print(f"Processor: {machine.processor()}")
    print(f"Cores:     {describe_cores(args.cores, cpus)}")
    print(f"Kernels:   {hd.cpu_level()}")
    print(f"Versions:  {', '.join(f'{package} {version(package)}' for package in packages)}\n", flush=True)
    seeds = range(args.seed, args.seed + args.turns)
    outcomes = []
    for name, contest in chosen.items():
        outcomes.append(rl_turns.measure(name, contest, seeds, args.cores))
        print(outcomes[-1].details(), flush=True)
    print(f"\n{rl_turns.table(outcomes)}")
    if any(outcome.verdict != "met" for outcome in outcomes):
        sys.exit(1)


if __name__ == "__main__":
    main()
