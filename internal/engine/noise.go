package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"sync/atomic"

	"hyperdrone/rltools"
)

func (m *Model) BranchNoise(n uint64) error {
	return m.locked("branch_noise", rltools.CapabilityForward, func() error {
		m.setNoise(m.branched(m.recordNow(), branchAsked, n).Noise)
		return nil
	})
}

// Noise is the stream that a model's samplers draw from. Under the read lock, Position needs atomic operations.
type Noise struct {
	Seed, Position uint64
	// Copies counts the copies, pickles and forks of the model, each of which gets a stream of its own.
	Copies uint64
}

// Forks counts this process's forks since its runtime started; the Python extension increments it. A model
// stores its Copies minus Forks, so that a fork does not have to update every model.
var Forks atomic.Uint64

// The reasons for a new stream of noise. Each gives different streams from the others.
const (
	branchCopy = iota
	branchFork
	branchPickle
	branchAsked
)

func firstNoise(seed uint64) Noise {
	noiseSeed, _ := splitSeed(seed)
	return Noise{Seed: noiseSeed}
}

func (m *Model) setNoise(noise Noise) {
	noise.Copies -= Forks.Load()
	m.record.Noise = noise
}

func (m *Model) setRecord(record Record) {
	m.record = record.plainRecord
	m.storeMetadata(record.Metadata)
	m.setNoise(cmp.Or(record.Noise, firstNoise(record.Seed)))
}

// recordNow returns the model's current Record, and needs the write lock. A model that draws no noise saves
// as the same bytes after a copy or a fork.
func (m *Model) recordNow() Record {
	record := Record{m.record, m.storedMetadata()}
	if record.Noise.Copies += Forks.Load(); m.samplers == nil {
		record.Noise.Copies = 0
	}
	return record
}

// branched gives a record a new stream, which depends on the old one and the path alone.
func (m *Model) branched(record Record, path ...uint64) Record {
	if n := record.Noise; m.samplers != nil {
		text, _ := binary.Append(nil, binary.LittleEndian, append([]uint64{n.Seed, n.Position, n.Copies}, path...))
		sum := sha256.Sum256(text)
		record.Noise = Noise{Seed: binary.LittleEndian.Uint64(sum[:])}
	}
	return record
}

// Noise returns the model's stream, or zero if it draws none. It first counts a pickle if asked to.
func (m *Model) Noise(pickled bool) Noise {
	if m.samplers == nil {
		return Noise{}
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if pickled {
		m.record.Noise.Copies++
	}
	return m.recordNow().Noise
}

// Unpickled gives a new model a stream of its own. copies is from Noise, and loads counts the earlier loads of that pickle.
func (m *Model) Unpickled(copies, loads uint64) {
	m.setRecord(m.branched(m.recordNow(), branchPickle, copies, loads))
}
