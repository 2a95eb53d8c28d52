package tests

import (
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

func int16Rows() []row {
	image, same := [][]int{{6, 6, 2}}, pair(1, 1)
	conv := layers.Conv2d{Channels: 4, Kernel: pair(3, 3), Padding: same, Activation: rltools.ReLU}
	pool, dense := layers.MaxPool2d{Kernel: pair(3, 2), Padding: same}, layers.Dense{Units: 12}
	return []row{
		{name: "cnn", inputs: image, layer: layers.Sequential{conv, pool, layers.ResNetBlock{Channels: 4}, layers.Flatten{}, dense}},
		{name: "several images", inputs: [][]int{{2, 4, 3, 2}}, layer: layers.Sequential{conv, pool}},
		{name: "padding beyond the kernel", inputs: image, layer: layers.Conv2d{Channels: 1, Kernel: same, Padding: pair(2, 3)}},
		{name: "padded and transposed", inputs: image, layer: layers.Sequential{
			conv, layers.Pad2d{Padding: []int{0, 1, 1, 0}, Value: 0.3}, conv, layers.Transpose{Axes: []int{2, 0, 1}}, layers.Flatten{}, dense,
		}},
		{name: "mobile block", inputs: image, layer: layers.Sequential{
			conv,
			layers.Conv2d{Channels: 8, Kernel: pair(3, 3), Stride: pair(2, 1), Padding: pair(2, 2), Groups: 4, Dilation: pair(2, 2), Activation: rltools.ReLU},
			layers.Conv2d{Channels: 26, Kernel: pair(3, 3), Groups: 2, Normalization: layers.NormalizationBatch},
		}},
		{name: "one cell", inputs: image, layer: layers.Conv2d{Channels: 13, Kernel: pair(6, 6)}},
		{name: "regrouped features", inputs: [][]int{{3}}, layer: layers.Sequential{dense, layers.Unflatten{Shape: []int{2, 3, 2}}, conv}},
		{name: "bare activations", inputs: [][]int{{3}}, layer: layers.Sequential{
			dense, layers.Activation{Function: rltools.ReLU}, dense, layers.Activation{Function: rltools.Sigmoid},
			dense, layers.Activation{Function: rltools.FastTanh},
		}},
		{name: "recurrent stack", inputs: [][]int{{3}}, layer: layers.Sequential{
			layers.Standardize{Clip: 2}, layers.GRU{Units: 33, AutoResetAfter: 5}, layers.LSTM{Units: 5}, layers.GRU{Units: 4, FastTanh: true}, dense,
		}},
		{name: "long rows", inputs: [][]int{{3000}}, layer: layers.MLP{Units: 2, Hidden: []int{15}, Activation: rltools.Tanh}},
	}
}

func TestInt16ExportsEveryLayer(t *testing.T) {
	for _, r := range slices.Concat(smallTable(), int16Rows()) {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			m := int16Model(t, r.layer, r.inputs...)
			x := int16Noise(m, 100, 1)
			e := int16Build(t, m, int16Tensors(m, x), "-O0")
			worst := e.worst(t, x)
			t.Logf("error %.2g", worst)
			assert.LessOrEqual(t, worst, int16Tolerance)
			assert.LessOrEqual(t, e.worst(t, int16Noise(m, 100, 2)), int16Tolerance, "inputs that it has not seen")
			// Float layers are simulated in float64, so the figure lacks their rounding, and an integer
			// after one may round the other way.
			assert.InDelta(t, worst, *e.report.MaxError, 1e-5+worst/4)
		})
	}
}

func TestInt16MeasuresExactlyAndSurvivesAnyInput(t *testing.T) {
	for _, r := range int16Rows() {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			m := int16Model(t, r.layer, r.inputs...)
			x := int16Noise(m, 40, 1)
			e := int16Build(t, m, int16Tensors(m, x), "-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
			assert.InDelta(t, e.worst(t, x), *e.report.MaxError, 1e-12)
			e.steps(t, int16Hostile(m))
			for _, float := range []string{" dense(", " conv(", " max_pool(", " add(", " activate(", "math.h"} {
				assert.NotContains(t, e.source(t), float)
			}
		})
	}
}

func TestInt16MeasuresALongSequence(t *testing.T) {
	// The model evaluates this many rows in several parts, and the largest error comes in the last.
	m := int16Model(t, layers.Sequential{layers.Dense{Units: 2048}, layers.GRU{Units: 1, AutoResetAfter: 7}, layers.Dense{Units: 2}}, []int{1})
	x := append(make([]float64, 1100), int16Noise(m, 50, 1)...)
	e := int16Build(t, m, int16Tensors(m, x))
	assert.InDelta(t, e.worst(t, x), *e.report.MaxError, 1e-12)
}

func TestInt16SaturatesInsteadOfWrapping(t *testing.T) {
	// With weights and inputs of one sign, every sum meets its bound and the output must never fall.
	for _, inputs := range []int{1, 2, 32, 100} {
		t.Run(strconv.Itoa(inputs), func(t *testing.T) {
			t.Parallel()
			m := int16Model(t, layers.MLP{Units: 1, Hidden: []int{13, 64}, Linear: true}, []int{inputs})
			exportSet(t, m, "weights", 65535.0/65536)
			exportSet(t, m, "biases", 0.125)
			e := int16Build(t, m, int16Tensors(m, int16Noise(m, 50, 1)), int16Undefined...)
			var levels, x []float64
			for size := 1e-45; size < math.MaxFloat32; size *= 1.5 {
				levels = append(levels, size, -size)
			}
			slices.Sort(levels)
			for _, level := range levels {
				x = append(x, slices.Repeat([]float64{level}, inputs)...)
			}
			y := e.steps(t, x)
			assert.True(t, slices.IsSorted(y))
			assert.True(t, y[0] < 0 && y[len(y)-1] > 0)
		})
	}
}

func TestInt16SurvivesExtremeParameters(t *testing.T) {
	for name, size := range map[string]float64{"zero": 0, "tiny": 1e-40, "huge": 1e6} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := int16Model(t, layers.Sequential{layers.Dense{Units: 3}, layers.GRU{Units: 3}, layers.LSTM{Units: 3}, layers.Dense{Units: 2}}, []int{2})
			for _, suffix := range []string{"weights", "weights_input", "weights_hidden", "biases_hidden"} {
				exportSet(t, m, suffix, size)
			}
			exportSet(t, m, "initial_hidden_state", 4, -4)
			exportSet(t, m, "initial_cell_state", 512, -512)
			int16Build(t, m, int16Tensors(m, int16Noise(m, 20, 1)), int16Undefined...).steps(t, int16Hostile(m))
		})
	}
}

func TestInt16KeepsFeaturesOfAnyRange(t *testing.T) {
	// Pressure in pascals, a tiny bias, motor speed, an angle and a unit feature.
	means, spreads := []float64{101325, 0, 20000, 0, -3}, []float64{8, 0x1p-20, 4096, 0x1p-4, 1}
	mlp := layers.MLP{Units: 3, Hidden: []int{16}, Activation: rltools.ReLU}
	standardized, raw := int16Model(t, layers.Sequential{layers.Standardize{}, mlp}, []int{5}), int16Model(t, layers.Dense{Units: 1}, []int{5})
	precisions, bias := make([]float64, 5), 0.0
	for i := range means {
		precisions[i], bias = 1/spreads[i], bias-means[i]/spreads[i]
	}
	exportSet(t, standardized, "mean", means...)
	exportSet(t, standardized, "precision", precisions...)
	exportSet(t, raw, "weights", precisions...)
	exportSet(t, raw, "biases", float64(float32(bias)))
	draw := func(seed uint64) []float64 {
		x := int16Noise(raw, 200, seed)
		for i := range x {
			x[i] = float64(float32(means[i%5] + spreads[i%5]*x[i]))
		}
		return x
	}
	for _, m := range []*model.Model{standardized, raw} {
		assert.LessOrEqual(t, int16Build(t, m, int16Tensors(m, draw(1)), exportFastMath...).worst(t, draw(2)), int16Tolerance)
	}
}

func TestInt16LeavesRoomForWhatWasIdle(t *testing.T) {
	m := int16Model(t, layers.MLP{Units: 2, Hidden: []int{16}, Activation: rltools.ReLU}, []int{6})
	exportSet(t, m, "biases", -1.5, 0) // half of the units never wake in the calibration
	calibration, x := int16Noise(m, 100, 1), int16Noise(m, 100, 2)
	for i := 0; i < len(x); i += 6 {
		calibration[i], calibration[i+1] = 0, 1
		x[i], x[i+1] = x[i]/8, 1+x[i+1]/8
	}
	for i := range x {
		x[i] = float64(float32(1.5 * x[i]))
	}
	assert.LessOrEqual(t, int16Build(t, m, int16Tensors(m, calibration), "-O0").worst(t, x), int16Tolerance)
}

func TestInt16SlowStatesDoNotStick(t *testing.T) {
	// A gate of σ(8) moves the state by less than an int16 step at a time.
	for _, c := range []struct {
		layer  rltools.Layer
		biases []float64
	}{{layers.GRU{Units: 1}, []float64{0, 8, 1}}, {layers.LSTM{Units: 1}, []float64{-8, 8, 1, 3}}} {
		m := int16Model(t, c.layer, []int{1})
		exportSet(t, m, "biases_input", c.biases...)
		exportSet(t, m, "biases_hidden", 0)
		x := slices.Repeat([]float64{0.25}, 20000)
		assert.LessOrEqual(t, int16Build(t, m, int16Tensors(m, slices.Concat(x[:10], []float64{0}))).worst(t, x), int16Tolerance)
	}
}

func TestInt16LeavesAnOversizedStateToFloats(t *testing.T) {
	m := int16Model(t, layers.Sequential{layers.Dense{Units: 3}, layers.GRU{Units: 2}}, []int{2})
	exportSet(t, m, "initial_hidden_state", 5)
	x := int16Noise(m, 30, 1)
	assert.LessOrEqual(t, int16Build(t, m, int16Tensors(m, x), "-O0").worst(t, x), int16Tolerance)
}

func TestInt16Raptor(t *testing.T) {
	loaded := loadRaptor(t)
	x, y := loaded.Example.Inputs[0], loaded.Example.Output
	e, worst := int16Build(t, loaded.Model, loaded.Example.Inputs), 0.0
	for b := range x.Shape()[1] {
		got, want := e.steps(t, valuesOf(sequenceOf(x, b))), valuesOf(sequenceOf(y, b))
		half := len(want) / 2
		early, late := distance(t, want[:half], got[:half]), distance(t, want[half:], got[half:])
		t.Logf("error %.2g in the first half and %.2g in the second", early, late)
		assert.Less(t, late, 2*early)
		worst = max(worst, early, late)
	}
	assert.LessOrEqual(t, worst, int16Tolerance)
	assert.InDelta(t, worst, *e.report.MaxError, 1e-5) // the example's outputs are float32
}

func TestInt16StepFailsWithoutSideEffects(t *testing.T) {
	m := int16Model(t, layers.Sequential{
		layers.Standardize{}, layers.GRU{Units: 3, AutoResetAfter: 3}, layers.LSTM{Units: 2}, layers.Dense{Units: 2},
	}, []int{1})
	exportSet(t, m, "precision", 4)
	exportMain(t, int16Write(t, m, int16Tensors(m, int16Noise(m, 20, 1))).dir, `
#include <math.h>
int main(void) {
	static policy_state_t control;
	const float x = 0.25f, huge = 3e38f, wrong = NAN;
	float y[2], z[2], first[2];
	for (int step = 0; step < 7; step++) {
		CHECK(policy_peek(&state, &x, y) == POLICY_OK);
		CHECK(policy_step(&state, &x, y) == POLICY_OK && policy_step(&control, &x, z) == POLICY_OK);
		CHECK(policy_step(&state, &wrong, y) == POLICY_ERROR_INPUT && policy_step(&state, &huge, y) == POLICY_ERROR_RESULT);
		CHECK(memcmp(y, z, sizeof y) == 0);
		if (step == 0) memcpy(first, y, sizeof y);
	}
	CHECK(memcmp(y, first, sizeof y) != 0);
	policy_reset(&state);
	CHECK(policy_step(&state, &x, y) == POLICY_OK && memcmp(y, first, sizeof y) == 0);
	return 0;
}
`, nil, int16Undefined...)
}

func TestInt16SelfTestFindsDamage(t *testing.T) {
	core := layers.Sequential{layers.Dense{Units: 12, Activation: rltools.ReLU}, layers.GRU{Units: 8}, layers.Dense{Units: 4}}
	for name, c := range map[string]struct {
		layer     rltools.Layer
		old, with string
	}{
		"rounding":       {core, "+ 1) >> 1;\n    const int up", "+ 0) >> 1;\n    const int up"},
		"interpolation":  {core, "(magnitude & 0x7fff) << 15", "(magnitude & 0x7f00) << 15"},
		"after a float":  {layers.Sequential{layers.LayerNorm{}, core}, "s3 += w[3] * v;\n        }", "s3 += w[2] * v;\n        }"},
		"before a float": {layers.Sequential{core, layers.SampleAndSquash{}}, "+ 1) >> 1;\n    const int up", "+ 0) >> 1;\n    const int up"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := int16Model(t, c.layer, []int{5})
			e := int16Build(t, m, int16Tensors(m, int16Noise(m, 50, 1)), exportFastMath...)
			require.Contains(t, e.source(t), c.old)
			exportWrite(t, e.dir, "src/policy.c", strings.Replace(e.source(t), c.old, c.with, 1))
			exportMain(t, e.dir, "int main(void) { CHECK(policy_self_test(&state) == POLICY_ERROR_SELF_TEST); return 0; }\n", nil, "-O0")
		})
	}
}

func TestInt16GivesTheSameBytesAndOnlyWhatItUses(t *testing.T) {
	layer := layers.MLP{Units: 4, Hidden: []int{64, 64}, Activation: rltools.ReLU}
	m := int16Model(t, layer, []int{13})
	x := int16Noise(m, 60, 1)
	first := int16Write(t, m, int16Tensors(m, x))
	narrow := build(t, layer, model.Config{Seed: 7}, []int{13})
	second := int16Write(t, narrow, []rltools.Tensor{tensorOf(rltools.Float32, x, 3, 4, 5, 13)})
	assert.Equal(t, exportTree(t, first.dir), exportTree(t, second.dir))
	for _, unused := range []string{"math.h", "tanh", "double", "fixed_multiply"} {
		assert.NotContains(t, first.source(t), unused)
	}
}

func TestInt16RefusesBadCalibration(t *testing.T) {
	m := int16Model(t, layers.Sequential{layers.Dense{Units: 2, Gain: 100}, layers.GRU{Units: 2}}, []int{2})
	one := func(values []float64, shape ...int) []rltools.Tensor {
		return []rltools.Tensor{rltools.NewTensor(values, shape...)}
	}
	good := one([]float64{1, 2}, 1, 1, 2)
	for _, c := range []struct {
		precision   string
		calibration []rltools.Tensor
		kind        error
		words       string
	}{
		{"int16", nil, rltools.ErrArgument, "needs calibration"},
		{"float32", good, rltools.ErrArgument, `only for precision "int16"`},
		{"int16", slices.Repeat(good, 2), rltools.ErrShape, "expected 1 input(s), got 2"},
		{"int16", one(nil, 0, 1, 2), rltools.ErrShape, "empty"},
		{"int16", []rltools.Tensor{{}}, rltools.ErrShape, "empty"},
		{"int16", one([]float64{1, 2, 3}, 1, 1, 3), rltools.ErrShape, "expected shape [time, batch, 2]"},
		{"int16", one([]float64{1, 2}, 1, 2), rltools.ErrShape, "expected a sequence"},
		{"int16", one([]float64{1, 2}, 2, 1, 2), rltools.ErrShape, "does not match"},
		{"int16", one([]float64{1, math.NaN()}, 1, 1, 2), rltools.ErrNotFinite, "element 1 of input 0 is NaN"},
		{"int16", one([]float64{1e39, 0}, 1, 1, 2), rltools.ErrNotFinite, "element 0 of input 0 is +Inf"},
		{"int16", one([]float64{3e38, 0}, 1, 1, 2), rltools.ErrNotFinite, "layer 0 (dense) is not finite"},
		{"int16", one([]float64{1e35, 0, 0, 0}, 2, 1, 2), rltools.ErrNotFinite, "too large"},
		{"int16", good, rltools.ErrArgument, "no input varies"},
	} {
		dir := filepath.Join(t.TempDir(), "firmware")
		_, err := esp32.Export(dir, m, esp32.Options{Precision: c.precision, Calibration: c.calibration})
		assert.ErrorIs(t, err, c.kind)
		assert.ErrorContains(t, err, c.words)
		assert.ErrorContains(t, err, "calibration")
		assert.NoDirExists(t, dir)
	}
}
