package tests

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// exportCase is a row's model, a sequence for it and the outputs that Go gives.
type exportCase struct {
	name  string
	model *model.Model
	x     []float32
	want  []float64
}

// newExportCase draws a problem. indices, by input, turns that input into whole numbers below a limit.
func newExportCase(t *testing.T, r row, steps int, indices ...int) exportCase {
	p := newProblem(t, r, steps, 1, 3)
	p.reset, p.noise, p.mode = nil, nil, rltools.ModeEvaluation
	p.logProb = false
	for input, limit := range indices {
		for i := 0; limit > 0 && i < len(p.x[input]); i++ {
			p.x[input][i] = float64((7*i + input) % limit)
		}
	}
	s := p.open(t, model.Config{DType: rltools.Float64})
	c := exportCase{name: r.name, model: s.Model, want: s.evaluate(t)}
	for step := range steps {
		for input, shape := range r.inputs {
			c.x = append(c.x, tensorOf(rltools.Float32, p.x[input][step*count(shape):][:count(shape)]).Float32()...)
		}
	}
	return c
}

// exportCheckAll builds the cases into one program, since linking the sanitizers takes longer than
// compiling a model. Each takes its self-test and then its sequence, from exactly sized buffers.
func exportCheckAll(t *testing.T, cases []exportCase, target string, flags ...string) {
	const run = `
static void run_NAME(int steps) {
	NAME_state_t *const state = malloc(sizeof *state);
	float *const x = malloc(sizeof(float) * MACRO_INPUT_SIZE), *const y = malloc(sizeof(float) * MACRO_OUTPUT_SIZE);
	memset(state, 0xff, sizeof *state);
	CHECK(NAME_self_test(state) == MACRO_OK);
	while (steps-- > 0) {
		CHECK(fread(x, sizeof(float) * MACRO_INPUT_SIZE, 1, stdin) == 1);
		CHECK(NAME_step(state, x, y) == MACRO_OK);
		CHECK(fwrite(y, sizeof(float) * MACRO_OUTPUT_SIZE, 1, stdout) == 1);
	}
}
`
	dir, main, calls := t.TempDir(), exportCheckMacro, ""
	var sources []string
	var x []float32
	for i, c := range cases {
		name := fmt.Sprintf("m%d_%s", i, strings.NewReplacer(" ", "_", "-", "_").Replace(c.name))
		_, err := esp32.Export(dir, c.model, esp32.Options{Name: name, Target: target, SourcesOnly: true})
		require.NoError(t, err, c.name)
		main += fmt.Sprintf("#include \"src/%s.h\"\n", name) + strings.NewReplacer("NAME", name, "MACRO", strings.ToUpper(name)).Replace(run)
		calls += fmt.Sprintf("run_%s(%d);\n", name, len(c.want)/count(c.model.OutputShape()))
		sources, x = append(sources, "src/"+name+".c"), append(x, c.x...)
	}
	exportWrite(t, dir, "main.c", main+"int main(void) {\n"+calls+"return 0;\n}\n")
	exportRun(t, dir, nil, "cc", slices.Concat(exportStrict, flags, sources, []string{"main.c", "-lm", "-o", "main"})...)
	got := valuesOf(rltools.NewTensor(exportFloats(t, exportRun(t, dir, exportBytes(t, x), "./main"))))
	for _, c := range cases {
		requireClose(t, c.want, got[:len(c.want)], 2e-6, c.name)
		got = got[len(c.want):]
	}
}

func exportCheckRows(t *testing.T, rows []row, flags ...string) {
	for part := range slices.Chunk(rows, 16) {
		t.Run(part[0].name+" and on", func(t *testing.T) {
			t.Parallel()
			var cases []exportCase
			for _, r := range part {
				cases = append(cases, newExportCase(t, r, 7))
			}
			exportCheckAll(t, cases, "esp32", flags...)
		})
	}
}

func TestExportEveryLayer(t *testing.T) {
	t.Parallel()
	exportCheckRows(t, smallTable(), exportSanitized...)
}

func TestExportOddShapes(t *testing.T) {
	t.Parallel()
	var rows []row
	for seed := range uint64(oddKinds * oddRounds) {
		r := oddRow(rand.New(rand.NewPCG(seed, 2)), int(seed%oddKinds))
		r.name = fmt.Sprintf("%s %d", r.layer.Kind(), seed)
		rows = append(rows, r)
	}
	exportCheckRows(t, rows, exportSanitized...)
}

var exportLarge = flag.Bool("export-large", false, "also export ResNet18, whose eleven million weights are slow to compile")

func TestExportDeepNetworks(t *testing.T) {
	t.Parallel()
	half := pair(2, 2)
	rows := []row{{name: "narrow resnet", inputs: [][]int{{19, 16, 3}}, layer: layers.Sequential{
		layers.Conv2d{Channels: 8, Kernel: pair(7, 7), Stride: half, Padding: pair(3, 3), Normalization: layers.NormalizationBatch},
		layers.MaxPool2d{Kernel: pair(3, 3), Stride: half, Padding: pair(1, 1)},
		layers.ResNetBlock{Channels: 8}, layers.ResNetBlock{Channels: 12, Stride: half}, layers.ResNetBlock{Channels: 12},
		layers.ResNetBlock{Channels: 21, Stride: half}, layers.AvgPool2d{}, layers.Dense{Units: 3},
	}}}
	if *exportLarge {
		rows = append(rows, slices.DeleteFunc(table(), func(r row) bool { return !r.large })...)
	}
	for _, r := range rows {
		exportCheckAll(t, []exportCase{newExportCase(t, r, 2)}, "generic")
	}
}

func sideBySide(list ...rltools.Layer) layers.Parallel { return layers.Parallel{Branches: list} }

// Values share memory, so these read a value after a layer that would like to overwrite it.
func TestExportSharesMemorySafely(t *testing.T) {
	t.Parallel()
	dense, tanh, vector := layers.Dense{Units: 6}, layers.Activation{Function: rltools.Tanh}, [][]int{{6}}
	shifted := sideBySide(layers.Slice{Start: 1}, layers.Slice{Stop: -1})
	shifted.Head, shifted.Separate = layers.Add{}, true
	conv := layers.Conv2d{Channels: 21, Kernel: pair(3, 3), Padding: pair(1, 1), Normalization: layers.NormalizationLayer}
	exportCheckRows(t, []row{
		{name: "read again", inputs: vector, layer: layers.Sequential{dense, sideBySide(tanh, layers.Softmax{}, layers.LayerNorm{})}},
		{name: "alias read again", inputs: vector, layer: layers.Sequential{dense, sideBySide(layers.Flatten{}, tanh)}},
		{name: "alias overwritten", inputs: vector, layer: layers.Sequential{dense, layers.Residual{Layer: layers.Sequential{layers.Slice{}, tanh}}}},
		{name: "overlapping operands", inputs: vector, layer: layers.Sequential{dense, shifted}},
		{name: "state", inputs: vector, layer: layers.Sequential{layers.LSTM{Units: 3}, layers.Flatten{}, layers.ScaleShift{Scale: []float64{3}}}},
		{name: "slices of an input", inputs: [][]int{{2}, {6}}, layer: sideBySide(tanh, layers.Sequential{layers.Slice{Start: 1}, layers.Slice{Start: -3}, dense})},
		{name: "fold with two readers", inputs: vector, layer: layers.Sequential{layers.Standardize{}, sideBySide(dense, tanh)}},
		{name: "fold within", inputs: vector, layer: layers.Sequential{dense, layers.Residual{Layer: layers.Sequential{layers.Standardize{}, layers.LSTM{Units: 6}}}}},
		{name: "several images", inputs: [][]int{{2, 4, 5, 2}}, layer: layers.Sequential{
			conv, layers.MaxPool2d{Kernel: pair(2, 2)}, layers.Upsample2d{Scale: pair(2, 2)}, layers.AvgPool2d{},
		}},
		{name: "many kernels", inputs: [][]int{{3, 3, 2}, {19, 2, 2, 2}}, layer: layers.DynamicConv2d{Kernel: pair(2, 2)}},
	}, exportSanitized...)
}
