package esp32

import (
	"cmp"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools/layers"
)

func (e *emitter) layerNorm(layer layers.LayerNorm) {
	e.overwriteInput()
	e.eachPosition(func(y, x string) { e.normalize(y, x, 1, cmp.Or(layer.Epsilon, backend.DefaultEpsilon)) })
}

// normalize adds a layer norm over positions rows of the output's features together.
func (e *emitter) normalize(y, x string, positions int, epsilon float64) {
	e.check("layer_norm", y, x, e.vector("gamma"), e.vector("beta"), positions, e.node.Output.Features(),
		literal(e.derived("eps", epsilon)))
}
