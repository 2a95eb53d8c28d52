package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools"
)

// Op is a graph.Op's arithmetic, written once against backend.Device. It keeps nothing between calls.
type Op interface {
	// Needs returns the sizes of the working memory. training says that Backward may follow Forward.
	Needs(e Extent, training bool) Needs
	// Forward writes c.Out.
	Forward(c *Call)
	// Backward overwrites each c.DIn and adds to each c.Gradients that is not empty.
	// It changes neither c.Cache nor c.DOut, so that it can be repeated, unless c.DIn[0] is c.DOut.
	// graph.GradientPlan allows that for only a few operations.
	Backward(c *Call)
}

// Observer is an Op whose parameters are derived from a summary of the data that reaches it. The summary
// is kept in float64, where one more row still counts after millions. The parameters start as constants.
type Observer interface {
	Op
	// Observe returns the summary of c.In together with the seenRows rows that summary covers.
	Observe(c *Call, summary []float64, seenRows int64) ([]float64, error)
	// Derive and Summarize convert between a summary and the node's parameters.
	Derive(summary []float64) [][]float64
	Summarize(parameters [][]float64) []float64
}

// Validator is an Op that refuses some input values. It is called before the pass changes anything.
type Validator interface {
	Op
	// Validate reads only c.Device and c.In.
	Validate(c *Call) error
}

// Batched is an Op that computes statistics over the rows of a training pass.
type Batched interface {
	Op
	// NeedsTwoRows reports whether one row holds too few numbers for them.
	NeedsTwoRows() bool
}

// Repeatable is an Op whose output a training pass may not have to keep.
type Repeatable interface {
	Op
	// Repeatable reports whether Forward depends on c.In alone, and Backward does not read c.Out.
	Repeatable() bool
}

// Deferring is an Op whose weight gradients are cheaper for many steps at once than step by step.
type Deferring interface {
	Op
	// Deferred returns how many of the first parameters that applies to.
	Deferred() int
	// WeightGradients adds those c.Gradients for several calls of Backward that left them out. c has all their
	// steps, with the BackwardScratch that they left, and no DIn.
	WeightGradients(c *Call)
}

// Bindable is an Op that can resolve its evaluation of a single row, without resets, ahead of time.
type Bindable interface {
	Op
	// Bind returns functions that together do what Forward does, or none if it cannot. The buffers
	// in c.In, c.Out and c.State change from call to call. An input that is not finite leaves NaN in c.State.
	Bind(c *Call, device backend.Binder) []func()
}

// Extent is the size of one call. Rows are ordered by step, then by batch.
type Extent struct{ Steps, Batch int }

// Rows returns the number of rows.
func (e Extent) Rows() int { return e.Steps * e.Batch }

// Sizes lists working buffers by their number of elements. Zeros stay empty buffers.
type Sizes [5]int

// Buffers are the memory for a Sizes, with undefined contents.
type Buffers [len(Sizes{})]backend.Buffer

// Needs is an Op's working memory.
type Needs struct {
	// Cache lasts from Forward to the last Backward. Without training it is scratch.
	Cache Sizes
	// Scratch and BackwardScratch last for one Forward and one Backward.
	Scratch, BackwardScratch Sizes
}

// Call is what an Op sees of one pass.
type Call struct {
	Device backend.Device
	// Sequencer and Packer are Device, if it has those optional operations.
	Sequencer backend.Sequencer
	Packer    backend.PackedConvolutions
	// Watch is for an Op to poll when it loops over many small operations.
	Watch *interrupt.Watch
	Extent
	Mode     rltools.Mode
	Training bool
	// Frozen makes a Batched op use its running statistics in a training pass too.
	Frozen bool

	In         []backend.Buffer
	Out        backend.Buffer
	Parameters []backend.Buffer
	// Derived is nil unless the model may keep it.
	Derived *Derived

	Cache, Scratch, BackwardScratch Buffers

	DIn       []backend.Buffer
	DOut      backend.Buffer
	Gradients []backend.Buffer
	// DInThroughReLU and DOutThroughReLU say that DIn[0] and DOut are gradients of a ReLU's input. See FuseReLUs.
	DInThroughReLU, DOutThroughReLU bool

	// State is advanced in place by a graph.Recurrent's Forward. Reset, [Steps, Batch], marks the
	// rows whose state is replaced by the initial one before a step; it is empty if none is.
	State []backend.Buffer
	Reset backend.Buffer
	// DState, if set, is the gradient of the state that leaves the call. Backward turns it into that of the
	// state that entered.
	DState []backend.Buffer

	// Noise is empty when the op must not sample. LogProb and DLogProb are optional.
	Noise, LogProb, DLogProb backend.Buffer
}
