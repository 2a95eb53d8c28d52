package emit

import (
	"fmt"
	"slices"
	"strings"

	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/plan"
)

// strip adds a loop over a table of turns. Each stage is a case, which calls the usual kernels for one row.
func (p *Program) strip(s *plan.Strip) error {
	var fields []uint16
	for _, t := range s.Turns {
		for _, field := range []int{t.Stage, t.Drop, t.Keep, t.Y, t.X[0], t.X[1], t.Inputs, t.Padding} {
			fields = append(fields, uint16(field))
		}
	}
	table := csyntax.NewArray(fmt.Sprintf("node%d_turns", s.First), "The order in which the rows of some images are computed", fields)
	p.Weights = append(p.Weights, table)
	p.Step.Add("")
	p.Step.Add("/* These layers take turns, a row at a time, so that their images need not exist whole. */")
	p.Step.Add("for (const uint16_t *row = %s; row != %[1]s + %d; row += %s) {", table.Name, len(fields), p.Kernels.Use("strip_fields"))
	for i, stage := range s.Stages {
		p.Step.Add("%sif (row[strip_stage] == %d) {", csyntax.Indent, i)
		first := len(p.Step)
		if slices.ContainsFunc(s.Turns, func(t plan.Turn) bool { return t.Stage == i && t.Keep > 0 }) {
			e := p.emitter(stage.First)
			size := plan.RowSize(e.node.Output)
			e.run("copy", e.out, e.out.Row("row[strip_drop]", size), fmt.Sprintf("row[strip_keep] * %du", size))
		}
		for n := stage.First; n <= stage.Last; n++ {
			if err := p.rowEmitter(n).emit(); err != nil {
				return err
			}
		}
		for k := first; k < len(p.Step); k++ {
			p.Step[k] = strings.TrimRight(csyntax.Indent+csyntax.Indent+p.Step[k], " ")
		}
		p.Step.Add("%s}", csyntax.Indent)
	}
	p.Step.Add("}")
	p.Costs[s.First].WeightBytes += csyntax.TotalBytes([]csyntax.Array{table})
	return nil
}

func (p *Program) rowEmitter(n int) *emitter {
	e := p.emitter(n)
	e.inStrip, e.out = true, e.out.Row("row[strip_y]", plan.RowSize(e.node.Output))
	e.node.Output.Shape = slices.Concat([]int{1}, e.node.Output.Shape[1:])
	for k, v := range e.node.Inputs {
		if e.in[k] = e.out.String(); !e.out.InPlace {
			e.in[k] = p.Memory.Values[v.ID].Row([]string{"row[strip_x]", "row[strip_other_x]"}[k], plan.RowSize(v)).String()
		}
	}
	return e
}
