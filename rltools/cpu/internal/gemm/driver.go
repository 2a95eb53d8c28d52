package gemm

import (
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

const (
	// minPartWork is the fewest vector multiply-adds, about 20 µs, worth moving operands to another core.
	minPartWork = 1 << 17
	// moveWork is what fetching a vector from another core costs, in the same unit. A skinny layer
	// that stayed on one thread would pay that for the rows of its shared neighbours.
	moveWork = 24
	// minPartRows is the fewest rows worth another thread, which packs all of B by itself.
	minPartRows = 48
	// fewRows is the most rows for which transposing B costs more than summing across vectors.
	fewRows = 4
)

// method is a way to compute a product. Each rounds in its own way, so it is chosen from the whole
// product, before that is shared among threads.
type method uint8

const (
	byPanels  method = iota // vectors run along the rows of C
	byDots                  // vectors run along the sum
	byColumns               // vectors run down the columns of C
)

// Driver multiplies matrices for one goroutine at a time. It keeps its packing buffers, so a
// product that it has seen before allocates nothing.
type Driver[T rltools.Float] struct {
	kernels    *kernel.Set[T]
	watch      *interrupt.Watch
	workspaces []workspace[T] // one for each part

	// The product being shared, and its grid of parts.
	product               Product[T]
	patchProduct          patchProduct[T]
	method                method
	rowParts, columnParts int

	winograd        winograd[T]
	winogradScratch []T // one call's transformed weights, or partial gradients
}

// NewDriver returns a Driver that has no buffers yet. watch may be nil.
func NewDriver[T rltools.Float](kernels *kernel.Set[T], watch *interrupt.Watch) Driver[T] {
	return Driver[T]{kernels: kernels, watch: watch}
}

// Multiply computes p, on several threads if it is large. The error is a panic in a shared product.
func (d *Driver[T]) Multiply(p *Product[T]) error {
	p.check()
	d.method = d.choose(p)
	d.rowParts, d.columnParts = d.grid(p)
	parts := d.prepare()
	if parts == 1 {
		d.workspaces[0].multiply(p, d.method)
		return nil
	}
	d.product = *p
	err := parallel.For(parts, (*sharedProduct[T])(d))
	d.product = Product[T]{}
	return err
}

// MultiplyAlone computes p on the calling thread.
func (d *Driver[T]) MultiplyAlone(p *Product[T]) {
	p.check()
	d.rowParts, d.columnParts = 1, 1
	d.prepare()
	d.workspaces[0].multiply(p, d.choose(p))
}

// Threads returns how many threads a product [m, k]·[k, n] can keep busy. Moving a vector of A or C
// counts as work, which in a skinny product is most of it.
func (d *Driver[T]) Threads(m, k, n int) int {
	lanes := d.kernels.Lanes
	work := int64(m) * (int64(k)*int64(ceilDiv(n, lanes)) + int64(moveWork*ceilDiv(k+n, lanes)))
	if work < 2*minPartWork {
		return 1
	}
	return int(min(int64(parallel.Threads()), work/minPartWork))
}

// prepare returns the number of parts in the grid, and gives each a workspace.
func (d *Driver[T]) prepare() int {
	parts := d.rowParts * d.columnParts
	for len(d.workspaces) < parts {
		d.workspaces = append(d.workspaces, workspace[T]{kernels: d.kernels, watch: d.watch})
	}
	return parts
}

func (d *Driver[T]) choose(p *Product[T]) method {
	lanes := d.kernels.Lanes
	longRows := p.A.ColumnStride == 1 && p.K >= 2*lanes
	longColumns := p.A.RowStride == 1 && p.A.ColumnStride >= p.M && p.M >= lanes
	switch {
	case longRows && (p.N <= kernel.DotColumns || p.M <= fewRows && p.B.RowStride == 1):
		return byDots
	case longColumns && p.N <= lanes/2 && p.K >= lanes && p.bare():
		return byColumns
	default:
		return byPanels
	}
}

// grid returns how many ways to cut the rows and the columns. Rows come first, so that a thread
// finds its rows of the previous layer in its own cache.
func (d *Driver[T]) grid(p *Product[T]) (rowParts, columnParts int) {
	threads := d.Threads(p.M, p.K, p.N)
	if threads == 1 {
		return 1, 1
	}
	rowParts, columnParts = 1, 1
	panels := ceilDiv(p.N, d.kernels.Width)
	for columns := 1; columns <= min(threads, panels); columns++ {
		rows := min(threads/columns, max(p.M/minPartRows, 1))
		if rows*columns > rowParts*columnParts {
			rowParts, columnParts = rows, columns
		}
	}
	if rowParts*columnParts*2 <= threads {
		rowParts = min(threads/columnParts, max(p.M/(minPartRows/4), 1))
	}
	return rowParts, columnParts
}

// sharedProduct is a Driver as a parallel.Task.
type sharedProduct[T rltools.Float] Driver[T]

func (s *sharedProduct[T]) Run(part int) {
	p := s.product
	i, m := cut(p.M, 1, part/s.columnParts, s.rowParts)
	j, n := cut(p.N, cacheLine, part%s.columnParts, s.columnParts)
	p.window(i, m, j, n)
	s.workspaces[part].multiply(&p, s.method)
}
