package store

import (
	"math"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
	"hyperdrone/rltools/internal/graph"
)

// Optimizer is what an optimizer accumulates. Its model's write lock guards it.
type Optimizer struct {
	Model *Store
	DType rltools.DType
	// Kind is "adam" or "sgd".
	Kind    string
	LR      float64
	Moments []Moment
	// Steps counts the updates of each of the model's parameters; frozen ones fall behind.
	Steps []int64
	// Updated says which of them a step changes.
	Updated []bool
}

// Largest bounds an optimizer's settings and gradients, so that their squares fit in float32.
// An infinite second moment would freeze its parameter for good.
const Largest = 1e19

// Moment is a running average in the layout of the model's flat buffers.
type Moment struct {
	Name   string
	Values backend.Allocation
}

// OptimizerOf returns the state of an *optim.Optimizer, or nil for a nil or zero one.
// Package optim sets it.
var OptimizerOf func(optimizer any) *Optimizer

// BlameGradient returns the error for a gradient norm that is not finite, naming the first of the
// parameters that causes it.
func (s *Store) BlameGradient(parameters []graph.Parameter, outcome string) error {
	for _, p := range parameters {
		if squares := s.Device.SumSquares(s.Gradients.Slice(p.Offset, p.Len())); math.IsNaN(squares) || math.IsInf(squares, 0) {
			return fault.New(rltools.ErrNotFinite, "the gradient of %q is not finite; %s", p.Name, outcome)
		}
	}
	return fault.New(rltools.ErrNotFinite, "the gradient's norm is not finite; %s", outcome)
}
