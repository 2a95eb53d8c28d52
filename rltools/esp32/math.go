package esp32

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

func (e *emitter) math(op graph.Math) {
	e.overwriteInput()
	e.check("apply_function", e.out, e.in[0], e.out.size, e.kernels.use("function_"+op.Function.String()))
}

func (e *emitter) subtract() {
	e.overwriteInput()
	e.run("subtract", e.out, e.in[0], e.in[1], e.out.size)
}

func (e *emitter) atan2() {
	e.overwriteInput()
	e.check("angles", e.out, e.in[0], e.in[1], e.out.size)
}

func (e *emitter) reduce(op graph.Reduce) {
	in := e.node.Inputs[0]
	if op.Reduction == backend.Largest {
		e.check("all_finite", e.in[0], in.Width())
	}
	e.eachPosition(func(y, x string) { e.run("reduce_"+op.Reduction.String(), y, x, in.Features()) })
	if op.Floor > 0 {
		e.check("at_least", e.out, e.out.size, literal(e.derived("eps", op.Floor)))
	}
}

func (e *emitter) broadcast() {
	e.eachPosition(func(y, x string) { e.run("broadcast", y, x, e.node.Output.Features()) })
}
