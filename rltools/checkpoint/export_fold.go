package checkpoint

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/layers"
)

// RLtools has no layers of their own for an activation or for scaling, so these are folded into
// the layer before them.

// parameter returns one of a layer's parameters, with whatever has been folded into it.
func (e *export) parameter(l link, name string) rltools.Tensor {
	if t, ok := e.folded[graph.Join(l.path, name)]; ok {
		return t
	}
	return e.tensors[graph.Join(l.path, name)]
}

// values returns a copy of a parameter's.
func (e *export) values(l link, name string) []float64 {
	return slices.Clone(raw.Convert(e.parameter(l, name), rltools.Float64).Float64())
}

func outputLayer(l link, mlp layers.MLP) link {
	return link{layers.Dense{Activation: mlp.OutputActivation}, graph.Join(l.path, strconv.Itoa(len(mlp.Hidden)))}
}

// withActivation returns the layer with f at its end, or nil unless it can take one and has none.
func withActivation(layer rltools.Layer, f rltools.Activation) rltools.Layer {
	var had rltools.Activation
	switch l := layer.(type) {
	case layers.Dense:
		had, l.Activation = l.Activation, f
		layer = l
	case diagonal:
		had, l.Activation = l.Activation, f
		layer = l
	case layers.Conv2d:
		had, l.Activation = l.Activation, f
		layer = l
	case layers.MLP:
		had, l.OutputActivation = l.OutputActivation, f
		layer = l
	default:
		return nil
	}
	if had != rltools.Identity {
		return nil
	}
	return layer
}

// fuse gives an activation to the chain's last layer, if that can take one.
func fuse(chain []link, f rltools.Activation) bool {
	if len(chain) == 0 {
		return false
	}
	end := &chain[len(chain)-1]
	fused := withActivation(end.layer, f)
	if fused != nil {
		end.layer = fused
	}
	return fused != nil
}

// rescale folds a ScaleShift or a BatchNorm into the chain's last layer, or else appends a dense
// layer for it. Where neither works it appends l itself.
func (e *export) rescale(chain []link, l link) []link {
	scale, shift := e.scaleAndShift(l)
	if len(chain) > 0 && withActivation(chain[len(chain)-1].layer, rltools.Identity) != nil {
		e.fold(chain[len(chain)-1], scale, shift)
		return chain
	}
	if shape := e.input(l); len(shape) != 1 || shape[0] > maxDiagonal {
		return append(chain, l)
	}
	e.note("%s: RLtools has no such layer, so it is written as a dense one", graph.Describe(l.path, l.layer.Kind()))
	return append(chain, link{diagonal{scale: scale, shift: shift}, l.path})
}

// scaleAndShift returns what the layer does to each feature in evaluation.
func (e *export) scaleAndShift(l link) (scale, shift []float64) {
	norm, ok := l.layer.(layers.BatchNorm)
	if !ok {
		return e.values(l, "scale"), e.values(l, "shift")
	}
	scale, shift = e.values(l, "gamma"), e.values(l, "beta")
	mean, variance := e.values(l, "running_mean"), e.values(l, "running_var")
	for i := range scale {
		scale[i] /= math.Sqrt(variance[i] + cmp.Or(norm.Epsilon, backend.DefaultEpsilon))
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
	names := [2]string{"weights", "biases"}
	switch layer := into.layer.(type) {
	case diagonal:
		apply(layer.scale, layer.shift)
		return
	case layers.MLP:
		into = outputLayer(into, layer)
	case layers.Conv2d:
		if layer.Normalization != "" {
			names = [2]string{"gamma", "beta"}
		}
	}
	values := [2][]float64{e.values(into, names[0]), e.values(into, names[1])}
	apply(values[0], values[1])
	for i, name := range names {
		e.folded[graph.Join(into.path, name)] = rltools.NewTensor(values[i], e.parameter(into, name).Shape()...)
	}
}
