package cuda

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// tiling is the part of a product that one block computes, as in kernels/product_tiles.cuh.
type tiling struct{ rows, columns, depth, threads int }

var (
	rowTiling   = tiling{1, 32, 8, 256}
	smallTiling = tiling{32, 32, 64, 256}
	largeTiling = tiling{128, 64, 16, 128}
)

const (
	maxRowTilingRows = 4
	// A sum is split into slices for two reasons. To fill the GPU, slices must be long enough to be
	// worth a second launch. To stay accurate in float32, they must not be too long.
	minSlice, maxSlice = 256, 2048
	maxPartialSums     = 1 << 25
)

// form names one kind of product's kernel for each tiling. Only some have one for single rows.
type form struct{ small, large, row string }

// output is where a product goes, as in kernels/product_output.cuh.
type output struct {
	y, pre, biases backend.Buffer
	lastRow        backend.Buffer // if set, takes the last row instead of y
	f              rltools.Activation
	add            bool
}

func (o *output) appendTo(args []arg, rows, columns int) []arg {
	return append(args, ptr(o.y), ptr(o.pre), ptr(o.biases), ptr(o.lastRow), num(o.f), flag(o.add), num(rows), num(columns))
}

// product is, for each group, a matrix [rows, columns] of sums of depth terms.
type product struct {
	form                         *form
	groups, rows, columns, depth int
	outputRows                   int            // of all groups together
	window                       backend.Window // zero unless it is a convolution; Images counts those of one group
	out                          int            // the convolution's output channels
}

// productPlan is how a product is shared among blocks.
type productPlan struct {
	product
	kernel        string
	tiling        tiling
	splits, slice int
}

func pieces(n, size int) int { return (n + size - 1) / size }

func (p *product) tiles(t tiling) int {
	return p.groups * pieces(p.rows, t.rows) * pieces(p.columns, t.columns)
}

func (d *device) planProduct(p product) productPlan {
	plan := productPlan{product: p, kernel: p.form.small, tiling: smallTiling}
	worthwhile := max(p.depth/minSlice, 1)
	switch {
	case p.form.row != "" && p.rows <= maxRowTilingRows:
		plan.kernel, plan.tiling = p.form.row, rowTiling
	case 2*p.rows > largeTiling.rows && 2*p.columns > largeTiling.columns && p.tiles(largeTiling)*worthwhile >= d.multiprocessors:
		plan.kernel, plan.tiling = p.form.large, largeTiling
	}
	// Two blocks of any tiling fit a multiprocessor at once.
	splits := max(min(2*d.multiprocessors/p.tiles(plan.tiling), worthwhile), pieces(p.depth, maxSlice))
	splits = max(min(splits, maxPartialSums/(p.outputRows*p.columns), gridLimit[1]), 1)
	plan.slice = pieces(pieces(p.depth, splits), plan.tiling.depth) * plan.tiling.depth
	plan.splits = pieces(p.depth, plan.slice)
	return plan
}

// room returns the floats of scratch that the plan needs.
func (p *productPlan) room() int {
	if p.splits == 1 {
		return 0
	}
	return p.splits * p.outputRows * p.columns
}

// multiply plans and runs a product. It uses the device's scratch, which the caller must not be using.
func (d *device) multiply(p product, o output, a, b backend.Buffer) {
	plan := d.planProduct(p)
	d.runProduct(&plan, o, a, b, d.scratch(plan.room()))
}

func (d *device) runProduct(p *productPlan, o output, a, b, room backend.Buffer) {
	first := o
	if p.splits > 1 {
		first = output{y: room}
		if !o.lastRow.Empty() {
			first.lastRow = room.Block(p.rows-1, p.columns)
		}
	}
	args := first.appendTo(make([]arg, 0, maxArgs), p.rows, p.columns)
	args = append(args, num(p.depth), num(p.slice), num(p.outputRows*p.columns), ptr(a), ptr(b))
	if p.window.Images > 0 {
		args = appendWindow(args, &p.window, p.out)
	}
	d.launch(p.kernel, dim{p.tiles(p.tiling), p.splits}, dim{p.tiling.threads}, args...)
	if p.splits > 1 {
		d.finishProduct(o, p.outputRows, p.columns, room, p.splits)
	}
}

// finishProduct adds up parts [splits, rows, columns] into o. A single part may be o.y.
func (d *device) finishProduct(o output, rows, columns int, parts backend.Buffer, splits int) {
	args := o.appendTo(make([]arg, 0, maxArgs), rows, columns)
	d.sweep("product_finish", rows*pieces(columns, 4), append(args, ptr(parts), num(splits))...)
}
