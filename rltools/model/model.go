// Package model builds a network from its description and runs its passes.
//
// Shapes are checked once, when the model is built; batch and sequence lengths are free at each
// call. Any leading axes of an input, or none, are its batch. A recurrent model takes
// [time, batch, ...]. A call that returns an error leaves the model as it was, unless a backward pass
// runs out of memory or a GPU fails in the middle of a pass. A repeated call allocates nothing.
//
// Any number of goroutines may evaluate a model at once. Other calls take turns.
package model

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/compute"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/internal/store"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/layers"
)

// Config holds a model's settings. The zero value is a trainable float32 model on the CPU.
type Config struct {
	// Seed decides the initial parameters and the noise that the model samples.
	Seed       uint64
	DType      rltools.DType
	Matmul     rltools.Matmul
	Capability rltools.Capability
	Device     rltools.Device
}

// Model is a network with its parameters. Make one with New.
type Model struct {
	store       store.Store
	config      Config
	description []byte
	// home is where the device's memory lies.
	home backend.Place
	// rank orders the locks of two models.
	rank uint64

	ops       []compute.Op // by node
	recurrent []int        // nodes
	samplers  []int        // nodes
	batched   []int        // nodes
	validates bool         // whether a layer refuses some values
	counts    bool         // whether a layer resets itself after a number of steps

	single single
	// derived follows the nodes. It is nil if views can write the parameters.
	derived []compute.Derived

	evaluation *graph.Plan
	chunkRows  int
	idleMutex  sync.Mutex
	idle       []*workspace

	tape tape
	// viewed says that Flat has handed out the parameters for writing.
	viewed atomic.Bool
}

var modelsBuilt atomic.Uint64

// New builds a model. inputShapes holds one shape for each input, without batch and time.
func New(layer rltools.Layer, inputShapes [][]int, config Config) (*Model, error) {
	return build(layer, inputShapes, config, true)
}

func build(layer rltools.Layer, inputShapes [][]int, config Config, initialize bool) (_ *Model, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	m := &Model{config: config, rank: modelsBuilt.Add(1)}
	if m.description, err = layers.Marshal(layer); err != nil {
		return nil, err
	}
	g, err := layers.Resolve(m.Layer(), inputShapes)
	if err != nil {
		return nil, err
	}
	if config.DType == rltools.Float32 && g.BeyondFloat32 != nil {
		return nil, g.BeyondFloat32
	}
	if err := m.allocate(g); err != nil {
		return nil, err
	}
	if err := memory.Check[byte](bookkeepingBytes(g, m.description)); err != nil {
		return nil, err
	}
	if err := m.adopt(g); err != nil {
		return nil, err
	}
	noiseSeed, seeds := splitSeed(config.Seed)
	if m.store.Noise.Set(store.NoiseState{Seed: noiseSeed}); initialize {
		m.initialize(m.store.Values, seeds)
		m.store.Version++
	}
	if err := m.store.Device.Finish(); err != nil {
		return nil, err
	}
	return m, nil
}

// bookkeepingBytes bounds the small objects that follow from a graph: its plans, and the lists of
// Summary and Parameters on their way through JSON to Python.
func bookkeepingBytes(g *graph.Graph, description []byte) int {
	// A character of a tag may take six in JSON.
	const entry, tag, character, escaped = 4 << 10, 128, 8, 6
	bytes := entry*(len(g.Nodes)+len(g.Parameters)) + character*len(description)
	for _, p := range g.Parameters {
		bytes += character * len(p.Name)
		for _, name := range p.Tags {
			bytes += tag + character*escaped*len(name)
		}
	}
	return bytes
}

// These bound the values alive during an evaluation, whatever the size of its input. The CPU wants
// them in its cache, a GPU wants few launches.
const (
	chunkElements    = 1 << 21
	gpuChunkElements = 1 << 27
)

func (m *Model) adopt(g *graph.Graph) error {
	m.store.Graph = g
	for n, node := range g.Nodes {
		op, err := compute.For(&node)
		if err != nil {
			return err
		}
		m.ops = append(m.ops, op)
		if cell, ok := node.Op.(graph.Recurrent); ok {
			m.recurrent = append(m.recurrent, n)
			m.counts = m.counts || cell.AutoResetAfter > 0
		}
		if graph.Samples(node.Op) {
			m.samplers = append(m.samplers, n)
		}
		switch op.(type) {
		case compute.Batched:
			m.batched = append(m.batched, n)
		case compute.Validator:
			m.validates = true
		}
	}
	m.allowSingle()
	if m.config.Capability == rltools.CapabilityForward {
		m.derived = make([]compute.Derived, len(g.Nodes))
		for n := range m.derived {
			m.derived[n].Version = &m.store.Version
		}
	}
	m.evaluation = g.EvaluationPlan()
	width := g.Output.Width()
	for _, slot := range m.evaluation.Widths {
		width += slot
	}
	m.chunkRows = max(1, chunkElements/width)
	if m.home != backend.OnHost {
		for _, in := range g.Inputs {
			width += in.Width()
		}
		m.chunkRows = max(1, gpuChunkElements/width)
	}
	return nil
}

func (m *Model) allocate(g *graph.Graph) (err error) {
	if _, err := m.config.DType.MarshalText(); err != nil {
		return err
	}
	if _, err := m.config.Capability.MarshalText(); err != nil {
		return err
	}
	if _, err := m.config.Matmul.MarshalText(); err != nil {
		return err
	}
	if m.config.Matmul == rltools.MatmulBFloat16 && m.config.DType != rltools.Float32 {
		return fault.New(rltools.ErrArgument, "matmul bfloat16 needs dtype float32, got %s", m.config.DType)
	}
	if m.config.Device == nil {
		m.config.Device = cpu.New()
	}
	provider, ok := m.config.Device.(backend.Provider)
	if !ok {
		return fault.New(rltools.ErrDevice, "%T is not one of this module's devices", m.config.Device)
	}
	s := &m.store
	if s.Device, err = m.open(); err != nil {
		return err
	}
	m.home = provider.Place()
	// A model without parameters still gets a block, so that "empty" only ever means "not held".
	size := max(g.Size, backend.Alignment)
	if s.Owned[0], err = s.Device.Alloc(size); err == nil && m.config.Capability == rltools.CapabilityGradient {
		s.Owned[1], err = s.Device.Alloc(size)
	}
	s.Values, s.Gradients = s.Owned[0].Buffer, s.Owned[1].Buffer
	return err
}

func (m *Model) open() (backend.Device, error) {
	device, err := m.config.Device.(backend.Provider).Open(m.config.DType)
	if err == nil && m.config.Matmul == rltools.MatmulBFloat16 {
		device = backend.WithBFloat16(device)
	}
	return device, err
}

// String describes the model in one line.
func (m *Model) String() string {
	if m.built() != nil {
		return "no model"
	}
	count := 0
	for _, p := range m.store.Graph.Parameters {
		count += p.Len()
	}
	return fmt.Sprintf("%s from %v to %v, %d %s parameters on %s",
		m.Layer().Kind(), m.InputShapes(), m.OutputShape(), count, m.config.DType, m.config.Device.Name())
}

// Config returns the settings that the model was built with.
func (m *Model) Config() Config { return m.config }

// Layer returns a copy of the description.
func (m *Model) Layer() rltools.Layer {
	layer, _ := layers.Unmarshal(m.description) // Marshal wrote it
	return layer
}

// InputShapes returns the shape of each input, without batch and time.
func (m *Model) InputShapes() [][]int {
	var shapes [][]int
	for _, in := range m.store.Graph.Inputs {
		shapes = append(shapes, slices.Clone(in.Shape))
	}
	return shapes
}

// OutputShape returns the shape of the output, without batch and time.
func (m *Model) OutputShape() []int { return slices.Clone(m.store.Graph.Output.Shape) }

// Recurrent reports whether the model carries a state from step to step.
func (m *Model) Recurrent() bool { return len(m.recurrent) > 0 }

// MemoryBytes returns the size of the parameters, gradients, packed weights and working memory that the model holds.
// It leaves out the scratch of the CPU's kernels.
func (m *Model) MemoryBytes() int {
	m.store.RLock()
	defer m.store.RUnlock()
	m.idleMutex.Lock()
	defer m.idleMutex.Unlock()
	elements := m.store.Values.Len() + m.store.Gradients.Len() + m.single.elements()
	elements += backend.RoundedCopies(m.store.Device)
	for n := range m.derived {
		elements += m.derived[n].Len()
	}
	if m.tape.workspace != nil {
		elements += m.tape.memory.Len() + m.tape.seen.copy.Len()
	}
	for _, w := range m.idle {
		elements += w.memory.Len() + backend.RoundedCopies(w.device)
	}
	return elements * m.config.DType.Size()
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

// Summary lists the layers in the order in which they run, with containers opened.
func (m *Model) Summary() []LayerSummary {
	var rows []LayerSummary
	for _, node := range m.store.Graph.Nodes {
		row := LayerSummary{Path: node.Path, Layer: node.Layer, OutputShape: slices.Clone(node.Output.Shape)}
		for _, in := range node.Inputs {
			row.Inputs = append(row.Inputs, in.ID)
		}
		for _, p := range node.Parameters {
			row.ParameterCount += p.Len()
		}
		rows = append(rows, row)
	}
	return rows
}
