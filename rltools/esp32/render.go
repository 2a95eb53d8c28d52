package esp32

import (
	"bytes"
	"embed"
	"fmt"
	"hash/crc32"
	"slices"
	"text/template"

	"hyperdrone/internal/accuracy"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/emit"
	"hyperdrone/rltools/esp32/internal/folder"
	"hyperdrone/rltools/esp32/internal/plan"
	"hyperdrone/rltools/esp32/internal/selftest"
)

//go:embed templates/*.tmpl
var templateFiles embed.FS

// page is the data for the templates.
type page struct {
	Options
	Marker, Macro, ID, SourceID       string
	InputSize, OutputSize, StateBytes int
	InputShapes, OutputShape          string
	Outputs, Signals, Notes           []string
	ControlRate                       string
	Codes                             []errorCode
	Int16Error                        string
	rate                              float64
	usual                             []accuracy.Usual

	Includes, Kernels, Fields, Offsets, Arenas []string
	Weights, Answers                           []csyntax.Array
	Reset, Step, Commit                        csyntax.Statements
	Turns                                      []emit.Function
	Result, TestInput                          *plan.Buffer

	TestSeed, TestSteps, TestStride, TestOutputs int
	TestShaping                                  csyntax.Statements
	Checksum                                     string

	Flight *flightPage
}

func render(data *page) ([]folder.File, error) {
	templates, err := template.ParseFS(templateFiles, "templates/*.tmpl")
	if err != nil {
		return nil, fault.New(rltools.ErrInternal, "%w", err)
	}
	name := data.Name
	sources := [][2]string{{"src/" + name + ".h", "header.h"}, {"src/" + name + ".c", "source.c"}}
	if data.Vehicle != "" {
		sources = append(sources, [2]string{"src/" + name + "_flight.h", "flight.h"}, [2]string{"src/" + name + "_flight.c", "flight.c"})
	}
	if data.Vehicle == crazyflieVehicle {
		sources = append(sources, [2]string{"src/" + name + "_controller.c", "crazyflie.c"})
	}
	generated := len(sources)
	if !data.SourcesOnly {
		sources = append(sources, [2]string{fmt.Sprintf("examples/%s_example/%[1]s_example.ino", name), "sketch.ino"})
		if data.Vehicle != "" {
			sources = append(sources, flightExamples(name)...)
		}
		for _, manifest := range folder.Manifests {
			sources = append(sources, [2]string{manifest, manifest})
		}
	}
	var files []folder.File
	for i, source := range sources {
		var text bytes.Buffer
		data.Marker = folder.Marker(name, source[0])
		if err := templates.ExecuteTemplate(&text, source[1]+".tmpl", data); err != nil {
			return nil, fault.New(rltools.ErrInternal, "%w", err)
		}
		files = append(files, folder.File{Path: source[0], Text: folder.Stamped(text.Bytes(), data.Marker), Editable: i >= generated})
	}
	manifest, err := manifestFile(data, files[0])
	return slices.Insert(files, generated, manifest), err
}

// flightExamples pairs the path of each example of the control task with its template.
func flightExamples(name string) [][2]string {
	return [][2]string{
		{fmt.Sprintf("examples/%s_arduino_task/%[1]s_arduino_task.ino", name), "flight.ino"},
		{fmt.Sprintf("examples/%s_esp_idf_task/%[1]s_esp_idf_task.c", name), "flight_task.c"},
	}
}

func newPage(p *program, metadata rltools.Metadata) (*page, error) {
	inputs, err := signalMacros(p.options.macro()+"_IN", metadata.Inputs)
	if err != nil {
		return nil, err
	}
	outputs, err := signalMacros(p.options.macro()+"_OUT", metadata.Outputs)
	if err != nil {
		return nil, err
	}
	test, shaping := p.test, p.test.Shaping(p.Program)
	// The source template calls these itself.
	for _, name := range []string{"all_finite", "copy", "fill_noise", "all_close"} {
		p.Kernels.Use(name)
	}
	if len(p.Weights) > 0 {
		p.Kernels.Use("checksum")
	}
	g := p.folded.Graph
	data := &page{
		Options: p.options, Codes: errorCodes, Macro: p.options.macro(), Signals: slices.Concat(inputs, outputs), Notes: noteComments(metadata.Notes),
		InputSize: g.InputWidth(), OutputSize: g.Output.Width(), StateBytes: p.StateBytes(),
		InputShapes: csyntax.Shapes(g.Inputs...), OutputShape: csyntax.Shapes(g.Outputs...), Outputs: outputMacros(p.options.macro(), g),
		Includes: slices.Compact(slices.Sorted(slices.Values(p.Kernels.Includes))), Kernels: p.Kernels.Sources,
		Weights: p.Weights, Answers: test.Constants,
		Reset: p.Reset, Step: p.Step, Turns: p.Turns, Commit: p.Commit, Result: p.Memory.Values[g.Output.ID], TestInput: p.Memory.Room,
		TestStride: test.Stride, TestOutputs: test.Outputs(),
		TestSeed: selftest.Seed, TestSteps: test.Steps, TestShaping: shaping, Checksum: csyntax.Word(csyntax.Checksum(p.Weights)),
	}
	if p.measured != nil {
		// Two digits do not depend on the last bits of this machine's arithmetic.
		data.Int16Error = fmt.Sprintf("%.1e", p.measured.Error)
	}
	data.rate, data.usual = metadata.ControlRate, p.usual
	if metadata.ControlRate > 0 {
		data.ControlRate = csyntax.Literal(float32(metadata.ControlRate))
	}
	for _, f := range p.Fields {
		data.Fields = append(data.Fields, f.Declaration)
	}
	for _, a := range p.Memory.Arenas {
		data.Arenas = append(data.Arenas, fmt.Sprintf("%s *const %s = state->%[2]s;", a.CType, a.Member))
		if len(p.Turns) > 0 {
			data.Arenas = append(data.Arenas, fmt.Sprintf("(void)%s; /* not every function needs it */", a.Member))
		}
	}
	for _, b := range p.Memory.Buffers {
		data.Offsets = append(data.Offsets, fmt.Sprintf("%s = %d", b.Name, b.Offset))
	}
	// The ID also marks a state as reset, so it must not be zero.
	data.ID = csyntax.Word(max(1, crc32.ChecksumIEEE(fmt.Append(nil, data.Fields, data.Turns, data.Step, data.Commit, data.Checksum))))
	return data, nil
}
