"""The firmware benchmark's targets, and its refusal to count what is wrong. Counts under QEMU are exact."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks.firmware import __main__ as benchmark
from benchmarks.firmware import measure, plain_onnx, targets
from benchmarks.firmware.workloads import (
    BASELINE,
    DEPTHWISE,
    ELU_MLP,
    FLIGHT,
    FLOAT,
    MLP,
    PEER,
    RAPTOR,
    SILU_MLP,
    Workload,
)
from onnx.reference import ReferenceEvaluator
from support import assert_close, normal, require_core

from hyperdrone import nn
from hyperdrone._verify import CHIP_CORES

# The peer is built in up to eight forms, so it meets each target here only where it comes closest.
CLOSEST = {MLP: "cortex-m4f", RAPTOR: "xtensa", FLIGHT: "cortex-m4f"}


@pytest.mark.parametrize(
    ("target", "core"),
    [
        pytest.param(target, core, id=f"{target.name}, {core}")
        for target in targets.TARGETS
        for core in ([CLOSEST[target.code[0]]] if PEER in target.code else target.cores)
    ],
)
def test_the_target_is_met(target, core):
    require_core(core)
    assert target.met(core), target.value(core)


@pytest.mark.parametrize(
    ("core", "best_known"),
    [("xtensa", 29_654), ("rv32imafc", 21_053), ("cortex-m4f", 22_330), ("rv32imc", 847_766)],
)
def test_a_slow_baseline_does_not_flatter_the_export(core, best_known):
    """The counts are of the same method, written independently."""
    require_core(core)
    for target in targets.TARGETS:
        if BASELINE in target.code and core in target.cores:
            workload, variant = target.over
            assert best_known / measure.instructions(workload, core, variant, "2") >= target.bound


@pytest.mark.parametrize("workload", [ELU_MLP, SILU_MLP, FLIGHT, DEPTHWISE], ids=lambda w: w.name)
def test_every_form_given_to_the_peer_computes_the_model(workload):
    x = normal(3, 1, *workload.input_shape).astype("float32")
    expected = workload.model()(x)
    for form in plain_onnx.forms(workload):
        names, run = [value.name for value in form.graph.input], ReferenceEvaluator(form).run
        state = [np.zeros((1, 32), "float32")] * (len(names) - 1)
        for step, wanted in zip(x, expected, strict=True):
            y, *state = run(None, dict(zip(names, [np.moveaxis(step, -1, 1), *state], strict=True)))
            assert_close(y, wanted, "float32")


def test_the_depthwise_network_runs_on_xtensa():
    """Its strips have enough stages for LLVM to want a jump table."""
    require_core("xtensa")
    assert measure.instructions(DEPTHWISE, "xtensa", FLOAT, "2") < 586_617  # the peer's count


def test_a_peer_with_wrong_outputs_is_not_counted(monkeypatch):
    require_core("rv32imafc")
    workload = Workload("tiny", (nn.Dense(4, "relu"),), (3,))
    wrong = plain_onnx.forms(replace(workload, layers=(nn.Dense(4),)))
    monkeypatch.setattr(plain_onnx, "forms", lambda _: wrong)
    with pytest.raises(RuntimeError, match=r"tiny, emx-onnx-cgen, rv32imafc: .* error"):
        measure.instructions(workload, "rv32imafc", PEER, "2")


@pytest.mark.parametrize(("elu", "code"), [(1300, 0), (1301, 1)])
def test_a_miss_gives_exit_code_1(elu, code, monkeypatch, capsys):
    for core in CHIP_CORES:
        require_core(core)

    def instructions(workload, core, variant, optimize):
        return 35_000 if variant in (BASELINE, PEER) else elu if workload == ELU_MLP else 1000

    monkeypatch.setattr(measure, "instructions", instructions)
    assert benchmark.main() == code
    assert capsys.readouterr().out.count("missed") == code
