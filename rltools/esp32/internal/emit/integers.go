package emit

import (
	"fmt"
	"strings"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/plan"
	"hyperdrone/rltools/esp32/internal/quantize"
	"hyperdrone/rltools/esp32/internal/reference"
)

// layer returns the node's part in an int16 export. In float32, every node is a Float.
func (e *emitter) layer() quantize.Layer {
	if e.integers == nil {
		return quantize.Layer{}
	}
	return e.integers.Layers[e.index]
}

// writeInt16 adds a node to an int16 export, in which every value between layers is finite.
// inFloats is the node's rule in float32.
func (e *emitter) writeInt16(inFloats func(*emitter)) {
	if e.layer().Kind == quantize.Float {
		inFloats(e)
		e.check("all_finite", e.out, e.out.Size)
		return
	}
	switch op := e.node.Op.(type) {
	case graph.Affine:
		e.fixedDense(op)
	case graph.Conv:
		e.fixedConv(op)
	case graph.Binary:
		e.checkRange("fixed_add", e.out, e.in[0], e.in[1], e.out.Size)
		e.activate(op.Activation)
	case graph.Pool:
		window := e.window(op.Window)
		e.eachPart(op.Window.Images, func(y, x string) { e.run("fixed_max_pool", y, x, window) })
	case graph.Clip:
		e.eachPosition(func(y, x string) {
			e.run("fixed_clip", y, x, e.bound("low", op.Low), e.bound("high", op.High), 1, e.node.Output.Features())
		})
	case graph.Perturb:
		e.fixedClip(e.in[0], 1)
	case graph.Standardize:
		e.standardize(graph.Standardize{})
		e.check("all_finite", e.out, e.out.Size)
		if limit := float32(op.Clip); limit > 0 && reference.Finite(limit) {
			e.fixedClip(e.out, limit)
		}
	default:
		inFloats(e) // which only moves floats, or leaves the arithmetic to activate and cellStep
	}
}

// checkRange adds a call to a kernel that returns 0 for a result that it cannot hold.
func (e *emitter) checkRange(kernel string, args ...any) {
	e.Step.Add("if (!%s) return %s_ERROR_RANGE;", e.Kernels.Call(kernel, args...), e.macro)
}

func (e *emitter) fixedClip(x any, limit float32) {
	name := e.symbol("limits")
	e.Step.Add("static const float %s[2] = {%s, %s};", name, csyntax.Literal(-limit), csyntax.Literal(limit))
	e.run("fixed_clip", e.out, x, name, name+" + 1", 0, e.out.Size)
}

func (e *emitter) fixedDense(op graph.Affine) {
	m := e.layer().Input
	matrix, relu := e.matrix("", m), op.Activation == rltools.ReLU
	sums, rounded := e.integerScratch(m)
	e.eachPosition(func(y, x string) { e.checkRange("fixed_dense", y, e.centred(x, m), matrix, flag(relu), sums, rounded) })
	if !relu {
		e.activate(op.Activation)
	}
}

func (e *emitter) fixedConv(op graph.Conv) {
	m := e.layer().Input
	matrix, window := e.matrix("", m), e.window(op.Window)
	relu := op.Activation == rltools.ReLU
	e.eachPart(op.Window.Images, func(y, x string) {
		if op.Window.GroupChannels() == 1 && m.Outputs == 1 && m.Inputs <= m.Run && m.Columns == nil {
			taps := e.Memory.Reserve(int32s, e.symbol("taps"), 2*m.Inputs, e.index)
			e.checkRange("fixed_depthwise", y, x, matrix, window, e.grouping(op), flag(relu), taps)
			return
		}
		sums, rounded := e.integerScratch(m)
		if isPlain(op.Window) && m.LowBits == 0 {
			e.checkRange("fixed_conv", y, x, matrix, window, flag(relu), sums, rounded)
			return
		}
		e.checkRange("fixed_grouped_conv", y, x, matrix, window, e.grouping(op), flag(relu), e.scratch("patch", m.Inputs), sums, rounded)
	})
	if !relu {
		e.activate(op.Activation)
	}
}

// fixedCellStep is cellStep in integers.
func (e *emitter) fixedCellStep(op graph.Recurrent, next []*plan.Buffer, state []string, x string) {
	l, name, tail := e.layer(), e.symbol("constants"), "sigmoid"
	if op.Cell == backend.FastGRU {
		tail = "fast_sigmoid"
	}
	input, hidden := e.matrix("_input", l.Input), e.matrix("_hidden", l.Hidden)
	e.Step.Add("static const struct %s %s = {%s, %s, {%s, %s}};", e.Kernels.Use("fixed_cell"), name, input, hidden,
		e.table(tail+"_tail", "How far "+tail+" is from its limits, for fixed_gate()", l.Tail), csyntax.Word(l.Tail.End()))
	sums, rounded := e.integerScratch(l.Matrices()...)
	switch x = e.centred(x, l.Input); op.Cell {
	case backend.LSTM:
		e.checkRange("fixed_lstm", next[0], next[1], state[0], state[1], x, "&"+name, sums, rounded)
	case backend.ResetBeforeGRU:
		e.checkRange("fixed_gru_reset_before", next[0], state[0], x, "&"+name, e.matrix("_candidate", l.Candidate), e.scratch("gated", op.Units), sums, rounded)
	default:
		e.checkRange("fixed_gru", next[0], state[0], x, "&"+name, sums, rounded)
	}
}

// fixedActivate applies an activation other than a ReLU to the whole output.
func (e *emitter) fixedActivate(f rltools.Activation) {
	curve := e.integers.Curves[f]
	if curve == nil {
		e.run("fixed_"+f.String(), e.out, e.out.Size)
		return
	}
	name := e.symbol("curve")
	e.Kernels.Use("fixed_curve")
	e.Step.Add("static const struct fixed_side %s[2] = {", name)
	for i, where := range []string{"above", "below"} {
		s := curve[i]
		words := []string{e.table(fmt.Sprintf("%s_%s", f, where), fmt.Sprintf("%s %s zero, for fixed_curve()", f, where), s.Table)}
		for _, word := range []uint32{s.End, s.Kept, s.Beyond, s.ThroughZero} {
			words = append(words, csyntax.Word(word))
		}
		e.Step.Add("%s{%s},", csyntax.Indent, strings.Join(words, ", "))
	}
	e.Step.Add("};")
	e.run("fixed_curve", e.out, e.out.Size, name)
}

// table stores a function's table once for all nodes, and returns its name in C.
func (e *emitter) table(name, remark string, words []int32) string {
	if len(words) == 0 {
		return "NULL"
	}
	return e.storeAs("/tables", csyntax.NewArray("table_"+name, remark, words))
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}
