// Package esp32 turns a model into C99 for microcontrollers. The C needs nothing but libm: it has
// no heap, no double and no mutable globals.
package esp32

import (
	"hyperdrone/internal/accuracy"
	"hyperdrone/internal/engine"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/internal/rounded"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/emit"
	"hyperdrone/rltools/esp32/internal/fold"
	"hyperdrone/rltools/esp32/internal/folder"
	"hyperdrone/rltools/esp32/internal/plan"
	"hyperdrone/rltools/esp32/internal/quantize"
	"hyperdrone/rltools/esp32/internal/selftest"
	"hyperdrone/rltools/model"
)

// Export writes the model's evaluation mode as dir/src/NAME.h and dir/src/NAME.c, whatever its
// capability, with the manifests that make dir an ESP-IDF component and an Arduino and PlatformIO
// library. dir/src/NAME.manifest.json describes the export to other tools.
// A float64 model is rounded to float32, or refused if its inputs lie too far from zero for that.
// An int16 export whose measured error exceeds Options.Tolerance is refused.
// A model with bfloat16 products is refused. The same model gives the same bytes.
// Options.Vehicle adds dir/src/NAME_flight.h and more, and refuses a model that is no flight policy.
//
// Export replaces an earlier export of the same name, but keeps a sketch or a manifest that has been
// edited. An edited source, or any other file in the way, is an rltools.ErrFile. After an error, dir is as it was.
func Export(dir string, m *model.Model, options Options) (_ *Report, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if err := options.complete(); err != nil {
		return nil, err
	}
	if dir == "" {
		return nil, fault.New(rltools.ErrArgument, "expected a folder to export to, got an empty path")
	}
	if err := checkRoom(m, compileBytes); err != nil {
		return nil, err
	}
	if m.Config().Matmul == rltools.MatmulBFloat16 {
		return nil, fault.New(rltools.ErrArgument, "the model rounds its products to bfloat16 and the C does not, so their outputs "+
			`would differ; check and export model.to(matmul="float32"), or give --matmul float32 on the command line`)
	}
	metadata := m.Metadata()
	vehicle, err := newFlightPage(m, metadata, options.Vehicle, options.Name)
	if err != nil {
		return nil, err
	}
	// Everything below reads this one snapshot, so the model may go on training.
	parameters, err := snapshot(m)
	if err != nil {
		return nil, err
	}
	p, err := compile((*engine.Model)(m).Graph(), parameters, metadata.Inputs, m.Config().DType, options)
	if err != nil {
		return nil, err
	}
	report := newReport(p, vehicle)
	if err := report.checkFit(p); err != nil {
		return nil, err
	}
	if err := checkRoom(m, renderBytes); err != nil {
		return nil, err
	}
	if p.test == nil {
		if p.test, err = selftest.New(p.folded, nil); err != nil {
			return nil, err
		}
	}
	page, err := newPage(p, metadata)
	if err != nil {
		return nil, err
	}
	page.SourceID, page.Flight = csyntax.Word(rounded.SourceID(m, parameters)), vehicle
	report.addFlash(csyntax.TotalBytes(page.Answers))
	if err := report.checkFit(p); err != nil {
		return nil, err
	}
	files, err := render(page)
	if err != nil {
		return nil, err
	}
	if report.Files, report.Kept, err = folder.Install(dir, options.Name, files); err != nil {
		return nil, err
	}
	return report, nil
}

// program is the result of the passes.
type program struct {
	*emit.Program
	folded  *fold.Program
	options Options
	usual   []accuracy.Usual
	// test is made with the integers for int16. For float32 it waits until the model is known to fit.
	test *selftest.Test
	// measured is nil for float32.
	measured *accuracy.Result
}

// compile runs the passes.
func compile(g *graph.Graph, parameters map[string][]float32, signals []rltools.Signal, dtype rltools.DType, options Options) (p *program, err error) {
	p = &program{options: options}
	if p.folded, err = fold.New(graph.Prune(g), parameters); err != nil {
		return nil, err
	}
	if dtype == rltools.Float64 {
		if err := p.folded.CheckOffsets(); err != nil {
			return nil, err
		}
	}
	if p.usual, err = usualInputs(p.folded, g, signals); err != nil {
		return nil, err
	}
	var integers *quantize.Program
	if options.Precision == "int16" {
		if integers, err = p.quantize(); err != nil {
			return nil, err
		}
	}
	p.Program, err = emit.New(p.folded, plan.New(p.folded), emit.Options{
		Macro: options.macro(), Xtensa: options.Target == "esp32" || options.Target == "esp32s3", Integers: integers,
	})
	return p, err
}

// The most bytes of the host's memory that a parameter, or an element of a layer's value, takes in each half of an export.
const compileBytes, renderBytes = 64, 192

func checkRoom(m *model.Model, each int) error {
	if err := (*engine.Model)(m).Built(); err != nil {
		return err
	}
	g := (*engine.Model)(m).Graph()
	elements := g.Size
	for _, width := range g.Widths {
		elements += width
	}
	return memory.Check[byte](elements * each)
}
