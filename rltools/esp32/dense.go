package esp32

import (
	"hyperdrone/rltools/internal/graph"
	"hyperdrone/rltools/layers"
)

func (e *emitter) dense(layer layers.Dense) {
	e.eachPosition(func(y, x string) { e.affine(y, x, "weights", "biases", layer.Units) })
	e.multiplyAdds += e.out.size * e.node.Inputs[0].Features()
	e.activate(layer.Activation)
}

// affine adds y = Wx + b for two of the node's parameters.
func (e *emitter) affine(y, x any, weights, biases string, outputs int) {
	w := e.parameter(weights)
	inputs := len(w) / outputs
	remark := " " + graph.Format([]int{outputs, inputs}) + ", interleaved for dense()"
	e.run("dense", y, x, e.constant(weights, remark, interleave(w, inputs)), e.vector(biases), inputs, outputs)
}

// interleave reorders a row-major matrix into the blocks that kernels/dense.c reads.
func interleave(w []float32, columns int) []float32 {
	blocks := make([]float32, 0, len(w))
	for _, rows := range []int{8, 4, 1} {
		for ; len(w) >= rows*columns; w = w[rows*columns:] {
			for column := range columns {
				for row := range rows {
					blocks = append(blocks, w[row*columns+column])
				}
			}
		}
	}
	return blocks
}
