"""A stepped pass beside one whole sequence, and beside PyTorch's loop, on one core.

python -m benchmarks.unroll. The weight gradients' time is what capability "gradient" adds to "backward".
"""

import math
import time
from collections.abc import Callable

import numpy as np

from . import machine
from .command import conclude

STEPS, BATCHES, ROUNDS = 64, (16, 64, 512), 40


def contestants(batch: int) -> dict[str, Callable[[], object]]:
    import torch

    import hyperdrone as hd

    from .workloads import WORKLOADS

    hd.set_num_threads(1)
    torch.set_num_threads(1)
    x = np.random.default_rng(0).standard_normal((STEPS, batch, 22), np.float32)
    dy = np.ascontiguousarray(x[..., :4])

    def stepped(capability: str) -> Callable[[], object]:
        unroll = WORKLOADS["train_gru"].model().to(capability=capability).unroll()
        return lambda: ([unroll.forward(step) for step in x], [unroll.backward(d) for d in dy[::-1]])

    def whole(capability: str) -> Callable[[], object]:
        model = WORKLOADS["train_gru"].model().to(capability=capability)
        back = model.backward_full if capability == "gradient" else model.backward_input
        return lambda: (model.forward(x), back(dy))

    first, cell, last = torch.nn.Linear(22, 64), torch.nn.GRUCell(64, 64), torch.nn.Linear(64, 4)

    def loop() -> None:
        state, outputs = torch.zeros(batch, 64), []
        for step in x:
            state = cell(first(torch.from_numpy(step).requires_grad_()).relu(), state)
            outputs.append(last(state))
        torch.autograd.backward(outputs, list(torch.from_numpy(dy)))

    return {
        "stepped": stepped("gradient"),
        "stepped inputs": stepped("backward"),
        "whole": whole("gradient"),
        "whole inputs": whole("backward"),
        "torch": loop,
    }


def main() -> None:
    machine.confine(1)
    print(f"Dense 22-64, GRU 64, Dense 4, {STEPS} steps")
    print("batch  stepped ms  torch/stepped  stepped/whole  weight gradients, stepped/whole")
    targets = {}
    for batch in BATCHES:
        calls = contestants(batch)
        best = dict.fromkeys(calls, math.inf)
        for _ in range(ROUNDS):
            for name, call in calls.items():
                call()  # warms the caches that the one before has used
                start = time.perf_counter()
                call()
                best[name] = min(best[name], time.perf_counter() - start)
        ours, weights = best["stepped"], [best[n] - best[f"{n} inputs"] for n in ("stepped", "whole")]
        ratios = best["torch"] / ours, ours / best["whole"], weights[0] / weights[1]
        print(f"{batch:5} {1e3 * ours:11.2f}", *(f"{ratio:14.2f}" for ratio in ratios))
        targets[f"at batch {batch}, weight gradients cost no more than a whole sequence's"] = ratios[2] <= 1
    conclude(targets)


if __name__ == "__main__":
    main()
