package esp32

import (
	"fmt"
	"strings"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/fault"
	"hyperdrone/rltools/internal/graph"
	"hyperdrone/rltools/layers"
)

// wordBytes is the size of a float and of every other member of the state, which so has no padding.
const wordBytes = 4

// program is the C for one model, in pieces.
type program struct {
	options    Options
	graph      *graph.Graph
	parameters map[string][]float32

	kernels kernelSet
	weights []array
	fields  []field
	// step writes only scratch. commit follows once nothing can fail.
	reset, step, commit statements
	multiplyAdds        int

	buffers []*buffer
	// values follows the graph's numbering. The self-test has nowhere else to put its input, so all
	// the inputs share a buffer that is kept free for it.
	values []*buffer
	// ranges says, by input, where the model expects that input to lie.
	ranges map[int]inputRange
}

// field is a member of the state struct.
type field struct {
	declaration string
	words       int
}

// statements are lines of C.
type statements []string

func (s *statements) add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

func compile(g *graph.Graph, parameters map[string][]float32, options Options) (*program, error) {
	p := &program{options: options, graph: g, parameters: parameters, ranges: map[int]inputRange{}}
	input := p.reserve("test_input", p.inputOffset(len(g.Inputs)), 0)
	for range g.Inputs {
		p.values = append(p.values, input)
	}
	for index, node := range g.Nodes {
		if err := p.emit(index, node); err != nil {
			return nil, err
		}
	}
	p.result().last = untilCommit
	if p.recurrent() {
		p.fields = append(p.fields, field{"uint32_t ready", 1})
	}
	size := place(p.buffers)
	p.fields = append(p.fields, field{fmt.Sprintf("float scratch[%d]", size), size})
	return p, nil
}

func (p *program) emit(index int, node graph.Node) error {
	e := &emitter{program: p, node: node, index: index}
	e.begin()
	switch layer := node.Layer.(type) {
	case layers.Dense:
		e.dense(layer)
	case layers.GRU:
		e.gru(layer)
	case layers.Standardize:
		e.standardize(layer)
	case layers.SampleAndSquash:
		e.squash()
	default:
		return fault.New(rltools.ErrArgument, "%s cannot be exported to C", e.describe())
	}
	return nil
}

// reserve adds a buffer that lives for one node, unless its last use is moved.
func (p *program) reserve(name string, size, node int) *buffer {
	b := &buffer{name: name, size: size, first: node, last: node}
	p.buffers = append(p.buffers, b)
	return b
}

// inputOffset returns the number of floats before an input.
func (p *program) inputOffset(id int) (offset int) {
	for _, width := range p.graph.Widths[:id] {
		offset += width
	}
	return offset
}

// address returns a value's address in C.
func (p *program) address(v graph.Value) string {
	switch {
	case v.ID >= len(p.graph.Inputs):
		return p.values[v.ID].String()
	case v.ID > 0:
		return fmt.Sprintf("input + %d", p.inputOffset(v.ID))
	default:
		return "input"
	}
}

func (p *program) result() *buffer { return p.values[p.graph.Output.ID] }

func (p *program) recurrent() bool { return len(p.reset) > 0 }

// macro is the prefix of the header's macros.
func (p *program) macro() string { return strings.ToUpper(p.options.Name) }

func (p *program) weightBytes() (n int) {
	for _, a := range p.weights {
		n += wordBytes * len(a.Values)
	}
	return n
}

func (p *program) stateBytes() (n int) {
	for _, f := range p.fields {
		n += wordBytes * f.words
	}
	return n
}
