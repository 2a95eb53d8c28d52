package esp32

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools/layers"
)

func (e *emitter) conv(layer layers.Conv2d) {
	w := e.slide(layer.Kernel, layer.Stride, layer.Padding, layers.Square(1))
	weights, biases := e.foldedConv()
	columns, folded := len(weights)/layer.Channels, ""
	if layer.Normalization == layers.NormalizationBatch {
		folded = ", with batch norm folded in"
	}
	remark := " " + graph.Format(e.node.Parameters[0].Shape) + folded + interleaved
	weightsName, biasesName := e.constant("weights", remark, interleave(weights, columns)), e.constant("biases", folded, biases)
	window := e.window(w)
	e.eachPart(w.Images, func(y, x string) {
		e.run("conv", y, x, weightsName, biasesName, window, layer.Channels)
		if layer.Normalization == layers.NormalizationLayer {
			e.normalize(y, y, w.OutHeight()*w.OutWidth(), backend.DefaultEpsilon)
		}
	})
	e.multiplyAdds += e.node.Output.Width() * columns
	e.activate(layer.Activation)
}

// foldedConv returns a Conv2d's weights [out, kernel height, kernel width, in] and biases, with any
// batch norm folded in. The arithmetic is float64, so each number is rounded once.
func (e *emitter) foldedConv() (weights, biases []float32) {
	weights, biases = e.parameter("weights"), e.parameter("biases")
	if e.node.Layer.(layers.Conv2d).Normalization != layers.NormalizationBatch {
		return weights, biases
	}
	mean, beta := widen(e.parameter("running_mean")), widen(e.parameter("beta"))
	columns := len(weights) / len(biases)
	for o, scale := range e.batchScales(backend.DefaultEpsilon) {
		for i := o * columns; i < (o+1)*columns; i++ {
			weights[i] = e.derived("weights", float64(weights[i])*scale)
		}
		biases[o] = e.derived("biases", math.FMA(float64(biases[o])-mean[o], scale, beta[o]))
	}
	return weights, biases
}

func (e *emitter) dynamicConv(layer layers.DynamicConv2d) {
	w, kernels := e.slide(layer.Kernel, layer.Stride, layer.Padding, layers.Square(1)), e.node.Inputs[1]
	if depthwise := len(kernels.Shape) == 3; depthwise {
		e.run("depthwise_conv", e.out, e.in[0], e.in[1], e.window(w))
	} else {
		e.run("dynamic_conv", e.out, e.in[0], e.in[1], e.window(w), kernels.Shape[0])
	}
	e.multiplyAdds += w.OutHeight() * w.OutWidth() * kernels.Width()
	e.activate(layer.Activation)
}
