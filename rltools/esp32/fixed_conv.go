package esp32

import (
	"iter"
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
)

func (e *emitter) fixedConv(layer layers.Conv2d) {
	w := e.slide(layer.Kernel, layer.Stride, layer.Padding, layers.Square(1))
	weights, biases := e.foldedConv()
	if e.err != nil {
		return
	}
	columns, cells := len(weights)/layer.Channels, e.node.Output.Positions()
	x := e.matrixOperand(weights, columns, layer.Padding == layers.Pair{})
	patch, window := e.scratchIn(int16s, "patch", columns), e.window(w)
	product := e.product("", weights, biases, x.format)
	finish := e.produce(product.sums, layer.Activation, func(locator) {
		cell := "i"
		if cells == 1 {
			cell = "0"
		}
		e.run("fixed_patch", patch, x, window, cell)
		product.call(patch)
	})
	e.multiplyAdds += e.out.size * columns
	e.twin(layer.Activation, func(r row) {
		q, gathered := r.load(0, x), make([]int16, columns)
		for cell := range cells {
			clear(gathered)
			for to, from := range covered(w, cell) {
				copy(gathered[to:][:w.Channels], q[from:])
			}
			finish(r.out[cell*layer.Channels:], product.apply(gathered))
		}
	})
}

func (e *emitter) fixedMaxPool(layer layers.MaxPool2d) {
	w, x := e.slide(layer.Kernel, layer.Stride, layer.Padding, layer.Kernel), e.operand(0, nil)
	window, y := e.window(w), e.integerOutput(x.format.Exponents)
	e.step.repeat(w.Images, func(at locator) {
		e.run("fixed_max_pool", at(y.String(), y.size/w.Images), at(x.String(), x.size/w.Images), window)
	})
	e.publish(y)
	e.twin(rltools.Identity, func(r row) {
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
		line := cell / w.OutWidth()
		top, left := line%w.OutHeight()*w.Stride[0]-w.Padding[0], cell%w.OutWidth()*w.Stride[1]-w.Padding[1]
		for p := max(0, -top); p < min(w.Kernel[0], w.Height-top); p++ {
			for q := max(0, -left); q < min(w.Kernel[1], w.Width-left); q++ {
				if !yield((p*w.Kernel[1]+q)*w.Channels, ((line/w.OutHeight()*w.Height+top+p)*w.Width+left+q)*w.Channels) {
					return
				}
			}
		}
	}
}
