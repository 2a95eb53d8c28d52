package store

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Optimizer is what an optimizer accumulates. Its model's write lock guards it.
type Optimizer struct {
	Model *Store
	DType rltools.DType
	// Kind is "adam" or "sgd".
	Kind string
	LR   float64
	// Given is what the optimizer was made with, and Settings what it uses, which a file may have supplied.
	Given, Settings Settings
	Moments         []Moment
	// Steps counts the updates of each of the model's parameters; frozen ones fall behind.
	Steps []int64
	// Updated says which of them a step changes.
	Updated []bool
}

// AllocateMoments returns zeros for the moments that the settings call for.
func (o *Optimizer) AllocateMoments(settings Settings) (moments []Moment, err error) {
	for _, name := range o.MomentNames(settings) {
		values, err := o.Model.Device.Alloc(o.Model.Values.Len())
		if err != nil {
			return nil, err
		}
		moments = append(moments, Moment{name, values})
	}
	return moments, nil
}

// MomentNames returns their names in a file.
func (o *Optimizer) MomentNames(settings Settings) []string {
	switch {
	case o.Kind == "adam":
		return []string{"first_moment", "second_moment"}
	case settings.Momentum > 0:
		return []string{"velocity"}
	default:
		return nil
	}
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
