package esp32

import (
	"iter"
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fixed"
)

func (e *emitter) fixedConv(op graph.Conv) {
	w := op.Window
	weights, biases := e.foldedConv(op)
	if e.err != nil {
		return
	}
	columns, inputs, cells := w.Terms(), w.GroupChannels(), e.node.Output.Positions()
	x := e.operand(0, func(extents []fixed.Range) fixed.Format {
		return fixed.GroupedInputFormat(w.Groups, extents, weights, columns, w.Padding == [2]int{})
	})
	patch, window := e.scratchIn(int16s, "patch", w.Groups*columns), e.window(w)
	gather := func(cell string) { e.run("fixed_patch", patch, x, window, cell) }
	if !isPlain(w) {
		grouping := e.grouping(op)
		gather = func(cell string) { e.run("fixed_grouped_patch", patch, x, window, grouping, cell) }
	}
	product := e.storeProduct("", fixed.NewGroupedAffine(w.Groups, inputs, weights, biases, x.format))
	finish := e.produce(product.sums, op.Activation, func(locator) {
		cell := "i"
		if cells == 1 {
			cell = "0"
		}
		gather(cell)
		product.call(patch)
	})
	e.simulateWith(op.Activation, func(r row) {
		q, gathered := r.load(0, x), make([]int16, patch.size)
		for cell := range cells {
			clear(gathered)
			for tap, from := range covered(w, cell) {
				for g := range w.Groups {
					copy(gathered[g*columns+tap*inputs:][:inputs], q[from+g*inputs:])
				}
			}
			finish(r.out[cell*op.Out:], product.apply(gathered))
		}
	})
}

func (e *emitter) fixedMaxPool(op graph.Pool) {
	w, x := op.Window, e.operand(0, nil)
	window, y := e.window(w), e.integerOutput(x.format.Exponents)
	e.step.repeat(w.Images, func(at locator) {
		e.run("fixed_max_pool", at(y.String(), y.size/w.Images), at(x.String(), x.size/w.Images), window)
	})
	e.publish(y)
	e.simulateWith(rltools.Identity, func(r row) {
		for i := range r.out {
			r.out[i] = math.Inf(-1)
			for _, from := range covered(w, i/w.Channels) {
				r.out[i] = max(r.out[i], r.in[0][from+i%w.Channels])
			}
		}
	})
}

// covered yields the tap, and the offset in the images, of each input cell under an output cell.
func covered(w backend.Window, cell int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		down, across, line := w.Axis(0), w.Axis(1), cell/w.OutWidth()
		top, left := down.Start(line%down.Out()), across.Start(cell%across.Out())
		firstRow, rows := down.Inside(top)
		firstColumn, columns := across.Inside(left)
		for p := firstRow; p < rows; p++ {
			for q := firstColumn; q < columns; q++ {
				i, j := top+p*down.Dilation, left+q*across.Dilation
				if !yield(p*across.Kernel+q, ((line/down.Out()*w.Height+i)*w.Width+j)*w.Channels) {
					return
				}
			}
		}
	}
}
