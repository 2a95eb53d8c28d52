package esp32

import (
	"fmt"
	"math"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fixed"
)

// stateExponents follows graph.Recurrent's StateParts: the hidden state, then an LSTM's cell.
var stateExponents = []int{fixed.HiddenExponent, fixed.ArgumentExponent}

func (e *emitter) fixedCell(op graph.Recurrent) {
	f := rltools.Tanh
	if op.Cell == backend.FastGRU {
		f = rltools.FastTanh
	}
	table, arguments := e.curve(f)
	units, inputs := op.Units, op.In
	initial, next, state := e.fixedState(op)

	w := e.parameter("weights_input")
	x := e.matrixOperand(w, inputs, true)
	fromInput := e.product("_input", w, e.parameter("biases_input"), x.format)
	fromInput.call(x)
	alignInput := e.align("sums_input", fromInput.sums)

	// The hidden state stays within ±1, or between there and where it started.
	exponent := unitExponent
	for largest(e.parameter("initial_hidden_state")) > math.Ldexp(1, exponent-unitExponent) {
		exponent++
	}
	hidden := sums{next[0], repeated(fixed.HiddenExponent, units), repeated(exponent, units), true}
	h := e.scratchIn(int16s, "previous", units)
	shifts, _ := e.shifts("hidden", hidden.exponents, hidden.finest)
	e.run("fixed_narrow", h, state[0], shifts, units, "-INT16_MAX")
	fromHidden := e.product("_hidden", e.parameter("weights_hidden"), e.parameter("biases_hidden"), fixed.Format{Exponents: hidden.finest})
	fromHidden.call(h)
	alignHidden := e.align("sums_hidden", fromHidden.sums)

	finish := e.produce(hidden, rltools.Identity, func(locator) {
		if op.Cell == backend.LSTM {
			e.run("fixed_lstm_cell", next[0], next[1], state[1], fromInput.sums, fromHidden.sums, units, arguments)
		} else {
			e.run("fixed_gru_cell", next[0], state[0], fromInput.sums, fromHidden.sums, units, arguments)
		}
	})

	states, q := map[int][][]int32{}, make([]int16, units)
	e.simulateWith(rltools.Identity, func(r row) {
		if limit := op.AutoResetAfter; r.step == 0 || limit > 0 && r.step%limit == 0 {
			states[r.sequence] = nil
			for _, part := range initial {
				states[r.sequence] = append(states[r.sequence], slices.Clone(part))
			}
		}
		parts := states[r.sequence]
		for j, v := range parts[0] {
			q[j] = fixed.Narrow(v, exponent-fixed.HiddenExponent)
		}
		a, c := fromInput.apply(r.load(0, x)), fromHidden.apply(q)
		alignInput(a)
		alignHidden(c)
		if op.Cell == backend.LSTM {
			fixed.LSTMCell(parts[0], parts[1], a, c, table)
		} else {
			fixed.GRUCell(parts[0], a, c, table)
		}
		finish(r.out, parts[0])
	})
}

// fixedState is carry for a state in int32. It also reserves the buffers of the next state.
func (e *emitter) fixedState(op graph.Recurrent) (initial [][]int32, next []*buffer, current []string) {
	parts, units := op.StateParts(), op.Units
	var restart statements
	for i, part := range parts {
		var start []int32
		name, member := "initial_"+part+"_state", "state->"+e.symbol(part)
		for _, v := range e.parameter(name) {
			start = append(start, int32(math.Round(math.Ldexp(float64(v), -stateExponents[i]))))
		}
		b := e.scratchIn(int32s, "next_"+part, units)
		b.last = untilCommit
		e.fields = append(e.fields, field{fmt.Sprintf("int32_t %s[%d]", e.symbol(part), units), units})
		constant := addTable(e, name, fmt.Sprintf("%s, at the exponent %d", name, stateExponents[i]), start)
		restart.add("%s;", e.kernels.call("fixed_copy", member, constant, units))
		e.commit.add("%s;", e.kernels.call("fixed_copy", member, b, units))
		initial, next, current = append(initial, start), append(next, b), append(current, member)
	}
	e.restartWith(restart, op.AutoResetAfter)
	return initial, next, current
}

// initialStateFits reports whether a recurrent node starts within the range of its int32 state.
func (p *program) initialStateFits(node *graph.Node, op graph.Recurrent) bool {
	for i := range op.StateParts() {
		if largest(p.parameters[node.Parameters[graph.InitialState+i].Name]) > math.Ldexp(fixed.Limit, stateExponents[i]) {
			return false
		}
	}
	return true
}

func largest(x []float32) float64 { return float64(max(slices.Max(x), -slices.Min(x))) }
