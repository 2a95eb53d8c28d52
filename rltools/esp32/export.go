// Package esp32 turns a model into C99 for microcontrollers. The C needs nothing but libm: it has
// no heap, no double and no mutable globals.
package esp32

import (
	"hyperdrone/internal/fault"
	"hyperdrone/internal/rounded"
	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/memory"
	"hyperdrone/rltools/internal/store"
	"hyperdrone/rltools/model"
)

// Export writes the model's evaluation mode as dir/src/NAME.h and dir/src/NAME.c, whatever its
// capability, with the manifests that make dir an ESP-IDF component and an Arduino and PlatformIO
// library. A float64 model is rounded to float32. The same model gives the same bytes.
//
// Export replaces an earlier export of the same name, and leaves all other files alone: one that is
// in the way is an rltools.ErrFile. After an error, dir is as it was.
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
	// Everything below reads this one snapshot, so the model may go on training.
	parameters, err := snapshot(m)
	if err != nil {
		return nil, err
	}
	p, err := compile(m.Layer(), store.Models.Of(m).Graph, parameters, options)
	if err != nil {
		return nil, err
	}
	report := newReport(p)
	if m.Config().Matmul == rltools.MatmulBFloat16 {
		report.Warnings = append(report.Warnings, "the C lacks the model's rounding to bfloat16: "+
			"it follows the same parameters in float32, so outputs differ slightly")
	}
	if err := report.checkFit(options); err != nil {
		return nil, err
	}
	if err := checkRoom(m, renderBytes); err != nil {
		return nil, err
	}
	test, err := newSelfTest(p)
	if err != nil {
		return nil, err
	}
	page := newPage(p, test, m.Metadata())
	page.SourceID = word(rounded.SourceID(m, parameters))
	report.addFlash(totalBytes(page.Answers))
	if err := report.checkFit(options); err != nil {
		return nil, err
	}
	files, err := render(page)
	if err != nil {
		return nil, err
	}
	if err := install(dir, options.Name, files); err != nil {
		return nil, err
	}
	for _, f := range files {
		report.Files = append(report.Files, f.path)
	}
	return report, nil
}

// The most bytes of the host's memory that a parameter, or an element of a layer's value, takes in each half of an export.
const compileBytes, renderBytes = 64, 192

func checkRoom(m *model.Model, each int) error {
	s := store.Models.Of(m)
	if s == nil {
		return store.ErrNotBuilt
	}
	elements := s.Graph.Size
	for _, width := range s.Graph.Widths {
		elements += width
	}
	return memory.Check[byte](elements * each)
}
