package esp32

import (
	"bytes"
	"fmt"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/rounded"
	"hyperdrone/rltools"
)

// emitter adds one node to a program. ruleFor chooses its method for each operation.
//
// A layer may pass on a value that is not finite, but must fail the step rather than hide one.
type emitter struct {
	*program
	node  graph.Node
	index int
	// in holds the addresses of the node's inputs, none of which overlaps out unless the node asks.
	in  []string
	out *buffer
	// err is the first reason why the node cannot be exported.
	err error
}

func (p *program) emit(index int, node graph.Node) error {
	e := &emitter{program: p, node: node, index: index}
	e.begin()
	if !e.emitFixed() {
		p.rules[index].floats(e)
	}
	return e.err
}

func (e *emitter) begin() {
	for _, v := range e.node.Inputs {
		e.values[v.ID].keepUntil(e.index)
		e.in = append(e.in, e.address(v))
	}
	e.out = e.scratch("output", e.node.Output.Width())
	e.values = append(e.values, e.out)
	e.step.add("")
	e.step.add("%s", comment("%s: %s -> %s", e.node.Label, shapes(e.node.Inputs...), shapes(e.node.Output)))
}

// symbol names something of this node by its number, which keeps user text out of identifiers.
func (e *emitter) symbol(what string) string { return fmt.Sprintf("node%d_%s", e.index, what) }

// scratch reserves memory that lasts for this node.
func (e *emitter) scratch(what string, size int) *buffer {
	return e.reserve(e.symbol(what), size, e.index)
}

// parameter returns a copy of one of the node's parameters, in its documented layout.
func (e *emitter) parameter(name string) []float32 {
	return slices.Clone(e.parameters[graph.Join(e.node.Path, name)])
}

// constant stores values that stand for one of the node's parameters, and returns their name in C.
func (e *emitter) constant(parameter, remark string, values []float32) string {
	return e.store(parameter, newArray(e.symbol(parameter), graph.Join(e.node.Path, parameter)+remark, values))
}

// store adds an array to the weights and returns its name in C. The uses of a shared layer have one
// copy between them, unless folding or scaling has made theirs differ.
func (e *emitter) store(what string, a array) string {
	key := graph.Join(e.node.Path, what)
	for _, earlier := range e.stored[key] {
		if earlier.cType == a.cType && bytes.Equal(earlier.bytes, a.bytes) {
			return earlier.Name
		}
	}
	e.stored[key], e.weights = append(e.stored[key], a), append(e.weights, a)
	return a.Name
}

// derived rounds a number that was computed from parameters, and refuses the node if it is not finite.
func (e *emitter) derived(name string, x float64) float32 {
	if !finite(float32(x)) && e.err == nil {
		e.err = fault.New(rltools.ErrNotFinite, "%s: the exported %s would hold %v in float32; check the layer's parameters",
			e.node.Label, name, float32(x))
	}
	return rounded.Float32(x)
}

func (e *emitter) allDerived(name string, x []float64) []float32 {
	rounded := make([]float32, len(x))
	for i, v := range x {
		rounded[i] = e.derived(name, v)
	}
	return rounded
}

// vector stores a parameter as it is.
func (e *emitter) vector(parameter string) string {
	return e.constant(parameter, "", e.parameter(parameter))
}

// run adds a call to a kernel.
func (e *emitter) run(kernel string, args ...any) { e.step.add("%s;", e.kernels.call(kernel, args...)) }

// check adds a call to a kernel that returns 0 when it meets a value that is not finite.
func (e *emitter) check(kernel string, args ...any) {
	e.step.add("if (!%s) return %s_ERROR_RESULT;", e.kernels.call(kernel, args...), e.macro())
}

// eachPosition repeats body, which sees one row of the last axis of the output and of the input.
func (e *emitter) eachPosition(body func(y, x string)) { e.eachPart(e.node.Output.Positions(), body) }

// eachPart cuts the output and the input into count equal parts and repeats body on them.
func (e *emitter) eachPart(count int, body func(y, x string)) {
	e.step.repeat(count, func(part func(string, int) string) {
		body(part(e.out.String(), e.node.Output.Width()/count), part(e.in[0], e.node.Inputs[0].Width()/count))
	})
}

// activation returns the C function of an activation.
func (e *emitter) activation(name string) string { return e.kernels.use("activation_" + name) }

// activate applies f to the whole output.
func (e *emitter) activate(f rltools.Activation) {
	switch f {
	case rltools.Identity:
	case rltools.ReLU:
		e.check("relu", e.out, e.out.size)
	default:
		e.check("activate", e.out, e.out.size, e.activation(f.String()))
	}
}
