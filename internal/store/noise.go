package store

import (
	"crypto/sha256"
	"encoding/binary"
	"sync/atomic"

	"hyperdrone/internal/inherit"
)

// Noise is the stream that a model's samplers draw from.
type Noise struct {
	Seed     uint64
	Position atomic.Uint64
	// Copies plus the process's forks is NoiseState.Copies, so that a fork need not visit any model.
	Copies atomic.Uint64
}

// NoiseState is a Noise at one instant.
type NoiseState struct {
	Seed, Position uint64
	// Copies counts the copies, pickles and forks of the model, each of which has got a stream of its own.
	Copies uint64
}

// State needs the model's read lock.
func (n *Noise) State() NoiseState {
	return NoiseState{n.Seed, n.Position.Load(), n.Copies.Load() + inherit.Forks.Load()}
}

// CountCopy is State after one more copy. No two calls return the same.
func (n *Noise) CountCopy() NoiseState {
	return NoiseState{n.Seed, n.Position.Load(), n.Copies.Add(1) + inherit.Forks.Load()}
}

// Set needs the model's write lock.
func (n *Noise) Set(s NoiseState) {
	n.Seed = s.Seed
	n.Position.Store(s.Position)
	n.Copies.Store(s.Copies - inherit.Forks.Load())
}

// Branch returns the start of a stream that depends on s and the path alone.
func (s NoiseState) Branch(path ...uint64) NoiseState {
	text, _ := binary.Append(nil, binary.LittleEndian, append([]uint64{s.Seed, s.Position, s.Copies}, path...))
	sum := sha256.Sum256(text)
	return NoiseState{Seed: binary.LittleEndian.Uint64(sum[:])}
}
