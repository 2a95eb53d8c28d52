package emit

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools/esp32/internal/csyntax"
)

func (e *emitter) matMul(op graph.MatMul) {
	down, across := op.N, 1
	if op.TransposeB {
		down, across = 1, op.K
	}
	scale := csyntax.Literal(e.derived("scale", op.Scale))
	e.Step.Repeat(op.Count, func(part func(string, int) string) {
		e.run("matmul", part(e.out.String(), op.M*op.N), part(e.in[0], op.M*op.K), part(e.in[1], op.K*op.N),
			op.M, op.K, op.N, down, across, scale)
	})
}
