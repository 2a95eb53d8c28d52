"""The GPU benchmark's contestants compute the same numbers, and its exit code tells the verdict."""

import contextlib
import dataclasses

import pytest
from benchmarks import gpu, harness, ours
from benchmarks.workloads import WORKLOADS
from cuda_support import EMULATED, require_gpu


@pytest.mark.parametrize("name", gpu.TARGETS)
def test_the_contestants_agree(name):
    require_gpu()
    workload = WORKLOADS[name]
    shape = (4, 4, 64) if len(workload.input_shape) == 3 else workload.input_shape
    small = dataclasses.replace(workload, batch_shape=(3,) * len(workload.batch_shape), input_shape=shape)
    # torch cannot use the emulator.
    both = gpu.contestants(small, "cpu" if EMULATED else "cuda")
    assert [one.library for one in both] == ["hyperdrone", "torch"]
    harness.check(both)


@pytest.mark.parametrize(("ratio", "agree", "passes"), [(3, True, True), (2, True, False), (3, False, False)])
def test_the_exit_code_tells_of_a_miss_or_a_disagreement(monkeypatch, capsys, ratio, agree, passes):
    both = [harness.Contestant(ours.LIBRARY, "", lambda: 1), harness.Contestant("torch", "", lambda: agree)]
    timings = [harness.Timing(ours.LIBRARY, "", [1.0]), harness.Timing("torch", "", [ratio])]
    monkeypatch.setattr(gpu.torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(gpu.torch.cuda, "get_device_name", lambda: "a GPU")
    monkeypatch.setattr(gpu.hd, "devices", lambda: ["cuda:0"])
    monkeypatch.setattr(gpu, "contestants", lambda workload: both)
    monkeypatch.setattr(harness, "measure", lambda *arguments: timings)
    with contextlib.nullcontext() if passes else pytest.raises(SystemExit, match="1"):
        gpu.main()
    assert ("missed" in capsys.readouterr().out) == (ratio < 3)
