package esp32

import "hyperdrone/internal/graph"

const interleaved = ", interleaved for weighted_sums()"

// projection is Wx + b, with the names of the parameters that it stands for.
type projection struct {
	weightsName, biasesName string
	weights, biases         []float64
	// weightsRemark and biasesRemark say how they differ from those parameters.
	weightsRemark, biasesRemark string
}

func (p projection) inputs() int { return len(p.weights) / len(p.biases) }

func (e *emitter) dense(op graph.Affine) {
	e.eachPosition(func(y, x string) { e.affine(y, x, e.inputProjection("weights", "biases")) })
	e.activate(op.Activation)
}

func (e *emitter) projection(weights, biases string) projection {
	return projection{weightsName: weights, biasesName: biases, weights: widen(e.parameter(weights)), biases: widen(e.parameter(biases))}
}

// inputProjection returns the projection of the node's input, with any further biases added and
// with the Standardize layer that was left to this node, if there is one.
func (e *emitter) inputProjection(weights, biases string, further ...string) projection {
	p := e.projection(weights, biases)
	for _, name := range further {
		for i, b := range e.parameter(name) {
			p.biases[i] += float64(b)
		}
		p.biasesRemark += " + " + name
	}
	if r, ok := e.folded[e.node.Inputs[0].ID]; ok {
		r.foldInto(&p)
	}
	return p
}

// affine adds y = Wx + b.
func (e *emitter) affine(y, x any, p projection) {
	weights := e.matrix(p)
	e.run("dense", y, x, weights, e.constant(p.biasesName, p.biasesRemark, e.allDerived(p.biasesName, p.biases)), p.inputs(), len(p.biases))
}

// matrix stores a projection's weights and returns their name in C.
func (e *emitter) matrix(p projection) string {
	remark := " " + graph.Format([]int{len(p.biases), p.inputs()}) + p.weightsRemark + interleaved
	return e.constant(p.weightsName, remark, interleave(e.allDerived(p.weightsName, p.weights), p.inputs()))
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
