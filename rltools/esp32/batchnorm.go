package esp32

import (
	"cmp"
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools/layers"
)

func (e *emitter) batchNorm(layer layers.BatchNorm) {
	scales := e.allDerived("gamma", e.batchScales(cmp.Or(layer.Epsilon, backend.DefaultEpsilon)))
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
