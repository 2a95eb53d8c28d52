package esp32

import (
	"fmt"
	"slices"
	"strings"

	"hyperdrone/internal/graph"
)

// wordBytes is the size of a float. Every member of the state is whole words, so it has no padding.
const wordBytes = 4

// program is the C for one model, in pieces.
type program struct {
	options    Options
	graph      *graph.Graph
	parameters map[string][]float32

	kernels kernelSet
	weights []array
	// stored holds the nodes' weights, by the parameter that they stand for.
	stored map[string][]array
	fields []field
	// step writes only scratch. commit follows once nothing can fail.
	reset, step, commit statements
	multiplyAdds        int

	// rules and costs follow the graph's nodes.
	rules []rule
	costs []cost

	arenas  []arena
	buffers []*buffer
	// values follows the graph's numbering. The self-test has nowhere else to put its input, so all
	// the inputs share a buffer that is kept free for it.
	values []*buffer
	// ranges says, by input, where the model expects that input to lie.
	ranges map[int]inputRange
	// folded holds, by output, the Standardize layers that are left to the next layer's weights.
	folded map[int]inputRange
	// readers lists, by value, the nodes that read it.
	readers [][]int

	// fixed and measuredError, the largest error over the calibration, are nil for float32.
	fixed         *fixedProgram
	measuredError *float64
}

// cost is what one node adds to a program.
type cost struct{ weightBytes, stateBytes, multiplyAdds int }

// field is a member of the state struct.
type field struct {
	declaration string
	words       int
}

func compile(g *graph.Graph, parameters map[string][]float32, options Options) (*program, error) {
	p := &program{options: options, graph: g, parameters: parameters, ranges: map[int]inputRange{}, stored: map[string][]array{}}
	if options.Target == "esp32" || options.Target == "esp32s3" {
		p.kernels.noAssembly = p.macro() + "_NO_ASSEMBLY"
	}
	input := p.reserve("test_input", g.InputWidth(), 0)
	input.isInput, p.folded, p.readers = true, map[int]inputRange{}, readers(g)
	for range g.Inputs {
		p.values = append(p.values, input)
	}
	for _, node := range g.Nodes {
		r, err := p.ruleFor(&node)
		if err != nil {
			return nil, err
		}
		p.rules = append(p.rules, r)
	}
	if err := p.prepareFixed(); err != nil {
		return nil, err
	}
	for index, node := range g.Nodes {
		weights, stateBytes := len(p.weights), p.stateBytes()
		p.multiplyAdds += int(node.MultiplyAdds)
		if err := p.emit(index, node); err != nil {
			return nil, err
		}
		p.costs = append(p.costs, cost{totalBytes(p.weights[weights:]), p.stateBytes() - stateBytes, int(node.MultiplyAdds)})
	}
	p.result().keepUntil(untilCommit)
	if p.recurrent() {
		p.fields = append(p.fields, field{"uint32_t ready", 1})
	}
	p.placeScratch()
	return p, p.finishFixed()
}

// placeScratch adds an array to the state for each arena in use, rounded up to whole words.
func (p *program) placeScratch() {
	for _, b := range p.buffers {
		if slices.Contains(p.arenas, b.arena) {
			continue
		}
		p.arenas = append(p.arenas, b.arena)
		size := place(slices.DeleteFunc(slices.Clone(p.buffers), func(other *buffer) bool { return other.arena != b.arena }))
		words := (size*b.elementBytes + wordBytes - 1) / wordBytes
		p.fields = append(p.fields, field{fmt.Sprintf("%s %s[%d]", b.cType, b.member, words*wordBytes/b.elementBytes), words})
	}
}

// reserve adds a buffer that lives for one node, unless its last use is moved.
func (p *program) reserve(name string, size, node int) *buffer {
	b := &buffer{arena: floats, name: name, size: size, first: node, last: node}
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
	if v.ID < len(p.graph.Inputs) {
		return plus("input", p.inputOffset(v.ID))
	}
	return p.values[v.ID].String()
}

func (p *program) result() *buffer { return p.values[p.graph.Output.ID] }

func (p *program) recurrent() bool { return len(p.reset) > 0 }

// macro is the prefix of the header's macros.
func (p *program) macro() string { return strings.ToUpper(p.options.Name) }

func (p *program) stateBytes() (n int) {
	for _, f := range p.fields {
		n += wordBytes * f.words
	}
	return n
}
