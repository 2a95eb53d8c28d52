package esp32

import "hyperdrone/rltools/layers"

func (e *emitter) slice(layer layers.Slice) {
	start := sliceStart(layer, e.node.Inputs[0].Features())
	if e.node.Output.Positions() == 1 {
		e.alias(start)
		return
	}
	e.eachPosition(func(y, x string) { e.run("copy", y, plus(x, start), e.node.Output.Features()) })
}

func sliceStart(layer layers.Slice, features int) int { return (layer.Start + features) % features }

func (e *emitter) concatenate() {
	e.step.repeat(e.node.Output.Positions(), func(part func(address string, size int) string) {
		y, start := part(e.out.String(), e.node.Output.Features()), 0
		for i, v := range e.node.Inputs {
			e.run("copy", plus(y, start), part(e.in[i], v.Features()), v.Features())
			start += v.Features()
		}
	})
}
