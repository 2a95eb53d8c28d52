package checkpoint

import (
	"math"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/layers"
)

const (
	// maxBound keeps the float32 rounding of a spelled-out clip, which adds and subtracts its bounds, below 2e-5.
	maxBound = 100
	// maxDiagonal bounds the features, since a dense layer holds their square.
	maxDiagonal = 1024
)

// diagonal is a Dense that scales and shifts each feature on its own.
type diagonal struct {
	layers.Dense
	scale, shift []float64
}

// spellOut returns dense layers for a Clip or a Standardize's clip, which RLtools lacks.
// It returns l itself if l needs none, or if they would be too large or inexact.
func (e *export) spellOut(l link) []link {
	shape := e.input(l)
	if len(shape) != 1 || shape[0] > maxDiagonal {
		return []link{l}
	}
	each := func(value float64) []float64 { return slices.Repeat([]float64{value}, shape[0]) }
	dense := func(f rltools.Activation, scale, shift []float64) link {
		return link{diagonal{layers.Dense{Activation: f}, scale, shift}, l.path}
	}
	var chain []link
	var low, high []float64
	switch layer := l.layer.(type) {
	case layers.Clip:
		if len(layer.Low) > 0 && len(layer.High) > 0 {
			low, high = e.values(l, "low"), e.values(l, "high")
		}
	case layers.Standardize:
		if layer.Clip != 0 {
			chain, low, high = []link{{layers.Standardize{}, l.path}}, each(-layer.Clip), each(layer.Clip)
		}
	}
	if low == nil {
		return []link{l}
	}
	lift, width := each(0), each(0)
	for i := range low {
		lift[i], width[i] = -low[i], high[i]-low[i]
		if width[i] < 0 || max(math.Abs(low[i]), math.Abs(high[i])) > maxBound {
			return []link{l}
		}
	}
	e.note("%s: RLtools has no clip, so it is written as three dense layers", graph.Describe(l.path, l.layer.Kind()))
	// high - relu(high - low - relu(x - low)), which stays at a bound however large x is.
	return append(chain, dense(rltools.ReLU, each(1), lift), dense(rltools.ReLU, each(-1), width), dense(rltools.Identity, each(-1), high))
}

func (e *export) diagonal(n *tree.Node, l link, d diagonal) {
	e.activation(n, l, d.Activation)
	size := len(d.scale)
	weights := make([]float64, size*size)
	for i, scale := range d.scale {
		weights[i*size+i] = scale
	}
	addParameter(n, "weights", raw.Convert(rltools.NewTensor(weights, size, size), e.dtype))
	addParameter(n, "biases", raw.Convert(rltools.NewTensor(d.shift, size), e.dtype))
}

func (e *export) refuseClip(l link) {
	e.refuse(l, "RLtools has no clip, and dense layers can stand in only for two bounds within ±%d on a vector of at most %d features", maxBound, maxDiagonal)
}
