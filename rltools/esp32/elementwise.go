package esp32

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
)

func (e *emitter) bareActivation(layer layers.Activation) {
	if layer.Function == rltools.Identity {
		e.alias(0)
		return
	}
	e.takeInput()
	e.activate(layer.Function)
}

func (e *emitter) clip() {
	bound := func(name string) string {
		if _, ok := e.parameters[graph.Join(e.node.Path, name)]; !ok {
			return "NULL"
		}
		return e.vector(name)
	}
	e.overwriteInput()
	e.eachPosition(func(y, x string) {
		e.check("clip_between", y, x, bound("low"), bound("high"), e.node.Output.Features())
	})
}

// td3 only clips, since evaluation mode draws no noise.
func (e *emitter) td3() {
	e.takeInput()
	e.check("clip", e.out, e.out.size, literal(1))
}

func (e *emitter) scaleShift() {
	e.overwriteInput()
	e.eachPosition(func(y, x string) {
		e.run("scale_shift", y, x, e.vector("scale"), e.vector("shift"), e.node.Output.Features())
	})
}

func (e *emitter) add(layer layers.Add) {
	e.overwriteInput()
	e.run("add", e.out, e.in[0], e.in[1], e.out.size)
	e.activate(layer.Activation)
}

func (e *emitter) multiply() {
	e.overwriteInput()
	e.run("multiply", e.out, e.in[0], e.in[1], e.out.size)
}

func (e *emitter) divide() {
	e.overwriteInput()
	e.check("divide", e.out, e.in[0], e.in[1], e.out.size)
}
