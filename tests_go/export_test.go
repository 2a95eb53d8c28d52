package tests

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/layers"
)

func TestExportMatchesGo(t *testing.T) {
	for name, c := range map[string]struct {
		layer rltools.Layer
		shape []int
	}{
		"one weight":    {layers.Dense{Units: 1}, []int{1}},
		"every block":   {layers.MLP{Units: 3, Hidden: []int{2, 4, 5, 7, 8, 9, 12, 15, 16, 33}, Activation: rltools.Tanh, Gain: 2}, []int{13}},
		"wide":          {layers.MLP{Units: 4, Hidden: []int{64, 64}, Activation: rltools.ReLU}, []int{13}},
		"rank three":    {layers.Sequential{layers.Standardize{}, layers.Dense{Units: 14, Activation: rltools.ELU}, layers.SampleAndSquash{}}, []int{2, 3, 5}},
		"no parameters": {layers.SampleAndSquash{}, []int{6}},
		"endless clip":  {layers.Standardize{Clip: 1e300}, []int{3}},
		"bare gru":      {layers.GRU{Units: 1}, []int{1}},
		"fast gru":      {layers.GRU{Units: 11, FastTanh: true}, []int{3}},
		"gated state":   {layers.GRU{Units: 11, ResetBeforeLinear: true}, []int{3}},
		"forgetful gru": {layers.GRU{Units: 4, AutoResetAfter: 1}, []int{3}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := exportModel(t, c.layer, c.shape...)
			exportSet(t, m, "initial_hidden_state", 0.75, -0.5)
			exportCompare(t, m, exportNoise(40*count(c.shape)), 1e-6, 1)
		})
	}
	for name, flags := range map[string][]string{"plain": nil, "sanitized": exportSanitized, "fast math": exportFastMath} {
		t.Run("everything "+name, func(t *testing.T) {
			t.Parallel()
			exportCompare(t, exportEverything(t), exportNoise(40*5), 1e-6, 1, flags...)
		})
	}
}

func TestExportActivations(t *testing.T) {
	x := []float32{0}
	for _, size := range []float32{1e-30, 1e-10, 1e-5, 1e-3, 2.9999, 50, 79, 81, 89, 105, 1e4, 1e13, 1e20, math.MaxFloat32} {
		x = append(x, size, -size)
	}
	for v := float32(-25); v <= 25; v += 1.0 / 16 {
		x = append(x, v)
	}
	for f := rltools.Identity; f <= rltools.Softsign; f++ {
		t.Run(f.String(), func(t *testing.T) {
			t.Parallel()
			m := exportModel(t, layers.Dense{Units: 1, Activation: f}, 1)
			exportSet(t, m, "weights", 1)
			exportSet(t, m, "biases", 0)
			exportCompare(t, m, x, 2e-6, 1e-3)
			// Small inputs must keep their relative accuracy, and -ffast-math must not hurt large ones.
			exportCompare(t, m, x[:29], 2e-6, 1e-20, exportFastMath...)
		})
	}
}

func loadRaptor(t *testing.T) *checkpoint.Loaded {
	loaded := must(checkpoint.Load(tarRealPath(t, "raptor_px4.tar"), checkpoint.LoadOptions{Capability: rltools.CapabilityForward}))
	require.Equal(t, 500, loaded.Example.Output.Shape()[0])
	return loaded
}

// sequenceOf returns member b of the batch in a float32 tensor [time, batch, features].
func sequenceOf(tensor rltools.Tensor, b int) rltools.Tensor {
	batch, features := tensor.Shape()[1], tensor.Shape()[2]
	var values []float32
	for step := range slices.Chunk(tensor.Float32(), batch*features) {
		values = append(values, step[b*features:][:features]...)
	}
	return rltools.NewTensor(values)
}

func TestExportRaptor(t *testing.T) {
	loaded := loadRaptor(t)
	x, y := loaded.Example.Inputs[0], loaded.Example.Output
	for b := range x.Shape()[1] {
		got := exportSteps(t, loaded.Model, sequenceOf(x, b).Float32())
		worst := distance(t, valuesOf(sequenceOf(y, b)), valuesOf(rltools.NewTensor(got)))
		assert.LessOrEqual(t, worst, 1e-5)
		t.Logf("worst error %.2g", worst)
	}
}

func TestExportsLinkTogetherFromCPlusPlus(t *testing.T) {
	// "gru" and "node2" also begin the names inside an export.
	dir, names := t.TempDir(), []string{"gru", "node2"}
	for _, name := range names {
		_, err := esp32.Export(dir, exportEverything(t), esp32.Options{Name: name})
		require.NoError(t, err)
		exportRun(t, dir, nil, "cc", slices.Concat(exportStrict, []string{"-c", "src/" + name + ".c"})...)
	}
	exportWrite(t, dir, "main.cpp", `#include "gru.h"
#include "node2.h"
#include "gru.h"
int main() { gru_state_t a; node2_state_t b; return gru_self_test(&a) != GRU_OK || node2_self_test(&b) != NODE2_OK; }
`)
	exportRun(t, dir, nil, "c++", "-std=c++11", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Isrc", "main.cpp", "gru.o", "node2.o", "-o", "main")
	exportRun(t, dir, nil, "./main")
}

func TestExportObjectIsSelfContained(t *testing.T) {
	chain := layers.Sequential{exportEverything(t).Layer()}
	for f := rltools.Identity; f <= rltools.Softsign; f++ {
		chain = append(chain, layers.Dense{Units: 3, Activation: f})
	}
	dir, _ := exportTo(t, exportModel(t, chain, 5))
	exportRun(t, dir, nil, "cc", slices.Concat(exportStrict, []string{"-ffreestanding", "-fno-stack-protector", "-fstack-usage", "-c", "src/policy.c"})...)
	var public []string
	for line := range strings.Lines(string(exportRun(t, dir, nil, "nm", "-P", "policy.o"))) {
		symbol, kind := strings.TrimPrefix(strings.Fields(line)[0], "_"), strings.Fields(line)[1]
		switch kind {
		case "U":
			assert.Contains(t, []string{"erfcf", "expf", "fabsf", "GLOBAL_OFFSET_TABLE_"}, symbol)
		case "T":
			public = append(public, symbol)
		default:
			assert.Contains(t, "trs", kind, "%s is neither private code nor a private constant", symbol)
		}
	}
	assert.ElementsMatch(t, []string{"policy_reset", "policy_step", "policy_peek", "policy_self_test", "policy_input_buffer"}, public)
	tree := exportTree(t, dir)
	assert.NotContains(t, tree["src/policy.c"], "double")
	for line := range strings.Lines(tree["policy.su"]) {
		frame, err := strconv.Atoi(strings.Split(line, "\t")[1])
		require.NoError(t, err)
		assert.LessOrEqual(t, frame, 256, line)
	}
}

func TestExportLiteralsRoundTrip(t *testing.T) {
	want := []float32{1e-45, 1.1754944e-38, 0.1, 1.0 / 3, 1, -100000, 16777216, 1e21, 7.038531e-26, math.MaxFloat32}
	m := exportModel(t, layers.Dense{Units: len(want)}, 1)
	exportSet(t, m, "biases", valuesOf(rltools.NewTensor(want))...)
	assert.Equal(t, want, exportSteps(t, m, []float32{0}))
}

func TestExportKeepsTinyPrecisionApartFromZero(t *testing.T) {
	m := exportModel(t, layers.Sequential{layers.Dense{Units: 2}, layers.Standardize{}}, 1)
	exportSet(t, m, "precision", 1e-60, 0)
	exportCompare(t, m, exportNoise(4), 1e-6, 1)
}
