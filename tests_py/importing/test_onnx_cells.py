"""The rewriting of spelled-out cells, on its own: onnxruntime runs each graph before and after."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from support import assert_close, normal

from hyperdrone._formats.cells import fuse_cells
from hyperdrone._formats.program import Input, Node, Program

UNITS, STEPS = 6, 3


class Builder:
    def __init__(self, swap=False, **shapes):
        self.program = Program([Input(name, shape) for name, shape in shapes.items()], [], [], {})
        self.swap = swap

    def __call__(self, op, *operands, count=1, **attributes):
        constants, inputs = self.program.constants, []
        for operand in operands[::-1] if self.swap and op in ("Add", "Mul") else operands:
            if not isinstance(operand, str):
                constants[name := f"c{len(constants)}"] = np.asarray(operand)
                operand = name
            inputs.append(operand)
        outputs = [f"v{len(self.program.nodes)}.{index}" for index in range(count)]
        self.program.nodes.append(Node(op, inputs, outputs, attributes))
        return outputs if count > 1 else outputs[0]

    def linear(self, x, inputs, outputs, seed, gemm=False):
        weights, bias = normal(inputs, outputs, seed=seed) / 2, normal(outputs, seed=seed)
        if gemm:
            return self("Gemm", x, weights.T, bias, transB=1)
        return self("Add", self("MatMul", x, weights), bias)

    def gates(self, x, count, sliced=False):
        if sliced:
            return [self("Slice", x, [i * UNITS], [(i + 1) * UNITS], [-1]) for i in range(count)]
        return self("Split", x, axis=-1, num_outputs=count, count=count)

    def zeros(self, like):
        return self("ConstantOfShape", self("Concat", self("Shape", like, end=1), [UNITS], axis=0))

    def gru(self, projected, h, blend="difference", seed=2, squash="Tanh", **options):
        sliced = options.pop("sliced", False)
        xr, xz, xn = self.gates(projected, 3, sliced)
        hr, hz, hn = self.gates(self.linear(h, UNITS, 3 * UNITS, seed, **options), 3, sliced)
        r, z = self("Sigmoid", self("Add", xr, hr)), self("Sigmoid", self("Add", xz, hz))
        if blend.startswith("reset"):
            gated = self("Mul", r, h if blend == "reset before" else self("Neg", h))
            n = self("Tanh", self("Add", xn, self.linear(gated, UNITS, UNITS, seed)))
        else:
            n = self(squash, self("Add", xn, self("Mul", r, hn)))
        if blend in ("difference", "reset before", "reset another"):
            return self("Add", n, self("Mul", z, self("Sub", h, n)))
        rest = self("Sub", np.float32(0.9 if blend == "leaky" else 1), r if blend == "other gate" else z)
        old, new = (rest, z) if blend == "admitting" else (z, rest)
        return self("Add", self("Mul", old, h), self("Mul", new, n))

    def lstm(self, total, c, peephole=False):
        i, g, f, o = self.gates(total, 4)
        f = self("Add", f, self("Mul", c, normal(UNITS)) if peephole else np.float32(1))
        admitted = self("Mul", self("Sigmoid", i), self("Tanh", g))
        c = self("Add", self("Mul", self("Sigmoid", f), c), admitted)
        return self("Mul", self("Sigmoid", o), self("Tanh", c)), c

    def check(self, *outputs):
        """Compare the results before and after, and count the nodes that are left."""
        self.program.outputs = list(outputs)
        fused = fuse_cells(self.program)
        for before, after in zip(run(self.program), run(fused), strict=True):
            assert_close(after, before, "float32")
        return Counter(node.op for node in fused.nodes)


def run(program):
    graph = helper.make_graph(
        [helper.make_node(node.op, node.inputs, node.outputs, **node.attributes) for node in program.nodes],
        "cells",
        [helper.make_tensor_value_info(x.name, onnx.TensorProto.FLOAT, x.shape) for x in program.inputs],
        [helper.make_empty_tensor_value_info(name) for name in program.outputs],
        [numpy_helper.from_array(value, name) for name, value in program.constants.items()],
    )
    defined = {"", *program.constants, *(x.name for x in program.inputs)}
    for node in program.nodes:
        assert defined.issuperset(node.inputs) and defined.isdisjoint(node.outputs)
        defined.update(node.outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    feed = {
        x.name: 2 * normal(*(5 if size == "batch" else size for size in x.shape), seed=seed)
        for seed, x in enumerate(program.inputs)
    }
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)


def assert_fused(counts, op, times=1):
    assert (counts[op], counts["Sigmoid"], counts["Tanh"]) == (times, 0, 0)


@pytest.mark.parametrize("blend", ["difference", "keeping", "admitting", "reset before"])
@pytest.mark.parametrize("other", [False, True])
def test_gru_cell(blend, other):
    b = Builder(other, x=("batch", UNITS), h=("batch", UNITS))
    h = b.gru(b.linear("x", UNITS, 3 * UNITS, 1, gemm=other), "h", blend, gemm=other, sliced=other)
    assert_fused(b.check(h), "GRU")


@pytest.mark.parametrize(
    "options",
    [{"blend": "leaky"}, {"blend": "other gate"}, {"blend": "reset another"}, {"squash": "Softsign"}],
    ids=str,
)
def test_what_only_resembles_a_gru_stays(options):
    b = Builder(x=("batch", 4), h=("batch", UNITS))
    h = b.gru(b.linear(b("Tanh", "x"), 4, 3 * UNITS, 1), "h", **options)
    assert b.check(h)["GRU"] == 0


def test_a_gate_between_two_computed_values_is_not_recurrence():
    b = Builder(x=("batch", 4))
    assert b.check(b.gru(b.linear("x", 4, 3 * UNITS, 1), b.linear("x", 4, UNITS, 3)))["GRU"] == 0


def test_rows_that_broadcast_against_each_other_stay():
    b = Builder(x=(2, 1, 4), h=(2, UNITS))
    assert b.check(b.gru(b.linear("x", 4, 3 * UNITS, 1), "h"))["GRU"] == 0


@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize("peephole", [False, True])
def test_lstm_cell_on_joined_inputs(swap, peephole):
    b = Builder(swap, x=("batch", UNITS), goal=("batch", 2), h=("batch", UNITS), c=("batch", UNITS))
    joined = b("Concat", "h", "x", "goal", axis=1)
    counts = b.check(*b.lstm(b.linear(joined, 2 * UNITS + 2, 4 * UNITS, 1), "c", peephole))
    if peephole:
        assert counts["LSTM"] == 0
        return
    assert_fused(counts, "LSTM")
    # The equations would hold with x as the state too, as it has the same size.
    nodes = fuse_cells(b.program).nodes
    (cell,) = (node for node in nodes if node.op == "LSTM")
    assert [node.inputs[0] for node in nodes if node.outputs[0] in cell.inputs[5:]] == ["h", "c"]


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("blend", ["difference", "reset before"])
def test_stacked_gru_unrolled_after_one_product_for_all_steps(given, blend):
    b = Builder(x=(STEPS, 2, 4), h=(2, 2, UNITS))
    y, size, finals = "x", 4, []
    for layer in range(2):
        flat = b.linear(b("Reshape", y, [STEPS * 2, size]), size, 3 * UNITS, layer, gemm=True)
        projected = b("Reshape", flat, [STEPS, 2, 3 * UNITS])
        h = b("Slice", "h", [layer], [layer + 1], [0]) if given else np.zeros((1, 2, UNITS), np.float32)
        steps = [
            h := b.gru(b("Squeeze", b("Slice", projected, [t], [t + 1], [0]), [0]), h, blend, seed=5 + layer)
            for t in range(STEPS)
        ]
        y, size, finals = b("Concat", *steps, axis=0), UNITS, [*finals, h]
    counts = b.check(y, b("Concat", *finals, axis=0))
    assert_fused(counts, "GRU", 2)
    assert counts["Gather"] == 0


def looped(order=range(STEPS), seeds=(2, 2, 2)):
    b = Builder(x=("batch", STEPS, 4))
    lower = upper = b.zeros("x")
    for t, seed in zip(order, seeds, strict=True):
        lower = b.gru(b.linear(b("Gather", "x", t, axis=1), 4, 3 * UNITS, 1), lower, seed=seed)
        upper = b.gru(b.linear(lower, UNITS, 3 * UNITS, 3), upper, seed=4)
    return b.check(upper)


def test_stacked_cells_in_a_loop():
    assert_fused(looped(), "GRU", 2)


@pytest.mark.parametrize(
    "options", [{"order": (0, 2, 1)}, {"seeds": (2, 7, 2)}, {"seeds": (7, 2, 2)}], ids=str
)
def test_steps_out_of_order_or_with_their_own_weights_stay(options):
    assert looped(**options)["GRU"] == 0


def test_earlier_states_of_a_looped_lstm_can_still_be_read():
    b = Builder(x=("batch", STEPS, 4))
    states = [(b.zeros("x"),) * 2]
    for x in b("Split", "x", axis=1, num_outputs=STEPS, count=STEPS):
        h, c = states[-1]
        total = b("Add", b.linear(b("Squeeze", x, [1]), 4, 4 * UNITS, 1), b.linear(h, UNITS, 4 * UNITS, 2))
        states.append(b.lstm(total, c))
    stacked = b("Concat", *(b("Unsqueeze", h, [1]) for h, _ in states[1:]), axis=1)
    assert_fused(b.check(stacked, *states[-1]), "LSTM")
    assert b.check(*states[1], *states[2], stacked)["LSTM"] == 1


def test_malformed_nodes_are_left_for_the_lowering_to_report():
    rng = np.random.default_rng(0)
    for _ in range(400):
        b = Builder(x=("batch", STEPS, 4), h=("batch", UNITS))
        h = "h"
        for t in range(STEPS):
            h = b.gru(b.linear(b("Gather", "x", t, axis=1), 4, 3 * UNITS, 1), h, "keeping", sliced=t % 2)
        program = b.program
        program.outputs = [h]
        node, constant = rng.choice(program.nodes), rng.choice(list(program.constants))
        match rng.integers(5):
            case 0:
                node.inputs.pop()
            case 1:
                node.op = rng.choice(["Gemm", "Concat", "Reshape", "Split", "Sub", "Squeeze", "Transpose"])
            case 2:
                node.attributes["axis"] = int(rng.integers(-4, 4))
            case 3:
                node.inputs[0] = constant
            case 4:
                shape = rng.choice([0, 1, UNITS, 3 * UNITS], rng.integers(4))
                program.constants[constant] = np.ones(shape, program.constants[constant].dtype)
        assert fuse_cells(program).outputs == [h]
