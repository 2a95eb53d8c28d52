"""What the counts must meet at -O2."""

from dataclasses import dataclass

from . import measure
from .workloads import (
    BASELINE,
    ELU_MLP,
    FLIGHT,
    FLOAT,
    FPU_CORES,
    INT16,
    MLP,
    PEER,
    PLAIN_C,
    RAPTOR,
    SILU_MLP,
    Workload,
)

Code = tuple[Workload, str]


@dataclass(frozen=True)
class Target:
    """A bound on the instructions of some code, or on their ratio to those of another."""

    name: str
    cores: tuple[str, ...]
    code: Code
    over: Code | None
    bound: float
    at_most: bool = False

    def value(self, core: str, optimize: str = "2") -> float:
        def count(workload: Workload, variant: str) -> int:
            return measure.instructions(workload, core, variant, optimize)

        return count(*self.code) / (count(*self.over) if self.over else 1)

    def met(self, core: str) -> bool:
        return self.value(core) <= self.bound if self.at_most else self.value(core) >= self.bound


def _gain(workload: Workload, ours: str, theirs: str, cores: tuple[str, ...], bound: float) -> Target:
    return Target(f"{workload.name}: {theirs} ÷ {ours}", cores, (workload, theirs), (workload, ours), bound)


TARGETS = (
    _gain(MLP, FLOAT, PEER, FPU_CORES, 2),
    _gain(RAPTOR, FLOAT, PEER, FPU_CORES, 1.5),
    _gain(FLIGHT, FLOAT, PEER, FPU_CORES, 1.5),
    _gain(MLP, PLAIN_C, BASELINE, FPU_CORES, 1.6),
    _gain(MLP, FLOAT, BASELINE, ("xtensa",), 2.3),
    _gain(MLP, INT16, BASELINE, ("rv32imc",), 35),
    Target("int16: ELU MLP ÷ MLP", ("rv32imc",), (ELU_MLP, INT16), (MLP, INT16), 1.3, at_most=True),
    Target("int16: SiLU MLP ÷ MLP", ("rv32imc",), (SILU_MLP, INT16), (MLP, INT16), 1.3, at_most=True),
    Target("MLP: int16", ("cortex-m4f",), (MLP, INT16), None, 10_000, at_most=True),
)
