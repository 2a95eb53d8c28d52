package esp32

import (
	"iter"
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

func (e *emitter) fixedConv(op graph.Conv) {
	w := op.Window
	weights, biases := e.foldedConv(op)
	if e.err != nil {
		return
	}
	columns, cells := len(weights)/op.Out, e.node.Output.Positions()
	x := e.matrixOperand(weights, columns, w.Padding == [2]int{})
	patch, window := e.scratchIn(int16s, "patch", columns), e.window(w)
	product := e.product("", weights, biases, x.format)
	finish := e.produce(product.sums, op.Activation, func(locator) {
		cell := "i"
		if cells == 1 {
			cell = "0"
		}
		e.run("fixed_patch", patch, x, window, cell)
		product.call(patch)
	})
	e.multiplyAdds += e.out.size * columns
	e.simulateWith(op.Activation, func(r row) {
		q, gathered := r.load(0, x), make([]int16, columns)
		for cell := range cells {
			clear(gathered)
			for to, from := range covered(w, cell) {
				copy(gathered[to:][:w.Channels], q[from:])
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

// covered yields the offsets, in the kernel and in the images, of each input cell under an output cell.
func covered(w backend.Window, cell int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		down, across, line := w.Axis(0), w.Axis(1), cell/w.OutWidth()
		top, left := down.Start(line%down.Out()), across.Start(cell%across.Out())
		for p := max(0, -top); p < min(down.Kernel, down.In-top); p++ {
			for q := max(0, -left); q < min(across.Kernel, across.In-left); q++ {
				if !yield((p*w.Kernel[1]+q)*w.Channels, ((line/w.OutHeight()*w.Height+top+p)*w.Width+left+q)*w.Channels) {
					return
				}
			}
		}
	}
}
