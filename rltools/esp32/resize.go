package esp32

import "hyperdrone/rltools/layers"

func (e *emitter) maxPool(layer layers.MaxPool2d) {
	w := e.slide(layer.Kernel, layer.Stride, layer.Padding, layer.Kernel)
	window := e.window(w)
	e.eachPart(w.Images, func(y, x string) { e.check("max_pool", y, x, window) })
}

func (e *emitter) averagePool(layer layers.AvgPool2d) {
	if global := layer == (layers.AvgPool2d{}); global {
		whole := images(e.node.Inputs[0])
		layer.Kernel = layers.Pair{Height: whole.Height, Width: whole.Width}
	}
	w := e.slide(layer.Kernel, layer.Stride, layer.Padding, layer.Kernel)
	window := e.window(w)
	e.eachPart(w.Images, func(y, x string) { e.run("average_pool", y, x, window) })
}

func (e *emitter) upsample() {
	in, out := images(e.node.Inputs[0]), images(e.node.Output)
	e.eachPart(in.Images, func(y, x string) {
		e.run("upsample", y, x, in.Height, in.Width, in.Channels, out.Height, out.Width)
	})
}

func (e *emitter) pad(layer layers.Pad2d) {
	in, out := images(e.node.Inputs[0]), images(e.node.Output)
	stride, value := out.Width*out.Channels, literal(e.derived("value", float64(float32(layer.Value))))
	start := layer.Padding[0]*stride + layer.Padding[2]*out.Channels
	e.eachPart(in.Images, func(y, x string) {
		e.run("pad", y, x, out.Height*stride, start, stride, in.Height, in.Width*in.Channels, value)
	})
}
