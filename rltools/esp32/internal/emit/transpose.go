package emit

import (
	"fmt"
	"strings"

	"hyperdrone/internal/graph"
)

func (e *emitter) transpose(op graph.Transpose) {
	w := op.Of(e.node.Inputs[0].Shape).Walk()
	axes := make([]string, w.Rank)
	for i := range axes {
		axes[i] = fmt.Sprintf("{%d, %d}", w.Sizes[i], w.Strides[i])
	}
	e.Step.Add("static const struct stride %s[] = {%s};", e.symbol("axes"), strings.Join(axes, ", "))
	e.run("transpose", e.out, e.in[0], e.symbol("axes"), w.Rank, e.out.Size/w.Sizes[0])
}
