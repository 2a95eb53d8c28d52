package esp32

import (
	"fmt"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

func (e *emitter) cell(op graph.Recurrent) {
	next := []*buffer{e.out}
	if op.Cell == backend.LSTM {
		next = append(next, e.scratch("next_cell", op.Units))
	}
	e.cellStep(op, next, e.carry(op, next), e.in[0])
}

// scan keeps its state in scratch, since it starts afresh in every step.
func (e *emitter) scan(op graph.Scan) {
	var state []*buffer
	var addresses []string
	for _, part := range op.Cell.StateParts() {
		b := e.scratch(part, op.Cell.Units)
		e.run("copy", b, e.vector("initial_"+part+"_state"), b.size)
		state, addresses = append(state, b), append(addresses, b.String())
	}
	e.eachPosition(func(y, x string) {
		e.cellStep(op.Cell, state, addresses, x)
		e.run("copy", y, state[0], op.Cell.Units)
	})
}

// cellStep writes the parts that follow state to next, which may be the same memory.
func (e *emitter) cellStep(op graph.Recurrent, next []*buffer, state []string, x string) {
	if op.Cell == backend.LSTM {
		gates := e.scratch("gates", op.Gates())
		// Both projections go into one sum, so the second starts from the first.
		e.affine(gates, x, e.inputProjection("weights_input", "biases_input", "biases_hidden"))
		e.run("dense", gates, state[0], e.matrix(e.projection("weights_hidden", "biases_hidden")), gates, op.Units, op.Gates())
		e.check("lstm_cell", next[0], next[1], state[1], gates, op.Units)
		return
	}
	gate, candidate := "sigmoid", "tanh"
	if op.Cell == backend.FastGRU {
		gate, candidate = "fast_sigmoid", "fast_tanh"
	}
	a, c := e.scratch("from_input", op.Gates()), e.scratch("from_hidden", op.Gates())
	e.affine(a, x, e.inputProjection("weights_input", "biases_input"))
	e.affine(c, state[0], e.projection("weights_hidden", "biases_hidden"))
	e.check("gru_cell", next[0], state[0], a, c, op.Units, e.activation(gate), e.activation(candidate))
}

// carry gives a recurrent node its state and returns the address of each part. The node writes the
// next value of each part to the matching buffer, from where it is committed if the step succeeds.
func (e *emitter) carry(op graph.Recurrent, next []*buffer) (current []string) {
	parts, units := op.StateParts(), op.Units
	var restart statements
	for i, part := range parts {
		next[i].last = untilCommit
		e.fields = append(e.fields, field{fmt.Sprintf("float %s[%d]", e.symbol(part), units), units})
		member := "state->" + e.symbol(part)
		restart.add("%s;", e.kernels.call("copy", member, e.vector("initial_"+part+"_state"), units))
		e.commit.add("%s;", e.kernels.call("copy", member, next[i], units))
		current = append(current, member)
	}
	e.restartWith(restart, op.AutoResetAfter)
	return current
}

// restartWith runs the statements at a reset, and whenever the node reaches its limit of steps.
func (e *emitter) restartWith(restart statements, limit int) {
	if limit > 0 {
		counter := e.symbol("steps")
		e.fields = append(e.fields, field{"uint32_t " + counter, 1})
		restart.add("state->%s = 0;", counter)
		e.commit.add("if (++state->%s >= %d) { /* auto_reset_after */", counter, limit)
		for _, line := range restart {
			e.commit.add("%s%s", indent, line)
		}
		e.commit.add("}")
	}
	e.reset = append(e.reset, restart...)
}
