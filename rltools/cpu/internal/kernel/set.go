// Package kernel holds the inner loops of the CPU device: plain Go for every dtype and processor,
// and generated assembly with the same meaning for float32.
//
// Kernels check nothing, need only their element's alignment, and touch no byte beyond their
// operands. Strides count elements. Slices of one call have the same length.
package kernel

import (
	"math"
	"slices"
	"sync"

	"hyperdrone/rltools"
)

// Activations is the number of activations.
const Activations = int(rltools.Softsign) + 1

// Set is the kernels for one dtype on one instruction set. It is shared, and never changes.
type Set[T rltools.Float] struct {
	Blocking

	// Panel computes a Block of at most Width columns, whose B has contiguous rows.
	Panel func(*Block[T])
	// Dots computes a Block of at most DotColumns columns, whose A has contiguous rows and whose B
	// has contiguous columns.
	Dots func(*Block[T])
	// Sparse computes a Block of SparseVectors vectors' columns and at most 64 terms, whose A has
	// contiguous rows and whose B has no gaps. It skips the zeros of A, whatever B holds. With resume,
	// the sums start from C in place of the bias.
	Sparse func(b *Block[T], resume bool)
	// FusesRectified says that Panel and Sparse apply a Block's Rectified.
	FusesRectified bool
	// Row sets y [out] to x [in]·w [in, out] + bias, rectified on request. bias may be nil, or y.
	Row func(y, x, w, bias *T, in, out int, relu bool)
	// Ones, as the x of Row, sums rows.
	Ones []T
	// Copy and Transpose move a matrix.
	Copy, Transpose func(Move[T])

	// Activate sets y to f(x), and ActivateBackward dx to dy·f'. Both may work in place.
	Activate         [Activations]func(y, x []T)
	ActivateBackward [Activations]func(dx, dy, saved []T)

	// RoundBFloat16 sets y to the bfloat16 nearest to x.
	RoundBFloat16 func(y, x []T)

	GRU, FastGRU func(GRU[T])
	GRUBackward  func(GRUBackward[T])
	// GRUStep is GRU for one row, with the same bits. It advances state, copies it to y, and may change gates.
	GRUStep, FastGRUStep func(y, state, gates, hidden *T, units int)
	LSTM                 func(LSTM[T])
	LSTMBackward         func(LSTMBackward[T])

	// Correlate sets each cell to the sum of its taps times their weights, and Maximum to its
	// largest tap, or NaN if one is.
	Correlate, Maximum func(Stencil[T])
	// MaximumBackward adds each cell of dy, laid out like Y, to dx, laid out like X, at the first
	// tap that equals the cell of Y or is NaN.
	MaximumBackward func(s Stencil[T], dx, dy *T)

	// Lines is faster than Correlate on its one kind of window. It is left empty where there is no assembly for it.
	Lines Lines[T]

	// Winograd is left empty where convolutions must sum their own terms.
	Winograd Winograd[T]

	ColumnSums, RowSums         func(Sums[T])
	RescaleColumns, RescaleRows func(Rescale[T])

	// Blend sets y to a·x + b·y.
	Blend func(y, x []T, a, b T)
	// SquaredError sets gradient to scale·(prediction - target) and sums the squared differences.
	SquaredError func(gradient, prediction, target []T, scale T) float64
	SumSquares   func(x []T) float64
	Adam         func(Adam[T])
	SGD          func(SGD[T])
}

// Blocking is how a matrix product is cut to fit a processor.
type Blocking struct {
	Lanes   int // elements in a vector
	Width   int // columns of a panel of B
	Depth   int // terms summed in one pass; Depth×Width elements of B stay near the first-level cache
	Height  int // rows of A that meet a panel; Height×Depth elements stay in the second-level cache
	Breadth int // columns of B packed at once, a multiple of Width
	// SparseDepth is the terms of one pass of Sparse, whose B must stay in the first-level cache.
	// It is 0 where Sparse does not pay.
	SparseDepth int
}

var (
	generic32 = sync.OnceValue(plain[float32])
	generic64 = sync.OnceValue(func() *Set[float64] {
		s := plain[float64]()
		s.Blocking, s.Panel = blasBlocking, blasPanel
		s.Winograd = Winograd[float64]{}
		return s
	})
)

// Generic returns the float32 kernels in plain Go.
func Generic() *Set[float32] { return generic32() }

// Float64 returns the float64 kernels: gonum's BLAS for large products, and plain Go.
func Float64() *Set[float64] { return generic64() }

func plain[T rltools.Float]() *Set[T] {
	s := &Set[T]{
		Blocking:     Blocking{Lanes: 4, Width: 16, Depth: 256, Height: 96, Breadth: 256},
		Panel:        panel[T],
		Dots:         dots[T],
		Sparse:       sparse[T],
		Row:          row[T],
		Ones:         slices.Repeat([]T{1}, 256),
		Copy:         copyMatrix[T],
		Transpose:    transpose[T],
		GRU:          func(c GRU[T]) { gru(c, sigmoid, math.Tanh) },
		FastGRU:      func(c GRU[T]) { gru(c, fastSigmoid, fastTanh) },
		GRUBackward:  gruBackward[T],
		LSTM:         lstm[T],
		LSTMBackward: lstmBackward[T],
		Blend:        blend[T],
		SquaredError: squaredError[T],
		SumSquares:   sumSquares[T],
		Adam:         adam[T],
		SGD:          sgd[T],

		RoundBFloat16: roundBFloat16[T],

		Winograd:        plainWinograd[T](),
		Correlate:       correlate[T],
		Maximum:         maximum[T],
		MaximumBackward: maximumBackward[T],
		ColumnSums:      columnSums[T],
		RowSums:         rowSums[T],
		RescaleColumns:  rescaleColumns[T],
		RescaleRows:     rescaleRows[T],
	}
	s.GRUStep, s.FastGRUStep = stepWith(s.GRU), stepWith(s.FastGRU)
	for f, formula := range formulas {
		s.Activate[f], s.ActivateBackward[f] = activate[T](formula.value), activateBackward[T](formula.slope)
	}
	s.Activate[rltools.ReLU], s.ActivateBackward[rltools.ReLU] = rectify[T], rectifyBackward[T]
	return s
}
