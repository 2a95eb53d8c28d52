package model

import (
	"hyperdrone/internal/store"
	"hyperdrone/rltools"
)

// The reasons for a new stream of noise. Each starts a path of its own.
const (
	branchCopy = iota
	branchFork
	branchPickle
	branchAsked
)

// BranchNoise moves the model to a new stream of noise, which depends only on n and on where its own has got to.
// Workers that load one file would otherwise draw the same noise; give each its own n.
func (m *Model) BranchNoise(n uint64) error {
	return m.locked("branch_noise", rltools.CapabilityForward, func() error {
		m.startNoise(m.store.Noise.State(), branchAsked, n)
		return nil
	})
}

// startNoise keeps the seed of a model that draws none, so that its copies save as the same bytes.
func (m *Model) startNoise(from store.NoiseState, path ...uint64) {
	if m.samplers != nil {
		from = from.Branch(path...)
	}
	m.store.Noise.Set(from)
}
