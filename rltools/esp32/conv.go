package esp32

import (
	"math"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

func (e *emitter) conv(op graph.Conv) {
	w := op.Window
	weights, biases := e.foldedConv(op)
	columns, folded := len(weights)/op.Out, ""
	if op.Norm == graph.BatchNorm {
		folded = ", with batch norm folded in"
	}
	kernel, remark := "conv", " "+graph.Format(e.node.Parameters[0].Shape)+folded
	if w.Depthwise() {
		kernel = "channel_conv"
	} else {
		if !isPlain(w) {
			kernel = "grouped_conv"
		}
		remark += interleaved
		for group := range slices.Chunk(weights, len(weights)/w.Groups) {
			copy(group, interleave(group, columns))
		}
	}
	weightsName, biasesName := e.constant("weights", remark, weights), e.constant("biases", folded, biases)
	window, last := e.window(w), any(op.Out)
	if !isPlain(w) {
		last = e.grouping(op)
	}
	e.eachPart(w.Images, func(y, x string) {
		e.run(kernel, y, x, weightsName, biasesName, window, last)
		if op.Norm == graph.LayerNorm {
			e.normalize(y, y, w.OutHeight()*w.OutWidth(), op.Epsilon)
		}
	})
	e.activate(op.Activation)
}

// isPlain reports whether each row of a window is one run of adjacent inputs.
func isPlain(w backend.Window) bool { return w.Groups == 1 && !w.Dilated() }

// grouping declares a struct of kernels/grouping.c and returns its address.
func (e *emitter) grouping(op graph.Conv) string {
	w, name := op.Window, e.symbol("grouping")
	e.step.add("static const struct %s %s = {.groups = %d, .inputs = %d, .outputs = %d, .down = %d, .across = %d};",
		e.kernels.use("grouping"), name, w.Groups, w.GroupChannels(), op.Out/w.Groups, w.Dilation[0], w.Dilation[1])
	return "&" + name
}

// foldedConv returns the weights [out, kernel height, kernel width, in/groups] and biases, with any
// batch norm folded in. The arithmetic is float64, so each number is rounded once.
func (e *emitter) foldedConv(op graph.Conv) (weights, biases []float32) {
	weights, biases = e.parameter("weights"), e.parameter("biases")
	if op.Norm != graph.BatchNorm {
		return weights, biases
	}
	mean, beta := widen(e.parameter("running_mean")), widen(e.parameter("beta"))
	columns := len(weights) / len(biases)
	for o, scale := range e.batchScales(op.Epsilon) {
		for i := o * columns; i < (o+1)*columns; i++ {
			weights[i] = e.derived("weights", float64(weights[i])*scale)
		}
		biases[o] = e.derived("biases", math.FMA(float64(biases[o])-mean[o], scale, beta[o]))
	}
	return weights, biases
}

func (e *emitter) dynamicConv(op graph.DynamicConv) {
	w := op.Window
	if op.Depthwise {
		e.run("depthwise_conv", e.out, e.in[0], e.in[1], e.window(w))
	} else {
		e.run("dynamic_conv", e.out, e.in[0], e.in[1], e.window(w), op.Out)
	}
	e.activate(op.Activation)
}
