"""Finds GRUs and LSTMs that a graph writes as separate operations, and replaces them with single nodes.

facts.py infers shapes and constants, affine.py reads the gates' arguments, steps.py matches one time step,
chains.py links consecutive steps, and rewrite.py replaces them.
"""

from ..program import Program
from .affine import Reader
from .chains import join
from .facts import Facts
from .rewrite import Rewriter
from .steps import match


def fuse_cells(program: Program) -> Program:
    """Return an equivalent program. Anything that is not exactly a GRU or an LSTM is left unchanged."""
    operators = {node.op for node in program.nodes}
    if not ({"Sigmoid", "Tanh"} <= operators or {"Clip", "Div", "Mul", "Sub"} <= operators):
        return program
    facts = Facts(program)
    reader = Reader(facts)
    ends = [name for name, node in facts.producers.items() if node.op in ("Add", "Mul")]
    chains = join(facts, [step for name in ends if (step := match(reader, name))])
    if not chains:
        return program
    rewriter = Rewriter(program, reader)
    for chain in chains:
        rewriter.fuse(chain)
    return rewriter.program()
