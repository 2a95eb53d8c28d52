// Package snapshot lets the Python extension copy a model's buffers, the mark of partial
// gradients and the stream of noise, under the model's lock.
package snapshot

import "hyperdrone/rltools"

// These take a *model.Model. Package model sets them, which keeps them out of the public API.
// into has a host tensor for each parameter, in their order and documented shapes.
var (
	Parameters func(model any, into []rltools.Tensor) error
	// Gradients also says whether they are partial, and only that if into is empty.
	Gradients func(model any, into []rltools.Tensor) (partial bool, err error)
	// MarkPartial makes optimizers refuse the gradients until they are cleared.
	MarkPartial func(model any) error
	// Noise returns the seed of the stream, and counts a pickle if asked to. Both results are 0 for a model that draws none.
	Noise func(model any, pickled bool) (seed, copies uint64)
	// Unpickled gives a model a stream of its own. copies is from Noise, and loads counts the earlier loads of that pickle.
	Unpickled func(model any, copies, loads uint64)
)
