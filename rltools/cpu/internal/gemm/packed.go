package gemm

import "hyperdrone/rltools/cpu/internal/kernel"

// Transformed weights are 16/9 the size, so reading them is worthwhile only from minPackedTiles in an image.
const minPackedTiles = 8

// packing is the layout of weights in the order that the kernels read them: [sets, panels, rows, width],
// with a set for each of Winograd's points, or else just one.
type packing struct {
	sets, rows, width, setSize int
	paired                     bool // the rows are those of lineProducts
}

func (d *Driver[T]) newPacking(sets, rows, out int) packing {
	width := min(d.kernels.Width, roundUp(out, d.kernels.Lanes))
	return packing{sets: sets, rows: rows, width: width, setSize: OddLines(rows * roundUp(out, width))}
}

func (p *packing) size() int { return p.sets * p.setSize }

// at returns the place of row k of the panel that starts at column j.
func (p *packing) at(set, k, j int) int { return set*p.setSize + j*p.rows + k*p.width }

// packingFor does not depend on the number of images.
func (d *Driver[T]) packingFor(x Patches[T], out int) packing {
	if x.Images = 1; d.suitsWinograd(&x, out, minPackedTiles) {
		return d.newPacking(kernel.Points, x.Channels, out)
	}
	if d.suitsPairs(&x, out) {
		layout := d.newPacking(1, len(lineProducts)*x.run(), out)
		layout.paired = true
		return layout
	}
	return d.newPacking(1, x.Terms(), out)
}

// PackedSize returns the elements that Pack writes for windows like x's, or 0 if packing does not pay.
func (d *Driver[T]) PackedSize(x *Patches[T], out int) int {
	if out <= kernel.DotColumns {
		return 0
	}
	layout := d.packingFor(*x, out)
	return layout.size()
}

// Pack lays out c.Weights for ConvolvePacked, with each column multiplied by its scale.
func (d *Driver[T]) Pack(packed []T, c *Convolution[T], scale []T) error {
	layout := d.packingFor(c.X, c.Out)
	_, _ = packed[layout.size()-1], c.Weights[c.X.Terms()*c.Out-1]
	if layout.sets == kernel.Points {
		if err := d.transformWeights(packed, c, false); err != nil {
			return err
		}
	}
	d.rowParts, d.columnParts = 1, 1
	d.prepare()
	zeros, factors := reserve(&d.workspaces[0].zeros, layout.width), reserve(&d.workspaces[0].patches, layout.width)
	for j := 0; j < c.Out; j += layout.width {
		clear(factors)
		columns := copy(factors, scale[j:c.Out])
		if layout.paired {
			d.packPairs(packed[layout.at(0, 0, j):], c, layout.width, j, columns)
		} else if layout.sets == 1 {
			d.kernels.Copy(kernel.Move[T]{
				Rows: layout.rows, Columns: columns, Dst: &packed[layout.at(0, 0, j)], DstStride: layout.width, Src: &c.Weights[j], SrcStride: c.Out,
			})
		}
		for set := range layout.sets {
			panel := &packed[layout.at(set, 0, j)]
			d.kernels.RescaleColumns(kernel.Rescale[T]{
				Rows: layout.rows, Columns: layout.width, Y: panel, X: panel, Centre: &zeros[0], Scale: &factors[0], Shift: &zeros[0],
			})
		}
	}
	return nil
}

// ConvolvePacked is Convolve for Weights that come from Pack.
func (d *Driver[T]) ConvolvePacked(c *Convolution[T]) error {
	layout := d.packingFor(c.X, c.Out)
	_ = c.Weights[layout.size()-1]
	if layout.sets == kernel.Points {
		return d.convolveTiles(c, c.Weights)
	}
	p := patchProduct[T]{Product: c.product(), patches: c.X, role: asA, packing: layout}
	if layout.paired {
		return d.convolvePairs(&p)
	}
	return d.multiplyPatches(&p)
}

func (c *Convolution[T]) product() Product[T] {
	return Product[T]{
		M: c.X.Rows(), N: c.Out, K: c.X.Terms(), B: RowMajor(c.Weights, c.Out),
		C: c.Y, CStride: c.Out, Bias: c.Bias, Activation: c.Activation, Pre: c.Pre,
	}
}

// prepacked is gathered for a B that is packed already.
func (w *workspace[T]) prepacked(p *patchProduct[T], i0, m, j0, n int) {
	b, width, depth := &w.block, p.packing.width, w.passDepth(p.K)
	if p.byLines {
		depth = p.patches.run()
	}
	b.BStride = width
	for i, rows := i0, 0; i < i0+m; i += rows {
		rows = p.blockRows(i, i0+m, w.kernels.Height)
		for k := 0; k < p.K; k += depth {
			b.Depth = min(depth, p.K-k)
			a := w.gatherA(p, i, rows, k, b.Depth)
			for j := j0; j < j0+n; j += width {
				b.B, b.Columns = &p.B.Data[p.packing.at(0, k, j)], min(width, j0+n-j)
				if j+width < j0+n {
					b.Next = &p.B.Data[p.packing.at(0, k, j+width)]
				} else {
					b.Next = &p.B.Data[p.packing.at(0, (k+b.Depth)%p.K, j0)]
				}
				w.meetPanel(&p.Product, &a, i, rows, j, k)
			}
		}
		w.activate(&p.Product, i, rows, j0, n)
	}
}
