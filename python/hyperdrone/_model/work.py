"""Estimates what a pass costs, which decides when it releases the GIL and when Ctrl-C can stop it."""

import math
from typing import Any

# What an activation or another elementwise operation costs, in multiply-adds.
_PER_OUTPUT = 16


def work_per_row(facts: dict[str, Any]) -> int:
    """Return roughly the multiply-adds of one row. Too many do less harm than too few."""
    sizes = [math.prod(shape) for shape in facts["input_shapes"]]
    work = 0
    for row in facts["summary"]:
        layer, inputs = row["layer"], [sizes[value] for value in row["inputs"] or ()]
        size, positions = math.prod(row["output_shape"]), math.prod(row["output_shape"][:-1])
        sizes.append(size)
        work += sum(inputs) + row["parameters"] * positions + _PER_OUTPUT * size
        # Only these read an element many times without a parameter to show for it.
        if layer["type"] == "dynamic_conv2d":
            work += inputs[1] * positions
        elif layer["type"] in ("max_pool2d", "avg_pool2d"):
            work += math.prod(layer["kernel"]) * size
    return work
