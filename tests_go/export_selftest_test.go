package tests

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/layers"
)

func TestExportSelfTestFindsDamage(t *testing.T) {
	// Far from zero, where unscaled test inputs would all be clipped.
	m := exportEverything(t)
	exportSet(t, m, "mean", 100)
	exportSet(t, m, "precision", 50)
	dir, _ := exportTo(t, m)
	tree := exportTree(t, dir)
	source := tree["src/policy.c"]
	scaled := func(factor float64) func(string) string {
		return func(literal string) string {
			x, err := strconv.ParseFloat(strings.TrimSuffix(literal, "f"), 32)
			require.NoError(t, err)
			return fmt.Sprintf("%.9ef", x*factor)
		}
	}
	to := func(text string) func(string) string { return func(string) string { return text } }
	first := func(array string) string { return array + `\[\d+\] = \{\s+([^,]+),` }
	for name, c := range map[string]struct {
		pattern string
		damage  func(string) string
		want    string
	}{
		"nothing":       {first("node1_weights"), scaled(1), "OK"},
		"first weight":  {first("node1_weights"), to("1.5f"), "ERROR_SELF_TEST"},
		"precision":     {first("node0_precision"), scaled(1.1), "ERROR_SELF_TEST"},
		"hidden weight": {first("node3_weights_hidden"), to("3.0f"), "ERROR_SELF_TEST"},
		"last bit":      {first("node4_weights"), scaled(1 + 0x1p-23), "ERROR_WEIGHTS"},
		"NaN weight":    {first("node1_weights"), to("NAN"), "ERROR_SELF_TEST"},
		"NaN answer":    {first("test_answers"), to("NAN"), "ERROR_SELF_TEST"},
		"kernel":        {`c \* \((27.0f) \+`, to("27.1f"), "ERROR_SELF_TEST"},
		"step counter":  {`node3_steps >= (3)`, to("4"), "ERROR_SELF_TEST"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			at := regexp.MustCompile(c.pattern).FindStringSubmatchIndex(source)
			require.NotNil(t, at)
			dir := t.TempDir()
			exportWrite(t, dir, "src/policy.h", tree["src/policy.h"])
			exportWrite(t, dir, "src/policy.c", source[:at[2]]+c.damage(source[at[2]:at[3]])+source[at[3]:])
			exportMain(t, dir, "int main(void) { CHECK(policy_self_test(&state) == POLICY_"+c.want+"); return 0; }\n", nil, "-O0")
		})
	}
}

func TestExportSelfTestToleratesRounding(t *testing.T) {
	for name, c := range map[string]struct {
		layer  rltools.Layer
		inputs int
	}{
		"image":        {layers.Dense{Units: 3}, 96 * 96},
		"large gain":   {layers.MLP{Units: 9, Hidden: []int{64, 64, 64}, Activation: rltools.Tanh, Gain: 10, OutputGain: 1e4}, 13},
		"cancellation": {layers.Sequential{layers.Dense{Units: 8, Gain: 1e-4}, layers.Standardize{}, layers.GRU{Units: 8}}, 30},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := exportModel(t, c.layer, c.inputs)
			exportSet(t, m, "0.biases", 1)
			exportSet(t, m, "mean", 1)
			exportSet(t, m, "precision", 1e4)
			exportSteps(t, m, nil)
			exportSteps(t, m, nil, exportFastMath...)
		})
	}
}

func TestExportSelfTestDrawsValidIndices(t *testing.T) {
	t.Parallel()
	table := layers.Embedding{Classes: 6, Units: 2}
	flat := func(first ...rltools.Layer) rltools.Layer { return append(layers.Sequential(first), layers.Flatten{}) }
	exportCheckAll(t, []exportCase{
		newExportCase(t, row{name: "bare", layer: table, inputs: [][]int{{2, 3}}}, 4, 6),
		newExportCase(t, row{name: "sum", layer: flat(layers.Add{}, table), inputs: [][]int{{3}, {3}}}, 4, 3, 3),
		newExportCase(t, row{name: "joined", layer: flat(layers.Concatenate{}, table), inputs: [][]int{{2, 1}, {2, 2}}}, 4, 6, 6),
		newExportCase(t, row{name: "pooled", layer: flat(layers.MaxPool2d{Kernel: pair(2, 2)}, table), inputs: [][]int{{2, 2, 1}}}, 4, 6),
		newExportCase(t, row{name: "columns", inputs: [][]int{{3, 4}}, layer: sideBySide(
			flat(layers.Slice{Start: 1, Stop: 3}, table), flat(layers.Slice{Start: 2}, layers.Embedding{Classes: 3, Units: 1}),
			flat(layers.Standardize{}),
		)}, 4, 3),
	}, "esp32", exportSanitized...)
}

func TestExportSelfTestToleratesLongSumsAndNearTies(t *testing.T) {
	t.Parallel()
	var cases []exportCase
	for _, r := range []row{
		{name: "dynamic", layer: layers.DynamicConv2d{Kernel: pair(5, 5)}, inputs: [][]int{{6, 6, 200}, {3, 200, 5, 5}}},
		{name: "pool", layer: layers.Sequential{layers.Softmax{}, layers.AvgPool2d{}, layers.ScaleShift{Scale: []float64{1e4}}}, inputs: [][]int{{96, 96, 2}}},
		{name: "image", inputs: [][]int{{48, 64, 1}}, layer: layers.Sequential{
			layers.Conv2d{Channels: 8, Kernel: pair(3, 3), Normalization: layers.NormalizationLayer}, layers.Upsample2d{Size: pair(50, 70)},
		}},
		{name: "softmax", layer: layers.Softmax{}, inputs: [][]int{{5000}}},
		// float32 rounds all of a row to one number.
		{name: "tie", inputs: [][]int{{8, 5}}, layer: layers.Sequential{
			layers.Dense{Units: 5}, layers.ScaleShift{Shift: []float64{1e9}}, layers.ArgMax{}, layers.Dense{Units: 2},
		}},
	} {
		c := newExportCase(t, r, 1)
		c.x, c.want = nil, nil
		cases = append(cases, c)
		report, err := esp32.Export(t.TempDir(), c.model, esp32.Options{Target: "generic"})
		require.NoError(t, err)
		require.LessOrEqual(t, report.FlashBytes-report.WeightBytes, 1024, r.name)
	}
	exportCheckAll(t, cases, "generic", "-O1")
	exportCheckAll(t, cases, "generic", exportFastMath...)
}
