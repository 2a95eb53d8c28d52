// Package gemm is the one matrix-product driver of the CPU device. It cuts a product to fit the
// caches and the threads, and knows a processor only through a kernel.Set.
package gemm

import "hyperdrone/rltools"

// Matrix is a strided view: element (i, j) is Data[i*RowStride + j*ColumnStride].
// Strides are at least 1.
type Matrix[T rltools.Float] struct {
	Data                    []T
	RowStride, ColumnStride int
}

// RowMajor views data as contiguous rows that start stride elements apart.
func RowMajor[T rltools.Float](data []T, stride int) Matrix[T] {
	return Matrix[T]{data, stride, 1}
}

// Transposed swaps the axes without moving anything.
func (m Matrix[T]) Transposed() Matrix[T] {
	return Matrix[T]{m.Data, m.ColumnStride, m.RowStride}
}

func (m *Matrix[T]) at(i, j int) *T { return &m.Data[i*m.RowStride+j*m.ColumnStride] }

// Product is C = Activation(A·B + Bias), with the old C added to the sum if Accumulate.
// Every size is at least 1.
type Product[T rltools.Float] struct {
	M, N, K    int
	A          Matrix[T] // [M, K], with any strides
	B          Matrix[T] // [K, N], row-major or the transpose of that
	C          []T       // [M, N]
	CStride    int       // between the rows of C, and of Pre
	Accumulate bool
	Bias       []T // [N], optional
	Activation rltools.Activation
	Pre        []T // [M, N], optional, written: the activation's input. Not with Accumulate.
	// Rectified is optional: a ReLU's output, laid out like C. C is then a gradient, which is taken
	// back through that ReLU. Not with an Activation or Pre.
	Rectified []T
}

// check panics unless every operand holds its last element, since the kernels check nothing.
func (p *Product[T]) check() {
	last := (p.M-1)*p.CStride + p.N - 1
	_, _, _ = p.A.at(p.M-1, p.K-1), p.B.at(p.K-1, p.N-1), p.C[last]
	if p.Bias != nil {
		_ = p.Bias[p.N-1]
	}
	if p.Pre != nil {
		_ = p.Pre[last]
	}
	if p.Rectified != nil {
		_ = p.Rectified[last]
	}
	plainB := p.B.ColumnStride == 1 && (p.K == 1 || p.B.RowStride >= p.N)
	transposedB := p.B.RowStride == 1 && p.B.ColumnStride >= p.K
	if min(p.M, p.N, p.K, p.A.RowStride, p.A.ColumnStride) < 1 || !plainB && !transposedB ||
		p.CStride < p.N || p.Accumulate && p.Pre != nil ||
		p.Rectified != nil && (p.Pre != nil || p.Activation != rltools.Identity) {
		panic("gemm: malformed product")
	}
}

// window narrows p to m rows from i on and n columns from j on.
func (p *Product[T]) window(i, m, j, n int) {
	p.M, p.N = m, n
	p.A.Data = p.A.Data[i*p.A.RowStride:]
	p.B.Data = p.B.Data[j*p.B.ColumnStride:]
	p.C = p.C[i*p.CStride+j:]
	if p.Bias != nil {
		p.Bias = p.Bias[j:]
	}
	if p.Pre != nil {
		p.Pre = p.Pre[i*p.CStride+j:]
	}
	if p.Rectified != nil {
		p.Rectified = p.Rectified[i*p.CStride+j:]
	}
}

// sums returns where A·B + Bias is gathered.
func (p *Product[T]) sums() []T {
	if p.Pre != nil {
		return p.Pre
	}
	return p.C
}

// bare reports whether there is no bias, activation or Pre.
func (p *Product[T]) bare() bool {
	return p.Bias == nil && p.Pre == nil && p.Activation == rltools.Identity
}

// fused reports whether the product's kernel applies the activation in its registers.
func (p *Product[T]) fused() bool { return p.Pre == nil && p.Activation <= rltools.ReLU }
