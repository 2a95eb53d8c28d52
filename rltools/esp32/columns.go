package esp32

import "hyperdrone/internal/graph"

func (e *emitter) slice(op graph.Slice) {
	if e.node.Output.Positions() == 1 {
		e.alias(op.Start)
		return
	}
	e.eachPosition(func(y, x string) { e.run("copy", y, plus(x, op.Start), e.node.Output.Features()) })
}

func (e *emitter) reshape() { e.alias(0) }

func (e *emitter) concatenate() {
	e.step.repeat(e.node.Output.Positions(), func(part func(address string, size int) string) {
		y, start := part(e.out.String(), e.node.Output.Features()), 0
		for i, v := range e.node.Inputs {
			e.run("copy", plus(y, start), part(e.in[i], v.Features()), v.Features())
			start += v.Features()
		}
	})
}
