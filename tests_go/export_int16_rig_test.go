package tests

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/model"
)

const int16Tolerance = 5e-3

// int16Fastest takes the least effort, whatever error that has.
var int16Fastest = esp32.Options{Tolerance: 1e9}

var int16Undefined = []string{"-O0", "-fsanitize=undefined", "-fno-sanitize-recover=all"}

// int16Export is a compiled export that steps through stdin.
type int16Export struct {
	model  *model.Model
	dir    string
	report *esp32.Report
}

// int16Tensors cuts a sequence of the C's inputs into the model's, as [steps, 1, ...].
func int16Tensors(m *model.Model, x []float64) (tensors []rltools.Tensor) {
	offset := 0
	for _, shape := range m.InputShapes() {
		var part []float64
		for step := range slices.Chunk(x, int16Width(m)) {
			part = append(part, step[offset:][:count(shape)]...)
		}
		offset += count(shape)
		tensors = append(tensors, rltools.NewTensor(part, slices.Concat([]int{len(x) / int16Width(m), 1}, shape)...))
	}
	return tensors
}

func int16Width(m *model.Model) (n int) {
	for _, shape := range m.InputShapes() {
		n += count(shape)
	}
	return n
}

func int16Noise(m *model.Model, steps int, seed uint64) []float64 {
	return gaussian(rand.New(rand.NewPCG(seed, 16)), steps*int16Width(m))
}

// int16Calibrated is int16Fastest for a model whose biases would suggest inputs far from zero.
func int16Calibrated(m *model.Model) esp32.Options {
	return esp32.Options{Tolerance: int16Fastest.Tolerance, Calibration: int16Tensors(m, int16Noise(m, 20, 1))}
}

func int16Write(t *testing.T, m *model.Model, o esp32.Options) int16Export {
	t.Helper()
	dir := t.TempDir()
	o.Precision, o.Target = "int16", "generic"
	report, err := esp32.Export(dir, m, o)
	require.NoError(t, err)
	return int16Export{m, dir, report}
}

// int16Build also runs the self-test.
func int16Build(t *testing.T, m *model.Model, o esp32.Options, flags ...string) int16Export {
	t.Helper()
	e := int16Write(t, m, o)
	exportMain(t, e.dir, exportFilter, nil, append([]string{fmt.Sprintf("-DSTATE_BYTES=%d", e.report.StateBytes)}, flags...)...)
	return e
}

func (e int16Export) steps(t *testing.T, x []float64) []float64 {
	t.Helper()
	stdin := exportBytes(t, tensorOf(rltools.Float32, x).Float32())
	return valuesOf(rltools.NewTensor(exportFloats(t, exportRun(t, e.dir, stdin, "./main"))))
}

// wanted returns the outputs of the float64 model.
func (e int16Export) wanted(t *testing.T, x []float64) []float64 {
	t.Helper()
	want := poisoned(rltools.Float64, slices.Concat([]int{len(x) / int16Width(e.model), 1}, e.model.OutputShape())...)
	require.NoError(t, e.model.Evaluate(want, nil, int16Tensors(e.model, x)...))
	return want.Float64()
}

// worst returns the C's largest difference from them.
func (e int16Export) worst(t *testing.T, x []float64) float64 {
	t.Helper()
	return distance(t, e.wanted(t, x), e.steps(t, x))
}

// relative is worst over the largest output.
func (e int16Export) relative(t *testing.T, x []float64) float64 {
	t.Helper()
	want := e.wanted(t, x)
	return distance(t, want, e.steps(t, x)) / max(slices.Max(want), -slices.Min(want))
}

// int16Scaled returns a copy in which each number is one that float32 holds.
func int16Scaled(x []float64, scale float64) (y []float64) {
	for _, v := range x {
		y = append(y, float64(float32(v*scale)))
	}
	return y
}

func (e int16Export) source(t *testing.T) string { return exportTree(t, e.dir)["src/policy.c"] }

// int16Model has parameters that float32 holds, so that it is exactly the model that gets exported.
// Those that start out as constants are moved.
func int16Model(t *testing.T, layer rltools.Layer, shapes ...[]int) *model.Model {
	t.Helper()
	m := build(t, layer, model.Config{Seed: 7, DType: rltools.Float64}, shapes...)
	setParameters(t, m, valuesOf(tensorOf(rltools.Float32, inOrder(t, m, m.StateDict))))
	exportSet(t, m, "_state", 0.75, -0.5, 0.25)
	exportSet(t, m, "mean", 0.5, -0.25)
	exportSet(t, m, "running_var", 0.5, 2, 1)
	exportSet(t, m, "gamma", 1.25, -0.5)
	return m
}

// int16Hostile returns steps of extreme sizes, with every mix of signs.
func int16Hostile(m *model.Model) (x []float64) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, size := range []float64{1e30, 1e20, 65536, 40, 1e-38, 1e-45, 0} {
		for i := range 24 * int16Width(m) {
			sign := float64(random.IntN(2)*2 - 1)
			if step := i / int16Width(m); step < 8 {
				sign = float64(step/4*2 - 1)
			}
			x = append(x, sign*size)
		}
	}
	return x
}
