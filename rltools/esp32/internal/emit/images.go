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

// window declares w as a struct of kernels/window.c and returns its address. In a strip, there is one for each reach,
// which covers one row of the output.
func (e *emitter) window(w backend.Window) string {
	const axis = "{.inputs = %d, .outputs = %d, .kernel = %d, .stride = %d, .padding = %d}"
	name, reaches, outputs := e.symbol("window"), e.reaches, 1
	address := name + " + row[strip_window]"
	if reaches == nil {
		address, reaches, outputs = name, []reach{{w.Height, w.Padding[0]}}, w.OutHeight()
	}
	e.Step.Add("static const struct %s %s[] = {", e.Kernels.Use("window"), name)
	for _, r := range reaches {
		e.Step.Add(csyntax.Indent+"{.down = "+axis+",", r.inputs, outputs, w.Kernel[0], w.Stride[0], r.padding)
		e.Step.Add(csyntax.Indent+" .across = "+axis+", .channels = %d},", w.Width, w.OutWidth(), w.Kernel[1], w.Stride[1], w.Padding[1], w.Channels)
	}
	e.Step.Add("};")
	return address
}
