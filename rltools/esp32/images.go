package esp32

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

func (e *emitter) maxPool(op graph.Pool) {
	window := e.window(op.Window)
	e.eachPart(op.Window.Images, func(y, x string) { e.check("max_pool", y, x, window) })
}

func (e *emitter) averagePool(op graph.Pool) {
	window := e.window(op.Window)
	e.eachPart(op.Window.Images, func(y, x string) { e.run("average_pool", y, x, window) })
}

func (e *emitter) resize(op graph.Resize) {
	e.eachPart(op.Images, func(y, x string) {
		e.run("upsample", y, x, op.Height, op.Width, op.Channels, op.OutHeight, op.OutWidth)
	})
}

func (e *emitter) pad(op graph.Pad) {
	stride, value := (op.Left+op.Width+op.Right)*op.Channels, literal(e.derived("value", float64(float32(op.Value))))
	e.eachPart(op.Images, func(y, x string) {
		e.run("pad", y, x, e.out.size/op.Images, op.Top*stride+op.Left*op.Channels, stride, op.Height, op.Width*op.Channels, value)
	})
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
