package gemm

import (
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// workspace is what one thread needs for its part of a product.
type workspace[T rltools.Float] struct {
	kernels *kernel.Set[T]
	watch   *interrupt.Watch
	// block lives here because an argument of an indirect call would be allocated.
	block                             kernel.Block[T]
	packedA, packedB, patches, result []T
	panelSums                         []T

	upcoming upcoming[T]
	tiles    kernel.Tiles[T]
	zeros    []T // never written

	_ [128]byte // keeps two threads off each other's cache lines
}

func (w *workspace[T]) multiply(p *Product[T], m method) {
	switch m {
	case byPanels:
		w.general(p)
	case byDots:
		w.dots(p)
	case byColumns:
		w.columns(p)
	}
	if m != byPanels || !w.kernels.FusesRectified {
		w.throughReLU(p)
	}
	w.release()
}

// throughReLU applies p.Rectified, if there is one, in a pass of its own.
func (w *workspace[T]) throughReLU(p *Product[T]) {
	if p.Rectified == nil {
		return
	}
	m, n := p.M, p.N
	if n == p.CStride {
		m, n = 1, m*n
	}
	for row := range m {
		c := p.C[row*p.CStride:][:n]
		w.kernels.ActivateBackward[rltools.ReLU](c, c, p.Rectified[row*p.CStride:][:n])
	}
}

// general skips the zeros of A in as many columns as that pays for.
func (w *workspace[T]) general(p *Product[T]) {
	n := w.sparseColumns(p)
	if n == 0 {
		w.panels(p)
		return
	}
	w.sparse(p, n, nil)
	if n < p.N {
		rest := *p
		rest.window(0, p.M, n, p.N-n)
		w.panels(&rest)
	}
}

// release drops the references to the operands, which the caller may free.
func (w *workspace[T]) release() { w.block = kernel.Block[T]{} }

// reserve returns n elements of *buffer, which it replaces if that is too short.
func reserve[T rltools.Float](buffer *[]T, n int) []T {
	if len(*buffer) < n {
		*buffer = memory.Aligned[T](n)
	}
	return (*buffer)[:n]
}

// reserveChecked is reserve for a size that the blocking does not bound.
func reserveChecked[T rltools.Float](buffer *[]T, n int) ([]T, error) {
	if len(*buffer) < n {
		block, err := memory.Make[T](n)
		if err != nil {
			return nil, err
		}
		*buffer = block
	}
	return (*buffer)[:n], nil
}

// activate finishes m rows from i on and n columns from j on, unless the kernel already has.
func (w *workspace[T]) activate(p *Product[T], i, m, j, n int) {
	if p.fused() {
		return
	}
	if n == p.CStride {
		m, n = 1, m*n
	}
	f, sums := w.kernels.Activate[p.Activation], p.sums()
	for row := i; row < i+m; row++ {
		at := row*p.CStride + j
		f(p.C[at:at+n], sums[at:at+n])
	}
}

// aim points the block at element (i, j) of the result, for the terms from k on. Nearly every loop
// nest passes here, so it is also where a product stops.
func (w *workspace[T]) aim(p *Product[T], i, j, k int) {
	w.watch.Poll()
	b := &w.block
	b.C, b.CStride = &p.sums()[i*p.CStride+j], p.CStride
	b.Accumulate = p.Accumulate || k > 0
	b.ReLU = k+b.Depth == p.K && p.Activation == rltools.ReLU && p.fused()
	b.Bias, b.Rectified = nil, nil
	if p.Rectified != nil && k+b.Depth == p.K {
		b.Rectified = &p.Rectified[i*p.CStride+j]
	}
	if k == 0 && p.Bias != nil {
		b.Bias = &p.Bias[j]
	}
}
