package emit

import (
	"fmt"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/plan"
)

func (e *emitter) cell(op graph.Recurrent) {
	next := []*plan.Buffer{e.out}
	if op.Cell == backend.LSTM {
		next = append(next, e.scratch("next_cell", op.Units))
	}
	e.cellStep(op, next, e.carry(op, next), e.in[0])
}

// scan keeps its state in scratch, since it starts again in every step.
func (e *emitter) scan(op graph.Scan) {
	var state []*plan.Buffer
	var addresses []string
	for _, part := range op.Cell.StateParts() {
		b := e.scratch(part, op.Cell.Units)
		e.run("copy", b, e.vector("initial_"+part+"_state"), b.Size)
		state, addresses = append(state, b), append(addresses, b.String())
	}
	e.eachPosition(func(y, x string) {
		e.cellStep(op.Cell, state, addresses, x)
		e.run("copy", y, state[0], op.Cell.Units)
	})
}

// cellStep writes the parts that follow state to next, which may be the same memory.
func (e *emitter) cellStep(op graph.Recurrent, next []*plan.Buffer, state []string, x string) {
	if e.integers != nil {
		e.fixedCellStep(op, next, state, x)
		return
	}
	if op.Cell == backend.LSTM {
		gates := e.scratch("gates", op.Gates())
		// Both projections go into one sum, so the second starts from the first.
		e.affine(gates, x, "_input", e.vector("biases_input"), op.In, op.Gates())
		e.affine(gates, state[0], "_hidden", gates, op.Units, op.Gates())
		e.check("lstm_cell", next[0], next[1], state[1], gates, op.Units)
		return
	}
	if op.Cell == backend.ResetBeforeGRU {
		gates, c, gated := e.scratch("gates", op.Gates()), e.scratch("from_hidden", 2*op.Units), e.scratch("gated", op.Units)
		e.affine(gates, x, "_input", e.vector("biases_input"), op.In, op.Gates())
		e.affine(c, state[0], "_hidden", e.vector("biases_hidden"), op.Units, 2*op.Units)
		e.check("gru_gate_state", gated, gates, c, state[0], op.Units)
		e.affine(c, gated, "_candidate", e.vector("biases_candidate"), op.Units, op.Units)
		e.check("gru_update", next[0], gates, c, state[0], op.Units)
		return
	}
	gate, candidate := "sigmoid", "tanh"
	if op.Cell == backend.FastGRU {
		gate, candidate = "fast_sigmoid", "fast_tanh"
	}
	a, c := e.scratch("from_input", op.Gates()), e.scratch("from_hidden", op.Gates())
	e.affine(a, x, "_input", e.vector("biases_input"), op.In, op.Gates())
	e.affine(c, state[0], "_hidden", e.vector("biases_hidden"), op.Units, op.Gates())
	e.check("gru_cell", next[0], state[0], a, c, op.Units, e.activation(gate), e.activation(candidate))
}

// carry gives a recurrent node its state and returns the address of each part. The node writes the
// next value of each part to the matching buffer, from where it is committed if the step succeeds.
func (e *emitter) carry(op graph.Recurrent, next []*plan.Buffer) (current []string) {
	parts, units := op.StateParts(), op.Units
	var restart csyntax.Statements
	commit := "copy"
	if e.integers != nil {
		commit = "fixed_copy"
	}
	for i, part := range parts {
		next[i].KeepUntil(plan.UntilCommit)
		e.Fields = append(e.Fields, Field{fmt.Sprintf("float %s[%d]", e.symbol(part), units), units})
		member := "state->" + e.symbol(part)
		restart.Add("%s;", e.Kernels.Call("copy", member, e.vector("initial_"+part+"_state"), units))
		e.Commit.Add("%s;", e.Kernels.Call(commit, member, next[i], units))
		current = append(current, member)
	}
	e.restartWith(restart, op.AutoResetAfter)
	return current
}

// restartWith runs the statements at a reset, and whenever the node reaches its limit of steps.
func (e *emitter) restartWith(restart csyntax.Statements, limit int) {
	if limit > 0 {
		counter := e.symbol("steps")
		e.Fields = append(e.Fields, Field{"uint32_t " + counter, 1})
		restart.Add("state->%s = 0;", counter)
		e.Commit.Add("if (++state->%s >= %d) { /* auto_reset_after */", counter, limit)
		for _, line := range restart {
			e.Commit.Add("%s%s", csyntax.Indent, line)
		}
		e.Commit.Add("}")
	}
	e.Reset = append(e.Reset, restart...)
}
