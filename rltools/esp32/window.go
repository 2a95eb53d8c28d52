package esp32

import (
	"cmp"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools/layers"
)

// slide returns a window on the node's first input. A zero stride means usualStride.
func (e *emitter) slide(kernel, stride, padding, usualStride layers.Pair) backend.Window {
	w := images(e.node.Inputs[0])
	w.Kernel, w.Stride, w.Padding = axesOf(kernel), axesOf(cmp.Or(stride, usualStride)), axesOf(padding)
	return w
}

func axesOf(p layers.Pair) [2]int { return [2]int{p.Height, p.Width} }

// images returns a window on a value, without a kernel yet.
func images(v graph.Value) backend.Window {
	lead := len(v.Shape) - 3
	return backend.Window{
		Images: graph.Count(v.Shape[:lead]), Height: v.Shape[lead], Width: v.Shape[lead+1], Channels: v.Shape[lead+2],
	}
}

// window declares w as a struct of kernels/window.c and returns its address.
func (e *emitter) window(w backend.Window) string {
	const axis = indent + ".%s = {.inputs = %d, .outputs = %d, .kernel = %d, .stride = %d, .padding = %d},"
	name := e.symbol("window")
	e.step.add("static const struct %s %s = {", e.kernels.use("window"), name)
	e.step.add(axis, "down", w.Height, w.OutHeight(), w.Kernel[0], w.Stride[0], w.Padding[0])
	e.step.add(axis, "across", w.Width, w.OutWidth(), w.Kernel[1], w.Stride[1], w.Padding[1])
	e.step.add(indent+".channels = %d,", w.Channels)
	e.step.add("};")
	return "&" + name
}
