"""Prints the counts as Markdown. The exit code is 1 if a target is missed."""

import sys
from collections.abc import Sequence
from functools import cache

from hyperdrone._verify import CHIP_CORES, CORES, ToolchainError

from . import measure
from .workloads import ASSEMBLY, BASELINE, CNN, FLOAT, INT16, MLP, RAPTOR, TARGETS, Workload

_PREFACE = """\
These are **instruction counts under QEMU, not times on boards**: they leave out cycles per instruction,
caches and flash. Each is the mean of a step with random weights, at -O2 / -O3. Exports include their
checks for NaN; the baseline has none. Xtensa is compiled by upstream LLVM, not Espressif's GCC, and its
counts include the harness's own expf, tanhf, division and 64-bit product."""

count = cache(measure.instructions)


def table(title: str, rows: Sequence[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    print(f"\n### {title}\n", lines[0], "|---" * len(rows[0]) + "|", *lines[1:], sep="\n", flush=True)


def counts(workload: Workload, variants: Sequence[str]) -> None:
    def cell(core: str, variant: str) -> str:
        if variant == ASSEMBLY and core != "xtensa":
            return ""
        return " / ".join(f"{count(workload, core, variant, level):,}" for level in "23")

    rows = [[f"{core} ({CORES[core].chips})", *(cell(core, v) for v in variants)] for core in CHIP_CORES]
    table(workload.title, [["Core", *variants], *rows])


def ratios() -> bool:
    rows = [["Core", "Code", "-O2", "Target at -O2", "Verdict", "-O3"]]
    for (core, variant), target in TARGETS.items():
        o2, o3 = (count(MLP, core, BASELINE, level) / count(MLP, core, variant, level) for level in "23")
        rows.append(
            [core, variant, f"{o2:.2f}×", f"{target:g}×", "met" if o2 >= target else "missed", f"{o3:.2f}×"]
        )
    table("The MLP: times fewer instructions than the baseline", rows)
    return not any("missed" in row for row in rows)


def main() -> int:
    try:
        for core in CHIP_CORES:
            CORES[core].require()
    except ToolchainError as error:
        print(error, file=sys.stderr)
        return 2
    print(_PREFACE)
    counts(MLP, (BASELINE, FLOAT, ASSEMBLY, INT16))
    met = ratios()
    for workload in (RAPTOR, CNN):
        counts(workload, (FLOAT, ASSEMBLY, INT16))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
