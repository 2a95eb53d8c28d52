package esp32

import (
	"bytes"
	"embed"
	"fmt"
	"hash/crc32"
	"slices"
	"text/template"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

//go:embed templates/*.tmpl
var templateFiles embed.FS

// page is what the templates see.
type page struct {
	Options
	Marker, Macro, ID, SourceID       string
	InputSize, OutputSize, StateBytes int
	InputShapes, OutputShape          string
	Outputs, Signals, Notes           []string
	ControlRate                       string
	Int16Error                        string
	Calibrated                        []string

	Includes, Kernels, Fields, Offsets, Arenas []string
	Weights, Answers                           []array
	Reset, Step, Commit                        statements
	Result, TestInput                          *buffer

	TestSeed, TestSteps, TestStride, TestOutputs int
	TestShaping                                  statements
	Checksum                                     string

	Flight *flightPage
}

func render(data *page) ([]file, error) {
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
		for _, manifest := range manifests {
			sources = append(sources, [2]string{manifest, manifest})
		}
	}
	var files []file
	for i, source := range sources {
		var text bytes.Buffer
		data.Marker = marker(name, source[0])
		if err := templates.ExecuteTemplate(&text, source[1]+".tmpl", data); err != nil {
			return nil, fault.New(rltools.ErrInternal, "%w", err)
		}
		files = append(files, file{path: source[0], text: stamped(withUnixLines(text.Bytes()), data.Marker), editable: i >= generated})
	}
	return files, nil
}

// flightExamples pairs the path of each example of the control task with its template.
func flightExamples(name string) [][2]string {
	return [][2]string{
		{fmt.Sprintf("examples/%s_arduino_task/%[1]s_arduino_task.ino", name), "flight.ino"},
		{fmt.Sprintf("examples/%s_esp_idf_task/%[1]s_esp_idf_task.c", name), "flight_task.c"},
	}
}

func newPage(p *program, test *selfTest, metadata rltools.Metadata) (*page, error) {
	inputs, err := signalMacros(p.macro()+"_IN", metadata.Inputs)
	if err != nil {
		return nil, err
	}
	outputs, err := signalMacros(p.macro()+"_OUT", metadata.Outputs)
	if err != nil {
		return nil, err
	}
	// The source template calls these itself.
	for _, name := range []string{"all_finite", "copy", "fill_noise", "all_close"} {
		p.kernels.use(name)
	}
	if len(p.weights) > 0 {
		p.kernels.use("checksum")
	}
	g := p.graph
	data := &page{
		Options: p.options, Macro: p.macro(), Signals: slices.Concat(inputs, outputs), Notes: noteComments(metadata.Notes),
		InputSize: g.InputWidth(), OutputSize: g.Output.Width(), StateBytes: p.stateBytes(),
		InputShapes: shapes(g.Inputs...), OutputShape: shapes(g.Outputs...), Outputs: outputMacros(p.macro(), g),
		Includes: slices.Compact(slices.Sorted(slices.Values(p.kernels.includes))), Kernels: p.kernels.sources,
		Weights: p.weights, Answers: append(test.constants,
			newArray("test_answers", "The self-test's outputs, step by step, as the library computes them in float64", test.answers),
			newArray("test_tolerances", "For each checked output, the error that rounding can explain, with a margin", test.tolerances),
		),
		Reset: p.reset, Step: p.step, Commit: p.commit, Result: p.result(), TestInput: p.values[0],
		TestStride: test.stride, TestOutputs: len(test.tolerances),
		TestSeed: testSeed, TestSteps: test.steps, TestShaping: test.shaping, Checksum: word(checksum(p.weights)),
	}
	if metadata.ControlRate > 0 {
		data.ControlRate = literal(float32(metadata.ControlRate))
	}
	if p.fixed != nil {
		// Two digits do not depend on the last bits of this machine's arithmetic.
		data.Int16Error, data.Calibrated = fmt.Sprintf("%.1ef", p.fixed.relativeError), p.calibratedInputs()
	}
	for _, f := range p.fields {
		data.Fields = append(data.Fields, f.declaration)
	}
	for _, a := range p.arenas {
		data.Arenas = append(data.Arenas, fmt.Sprintf("%s *const %s = state->%[2]s;", a.cType, a.member))
	}
	for _, b := range p.buffers {
		data.Offsets = append(data.Offsets, fmt.Sprintf("%s = %d", b.name, b.offset))
	}
	// The ID also marks a state as reset, so it must not be zero.
	data.ID = word(max(1, crc32.ChecksumIEEE(fmt.Append(nil, data.Fields, data.Step, data.Commit, data.Checksum))))
	return data, nil
}
