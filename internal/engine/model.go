// Package engine plans a graph's memory and runs its passes. It holds models, their states and their
// optimizers, for the public packages, the files, the exporters and the Python extension.
//
// A method that package model or optim wraps is documented there.
package engine

import (
	"encoding"
	"slices"
	"sync"
	"sync/atomic"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/compute"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/layers"
)

// Config is model.Config.
type Config struct {
	Seed       uint64
	DType      rltools.DType
	Matmul     rltools.Matmul
	Capability rltools.Capability
	Device     rltools.Device
}

// Model is model.Model. Evaluation holds the read lock; whatever changes the model or uses device holds the write lock.
// It has no exported field, since model.Model would show that to users.
type Model struct {
	lasting
	mutex interrupt.RWMutex

	graph    *graph.Graph
	provider backend.Provider
	device   backend.Device
	// owned keeps values and gradients alive.
	owned [2]backend.Allocation
	// rank gives the order in which to lock two models.
	rank uint64

	ops       []compute.Op // by node
	optional  []optionalOp // by node
	recurrent []int        // nodes
	samplers  []int        // nodes
	batched   []int        // nodes
	validates bool         // whether a layer refuses some values
	counts    bool         // whether a layer resets itself after a number of steps

	single single
	// derived has an entry for each node. It is nil if views can write the parameters.
	derived []compute.Derived

	evaluation *graph.Plan
	chunkRows  int
	idleMutex  sync.Mutex
	idle       []*workspace

	tape tape
	// groupElements is compute.GroupElements, except in tests.
	groupElements int
}

// optionalOp holds an op as each optional interface that passes ask for, or nil. They are resolved once,
// because an assertion to an interface type allocates now and then, when Go extends its cache of them.
type optionalOp struct {
	batched    compute.Batched
	deferring  compute.Deferring
	repeatable compute.Repeatable
	validator  compute.Validator
}

func optionalOf(op compute.Op) (o optionalOp) {
	o.batched, _ = op.(compute.Batched)
	o.deferring, _ = op.(compute.Deferring)
	o.repeatable, _ = op.(compute.Repeatable)
	o.validator, _ = op.(compute.Validator)
	return o
}

var modelsBuilt atomic.Uint64

func New(layer rltools.Layer, inputShapes [][]int, config Config) (_ *Model, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	m, err := describe(layer, inputShapes, config)
	if err != nil {
		return nil, err
	}
	m.initialize(m.values, config.Seed)
	m.version++
	if err := m.device.Finish(); err != nil {
		return nil, err
	}
	return m, nil
}

// describe is Blank for a description.
func describe(layer rltools.Layer, inputShapes [][]int, config Config) (*Model, error) {
	description, err := layers.Marshal(layer)
	if err != nil {
		return nil, err
	}
	layer, _ = layers.Unmarshal(description) // a copy, which the caller cannot change
	g, err := layers.Resolve(layer, inputShapes)
	if err != nil {
		return nil, err
	}
	return blank(g, description, config)
}

// Blank builds a model whose parameters are about to be overwritten. They stay zero, since initialising them
// can take seconds. It has no description.
func Blank(g *graph.Graph, config Config) (*Model, error) { return blank(g, nil, config) }

func blank(g *graph.Graph, description []byte, config Config) (_ *Model, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if config.DType == rltools.Float32 && g.BeyondFloat32 != nil {
		return nil, g.BeyondFloat32
	}
	provider, err := config.check()
	if err != nil {
		return nil, err
	}
	m := &Model{lasting: lasting{description: description, capability: config.Capability, home: provider.Place()}}
	m.setRecord(Record{plainRecord: plainRecord{Seed: config.Seed, DType: config.DType, Matmul: config.Matmul}})
	if err := m.adopt(g, provider); err != nil {
		return nil, err
	}
	// A model without parameters still gets a block, so that "empty" only ever means "not held".
	size := max(g.Size, backend.Alignment)
	if m.owned[0], err = m.device.Alloc(size); err == nil && m.capability == rltools.CapabilityGradient {
		m.owned[1], err = m.device.Alloc(size)
	}
	if m.values, m.gradients = m.owned[0].Buffer, m.owned[1].Buffer; err != nil {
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

// adopt builds everything that is derived from the graph and the lasting fields.
func (m *Model) adopt(g *graph.Graph, provider backend.Provider) (err error) {
	if err := memory.Check[byte](bookkeepingBytes(g, m.description)); err != nil {
		return err
	}
	m.graph, m.provider, m.rank = g, provider, modelsBuilt.Add(1)
	if m.device, err = m.open(); err != nil {
		return err
	}
	for n, node := range g.Nodes {
		op, err := compute.For(&node)
		if err != nil {
			return err
		}
		m.ops, m.optional = append(m.ops, op), append(m.optional, optionalOf(op))
		if cell, ok := node.Op.(graph.Recurrent); ok {
			m.recurrent = append(m.recurrent, n)
			m.counts = m.counts || cell.AutoResetAfter > 0
		}
		if graph.Samples(node.Op) {
			m.samplers = append(m.samplers, n)
		}
		if m.optional[n].batched != nil {
			m.batched = append(m.batched, n)
		}
		m.validates = m.validates || m.optional[n].validator != nil
	}
	m.allowSingle()
	if m.capability == rltools.CapabilityForward {
		m.derived = make([]compute.Derived, len(g.Nodes))
		for n := range m.derived {
			m.derived[n].Version = &m.version
		}
	}
	m.evaluation, m.groupElements = g.EvaluationPlan(), compute.GroupElements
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

func (c Config) check() (backend.Provider, error) {
	for _, setting := range []encoding.TextMarshaler{c.DType, c.Capability, c.Matmul} {
		if _, err := setting.MarshalText(); err != nil {
			return nil, err
		}
	}
	if c.Matmul == rltools.MatmulBFloat16 && c.DType != rltools.Float32 {
		return nil, fault.New(rltools.ErrArgument, "matmul bfloat16 needs dtype float32, got %s", c.DType)
	}
	if c.Device == nil {
		c.Device = cpu.New()
	}
	provider, ok := c.Device.(backend.Provider)
	if !ok {
		return nil, fault.New(rltools.ErrDevice, "%T is not one of this module's devices", c.Device)
	}
	return provider, nil
}

func (m *Model) open() (backend.Device, error) {
	device, err := m.provider.Open(m.record.DType)
	if err == nil && m.record.Matmul == rltools.MatmulBFloat16 {
		device = backend.WithBFloat16(device)
	}
	return device, err
}

// Graph returns what the description resolves to.
func (m *Model) Graph() *graph.Graph { return m.graph }

func (m *Model) Config() Config {
	return Config{m.record.Seed, m.record.DType, m.record.Matmul, m.capability, m.provider}
}

func (m *Model) Layer() rltools.Layer {
	layer, _ := layers.Unmarshal(m.description) // Marshal wrote it
	return layer
}

func (m *Model) InputShapes() [][]int {
	var shapes [][]int
	for _, in := range m.graph.Inputs {
		shapes = append(shapes, slices.Clone(in.Shape))
	}
	return shapes
}

func (m *Model) OutputShape() []int { return slices.Clone(m.graph.Output.Shape) }

func (m *Model) Recurrent() bool { return len(m.recurrent) > 0 }

func (m *Model) MemoryBytes() int {
	m.mutex.RLock()
	defer m.mutex.RUnlock()
	m.idleMutex.Lock()
	defer m.idleMutex.Unlock()
	elements := m.values.Len() + m.gradients.Len() + m.single.elements()
	elements += backend.RoundedCopies(m.device)
	for n := range m.derived {
		elements += m.derived[n].Len()
	}
	if m.tape.workspace != nil {
		elements += m.tape.memory.Len() + m.tape.seen.copy.Len()
	}
	for _, w := range m.idle {
		elements += w.memory.Len() + backend.RoundedCopies(w.device)
	}
	return elements * m.record.DType.Size()
}
