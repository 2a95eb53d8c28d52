package emit

import (
	"fmt"
	"slices"
	"strings"

	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/plan"
)

// reach is the input rows that a window covers in one turn, below so many of padding.
type reach struct{ inputs, padding int }

// strip adds a loop over a table of turns, and the function for one turn. In that, each stage is a case, which calls
// the usual kernels for one row. Inside the loop, compilers would keep all stages' addresses on the stack.
func (p *Program) strip(s *plan.Strip) error {
	var fields []uint16
	reaches := make([][]reach, len(s.Stages))
	for _, t := range s.Turns {
		r := reach{t.Inputs, t.Padding}
		if !slices.Contains(reaches[t.Stage], r) {
			reaches[t.Stage] = append(reaches[t.Stage], r)
		}
		for _, field := range []int{t.Stage, t.Drop, t.Keep, t.Y, t.X[0], t.X[1], slices.Index(reaches[t.Stage], r)} {
			fields = append(fields, uint16(field))
		}
	}
	table := csyntax.NewArray(fmt.Sprintf("node%d_turns", s.First), "The order in which the rows of some images are computed", fields)
	p.Weights = append(p.Weights, table)
	outer := p.Step
	p.Step = nil
	for i, stage := range s.Stages {
		p.Step.Add("if (row[strip_stage] == %d) {", i)
		first := len(p.Step)
		if slices.ContainsFunc(s.Turns, func(t plan.Turn) bool { return t.Stage == i && t.Keep > 0 }) {
			e := p.emitter(stage.First)
			size := plan.RowSize(e.node.Output)
			e.run("copy", e.out, e.out.Row("row[strip_drop]", size), fmt.Sprintf("row[strip_keep] * %du", size))
		}
		for n := stage.First; n <= stage.Last; n++ {
			if err := p.rowEmitter(n, reaches[i]).emit(); err != nil {
				return err
			}
		}
		for k := first; k < len(p.Step); k++ {
			p.Step[k] = strings.TrimRight(csyntax.Indent+p.Step[k], " ")
		}
		p.Step.Add("%sreturn %s_OK;", csyntax.Indent, p.macro)
		p.Step.Add("}")
	}
	turn := Function{fmt.Sprintf("node%d_turn", s.First), p.Step}
	p.Turns, p.Step = append(p.Turns, turn), outer
	p.Kernels.Use("out_of_line")
	p.Step.Add("")
	p.Step.Add("/* Some layers take turns, a row at a time, so that their images need not be stored whole. */")
	p.Step.Add("for (const uint16_t *row = %s; row != %[1]s + %d; row += %s) {", table.Name, len(fields), p.Kernels.Use("strip_fields"))
	p.Step.Add("%sconst int code = %s(state, input, row);", csyntax.Indent, turn.Name)
	p.Step.Add("%sif (code != %s_OK) return code;", csyntax.Indent, p.macro)
	p.Step.Add("}")
	p.Costs[s.First].WeightBytes += csyntax.TotalBytes([]csyntax.Array{table})
	return nil
}

func (p *Program) rowEmitter(n int, reaches []reach) *emitter {
	e := p.emitter(n)
	e.reaches, e.out = reaches, e.out.Row("row[strip_y]", plan.RowSize(e.node.Output))
	e.node.Output.Shape = slices.Concat([]int{1}, e.node.Output.Shape[1:])
	for k, v := range e.node.Inputs {
		if e.in[k] = e.out.String(); !e.out.InPlace {
			e.in[k] = p.Memory.Values[v.ID].Row([]string{"row[strip_x]", "row[strip_other_x]"}[k], plan.RowSize(v)).String()
		}
	}
	return e
}
