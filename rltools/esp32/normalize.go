package esp32

import (
	"math"

	"hyperdrone/internal/graph"
)

func (e *emitter) batchNorm(op graph.Normalize) {
	scales := e.allDerived("gamma", e.batchScales(op.Epsilon))
	mean, scale, beta := e.vector("running_mean"), e.constant("gamma", ", over the running deviation", scales), e.vector("beta")
	e.overwriteInput()
	e.eachPosition(func(y, x string) { e.run("batch_norm", y, x, mean, scale, beta, len(scales)) })
}

// batchScales returns what the node's batch norm multiplies each centred channel by.
func (e *emitter) batchScales(epsilon float64) []float64 {
	scales := widen(e.parameter("gamma"))
	for i, variance := range widen(e.parameter("running_var")) {
		scales[i] /= math.Sqrt(variance + epsilon)
	}
	return scales
}

func (e *emitter) layerNorm(op graph.Normalize) {
	e.overwriteInput()
	e.eachPosition(func(y, x string) { e.normalize(y, x, 1, op.Epsilon) })
}

// normalize adds a layer norm over positions rows of the output's features together.
func (e *emitter) normalize(y, x string, positions int, epsilon float64) {
	e.check("layer_norm", y, x, e.vector("gamma"), e.vector("beta"), positions, e.node.Output.Features(),
		literal(e.derived("eps", epsilon)))
}
