"""Times training steps on a GPU beside eager PyTorch, in true float32: python -m benchmarks.gpu.

The exit code is 1 if the two disagree or a target is missed.
"""

import dataclasses
import sys

import torch

import hyperdrone as hd

from . import harness, ours, report
from .peers import with_torch
from .workloads import WORKLOADS, Workload

ROUNDS = 15
# On an H100. The block may take half as long again as it does with cuDNN.
TARGETS = {"train_mlp_64": 3, "train_mlp_256": 3, "train_gru": 3, "train_resnet_block": 1 / 1.5}


def contestants(workload: Workload, data_device: str = "cuda") -> list[harness.Contestant]:
    """Both get their data as torch tensors that are already on data_device, where torch also runs."""
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    with torch.device(data_device):
        (peer,) = with_torch.contestants(workload, torch.get_num_threads())
        x, labels = torch.tensor(workload.inputs()), torch.tensor(workload.labels())
    both = [ours.training(workload.model("cuda"), x, labels, workload.resets()), peer]
    if data_device == "cuda":
        return [dataclasses.replace(one, settle=torch.cuda.synchronize) for one in both]
    return both


def main() -> None:
    if not torch.cuda.is_available() or "cuda:0" not in hd.devices():
        sys.exit("error: the benchmark needs a GPU that both PyTorch and hyperdrone can use")
    print(f"GPU:      {torch.cuda.get_device_name()}")
    print(f"Versions: hyperdrone {hd.__version__}, torch {torch.__version__}\n")

    results = []
    for name, target in TARGETS.items():
        workload = dataclasses.replace(WORKLOADS[name], target=target)
        both = contestants(workload)
        try:
            harness.check(both)
        except harness.DisagreementError as error:
            print(f"error: {name}: {error}", file=sys.stderr)
            continue
        results.append(report.Result(name, workload, harness.measure(both, ROUNDS, 0)))
        print(results[-1].details(), end="\n\n", flush=True)
    print(report.table(results, [ours.LIBRARY, with_torch.LIBRARY]))
    if sum(bool(result.met) for result in results) < len(TARGETS):
        sys.exit(1)


if __name__ == "__main__":
    main()
