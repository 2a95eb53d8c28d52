package kernel

import (
	"unsafe"

	"hyperdrone/rltools"
)

// SumsPadding is how many elements ColumnSums may add zero to, beyond the last column.
const SumsPadding = 16

// Sums adds Σa to First and Σa·b to Second, where a = A - CentreA and b = B - CentreB.
// The centres and results have an element for each column, or for each row.
// One call may sum in T, so callers keep the summed axis short.
type Sums[T rltools.Float] struct {
	Rows, Columns, Stride int
	A, B                  *T // [Rows, Columns], rows Stride apart
	CentreA, CentreB      *T
	First, Second         *float64
}

// Rescale sets Y to (X - Centre)·Scale + Shift, and then either adds G·Gain or rectifies.
// The coefficients have an element for each column, or for each row.
type Rescale[T rltools.Float] struct {
	Rows, Columns              int
	Y, X, G                    *T // [Rows, Columns]; G is optional, and Y may be X or G
	Centre, Scale, Shift, Gain *T
	ReLU                       bool // only without G
}

func columnSums[T rltools.Float](s Sums[T]) {
	for j := range s.Columns {
		s.addLine(j, j, s.Rows, s.Stride)
	}
}

func rowSums[T rltools.Float](s Sums[T]) {
	for i := range s.Rows {
		s.addLine(i, i*s.Stride, s.Columns, 1)
	}
}

// addLine adds to result i the n terms that are step apart. Halving a long line keeps the error of
// float64 operands as small as vector lanes keep that of float32.
func (s *Sums[T]) addLine(i, start, n, step int) {
	first, second := s.line(*offset(s.CentreA, i), *offset(s.CentreB, i), start, n, step)
	*offset(s.First, i) += first
	*offset(s.Second, i) += second
}

func (s *Sums[T]) line(centreA, centreB T, start, n, step int) (first, second float64) {
	const longest = 32
	if n > longest {
		first, second = s.line(centreA, centreB, start, n/2, step)
		moreFirst, moreSecond := s.line(centreA, centreB, start+n/2*step, n-n/2, step)
		return first + moreFirst, second + moreSecond
	}
	for k := range n {
		a, b := float64(*offset(s.A, start+k*step)-centreA), float64(*offset(s.B, start+k*step)-centreB)
		first += a
		second += a * b
	}
	return first, second
}

func rescaleColumns[T rltools.Float](r Rescale[T]) { r.apply(0, 1) }
func rescaleRows[T rltools.Float](r Rescale[T])    { r.apply(1, 0) }

// apply takes how far the coefficients move with a row and with a column.
func (r *Rescale[T]) apply(rowStep, columnStep int) {
	for i := range r.Rows {
		y := unsafe.Slice(offset(r.Y, i*r.Columns), r.Columns)
		for j, x := range unsafe.Slice(offset(r.X, i*r.Columns), r.Columns) {
			k := i*rowStep + j*columnStep
			v := (x-*offset(r.Centre, k))**offset(r.Scale, k) + *offset(r.Shift, k)
			if r.G != nil {
				v += *offset(r.G, i*r.Columns+j) * *offset(r.Gain, k)
			} else if r.ReLU {
				v = max(v, 0)
			}
			y[j] = v
		}
	}
}
