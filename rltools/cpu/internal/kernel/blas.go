package kernel

import (
	"math"
	"unsafe"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
)

// blasBlocking keeps a Block below four of gonum's 64×64 squares, at which it starts goroutines.
var blasBlocking = Blocking{Lanes: 4, Width: 128, Depth: 64, Height: 64, Breadth: 256}

func blasPanel(b *Block[float64]) {
	var (
		layout blas.Transpose
		a      []float64
		stride int
	)
	switch {
	case b.ADepthStride == 1 && b.ARowStride >= b.Depth:
		layout, a, stride = blas.NoTrans, span(b.A, b.Rows, b.Depth, b.ARowStride), b.ARowStride
	case b.ARowStride == 1 && b.ADepthStride >= b.Rows:
		layout, a, stride = blas.Trans, span(b.A, b.Depth, b.Rows, b.ADepthStride), b.ADepthStride
	}
	right, c := span(b.B, b.Depth, b.Columns, b.BStride), span(b.C, b.Rows, b.Columns, b.CStride)
	// A single row of B may come with any stride, which gonum would refuse.
	rightStride, beta := max(b.BStride, b.Columns), 0.0
	if b.Accumulate {
		beta = 1
	}
	var impl gonum.Implementation
	if a != nil {
		impl.Dgemm(layout, blas.NoTrans, b.Rows, b.Columns, b.Depth, 1, a, stride, right, rightStride, beta, c, b.CStride)
	} else {
		// BLAS cannot describe this A as a whole, but it can describe each row.
		for i := range b.Rows {
			left := span(offset(b.A, i*b.ARowStride), b.Depth, 1, b.ADepthStride)
			impl.Dgemm(blas.Trans, blas.NoTrans, 1, b.Columns, b.Depth, 1, left, b.ADepthStride, right, rightStride, beta, c[i*b.CStride:], b.CStride)
		}
	}
	restoreSkippedNaNs(b)
	for i := range b.Rows {
		out := c[i*b.CStride:][:b.Columns]
		if b.Bias != nil {
			impl.Daxpy(b.Columns, 1, unsafe.Slice(b.Bias, b.Columns), 1, out, 1)
		}
		if b.ReLU {
			rectify(out, out)
		}
	}
}

// restoreSkippedNaNs compensates for gonum skipping the zeros of A, which hides 0·NaN and 0·Inf.
func restoreSkippedNaNs(b *Block[float64]) {
	for k := range b.Depth {
		right := unsafe.Slice(offset(b.B, k*b.BStride), b.Columns)
		if (gonum.Implementation{}).Ddot(len(right), right, 1, right, 1) <= math.MaxFloat64 {
			continue
		}
		for i := range b.Rows {
			if a := *offset(b.A, i*b.ARowStride+k*b.ADepthStride); a == 0 {
				for j, v := range right {
					*offset(b.C, i*b.CStride+j) += a * v
				}
			}
		}
	}
}
