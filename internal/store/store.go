// Package store holds the part of a model that optimizers, checkpoints and exporters also reach.
package store

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// Store is a model's graph and flat buffers. Evaluation holds the read lock; whatever changes the
// buffers or uses Device holds the write lock.
type Store struct {
	interrupt.RWMutex
	Graph  *graph.Graph
	Device backend.Device
	// Values and Gradients share one layout, with zeros between parameters.
	// Gradients is empty below rltools.CapabilityGradient.
	Values, Gradients backend.Buffer
	// Owned keeps those two alive.
	Owned [2]backend.Allocation
	// PartialGradients says that a backward pass has ended halfway since they were cleared.
	PartialGradients bool
	// Version counts changes of Values, so that a backward pass can refuse a stale forward and
	// packed weights are refreshed. It is 0 until they are first set.
	Version uint64

	Trainers     []Trainer
	TrainersMade uint64

	Noise      Noise
	Statistics Statistics
	// Metadata is replaced, never changed, as Statistics is.
	Metadata rltools.Metadata
}

// Statistics is what a model's graph.Observer nodes have seen. It is replaced, never changed, so
// models may share it.
type Statistics struct {
	Rows      int64       `json:"rows"`
	Summaries [][]float64 `json:"summaries,omitempty"`
}

// NewTensor returns zeros in host memory. If there is none, it unwinds as memory.Aligned does.
func NewTensor(dtype rltools.DType, shape ...int) rltools.Tensor {
	if dtype == rltools.Float64 {
		return rltools.NewTensor(memory.Aligned[float64](graph.Count(shape)), shape...)
	}
	return rltools.NewTensor(memory.Aligned[float32](graph.Count(shape)), shape...)
}
