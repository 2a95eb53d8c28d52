package gemm

import (
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// Convolution is Y = Activation(X·Weights + Bias), where X is the patches of some images.
type Convolution[T rltools.Float] struct {
	X          Patches[T]
	Out        int
	Weights    []T // [X.Terms(), Out]
	Y          []T // [X.Rows(), Out]
	Bias       []T // [Out], optional
	Activation rltools.Activation
	Pre        []T // like Y, optional, written: the activation's input
}

// role is the place of the patches in a product.
type role uint8

const (
	asA           role = iota
	asTransposedA      // the sum runs over the windows
	asC                // the result is added up in the images
)

// patchProduct is a Product in which patches stand for one matrix.
type patchProduct[T rltools.Float] struct {
	Product[T]
	patches Patches[T]
	role    role
	// flipped says that B.Data is weights [taps, N, Channels], to be read as
	// [taps, Channels, N] with the taps in reverse.
	flipped bool
	// byLines says that a pass is one row of the kernel, and a block part of one row of windows.
	byLines bool
	// packing is that of B.Data, if it comes from Pack.
	packing packing
}

// blockRows returns how many of the rows from i to end make the next block.
func (p *patchProduct[T]) blockRows(i, end, height int) int {
	if p.byLines {
		end = min(end, i+p.patches.outWidth-i%p.patches.outWidth)
	}
	if end-i <= height+height/4 { // a short block would fetch all of B for little
		return end - i
	}
	return height
}

// Convolve computes c. Like the gradients below, it shares and fails as Multiply does.
func (d *Driver[T]) Convolve(c *Convolution[T]) error {
	if d.suitsWinogradOnce(&c.X, c.Out) {
		return d.convolveByWinograd(c, false)
	}
	p := c.product()
	if c.X.stored() {
		p.A = RowMajor(c.X.Data, p.K)
		return d.Multiply(&p)
	}
	return d.multiplyPatches(&patchProduct[T]{Product: p, patches: c.X, role: asA})
}

// AddWeightGradient adds xᵀ·dy to dWeights [x.Terms(), out].
func (d *Driver[T]) AddWeightGradient(dWeights []T, x *Patches[T], dy []T, out int) error {
	if d.suitsWinogradOnce(x, out) {
		return d.addWinogradGradient(dWeights, x, dy, out)
	}
	p := Product[T]{M: x.Terms(), N: out, K: x.Rows(), B: RowMajor(dy, out), C: dWeights, CStride: out, Accumulate: true}
	if x.stored() {
		p.A = RowMajor(x.Data, p.M).Transposed()
		return d.Multiply(&p)
	}
	return d.multiplyPatches(&patchProduct[T]{Product: p, patches: *x, role: asTransposedA})
}

// ImageGradient sets each cell of dx's images to the sum of its places in dy·weightsᵀ.
func (d *Driver[T]) ImageGradient(dx *Patches[T], dy, weights []T, out int) error {
	p := Product[T]{M: dx.Rows(), N: dx.Terms(), K: out, A: RowMajor(dy, out), B: RowMajor(weights, out).Transposed()}
	switch {
	case dx.stored():
		p.C, p.CStride = dx.Data, p.N
		return d.Multiply(&p)
	case dx.Stride != [2]int{1, 1} || dx.Channels < d.kernels.Lanes || 2*dx.outHeight*dx.outWidth < dx.Height*dx.Width:
		// As a convolution of dy, most terms would be zeros or most lanes idle.
		return d.multiplyPatches(&patchProduct[T]{Product: p, patches: *dx, role: asC})
	}
	transposed := dx.Transposed(out)
	back := NewPatches(&transposed, dy, dx.Direct)
	if d.suitsWinogradOnce(&back, dx.Channels) {
		return d.convolveByWinograd(&Convolution[T]{X: back, Out: dx.Channels, Weights: weights, Y: dx.Data}, true)
	}
	p = Product[T]{
		M: back.Rows(), N: dx.Channels, K: back.Terms(), B: RowMajor(weights, dx.Channels), C: dx.Data, CStride: dx.Channels,
	}
	return d.multiplyPatches(&patchProduct[T]{Product: p, patches: back, role: asA, flipped: true})
}

// check panics unless every operand holds its last element, since the kernels check nothing.
func (p *patchProduct[T]) check() {
	x := &p.patches
	_, _ = x.Data[x.InSize()-1], p.B.at(p.K-1, p.N-1)
	if p.role == asC {
		_ = p.A.at(p.M-1, p.K-1)
		return
	}
	_, _ = p.C[p.M*p.N-1], p.sums()[p.M*p.N-1]
	if p.Bias != nil {
		_ = p.Bias[p.N-1]
	}
}

func (d *Driver[T]) multiplyPatches(p *patchProduct[T]) (err error) {
	p.check()
	d.method = d.choosePatches(p)
	p.byLines = d.method == byPanels && d.suitsLines(p)
	d.rowParts, d.columnParts = d.patchGrid(p)
	parts := d.prepare()
	d.patchProduct = *p
	if task := (*sharedPatches[T])(d); parts == 1 {
		task.Run(0)
	} else {
		err = parallel.For(parts, task)
	}
	d.patchProduct = patchProduct[T]{}
	return err
}

func (d *Driver[T]) choosePatches(p *patchProduct[T]) method {
	lanes := d.kernels.Lanes
	switch {
	case p.role == asA && !p.flipped && p.N <= kernel.DotColumns && p.K >= 2*lanes:
		return byDots
	case p.role == asTransposedA && p.N <= lanes/2 && p.M >= lanes:
		return byColumns
	default:
		return byPanels
	}
}

// suitsLines reports whether windows overlap, in runs and rows long enough to keep a kernel busy.
func (d *Driver[T]) suitsLines(p *patchProduct[T]) bool {
	const minRun, minWindows = 128, 24
	x := &p.patches
	return p.role == asA && x.Stride[1] < x.Kernel[1] && x.outWidth >= minWindows &&
		minRun <= x.run() && x.run() <= d.kernels.Depth*3/2
}

func (d *Driver[T]) patchGrid(p *patchProduct[T]) (rowParts, columnParts int) {
	rowParts, columnParts = d.grid(&p.Product)
	switch parts := rowParts * columnParts; {
	case p.role == asC: // windows overlap, so threads take whole images
		return min(parts, p.patches.Images), 1
	case p.role == asA && p.N/parts >= max(p.M/2, d.kernels.Width): // B is most of the traffic
		return 1, parts
	default:
		return rowParts, columnParts
	}
}

// sharedPatches is a Driver as a parallel.Task.
type sharedPatches[T rltools.Float] Driver[T]

func (s *sharedPatches[T]) Run(part int) {
	p, w := &s.patchProduct, &s.workspaces[part]
	if p.role == asC {
		first, images := cut(p.patches.Images, 1, part, s.rowParts)
		w.scattered(p, first, images)
	} else {
		i, m := cut(p.M, 1, part/s.columnParts, s.rowParts)
		j, n := cut(p.N, max(cacheLine, p.packing.width), part%s.columnParts, s.columnParts)
		switch {
		case p.packing.sets > 0:
			w.prepacked(p, i, m, j, n)
		case s.method != byPanels:
			w.narrow(p, s.method, i, m)
		case p.role == asA && !p.flipped && !p.byLines && m <= streamBlocks*w.kernels.Height:
			w.streamed(p, i, m, j, n)
		default:
			w.gathered(p, i, m, j, n)
		}
	}
	w.release()
}
