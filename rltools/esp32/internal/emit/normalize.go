package emit

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/reference"
)

func (e *emitter) batchNorm(op graph.Normalize) {
	mean, scale, beta := e.vector("running_mean"), e.vector("gamma"), e.vector("beta")
	e.eachPosition(func(y, x string) { e.run("batch_norm", y, x, mean, scale, beta, op.Features) })
}

func (e *emitter) standardize(op graph.Standardize) {
	mean, precision := e.vector("mean"), e.vector("precision")
	e.eachPosition(func(y, x string) { e.run("standardize", y, x, mean, precision, e.node.Output.Features()) })
	if limit := float32(op.Clip); limit > 0 && reference.Finite(limit) {
		e.check("clip", e.out, e.out.Size, csyntax.Literal(limit))
	}
}

func (e *emitter) layerNorm(op graph.Normalize) {
	e.eachPosition(func(y, x string) { e.normalize(y, x, 1, op.Epsilon) })
}

// normalize adds a layer norm over positions rows of the output's features together.
func (e *emitter) normalize(y, x string, positions int, epsilon float64) {
	e.check("layer_norm", y, x, e.vector("gamma"), e.vector("beta"), positions, e.node.Output.Features(),
		csyntax.Literal(e.derived("eps", epsilon)))
}
