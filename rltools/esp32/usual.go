package esp32

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"hyperdrone/internal/accuracy"
	"hyperdrone/internal/engine"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fold"
	"hyperdrone/rltools/esp32/internal/reference"
	"hyperdrone/rltools/esp32/internal/selftest"
)

// usualInputs returns the usual inputs that the model itself implies. whole still has the layers that the export
// leaves out, whose indices the library checks too.
func usualInputs(p *fold.Program, whole *graph.Graph, signals []rltools.Signal) ([]accuracy.Usual, error) {
	usual := accuracy.Stated(p.Graph, p.Parameters, signals, selftest.IndexLimits(whole))
	if !accuracy.HasDomain(p.Graph) {
		return usual, nil
	}
	m, err := reference.Model(p.Graph, p.Parameters)
	if err != nil {
		return nil, err
	}
	return accuracy.IntoDomain((*engine.Model)(m), usual)
}

// Activations expect sums of about 1, so a first layer's biases beyond this are there to cancel the inputs' offset.
const largestBias = 16

// firstLayer is a node with a weight matrix and no such node before it.
type firstLayer struct {
	*fold.Node
	// input is the value that the C reads.
	input           int
	weights, biases []float32
}

func firstLayers(p *fold.Program) (layers []firstLayer) {
	inner, source := make([]bool, len(p.Graph.Widths)), map[int]int{}
	for n := range p.Nodes {
		node := &p.Nodes[n]
		l := firstLayer{node, node.Inputs[0].ID, node.Tensors["weights"], node.Tensors["biases"]}
		if l.weights == nil {
			l.weights, l.biases = node.Tensors["weights_input"], node.Tensors["biases_input"]
		}
		if id, ok := source[l.input]; ok {
			l.input = id
		}
		if node.Folded {
			source[node.Output.ID] = l.input
		}
		behind := slices.ContainsFunc(node.Inputs, func(v graph.Value) bool { return inner[v.ID] })
		if inner[node.Output.ID] = behind || l.weights != nil; !behind && l.biases != nil {
			layers = append(layers, l)
		}
	}
	return layers
}

// hiddenOffset returns the size of the layer's biases, as far as inputs at x do not cancel them.
// A normalisation after a Dense counts as part of it.
func (l firstLayer) hiddenOffset(p *fold.Program, x []accuracy.Feature) float64 {
	columns, groups := len(l.weights)/len(l.biases), 1
	if conv, ok := l.Op.(graph.Conv); ok {
		groups = conv.Window.Groups
	}
	var mean, gain []float32
	if op, ok := l.Op.(graph.Affine); ok && op.Activation == rltools.Identity && len(p.Readers[l.Output.ID]) == 1 {
		next := p.Nodes[p.Readers[l.Output.ID][0]].Tensors
		if mean, gain = next["mean"], next["precision"]; mean == nil {
			mean, gain = next["running_mean"], next["gamma"]
		}
	}
	biases, sums := reference.Widen(l.biases), reference.Widen(l.biases)
	for row := range sums {
		group := x[row/(len(sums)/groups)*(len(x)/groups):][:len(x)/groups]
		for i, w := range l.weights[row*columns:][:columns] {
			sums[row] += float64(w) * group[i%len(group)].Centre
		}
		if len(mean) == len(sums) {
			m, g := float64(mean[row]), float64(gain[row])
			biases[row], sums[row] = (biases[row]-m)*g, (sums[row]-m)*g
		}
	}
	return min(floats.Norm(biases, 2), floats.Norm(sums, 2)) / math.Sqrt(float64(len(sums)))
}
