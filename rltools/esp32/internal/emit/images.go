package emit

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools/esp32/internal/csyntax"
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
	stride, value := (op.Left+op.Width+op.Right)*op.Channels, csyntax.Literal(e.derived("value", float64(float32(op.Value))))
	e.eachPart(op.Images, func(y, x string) {
		e.run("pad", y, x, e.out.Size/op.Images, op.Top*stride+op.Left*op.Channels, stride, op.Height, op.Width*op.Channels, value)
	})
}

// window declares w as a struct of kernels/window.c and returns its address. In a strip, it covers one row of the output.
func (e *emitter) window(w backend.Window) string {
	const axis = csyntax.Indent + ".%s = {.inputs = %v, .outputs = %d, .kernel = %d, .stride = %d, .padding = %v},"
	name := e.symbol("window")
	if e.inStrip {
		e.Step.Add("const struct %s %s = {", e.Kernels.Use("window"), name)
		e.Step.Add(axis, "down", "row[strip_inputs]", 1, w.Kernel[0], w.Stride[0], "row[strip_padding]")
	} else {
		e.Step.Add("static const struct %s %s = {", e.Kernels.Use("window"), name)
		e.Step.Add(axis, "down", w.Height, w.OutHeight(), w.Kernel[0], w.Stride[0], w.Padding[0])
	}
	e.Step.Add(axis, "across", w.Width, w.OutWidth(), w.Kernel[1], w.Stride[1], w.Padding[1])
	e.Step.Add(csyntax.Indent+".channels = %d,", w.Channels)
	e.Step.Add("};")
	return "&" + name
}
