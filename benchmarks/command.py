"""What the benchmarks' command lines share. Imports no numerical library."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

from . import machine

# On several cores, one library's idle workers spin for a while and would slow the next.
PAUSE_SECONDS = 0.25


def require(packages: Sequence[str]) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        sys.exit(f"error: the benchmark needs more packages: pip install {' '.join(missing)}")


def prepare(parser: argparse.ArgumentParser, cores: int, packages: Sequence[str]) -> list[int] | None:
    """Confine the process and return its CPUs, or exit if it lacks the cores or a package.

    Import the contestants only afterwards.
    """
    require(packages)
    try:
        return machine.confine(cores)
    except ValueError as error:
        parser.error(str(error))


def describe_cores(cores: int, cpus: list[int] | None) -> str:
    return f"{cores}, {f'pinned to {cpus}' if cpus else 'NOT pinned: this system cannot'}"


def conclude(targets: Mapping[str, bool]) -> None:
    """Print whether each target was met, and exit with 1 if one was not."""
    for target, met in targets.items():
        print(f"{'met:' if met else 'missed:':7} {target}")
    if not all(targets.values()):
        sys.exit(1)
