package emit

import (
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

func (e *emitter) conv(op graph.Conv) {
	w := op.Window
	weights := e.parameter("weights")
	columns := len(weights) / op.Out
	kernel, remark := "conv", " "+graph.Format(e.node.Parameters[0].Shape)
	if w.Depthwise() {
		kernel, weights = "channel_conv", byColumn(weights, columns)
		remark += ", with the first axis moved last"
	} else {
		if !isPlain(w) {
			kernel = "grouped_conv"
		}
		remark += interleaved
		for group := range slices.Chunk(weights, len(weights)/w.Groups) {
			copy(group, interleave(group, columns))
		}
	}
	weightsName, biasesName := e.constant("weights", remark, weights), e.vector("biases")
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
	e.Step.Add("static const struct %s %s = {.groups = %d, .inputs = %d, .outputs = %d, .down = %d, .across = %d};",
		e.Kernels.Use("grouping"), name, w.Groups, w.GroupChannels(), op.Out/w.Groups, w.Dilation[0], w.Dilation[1])
	return "&" + name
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

// byColumn transposes a row-major matrix.
func byColumn(w []float32, columns int) []float32 {
	transposed := make([]float32, 0, len(w))
	for column := range columns {
		for i := column; i < len(w); i += columns {
			transposed = append(transposed, w[i])
		}
	}
	return transposed
}
