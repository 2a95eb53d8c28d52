package emit

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools/esp32/internal/csyntax"
)

func (e *emitter) slice(op graph.Slice) {
	e.eachPosition(func(y, x string) { e.run("copy", y, csyntax.Plus(x, op.Start), e.node.Output.Features()) })
}

func (e *emitter) concatenate() {
	e.Step.Repeat(e.node.Output.Positions(), func(part func(address string, size int) string) {
		y, start := part(e.out.String(), e.node.Output.Features()), 0
		for i, v := range e.node.Inputs {
			e.run("copy", csyntax.Plus(y, start), part(e.in[i], v.Features()), v.Features())
			start += v.Features()
		}
	})
}
