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
	for _, r := range smallTable() {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			m := int16Model(t, r.layer, r.inputs...)
			assert.LessOrEqual(t, int16Build(t, m, esp32.Options{}, "-O0").worst(t, int16Noise(m, 100, 2)), int16Tolerance)
		})
	}
}

// int16Survivor answers any input or says that it is too large, which no input up to 40 is.
const int16Survivor = `
static float x[POLICY_INPUT_SIZE], y[POLICY_OUTPUT_SIZE];
int main(void) {
	while (fread(x, sizeof x, 1, stdin) == 1) {
		const int code = policy_step(&state, x, y);
		CHECK(code == POLICY_OK || (code == POLICY_ERROR_RANGE && x[0] * x[0] > 40 * 40));
	}
	return 0;
}
`

func TestInt16NeedsNoFloatArithmeticAndSurvivesAnyInput(t *testing.T) {
	for _, r := range int16Rows() {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			m := int16Model(t, r.layer, r.inputs...)
			sanitized := []string{"-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"}
			e := int16Build(t, m, esp32.Options{}, sanitized...)
			assert.LessOrEqual(t, e.worst(t, int16Noise(m, 100, 2)), int16Tolerance)
			exportMain(t, e.dir, int16Survivor, exportBytes(t, tensorOf(rltools.Float32, int16Hostile(m)).Float32()), sanitized...)
			for _, float := range []string{" dense(", " conv(", " max_pool(", " add(", " activate(", " clip(", "math.h"} {
				assert.NotContains(t, e.source(t), float)
			}
		})
	}
}

func TestInt16ActivationsAreAccurateAtEverySize(t *testing.T) {
	var x []float64
	for size := 1e-35; size < 1e38; size *= 1.1 {
		x = append(x, size, -size)
	}
	for v := -33.0; v < 33; v += 1.0 / 1024 {
		x = append(x, v)
	}
	x = int16Scaled(x, 1)
	for f := rltools.Identity; f <= rltools.Softsign; f++ {
		t.Run(f.String(), func(t *testing.T) {
			t.Parallel()
			e := int16Build(t, int16Model(t, layers.Activation{Function: f}, []int{1}), esp32.Options{}, exportFastMath...)
			want, got, worst := e.wanted(t, x), e.steps(t, x), 0.0
			for i, y := range want {
				size := math.Abs(y)
				if x[i] < -1 {
					size = max(size, 0.01) // in a tail, which the tables cut off
				}
				worst = max(worst, math.Abs(got[i]-y)/max(size, 1e-38))
			}
			t.Logf("error %.2g", worst)
			assert.Less(t, worst, 0x1p-15, "the step of an int16")
			if bounded := slices.Max(want) <= 1; bounded {
				assert.Equal(t, []float64{slices.Min(want), 1}, []float64{slices.Min(got), slices.Max(got)})
			}
		})
	}
}

func TestInt16FollowsInputsOfAnySize(t *testing.T) {
	for _, c := range []struct {
		layer rltools.Layer
		shape []int
	}{
		{layers.MLP{Units: 4, Hidden: []int{70, 9}, Activation: rltools.SiLU}, []int{6}},
		{layers.Conv2d{Channels: 3, Kernel: pair(3, 3), Padding: pair(1, 1), Groups: 3, Activation: rltools.ELU}, []int{3, 3, 3}},
	} {
		m := int16Model(t, c.layer, c.shape)
		exportSet(t, m, "biases", 0)
		e := int16Build(t, m, int16Fastest, exportFastMath...)
		for _, scale := range []float64{1e-25, 1e-6, 1, 1e6, 1e35} {
			assert.LessOrEqual(t, e.relative(t, int16Scaled(int16Noise(m, 50, 1), scale)), 1e-3, "at %g", scale)
		}
	}
}

func TestInt16KeepsRowsApart(t *testing.T) {
	// A dead row with a large bias takes no bits from a row with small outputs, nor loses its bias to a large input.
	m := int16Model(t, layers.Dense{Units: 3}, []int{2})
	exportSet(t, m, "weights", 0x1p-70, 0, 0, 0, 0x1p-20, -0x1.3p-21)
	exportSet(t, m, "biases", 1000, 0.75, 0)
	e := int16Build(t, m, int16Calibrated(m), int16Undefined...)
	x := []float64{1, 0.25, 0x1p30, -0x1p29, 0x1p-30, 0}
	assert.InEpsilonSlice(t, e.wanted(t, x), e.steps(t, x), 1e-4)
}

func TestInt16NeverWraps(t *testing.T) {
	// With weights and inputs of one sign, every sum meets its bound and the output must never fall.
	for _, inputs := range []int{1, 2, 64, 100} {
		t.Run(strconv.Itoa(inputs), func(t *testing.T) {
			t.Parallel()
			m := int16Model(t, layers.MLP{Units: 1, Hidden: []int{13, 64}, Linear: true}, []int{inputs})
			exportSet(t, m, "weights", 65535.0/65536)
			exportSet(t, m, "biases", 0.125)
			e := int16Build(t, m, int16Fastest, int16Undefined...)
			var levels, x []float64
			for size := 1e-45; size < 1e33; size *= 1.5 {
				levels = append(levels, size, -size)
			}
			slices.Sort(levels)
			for _, level := range levels {
				x = append(x, slices.Repeat([]float64{level}, inputs)...)
			}
			y := e.steps(t, x)
			assert.True(t, slices.IsSorted(y))
			assert.LessOrEqual(t, e.relative(t, x), int16Tolerance)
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
			int16Build(t, m, int16Calibrated(m), int16Undefined...).steps(t, int16Hostile(m))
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
		e := int16Build(t, m, esp32.Options{Tolerance: 1e9, Calibration: int16Tensors(m, draw(1))}, exportFastMath...)
		assert.LessOrEqual(t, e.worst(t, draw(2)), int16Tolerance)
	}
}

func TestInt16IsRightWhereTheCalibrationWasIdle(t *testing.T) {
	m := int16Model(t, layers.MLP{Units: 2, Hidden: []int{16}, Activation: rltools.ReLU}, []int{6})
	exportSet(t, m, "biases", -1.5, 0) // half of the units never wake in the calibration
	calibration, x := int16Noise(m, 100, 1), int16Noise(m, 100, 2)
	for i := 0; i < len(x); i += 6 {
		calibration[i], calibration[i+1] = 0, 1
		x[i], x[i+1] = 8*x[i], 8*x[i+1]
	}
	for i := range x {
		x[i] = float64(float32(1.5 * x[i]))
	}
	assert.LessOrEqual(t, int16Build(t, m, esp32.Options{Calibration: int16Tensors(m, calibration)}, "-O0").worst(t, x), int16Tolerance)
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
		assert.LessOrEqual(t, int16Build(t, m, int16Fastest).worst(t, x), int16Tolerance)
	}
}

func TestInt16CellsIntegrateWithoutDrift(t *testing.T) {
	// The cells climb for half of the run, far beyond where tanh tells them apart, and then come back.
	m := int16Model(t, layers.LSTM{Units: 3}, []int{2})
	exportSet(t, m, "biases_input", 2, 2, 2, 12, 12, 12, 0, 0, 0, 1, 1, 1)
	exportSet(t, m, "biases_hidden", 0)
	exportSet(t, m, "weights_hidden", 0)
	x := slices.Concat(slices.Repeat([]float64{1, 0.75}, 5000), slices.Repeat([]float64{-1, -0.75}, 10000))
	e := int16Build(t, m, int16Fastest)
	for _, sign := range []float64{1, -1} {
		assert.LessOrEqual(t, e.worst(t, int16Scaled(x, sign)), int16Tolerance)
	}
}

func TestInt16HoldsALargeStateAndGatesThatCancel(t *testing.T) {
	m := int16Model(t, layers.GRU{Units: 1}, []int{1})
	exportSet(t, m, "initial_hidden_state", 4096)
	exportSet(t, m, "weights_hidden", 0)
	exportSet(t, m, "biases_input", 0, 1000, 0)
	exportSet(t, m, "biases_hidden", 0, -999, 0)
	e, x := int16Build(t, m, int16Calibrated(m), int16Undefined...), int16Noise(m, 60, 1)
	assert.InEpsilonSlice(t, e.wanted(t, x)[:10], e.steps(t, x)[:10], 1e-3)
	assert.InDeltaSlice(t, e.wanted(t, x)[40:], e.steps(t, x)[40:], 1e-3)
}

func TestInt16Raptor(t *testing.T) {
	loaded := loadRaptor(t)
	x, y := loaded.Example.Inputs[0], loaded.Example.Output
	e, worst := int16Build(t, loaded.Model, esp32.Options{}), 0.0
	for b := range x.Shape()[1] {
		got, want := e.steps(t, valuesOf(sequenceOf(x, b))), valuesOf(sequenceOf(y, b))
		half := len(want) / 2
		early, late := distance(t, want[:half], got[:half]), distance(t, want[half:], got[half:])
		t.Logf("error %.2g in the first half and %.2g in the second", early, late)
		assert.Less(t, late, 2*early)
		worst = max(worst, early, late)
	}
	assert.LessOrEqual(t, worst, int16Tolerance)
}

func TestInt16StepFailsWithoutSideEffects(t *testing.T) {
	m := int16Model(t, layers.Sequential{
		layers.Standardize{Clip: 3e38},
		layers.Parallel{Branches: []rltools.Layer{
			layers.Sequential{layers.GRU{Units: 3, AutoResetAfter: 3}, layers.LSTM{Units: 2}}, layers.Dense{Units: 2, Gain: 1000},
		}},
		layers.Dense{Units: 2},
	}, []int{1})
	exportSet(t, m, "precision", 4)
	exportMain(t, int16Write(t, m, int16Fastest).dir, `
#include <math.h>
int main(void) {
	static policy_state_t control;
	const float x = 0.25f, large = 5e37f, huge = 3e38f, wrong = NAN;
	float y[2], z[2], first[2];
	for (int step = 0; step < 7; step++) {
		CHECK(policy_peek(&state, &x, y) == POLICY_OK);
		CHECK(policy_step(&state, &x, y) == POLICY_OK && policy_step(&control, &x, z) == POLICY_OK);
		CHECK(policy_step(&state, &wrong, y) == POLICY_ERROR_INPUT && policy_step(&state, &huge, y) == POLICY_ERROR_RESULT);
		CHECK(policy_step(&state, &large, y) == POLICY_ERROR_RANGE);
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
		"rounding":       {core, ">> shift) + 1) >> 1", ">> shift) + 0) >> 1"},
		"interpolation":  {core, "fixed_high(c[3], t)", "0"},
		"after a float":  {layers.Sequential{layers.LayerNorm{}, core}, "FIXED_TERM(s[3], (w)[6], x)", "FIXED_TERM(s[3], (w)[4], x)"},
		"before a float": {layers.Sequential{core, layers.Softmax{}}, "FIXED_TERM(s[3], (w)[6], x)", "FIXED_TERM(s[3], (w)[4], x)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := int16Model(t, c.layer, []int{5})
			e := int16Build(t, m, int16Fastest, exportFastMath...)
			require.Contains(t, e.source(t), c.old)
			exportWrite(t, e.dir, "src/policy.c", strings.Replace(e.source(t), c.old, c.with, 1))
			exportMain(t, e.dir, "int main(void) { CHECK(policy_self_test(&state) == POLICY_ERROR_SELF_TEST); return 0; }\n", nil, "-O0")
		})
	}
}

func TestInt16GivesTheSameBytesAndOnlyWhatItUses(t *testing.T) {
	layer := layers.MLP{Units: 4, Hidden: []int{64, 64}, Activation: rltools.ReLU}
	m := int16Model(t, layer, []int{13})
	x := int16Scaled(int16Noise(m, 60, 1), 1)
	first := int16Write(t, m, esp32.Options{Calibration: int16Tensors(m, x)})
	narrow := build(t, layer, model.Config{Seed: 7}, []int{13})
	second := int16Write(t, narrow, esp32.Options{Calibration: []rltools.Tensor{tensorOf(rltools.Float32, x, 3, 4, 5, 13)}})
	assert.Equal(t, exportTree(t, first.dir), exportTree(t, second.dir))
	for _, unused := range []string{"math.h", "tanh", "double", "fixed_curve"} {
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
		{"float32", good, rltools.ErrArgument, `only for precision "int16"`},
		{"int16", slices.Repeat(good, 2), rltools.ErrShape, "expected 1 input(s), got 2"},
		{"int16", one(nil, 0, 1, 2), rltools.ErrShape, "empty"},
		{"int16", []rltools.Tensor{{}}, rltools.ErrShape, "got []"},
		{"int16", one([]float64{1, 2, 3}, 1, 1, 3), rltools.ErrShape, "expected shape [time, batch, 2]"},
		{"int16", one([]float64{1, 2}, 1, 2), rltools.ErrShape, "expected shape [time, batch, 2]"},
		{"int16", one([]float64{1, 2}, 2, 1, 2), rltools.ErrShape, "does not match"},
		{"int16", one([]float64{1, math.NaN()}, 1, 1, 2), rltools.ErrNotFinite, "element 1 of input 0 is NaN"},
		{"int16", one([]float64{1e39, 0}, 1, 1, 2), rltools.ErrNotFinite, "element 0 of input 0 is +Inf"},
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
