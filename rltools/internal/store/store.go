// Package store holds the part of a model that optimizers, checkpoints and exporters also reach.
package store

import (
	"sync"
	"sync/atomic"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
	"hyperdrone/rltools/internal/graph"
)

// Store is a model's graph and flat buffers. Evaluation holds the read lock; whatever changes the
// buffers or uses Device holds the write lock.
type Store struct {
	sync.RWMutex
	Graph  *graph.Graph
	Device backend.Device
	// Values and Gradients share one layout, with zeros between parameters.
	// Gradients is empty below rltools.CapabilityGradient.
	Values, Gradients backend.Buffer
	// Owned keeps those two alive.
	Owned [2]backend.Allocation
	// Version counts changes of Values, so that a backward pass can refuse a stale forward and
	// packed weights are refreshed.
	Version uint64

	// NoiseSeed and NoisePosition are the stream that samplers draw from.
	NoiseSeed     uint64
	NoisePosition atomic.Uint64
	Statistics    Statistics
	// Metadata is replaced, never changed, as Statistics is.
	Metadata rltools.Metadata
}

// Statistics is what a model's graph.Observer nodes have seen. It is replaced, never changed, so
// models may share it.
type Statistics struct {
	Rows      int64       `json:"rows"`
	Summaries [][]float64 `json:"summaries,omitempty"`
}

// Of returns the Store of a *model.Model, or nil for a nil or zero one. Package model sets it,
// which keeps these internals out of its public methods.
var Of func(model any) *Store

// NewBlank is model.New for a model that is about to be overwritten: its parameters stay zero,
// since initialising them can take seconds. Package model sets it.
var NewBlank func(layer rltools.Layer, inputShapes [][]int, config any) (model any, err error)

// NewTensor returns zeros in host memory.
func NewTensor(dtype rltools.DType, shape ...int) rltools.Tensor {
	if dtype == rltools.Float64 {
		return rltools.NewTensor(make([]float64, graph.Count(shape)), shape...)
	}
	return rltools.NewTensor(make([]float32, graph.Count(shape)), shape...)
}
