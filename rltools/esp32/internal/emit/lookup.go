package emit

import "hyperdrone/internal/graph"

// gather reports a bad index as an input error, since no parameter can come between the two.
func (e *emitter) gather(op graph.Gather) {
	call := e.Kernels.Call("embedding", e.out, e.in[0], e.node.Inputs[0].Width(), e.vector("weights"), op.Classes, op.Units)
	e.Step.Add("if (!%s) return %s_ERROR_INPUT;", call, e.macro)
}

func (e *emitter) learnedVector() { e.run("copy", e.out, e.vector("values"), e.out.Size) }
