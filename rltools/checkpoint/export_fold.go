package checkpoint

import (
	"math"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
)

// RLtools has no layers of their own for an activation or for scaling, so these are folded into
// the layer before them.

// parameter returns one of a layer's parameters, with whatever has been folded into it.
func (e *export) parameter(l link, name string) rltools.Tensor {
	if t, ok := e.folded[graph.Join(l.node.Path, name)]; ok {
		return t
	}
	return e.tensors[graph.Join(l.node.Path, name)]
}

// values returns a copy of a parameter's values.
func (e *export) values(l link, name string) []float64 {
	return slices.Clone(raw.Convert(e.parameter(l, name), rltools.Float64).Float64())
}

// fuse gives an activation to the chain's last layer. It reports false if that layer cannot take one, or
// already has one.
func fuse(chain []link, f rltools.Activation) bool {
	if len(chain) == 0 {
		return false
	}
	node := &chain[len(chain)-1].node
	if op, ok := node.Op.(graph.Affine); ok && op.Activation == rltools.Identity {
		op.Activation = f
		node.Op = op
		return true
	}
	if op, ok := node.Op.(graph.Conv); ok && op.Activation == rltools.Identity {
		op.Activation = f
		node.Op = op
		return true
	}
	return false
}

// rescale folds l, which scales and shifts each feature, into the chain's last layer, or else appends
// a dense layer for it. Where neither works it appends l itself.
func (e *export) rescale(chain []link, l link, scale, shift []float64) []link {
	if fuse(chain, rltools.Identity) {
		e.fold(chain[len(chain)-1], scale, shift)
		return chain
	}
	if shape := l.input(); len(shape) != 1 || shape[0] > maxDiagonal {
		return append(chain, l)
	}
	e.note("%s: RLtools has no such layer, so it is written as a dense one", l)
	return append(chain, l.asDiagonal(rltools.Identity, scale, shift))
}

// evaluatedNorm returns what a batch norm does to each feature in evaluation.
func (e *export) evaluatedNorm(l link, op graph.Normalize) (scale, shift []float64) {
	scale, shift = e.values(l, "gamma"), e.values(l, "beta")
	mean, variance := e.values(l, "running_mean"), e.values(l, "running_var")
	for i := range scale {
		scale[i] /= math.Sqrt(variance[i] + op.Epsilon)
		shift[i] -= scale[i] * mean[i]
	}
	return scale, shift
}

// fold makes a layer without an activation scale and shift its outputs.
func (e *export) fold(into link, scale, shift []float64) {
	apply := func(weights, biases []float64) {
		for i := range weights {
			weights[i] *= scale[i/(len(weights)/len(scale))]
		}
		for i := range biases {
			biases[i] = biases[i]*scale[i] + shift[i]
		}
	}
	if d := into.diagonal; d != nil {
		apply(d.scale, d.shift)
		return
	}
	names := [2]string{"weights", "biases"}
	if conv, ok := into.node.Op.(graph.Conv); ok && conv.Norm != graph.NoNorm {
		names = [2]string{"gamma", "beta"}
	}
	values := [2][]float64{e.values(into, names[0]), e.values(into, names[1])}
	apply(values[0], values[1])
	for i, name := range names {
		e.folded[graph.Join(into.node.Path, name)] = rltools.NewTensor(values[i], e.parameter(into, name).Shape()...)
	}
}
