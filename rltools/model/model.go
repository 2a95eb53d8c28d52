// Package model builds a network from its description and runs its passes.
//
// Shapes are checked once, when the model is built; batch and sequence lengths may change from call
// to call. Any leading axes of an input, or none, are its batch. A recurrent model takes [time,
// batch, ...]. A call that returns an error leaves the model as it was, unless a backward pass runs
// out of memory or a GPU fails in the middle of a pass. A repeated call allocates nothing.
//
// Any number of goroutines may evaluate a model at once. Other calls run one at a time.
package model

import (
	"fmt"
	"slices"

	"hyperdrone/internal/engine"
	"hyperdrone/rltools"
)

// Config holds a model's settings. The zero value is a trainable float32 model on the CPU.
type Config struct {
	// Seed determines the initial parameters and the noise that the model samples.
	Seed       uint64
	DType      rltools.DType
	Matmul     rltools.Matmul
	Capability rltools.Capability
	Device     rltools.Device
}

// Model is a network with its parameters. Make one with New.
type Model engine.Model

func (m *Model) engine() *engine.Model { return (*engine.Model)(m) }

// New builds a model. inputShapes holds one shape for each input, without batch and time.
func New(layer rltools.Layer, inputShapes [][]int, config Config) (*Model, error) {
	m, err := engine.New(layer, inputShapes, engine.Config(config))
	return (*Model)(m), err
}

// String describes the model in one line.
func (m *Model) String() string {
	if m.engine().Built() != nil {
		return "no model"
	}
	count := 0
	for _, p := range m.engine().Graph().Parameters {
		count += p.Len()
	}
	return fmt.Sprintf("%s from %v to %v, %d %s parameters on %s",
		m.Layer().Kind(), m.InputShapes(), m.OutputShape(), count, m.Config().DType, m.Config().Device.Name())
}

// Config returns the settings that the model was built with.
func (m *Model) Config() Config { return Config(m.engine().Config()) }

// Layer returns a copy of the description.
func (m *Model) Layer() rltools.Layer { return m.engine().Layer() }

// InputShapes returns the shape of each input, without batch and time.
func (m *Model) InputShapes() [][]int { return m.engine().InputShapes() }

// OutputShapes returns the shape of each output, without batch and time.
func (m *Model) OutputShapes() (shapes [][]int) {
	for _, v := range m.engine().Graph().Outputs {
		shapes = append(shapes, slices.Clone(v.Shape))
	}
	return shapes
}

// OutputShape returns the shape of a pass's y and dy, without batch and time. As in the exported C, several
// outputs are flattened and concatenated there.
func (m *Model) OutputShape() []int { return m.engine().OutputShape() }

// Recurrent reports whether the model carries a state from step to step.
func (m *Model) Recurrent() bool { return m.engine().Recurrent() }

// MemoryBytes returns the size of the parameters, gradients, packed weights and working memory that the model holds.
// It leaves out the scratch of the CPU's kernels.
func (m *Model) MemoryBytes() int { return m.engine().MemoryBytes() }

// Metadata returns what SetMetadata or a checkpoint gave the model.
func (m *Model) Metadata() rltools.Metadata { return m.engine().Metadata() }

// SetMetadata names the model's inputs and outputs, and records its control rate.
func (m *Model) SetMetadata(metadata rltools.Metadata) error { return m.engine().SetMetadata(metadata) }

// To returns a copy with config's dtype, matmul, capability and device; start from m.Config() to change
// only some. The copy keeps this model's seed, and has no gradients yet. Its noise differs from this
// model's, but is still determined by the seed.
func (m *Model) To(config Config) (*Model, error) {
	made, err := m.engine().To(engine.Config(config))
	return (*Model)(made), err
}

// Select returns a copy that gives only these outputs, counted from 0, in this order. It has the parameters
// and the signals that they need, under the same names, and no gradients yet.
func (m *Model) Select(outputs ...int) (*Model, error) {
	made, err := m.engine().Select(outputs, false)
	return (*Model)(made), err
}

// LayerSummary describes one computing layer of a built model.
type LayerSummary struct {
	// Path is the prefix of the layer's parameter names.
	Path  string
	Layer rltools.Layer
	// Inputs numbers the values that the layer reads: the model's inputs first, then one for each layer.
	Inputs      []int
	OutputShape []int
	// ParameterCount is the number of elements in the layer's parameters.
	ParameterCount int
}

// Summary lists the layers in the order in which they run, with containers replaced by their contents.
func (m *Model) Summary() []LayerSummary {
	var rows []LayerSummary
	g := m.engine().Graph()
	numbers := make([]int, len(g.Widths)) // of the graph's values, among those of whole layers
	for i := range g.Inputs {
		numbers[i] = i
	}
	for _, node := range g.Nodes {
		if node.LayerInputs != nil {
			rows = append(rows, LayerSummary{Path: node.Path, Layer: node.ForSummary})
			for _, in := range node.LayerInputs {
				rows[len(rows)-1].Inputs = append(rows[len(rows)-1].Inputs, numbers[in.ID])
			}
		}
		row := &rows[len(rows)-1]
		row.OutputShape, numbers[node.Output.ID] = slices.Clone(node.Output.Shape), len(g.Inputs)+len(rows)-1
		for _, p := range node.Parameters {
			row.ParameterCount += p.Len()
		}
	}
	return rows
}
