"""Prints the counts as Markdown. The exit code is 1 if a target is missed."""

import sys
from collections.abc import Iterable, Iterator, Sequence

from hyperdrone._verify import CHIP_CORES, CORES, ToolchainError

from . import measure
from .targets import TARGETS
from .workloads import BASELINE, FLOAT, INT16, MLP, PEER, PLAIN_C, WORKLOADS


def table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"### {title}\n\n| {' | '.join(head)} |\n{'|---' * len(head)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def counts() -> Iterator[list[str]]:
    for workload in WORKLOADS:
        for variant in (BASELINE, PEER, FLOAT, PLAIN_C, INT16) if workload == MLP else (PEER, FLOAT, INT16):
            cells = (f"{measure.instructions(workload, core, variant, '2'):,}" for core in CHIP_CORES)
            yield [workload.name, variant, *cells]


def verdicts() -> Iterator[list[str]]:
    for target in TARGETS:
        form = "{:.2f}×" if target.over else "{:,.0f}"
        bound = f"{'≤' if target.at_most else '≥'} {target.bound:,g}{'×' if target.over else ''}"
        for core in target.cores:
            o2, o3 = (form.format(target.value(core, level)) for level in "23")
            yield [target.name, core, o2, bound, "met" if target.met(core) else "missed", o3]


def main() -> int:
    try:
        for core in CHIP_CORES:
            CORES[core].require()
    except ToolchainError as error:
        print(error, file=sys.stderr)
        return 2
    cores = (f"{core} ({CORES[core].chips})" for core in CHIP_CORES)
    table("Instructions of a step", ["Model", "Code", *cores], counts())
    table(
        "Targets for firmware", ["Instructions", "Core", "-O2", "Target at -O2", "Verdict", "-O3"], verdicts()
    )
    return 0 if all(target.met(core) for target in TARGETS for core in target.cores) else 1


if __name__ == "__main__":
    sys.exit(main())
