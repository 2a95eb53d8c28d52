package emit

import "hyperdrone/internal/graph"

const interleaved = ", interleaved for weighted_sums()"

func (e *emitter) dense(op graph.Affine) {
	e.eachPosition(func(y, x string) { e.affine(y, x, "", e.vector("biases"), op.In, op.Out) })
	e.activate(op.Activation)
}

// affine adds y = Wx + b, for the node's weights whose name ends in suffix.
func (e *emitter) affine(y, x any, suffix string, b any, inputs, outputs int) {
	name, remark := "weights"+suffix, " "+graph.Format([]int{outputs, inputs})+interleaved
	e.run("dense", y, x, e.constant(name, remark, interleave(e.node.Tensors[name], inputs)), b, inputs, outputs)
}

// interleave reorders a row-major matrix into the blocks that kernels/weighted_sums.c reads.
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
