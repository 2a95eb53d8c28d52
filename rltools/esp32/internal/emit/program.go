// Package emit is the last pass of an export. It turns each node into calls of kernels, and their constants.
package emit

import (
	"fmt"

	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/fold"
	"hyperdrone/rltools/esp32/internal/plan"
	"hyperdrone/rltools/esp32/internal/quantize"
)

// wordBytes is the size of a float. Every member of the state is whole words, so it has no padding.
const wordBytes = 4

// Program is the C for one model, in pieces.
type Program struct {
	Memory  *plan.Plan
	Kernels Kernels
	Weights []csyntax.Array
	Fields  []Field
	// Step writes only scratch. Commit follows once nothing can fail.
	Reset, Step, Commit csyntax.Statements
	// Turns holds the function that Step calls for each strip.
	Turns []Function
	// Costs has one entry for each node.
	Costs []Cost

	source *fold.Program
	macro  string
	// integers is nil for float32.
	integers *quantize.Program
	// stored holds the nodes' weights, by the parameter that they stand for.
	stored map[string][]csyntax.Array
}

// Function is a part of a step with a frame of its own.
type Function struct {
	Name string
	Body csyntax.Statements
}

// Cost is what one node adds to a program, apart from scratch.
type Cost struct{ WeightBytes, StateBytes int }

// Field is a member of the state struct.
type Field struct {
	Declaration string
	words       int
}

// Options holds what the C depends on besides the model.
type Options struct {
	// Macro is the prefix of the header's macros.
	Macro string
	// Xtensa adds the kernels in that assembly.
	Xtensa bool
	// Integers makes it an int16 export.
	Integers *quantize.Program
}

// New writes every node, and then places the memory.
func New(source *fold.Program, memory *plan.Plan, o Options) (*Program, error) {
	p := &Program{Memory: memory, Costs: make([]Cost, len(source.Nodes)), source: source, macro: o.Macro, stored: map[string][]csyntax.Array{}}
	p.integers, p.Kernels.noAssembly, p.Kernels.xtensa = o.Integers, o.Macro+"_NO_ASSEMBLY", o.Xtensa
	for n, strips := 0, memory.Strips; n < len(source.Nodes); n++ {
		var err error
		if len(strips) > 0 && strips[0].First == n {
			n, strips, err = strips[0].Last, strips[1:], p.strip(strips[0])
		} else {
			err = p.emitter(n).emit()
		}
		if err != nil {
			return nil, err
		}
	}
	if len(p.Reset) > 0 {
		p.Fields = append(p.Fields, Field{"uint32_t ready", 1})
	}
	for i, size := range memory.Place() {
		arena := memory.Arenas[i]
		words := (size*arena.ElementBytes + wordBytes - 1) / wordBytes
		p.Fields = append(p.Fields, Field{fmt.Sprintf("%s %s[%d]", arena.CType, arena.Member, words*wordBytes/arena.ElementBytes), words})
	}
	return p, nil
}

func (p *Program) emitter(n int) *emitter {
	e := &emitter{Program: p, node: p.source.Nodes[n], index: n, out: p.Memory.Values[p.source.Nodes[n].Output.ID]}
	for _, v := range e.node.Inputs {
		e.in = append(e.in, p.Memory.Values[v.ID].String())
	}
	return e
}

// Integers returns nil for float32.
func (p *Program) Integers() *quantize.Program { return p.integers }

// StateBytes returns the size of the state struct.
func (p *Program) StateBytes() (n int) {
	for _, f := range p.Fields {
		n += wordBytes * f.words
	}
	return n
}
