package checkpoint

import (
	"math"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
)

const (
	// maxBound keeps the float32 rounding error below 2e-5 in a clip made of dense layers, which add and subtract
	// its bounds.
	maxBound = 100
	// maxDiagonal limits the number of features, since a dense layer has that number squared of weights.
	maxDiagonal = 1024
)

// diagonal holds the weights of a dense layer that scales and shifts each feature on its own.
type diagonal struct{ scale, shift []float64 }

func (l link) asDiagonal(f rltools.Activation, scale, shift []float64) link {
	l.kind, l.node.Op, l.diagonal = "dense", graph.Affine{Activation: f}, &diagonal{scale, shift}
	return l
}

// clipAsDense returns dense layers for a Clip or a Standardize's clip, which RLtools lacks.
// It returns l itself if l needs none, or if they would be too large or inexact.
func (e *export) clipAsDense(l link) []link {
	shape := l.input()
	if len(shape) != 1 || shape[0] > maxDiagonal {
		return []link{l}
	}
	each := func(value float64) []float64 { return slices.Repeat([]float64{value}, shape[0]) }
	var chain []link
	var low, high []float64
	if op, ok := l.node.Op.(graph.Clip); ok && op.Low && op.High {
		low, high = e.values(l, "low"), e.values(l, "high")
	}
	if op, ok := l.node.Op.(graph.Standardize); ok && op.Clip != 0 {
		chain, low, high = []link{l}, each(-op.Clip), each(op.Clip)
		chain[0].node.Op = graph.Standardize{}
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
	e.note("%s: RLtools has no clip, so it is written as three dense layers", l)
	// high - relu(high - low - relu(x - low)), which stays at a bound however large x is.
	return append(chain, l.asDiagonal(rltools.ReLU, each(1), lift), l.asDiagonal(rltools.ReLU, each(-1), width),
		l.asDiagonal(rltools.Identity, each(-1), high))
}

func (e *export) addDiagonal(n *tree.Node, d *diagonal) {
	size := len(d.scale)
	weights := make([]float64, size*size)
	for i, scale := range d.scale {
		weights[i*size+i] = scale
	}
	addParameter(n, "weights", raw.Convert(rltools.NewTensor(weights, size, size), e.DType))
	addParameter(n, "biases", raw.Convert(rltools.NewTensor(d.shift, size), e.DType))
}

func (e *export) refuseClip(l link) {
	e.refuse(l, "RLtools has no clip, and dense layers can stand in only for two bounds within ±%d on a vector of at most %d features", maxBound, maxDiagonal)
}
