package graph

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// Op is what a node computes: one of the types in this file, with defaults filled in and geometry worked
// out. Sizes are those of one row. Each comment names the node's parameters, in their order.
type Op interface{ isOp() }

// Unknown is the error for an Op that a reader of the graph has no case for. by names the reader.
func Unknown(node *Node, by string) error {
	return fault.New(rltools.ErrArgument, "%s: %s has no operation %T", node.Label, by, node.Op)
}

// Affine is Activation(x·weightsᵀ + biases), applied to each of Positions vectors of In features.
type Affine struct {
	Positions, In, Out int
	Activation         rltools.Activation
}

// MatMul is Scale·a·b, for Count pairs of a [M, K] and b [K, N], or b [N, K] with TransposeB.
type MatMul struct {
	Count, M, K, N int
	TransposeB     bool
	Scale          float64
}

// Conv is a cross-correlation with weights and biases, then Norm and Activation.
type Conv struct {
	Window backend.Window
	Out    int
	// Norm adds its parameters. Its LayerNorm covers each image.
	Norm       Norm
	Epsilon    float64
	Activation rltools.Activation
}

// DynamicConv is Activation of a cross-correlation whose kernels are the second input.
type DynamicConv struct {
	Window     backend.Window
	Out        int
	Depthwise  bool
	Activation rltools.Activation
}

// Pool takes the largest cell of each window, or else the mean, in which padding counts as zeros.
type Pool struct {
	Window backend.Window
	Max    bool
}

// Resize interpolates images bilinearly.
type Resize struct{ backend.Resize }

// Pad surrounds images with Value.
type Pad struct {
	Images, Height, Width, Channels int // of the input
	Top, Bottom, Left, Right        int
	Value                           float64
}

// Recurrent carries a state from step to step. Its parameters are WeightsInput and the constants after it.
type Recurrent struct {
	Cell      backend.Cell
	In, Units int
	// AutoResetAfter is the number of steps after which a row is reset, or 0.
	AutoResetAfter int
}

// The parameters of a Recurrent. One initial state follows for each of its StateParts.
const (
	WeightsInput = iota
	BiasesInput
	WeightsHidden
	BiasesHidden
	InitialState
)

// Gates returns the width of all the gates together.
func (r Recurrent) Gates() int { return (2 + len(r.StateParts())) * r.Units }

// StateParts names the vectors of Units that make up the state.
func (r Recurrent) StateParts() []string {
	if r.Cell == backend.LSTM {
		return stateParts
	}
	return stateParts[:1:1]
}

var stateParts = []string{"hidden", "cell"}

// Scan runs Cell along the first axis of each row, from the initial state. It keeps no state.
type Scan struct {
	Cell  Recurrent
	Steps int
}

// Norm is a kind of normalisation.
type Norm uint8

const (
	// NoNorm is only for Conv.
	NoNorm Norm = iota
	// LayerNorm has gamma and beta.
	LayerNorm
	// BatchNorm has gamma, beta, running_mean and running_var. Evaluation uses the last two.
	BatchNorm
)

// MarshalText gives the name that Python reads.
func (n Norm) MarshalText() ([]byte, error) {
	return []byte([]string{"none", "layer", "batch"}[n]), nil
}

// Normalize is gamma·(x - μ)/√(v + Epsilon) + beta. Its LayerNorm covers the last axis.
type Normalize struct {
	Positions, Features int
	Norm                Norm
	Epsilon             float64
}

// Standardize is (x - mean)·precision, within ±Clip unless that is 0. A precision of 0 counts as 1.
type Standardize struct{ Clip float64 }

// ScaleShift is x·scale + shift.
type ScaleShift struct{}

// Clip keeps each feature between low and high. It has only the parameters that are set here.
type Clip struct{ Low, High bool }

// Activate applies Function to each element.
type Activate struct{ Function rltools.Activation }

// Math applies Function to each element.
type Math struct{ Function backend.Function }

// Reduce turns the last axis into one number, which is at least Floor unless that is 0.
type Reduce struct {
	Reduction backend.Reduction
	Floor     float64
}

// Broadcast repeats a last axis of 1 to the size of the output's.
type Broadcast struct{}

// Operator is the arithmetic of a Binary.
type Operator uint8

// The operators.
const (
	Add Operator = iota
	Multiply
	Divide
	Subtract
	Atan2 // of the point (second input, first input)
)

// MarshalText gives the name that Python reads.
func (o Operator) MarshalText() ([]byte, error) {
	return []byte([]string{"add", "multiply", "divide", "subtract", "atan2"}[o]), nil
}

// Binary combines two inputs of one shape, element by element.
type Binary struct {
	Operator Operator
	// Activation is only for Add.
	Activation rltools.Activation
}

// Softmax is eˣ/Σeˣ on the last axis.
type Softmax struct {
	// CausalRows, unless 0, is the size of the axis before the last. Row i along it has only its first
	// i+1 elements, and gives zeros for the others.
	CausalRows int
}

// ArgMax gives the index of the first largest element on the last axis.
type ArgMax struct{}

// Slice keeps the features from Start up to, but not including, Stop.
type Slice struct{ Start, Stop int }

// Concatenate joins its inputs on the last axis.
type Concatenate struct{}

// Reshape gives the same elements in the shape of the node's output.
type Reshape struct{}

// Transpose makes the input's axis Axes[i] the output's axis i.
type Transpose struct{ Axes []int }

// Of returns the backend's transposition for one row of that shape.
func (t Transpose) Of(shape []int) *backend.Transpose {
	move := &backend.Transpose{Rank: len(t.Axes)}
	copy(move.Shape[:], shape)
	copy(move.Axes[:], t.Axes)
	return move
}

// Gather replaces each index with that row of weights. An index outside it is an error.
type Gather struct{ Classes, Units int }

// Constant ignores its input, and gives its parameter, values.
type Constant struct{}

// Squash is backend.Squash applied to each of Positions vectors of 2·Units features.
type Squash struct{ Positions, Units int }

// Perturb is x + Std·ε clamped to ±1. Evaluation adds no noise, and still clamps.
type Perturb struct{ Std float64 }

// Samples reports whether op draws one number of noise for each output, outside evaluation mode.
func Samples(op Op) bool {
	switch op.(type) {
	case Squash, Perturb:
		return true
	default:
		return false
	}
}

func (Affine) isOp()      {}
func (MatMul) isOp()      {}
func (Conv) isOp()        {}
func (DynamicConv) isOp() {}
func (Pool) isOp()        {}
func (Resize) isOp()      {}
func (Pad) isOp()         {}
func (Recurrent) isOp()   {}
func (Scan) isOp()        {}
func (Normalize) isOp()   {}
func (Standardize) isOp() {}
func (ScaleShift) isOp()  {}
func (Clip) isOp()        {}
func (Activate) isOp()    {}
func (Math) isOp()        {}
func (Reduce) isOp()      {}
func (Broadcast) isOp()   {}
func (Binary) isOp()      {}
func (Softmax) isOp()     {}
func (ArgMax) isOp()      {}
func (Slice) isOp()       {}
func (Concatenate) isOp() {}
func (Reshape) isOp()     {}
func (Transpose) isOp()   {}
func (Gather) isOp()      {}
func (Constant) isOp()    {}
func (Squash) isOp()      {}
func (Perturb) isOp()     {}
