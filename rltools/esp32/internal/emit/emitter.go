package emit

import (
	"cmp"
	"fmt"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/fold"
	"hyperdrone/rltools/esp32/internal/plan"
	"hyperdrone/rltools/esp32/internal/quantize"
)

// emitter adds one node to a program. ruleFor chooses its method for each operation.
//
// A layer may pass on a value that is not finite, but must fail the step rather than hide one.
type emitter struct {
	*Program
	node  fold.Node
	index int
	// in holds the addresses of the node's inputs. For an operation that plan lets overwrite its input, one may be out.
	in  []string
	out *plan.Buffer
	// reaches is set in a strip, where in and out are only some rows of their images, as is the shape of the node's output.
	reaches []reach
	// err is the first reason why the node cannot be exported.
	err error
}

func (e *emitter) emit() error {
	write, err := ruleFor(&e.node.Node)
	if err != nil {
		return err
	}
	weights, stateBytes := len(e.Weights), e.StateBytes()
	e.Step.Add("")
	e.Step.Add("%s", csyntax.Comment("%s: %s -> %s", e.node.Label, csyntax.Shapes(e.node.Inputs...), csyntax.Shapes(e.source.Nodes[e.index].Output)))
	switch start, isView := plan.View(&e.node.Node); {
	case e.node.Folded:
		e.Step.Add("/* Folded into the weights and biases that follow. */")
	case e.out.IsView:
		e.Step.Add("/* No copy is needed: the value is at %s. */", e.out)
	case isView:
		e.run("copy", e.out, csyntax.Plus(e.in[0], start), e.out.Size)
	case e.integers != nil:
		e.writeInt16(write)
	default:
		write(e)
	}
	e.Costs[e.index] = Cost{csyntax.TotalBytes(e.Weights[weights:]), e.StateBytes() - stateBytes}
	return e.err
}

// takeInput makes the output start out as the only input.
func (e *emitter) takeInput() {
	if !e.out.InPlace {
		e.run("copy", e.out, e.in[0], e.out.Size)
	}
}

// symbol names something of this node by its number, which keeps user text out of identifiers.
func (e *emitter) symbol(what string) string { return fmt.Sprintf("node%d_%s", e.index, what) }

// scratch reserves memory that lasts for this node.
func (e *emitter) scratch(what string, size int) *plan.Buffer {
	return e.Memory.Reserve(plan.Floats, e.symbol(what), size, e.index)
}

// parameter returns a copy of one of the node's parameters, in its documented layout.
func (e *emitter) parameter(name string) []float32 {
	return slices.Clone(e.node.Tensors[name])
}

// constant stores values that stand for one of the node's parameters, and returns their name in C.
func (e *emitter) constant(parameter, remark string, values []float32) string {
	return e.store(parameter, csyntax.NewArray(e.symbol(parameter), graph.Join(e.node.Path, parameter)+e.node.Remarks[parameter]+remark, values))
}

// store adds an array to the weights and returns its name in C. The uses of a shared layer have one
// copy between them, unless folding or scaling has made theirs differ.
func (e *emitter) store(what string, a csyntax.Array) string {
	return e.storeAs(graph.Join(e.node.Path, what), a)
}

// storeAs keeps one copy of the equal arrays that have the same key.
func (e *emitter) storeAs(key string, a csyntax.Array) string {
	for _, earlier := range e.stored[key] {
		if earlier.Same(a) {
			return earlier.Name
		}
	}
	e.stored[key], e.Weights = append(e.stored[key], a), append(e.Weights, a)
	return a.Name
}

// derived rounds one of the node's settings, and refuses the node if that is not finite.
func (e *emitter) derived(name string, x float64) float32 {
	rounded, err := e.node.Round(name, x)
	e.err = cmp.Or(e.err, err)
	return rounded[0]
}

// vector stores a parameter as it is.
func (e *emitter) vector(parameter string) string {
	return e.constant(parameter, "", e.parameter(parameter))
}

// run adds a call to a kernel.
func (e *emitter) run(kernel string, args ...any) { e.Step.Add("%s;", e.Kernels.Call(kernel, args...)) }

// check adds a call to a kernel that returns 0 for a value that is not finite.
func (e *emitter) check(kernel string, args ...any) {
	e.Step.Add("if (!%s) return %s_ERROR_RESULT;", e.Kernels.Call(kernel, args...), e.macro)
}

// eachPosition repeats body, which sees one row of the last axis of the output and of the input.
func (e *emitter) eachPosition(body func(y, x string)) { e.eachPart(e.node.Output.Positions(), body) }

// eachPart cuts the output and the input into count equal parts and repeats body on them.
func (e *emitter) eachPart(count int, body func(y, x string)) {
	e.Step.Repeat(count, func(part func(string, int) string) {
		body(part(e.out.String(), e.node.Output.Width()/count), part(e.in[0], e.inputSize()/count))
	})
}

// inputSize returns the elements of the first input. In a strip, only operations on single rows need it.
func (e *emitter) inputSize() int {
	if e.reaches != nil {
		return plan.RowSize(e.node.Inputs[0])
	}
	return e.node.Inputs[0].Width()
}

// activation returns the C function of an activation.
func (e *emitter) activation(name string) string { return e.Kernels.Use("activation_" + name) }

// activate applies f to the whole output.
func (e *emitter) activate(f rltools.Activation) {
	switch f {
	case rltools.Identity:
	case rltools.ReLU:
		e.check("relu", e.out, e.out.Size)
	default:
		if e.layer().Kind == quantize.Integer {
			e.fixedActivate(f)
		} else {
			e.check("activate", e.out, e.out.Size, e.activation(f.String()))
		}
	}
}
