package store

import (
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// ErrNotBuilt is the error for a nil or zero model.
var ErrNotBuilt = fault.New(rltools.ErrArgument, "expected a model made by model.New")

// Models reaches into a *model.Model. Package model sets it, which keeps these out of its public methods.
var Models interface {
	// Of returns a model's Store, or nil for a nil or zero model.
	Of(model any) *Store
	// NewBlank is model.New for a model that is about to be overwritten: its parameters stay zero,
	// since initialising them can take seconds.
	NewBlank(layer rltools.Layer, inputShapes [][]int, config any) (model any, err error)
	// FromGraph is NewBlank for a model that has no description.
	FromGraph(g *graph.Graph, config any) (model any, err error)
	// Trace evaluates a float64 model on the CPU and shows visit each node's values. A long input
	// comes in several parts of whole steps, each of which passes every node.
	Trace(model any, visit Visitor, x ...rltools.Tensor) error
}

// Visitor sees a node's inputs and output for some rows, which are ordered by step and then by batch.
// Later nodes read what it leaves in out.
type Visitor func(node int, in [][]float64, out []float64)
