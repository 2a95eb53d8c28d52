"""Draws the ratios of runs that `--json` recorded: python -m benchmarks.chart OUT.svg RUN.json ..."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

TICKS = (1, 1.5, 2, 3, 5, 10, 20, 30)


def draw(out: Path, runs: list[Path]) -> None:
    documents = [json.loads(path.read_text()) for path in runs]
    names = [workload["name"] for workload in documents[0]["workloads"]]
    figure = Figure(figsize=(7.5, 1.3 + 0.45 * len(names)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(documents)
    for i, document in enumerate(documents):
        ratios = {workload["name"]: workload["ratio"] for workload in document["workloads"]}
        rows = [row - 0.4 + (i + 0.5) * height for row in range(len(names))]
        label = f"{document['cores']} core{'s' * (document['cores'] > 1)}"
        axes.barh(rows, [ratios[name] - 1 for name in names], height, left=1, label=label)
        for row, name in zip(rows, names, strict=True):
            axes.text(1.02 * max(ratios[name], 1), row, f"{ratios[name]:.2f}×", va="center", fontsize=8)
    axes.set_xscale("log")
    axes.margins(x=0.1)
    axes.minorticks_off()
    axes.set_xticks(TICKS, [f"{tick:g}×" for tick in TICKS])
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.set_xlabel("the fastest peer's time over hyperdrone's")
    axes.legend(loc="lower right")
    # Text stays text, and equal runs give equal files.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}):
        figure.savefig(out, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description="Draw recorded ratios.")
    parser.add_argument("out", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    arguments = parser.parse_args()
    draw(arguments.out, arguments.runs)
