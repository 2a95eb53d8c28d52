package store

import "hyperdrone/rltools"

// Visitor sees a node's inputs and output for some rows, which are ordered by step and then by batch.
// Later nodes read what it leaves in out.
type Visitor func(node int, in [][]float64, out []float64)

// Trace evaluates a float64 *model.Model on the CPU and shows visit each node's values. A long input
// comes in several parts of whole steps, each of which passes every node. Package model sets it.
var Trace func(model any, visit Visitor, x ...rltools.Tensor) error
