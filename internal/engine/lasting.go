package engine

import (
	"cmp"
	"errors"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/layers"
)

// A model, a state and an optimizer each keep everything that persists between calls in one struct of plain
// data. Files, copies, pickles and forks are all made from those structs, so a new field needs no further code
// unless files hold it.
//
// A forked child copies them from the heap of its parent's runtime, which it may read but not store pointers in.
// So they hold no map, function or interface, and their slices of pointers are replaced, never modified.

// Record is what a checkpoint holds beside the description and the parameters.
type Record struct {
	plainRecord
	Metadata rltools.Metadata
}

type plainRecord struct {
	Seed   uint64
	DType  rltools.DType
	Matmul rltools.Matmul
	// Noise, if it is zero, means the stream of a new model with Seed.
	Noise      Noise
	Statistics Statistics
}

// Statistics is what a model's Standardize layers have seen. It is replaced, never changed, so models may share it.
type Statistics struct {
	Rows      int64       `json:"rows"`
	Summaries [][]float64 `json:"summaries,omitempty"`
}

type lasting struct {
	// Use recordNow and setRecord for record's Noise, whose Copies is stored relative to Forks.
	record plainRecord
	// These are JSON, as they hold interfaces and maps.
	description, metadata []byte
	capability            rltools.Capability
	// home is where the device's memory is.
	home backend.Place
	// values and gradients share one layout, with zeros between parameters.
	// gradients is empty below rltools.CapabilityGradient.
	values, gradients backend.Buffer
	// partial says that a backward pass has ended halfway since the gradients were cleared.
	partial bool
	// unfinished counts the Unrolls that have begun but not finished their backward pass since then. clearings counts
	// how often the gradients were cleared.
	unfinished, clearings int
	// version counts changes of values, so that a backward pass can refuse a stale forward and
	// packed weights are refreshed. It is 0 until they are first set.
	version uint64
	// viewed is 1 once Flat has handed out the parameters for writing.
	viewed   uint32
	trainers []*trainer
}

// Snapshot copies a model at one instant, so that a slow disk does not hold up training.
func (m *Model) Snapshot() (record Record, parameters map[string]rltools.Tensor, err error) {
	err = m.locked("save", rltools.CapabilityForward, func() error {
		record = m.recordNow()
		parameters, err = m.readAll(m.values)
		return err
	})
	return record, parameters, err
}

// Restore is the inverse of Snapshot. config gives all but the seed.
func Restore(layer rltools.Layer, inputShapes [][]int, record Record, parameters map[string]rltools.Tensor, config Config) (*Model, error) {
	m, err := describe(layer, inputShapes, config)
	if err != nil {
		return nil, err
	}
	m.continueFrom(record)
	if err := cmp.Or(m.graph.CheckMetadata(record.Metadata), m.LoadStateDict(parameters)); err != nil {
		return nil, err
	}
	return m, nil
}

// continueFrom takes another model's record, but keeps this model's dtype and matmul precision.
func (m *Model) continueFrom(record Record) {
	record.DType, record.Matmul = m.record.DType, m.record.Matmul
	m.setRecord(record)
}

func (m *Model) To(config Config) (*Model, error) {
	if err := m.Built(); err != nil {
		return nil, err
	}
	converted, err := blank(m.graph, m.description, config)
	if err != nil {
		return nil, err
	}
	err = converted.paired("to", rltools.CapabilityForward, m, func() error {
		return converted.withLocal(m, m.values, func(values backend.Buffer) {
			converted.device.Copy(converted.values, values)
			converted.version++
			m.record.Noise.Copies++
			converted.continueFrom(m.branched(m.recordNow(), branchCopy))
		})
	})
	if err != nil {
		return nil, err
	}
	return converted, nil
}

// ErrOnGPU is Inherit's error for a model whose memory a forked child cannot reach.
var ErrOnGPU = errors.New("it is on a GPU")

// Birth distinguishes a forked child from its siblings.
type Birth struct {
	// Forks is the old runtime's count of forks, including the one that made this child.
	Forks uint64
	// Line distinguishes the descendants of that child that were forked before any of them had called Go. It is 0 for
	// the child itself.
	Line uint64
}

// Inherit rebuilds, in a forked child, a model from the old runtime's heap. It reuses the flat buffers, so
// that views of them stay valid. The last Forward is not inherited.
func (m *Model) Inherit(birth Birth) (*Model, error) {
	if m.home != backend.OnHost {
		return nil, ErrOnGPU
	}
	g, err := layers.Resolve(m.Layer(), m.InputShapes())
	if err != nil {
		return nil, err
	}
	heir, record := &Model{lasting: m.lasting}, Record{m.record, m.storedMetadata()}
	if err := heir.adopt(g, cpu.New().(backend.Provider)); err != nil {
		return nil, err
	}
	record.Noise.Copies += birth.Forks
	heir.setRecord(heir.branched(record, branchFork, birth.Line))
	return heir, nil
}

// Inherit is Model.Inherit for a state, given its inherited model.
func (s *State) Inherit(m *Model) *State {
	heir := &State{lastingState: s.lastingState, model: m}
	heir.carve()
	return heir
}

// Inherit is State.Inherit for an optimizer.
func (o *Optimizer) Inherit(m *Model) *Optimizer {
	return &Optimizer{lastingOptimizer: o.lastingOptimizer, model: m}
}
