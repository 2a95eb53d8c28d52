// Package graph is what layer descriptions are lowered to, and all that the engine and the exporters read:
// a flat list of typed operations with numbered inputs. It checks their shapes and plans their memory.
// Shapes here leave out batch and time.
package graph

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"hyperdrone/rltools"
)

// Graph is immutable once built. Values are numbered: the inputs first, then one for each node.
// The last node's value is the output.
type Graph struct {
	Inputs []Value
	// Outputs are what the description gives. If there are several, Output is their flattened concatenation:
	// the last node is a Concatenate with an input for each.
	Outputs    []Value
	Output     Value
	Nodes      []Node
	Parameters []Parameter
	// Unused lists the inputs that no node reads. Every other value but the output has a reader.
	Unused []int
	// Widths holds the elements per row of each value.
	Widths []int
	// Size is the length of the flat parameter buffer, padding included.
	Size int
	// BeyondFloat32 is the error for building it in float32, if a setting would become infinite there.
	BeyondFloat32 error
}

// Value is a tensor that flows between nodes.
type Value struct {
	ID    int
	Shape []int
}

// Width returns the elements per row.
func (v Value) Width() int { return Count(v.Shape) }

// Features returns the size of the last axis.
func (v Value) Features() int { return v.Shape[len(v.Shape)-1] }

// Positions returns the number of vectors of Features elements in a row.
func (v Value) Positions() int { return Count(v.Shape[:len(v.Shape)-1]) }

// Node applies one Op.
type Node struct {
	// Path is the dotted prefix of the node's parameters, empty for a bare layer.
	// Nodes that share their parameters have the same one.
	Path string
	// Label names the layer in a message, and Kind in a table.
	Label, Kind string
	// ForSummary is only for users to read in a model's summary. All else reads Op.
	ForSummary rltools.Layer
	Op         Op
	Inputs     []Value
	Output     Value
	// Parameters are in the order in which the layer declared them. Only the Graph's have final Tags.
	Parameters []Parameter
	// MultiplyAdds counts the multiply-adds in the node's products for one row, without shortcuts
	// such as Winograd's.
	MultiplyAdds int64
	// LayerInputs are the inputs of the node's layer. They are nil if the node is not its layer's first.
	LayerInputs []Value
	// FeedsIndices says that a Gather's input depends on this node.
	FeedsIndices bool
}

// Source returns the input, and its element, that element i of the output is a copy of. It needs a Slice or a Concatenate.
func (n *Node) Source(i int) (x Value, element int) {
	row, column := i/n.Output.Features(), i%n.Output.Features()
	if op, is := n.Op.(Slice); is {
		column += op.Start
	}
	for _, x = range n.Inputs {
		if column < x.Features() {
			break
		}
		column -= x.Features()
	}
	return x, row*x.Features() + column
}

// Parameter is a named range of the flat buffer.
type Parameter struct {
	rltools.Parameter
	Init Initializer
	// ZeroMeansOne marks a vector of factors in which a stored 0 acts as 1.
	ZeroMeansOne bool
}

// Len returns the number of elements.
func (p Parameter) Len() int { return Count(p.Shape) }

// Initializer starts a stream of a parameter's values, in the order in which they are stored.
// A stream avoids a second copy of a large model in float64.
type Initializer func(random *rand.Rand) (next func() float64)

// Count returns the number of elements of a shape that is known not to overflow.
func Count(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

// CountWithin returns the number of elements, or false if an axis is negative or the product of
// the non-empty axes exceeds limit.
func CountWithin(shape []int, limit int) (int, bool) {
	n := 1
	for _, size := range shape {
		high, low := bits.Mul64(uint64(n), uint64(max(size, 1)))
		if size < 0 || high != 0 || low > uint64(limit) {
			return 0, false
		}
		n = int(low)
	}
	return Count(shape), true
}

// Format writes a shape as [a, b], after any words that stand for leading axes.
func Format(shape []int, leading ...string) string {
	words := leading[:len(leading):len(leading)]
	for _, size := range shape {
		words = append(words, strconv.Itoa(size))
	}
	return "[" + strings.Join(words, ", ") + "]"
}

// Describe names a layer in a message.
func Describe(path, kind string) string {
	if path == "" {
		return "layer " + kind
	}
	return fmt.Sprintf("layer %s (%s)", path, kind)
}

// CheckLength reports a tensor whose shape does not match its data.
func CheckLength(t rltools.Tensor) error {
	if n, ok := CountWithin(t.Shape(), math.MaxInt); !ok || n != t.Len() {
		return fmt.Errorf("shape %s does not match the %d elements given", Format(t.Shape()), t.Len())
	}
	return nil
}

// Readers lists, for each value, the nodes that read it. A node that reads it twice is listed twice.
func (g *Graph) Readers() [][]int {
	readers := make([][]int, len(g.Widths))
	for n, node := range g.Nodes {
		for _, in := range node.Inputs {
			readers[in.ID] = append(readers[in.ID], n)
		}
	}
	return readers
}

// Recurrent reports whether the graph keeps a state between steps.
func (g *Graph) Recurrent() bool {
	return slices.ContainsFunc(g.Nodes, func(node Node) bool { _, ok := node.Op.(Recurrent); return ok })
}
