package emit

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools/esp32/internal/csyntax"
)

func (e *emitter) math(op graph.Math) {
	e.check("apply_function", e.out, e.in[0], e.out.Size, e.Kernels.Use("function_"+op.Function.String()))
}

func (e *emitter) subtract() {
	e.run("subtract", e.out, e.in[0], e.in[1], e.out.Size)
}

func (e *emitter) atan2() {
	e.check("angles", e.out, e.in[0], e.in[1], e.out.Size)
}

func (e *emitter) reduce(op graph.Reduce) {
	in := e.node.Inputs[0]
	if op.Reduction == backend.Largest {
		e.check("all_finite", e.in[0], in.Width())
	}
	e.eachPosition(func(y, x string) { e.run("reduce_"+op.Reduction.String(), y, x, in.Features()) })
	if op.Floor > 0 {
		e.check("at_least", e.out, e.out.Size, csyntax.Literal(e.derived("eps", op.Floor)))
	}
}

func (e *emitter) broadcast() {
	e.eachPosition(func(y, x string) { e.run("broadcast", y, x, e.node.Output.Features()) })
}
