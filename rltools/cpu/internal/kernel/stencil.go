package kernel

import (
	"unsafe"

	"hyperdrone/rltools"
)

// Loop is one level of a Stencil: a count of at least 1, and how far each operand moves in a step.
// Strides may be zero or negative.
type Loop struct{ Count, Y, X, W int }

// Stencil is a grid of cells of Y, each made from a grid of taps of X, channel by channel.
// Channels are contiguous in every operand.
type Stencil[T rltools.Float] struct {
	Channels      int
	Lines, Cells  Loop // move Y and X
	Rows, Columns Loop // move X and W, within one cell
	Y, X, W       *T

	// Correlate adds Y's old value if Accumulate, and Bias [Channels] unless it is nil, and then applies ReLU if set.
	Bias             *T
	Accumulate, ReLU bool
}

// MinLineCells is the fewest cells in a Line.
const MinLineCells = 3

// Line is one row of an image under a 3×3 window of stride 1 and padding 1, channel by channel.
type Line[T rltools.Float] struct {
	Cells, Channels int  // Channels is a multiple of Lanes
	Source          *T   // [Cells, Channels], between the rows above and below
	Top, Bottom     bool // at most one is set, and says that there is no row above, or below
	Y, X            *T   // [Cells, Channels]
	W, DW           *T   // [Channels] for the first tap
	TapStep         int  // from one tap to the next, row by row
	// Filter adds Bias [Channels] unless it is nil, and then applies ReLU if set.
	Bias *T
	ReLU bool
}

// Lines holds the kernels for a Line. Filter sets Y to the source's taps times W. Gradient adds to
// each tap of DW the sum of that tap of the source times X. Both does the two in one pass.
type Lines[T rltools.Float] struct{ Filter, Gradient, Both func(Line[T]) }

// eachCell passes the offsets of each cell in Y and of its first tap in X.
func (s *Stencil[T]) eachCell(visit func(y, x int)) {
	for i := range s.Lines.Count {
		for j := range s.Cells.Count {
			visit(i*s.Lines.Y+j*s.Cells.Y, i*s.Lines.X+j*s.Cells.X)
		}
	}
}

func (s *Stencil[T]) channels(base *T, at int) []T { return unsafe.Slice(offset(base, at), s.Channels) }

// chunk is the most channels for which a plain kernel keeps state on its stack.
const chunk = 32

func correlate[T rltools.Float](s Stencil[T]) {
	s.eachCell(func(y, x int) {
		for c := 0; c < s.Channels; c += chunk {
			var state [chunk]T
			sums := state[:min(chunk, s.Channels-c)]
			for p := range s.Rows.Count {
				for q := range s.Columns.Count {
					in := s.channels(s.X, x+p*s.Rows.X+q*s.Columns.X)[c:][:len(sums)]
					weights := s.channels(s.W, p*s.Rows.W+q*s.Columns.W)[c:][:len(sums)]
					for k := range sums {
						sums[k] += weights[k] * in[k]
					}
				}
			}
			out := s.channels(s.Y, y)[c:][:len(sums)]
			if s.Accumulate {
				blend(sums, out, 1, 1)
			}
			if s.Bias != nil {
				blend(sums, s.channels(s.Bias, 0)[c:][:len(sums)], 1, 1)
			}
			if s.ReLU {
				rectify(sums, sums)
			}
			copy(out, sums)
		}
	})
}

func maximum[T rltools.Float](s Stencil[T]) {
	s.eachCell(func(y, x int) {
		out := s.channels(s.Y, y)
		copy(out, s.channels(s.X, x))
		for p := range s.Rows.Count {
			for q := range s.Columns.Count {
				for k, v := range s.channels(s.X, x+p*s.Rows.X+q*s.Columns.X) {
					out[k] = max(out[k], v)
				}
			}
		}
	})
}

func maximumBackward[T rltools.Float](s Stencil[T], dx, dy *T) {
	s.eachCell(func(y, x int) {
		for c, largest := range s.channels(s.Y, y) {
		search:
			for p := range s.Rows.Count {
				for q := range s.Columns.Count {
					at := x + p*s.Rows.X + q*s.Columns.X + c
					if v := *offset(s.X, at); v == largest || v != v {
						*offset(dx, at) += *offset(dy, y+c)
						break search
					}
				}
			}
		}
	})
}
