package esp32

import (
	"fmt"

	"hyperdrone/internal/graph"
)

// carry gives a recurrent node its state and returns the address of each part. The node writes the
// next value of each part to the matching buffer, from where it is committed if the step succeeds.
func (e *emitter) carry(next ...*buffer) (current []string) {
	op := e.node.Op.(graph.Recurrent)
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
	e.restartWith(restart)
	return current
}

// restartWith runs the statements at a reset, and whenever the node reaches its limit of steps.
func (e *emitter) restartWith(restart statements) {
	if limit := e.node.Op.(graph.Recurrent).AutoResetAfter; limit > 0 {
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
