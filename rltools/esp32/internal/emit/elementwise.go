package emit

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools/esp32/internal/csyntax"
)

func (e *emitter) bareActivation(op graph.Activate) {
	e.takeInput()
	e.activate(op.Function)
}

// bound stores one of a Clip's bounds, if it has that bound.
func (e *emitter) bound(name string, given bool) string {
	if !given {
		return "NULL"
	}
	return e.vector(name)
}

func (e *emitter) clip(op graph.Clip) {
	e.eachPosition(func(y, x string) {
		e.check("clip_between", y, x, e.bound("low", op.Low), e.bound("high", op.High), e.node.Output.Features())
	})
}

// perturb only clips, since evaluation mode draws no noise.
func (e *emitter) perturb() {
	e.takeInput()
	e.check("clip", e.out, e.out.Size, csyntax.Literal(1))
}

func (e *emitter) scaleShift() {
	e.eachPosition(func(y, x string) {
		e.run("scale_shift", y, x, e.vector("scale"), e.vector("shift"), e.node.Output.Features())
	})
}

func (e *emitter) add(op graph.Binary) {
	e.run("add", e.out, e.in[0], e.in[1], e.out.Size)
	e.activate(op.Activation)
}

func (e *emitter) multiply() {
	e.run("multiply", e.out, e.in[0], e.in[1], e.out.Size)
}

func (e *emitter) divide() {
	e.check("divide", e.out, e.in[0], e.in[1], e.out.Size)
}
