package emit

import "hyperdrone/internal/graph"

func (e *emitter) softmax(op graph.Softmax) {
	if rows := op.CausalRows; rows > 0 {
		e.eachPart(e.node.Output.Positions()/rows, func(y, x string) { e.check("causal_softmax", y, x, rows, e.node.Output.Features()) })
		return
	}
	e.eachPosition(func(y, x string) { e.check("softmax", y, x, e.node.Output.Features()) })
}

func (e *emitter) argMax() {
	e.eachPosition(func(y, x string) { e.check("argmax", y, x, e.node.Inputs[0].Features()) })
}
