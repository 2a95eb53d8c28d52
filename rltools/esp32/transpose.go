package esp32

import (
	"fmt"
	"strings"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools/layers"
)

func (e *emitter) transpose(layer layers.Transpose) {
	op := backend.Transpose{Rank: len(layer.Axes)}
	for i, axis := range layer.Axes {
		op.Shape[i], op.Axes[i] = e.node.Inputs[0].Shape[i], (axis+op.Rank)%op.Rank
	}
	w := op.Walk()
	if w.Rank == 1 {
		e.alias(0)
		return
	}
	axes := make([]string, w.Rank)
	for i := range axes {
		axes[i] = fmt.Sprintf("{%d, %d}", w.Sizes[i], w.Strides[i])
	}
	e.step.add("static const struct stride %s[] = {%s};", e.symbol("axes"), strings.Join(axes, ", "))
	e.run("transpose", e.out, e.in[0], e.symbol("axes"), w.Rank, e.out.size/w.Sizes[0])
}
