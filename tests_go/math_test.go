package tests

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

func mathRows() []row {
	features, vectors, scalars := [][]int{{2, 5}}, [][]int{{2, 3}, {2, 3}}, [][]int{{2, 3}, {2, 1}}
	aboveOne := layers.Sequential{layers.Activation{Function: rltools.Softplus}, layers.ScaleShift{Shift: []float64{1}}}
	return []row{
		{name: "math functions", inputs: features, layer: sideBySide(layers.Exp{}, layers.Sin{}, layers.Cos{}, layers.Abs{})},
		{name: "math roots and powers", inputs: features, layer: layers.Sequential{aboveOne, sideBySide(
			layers.Log{}, layers.Sqrt{}, layers.Power{Exponent: -0.5}, layers.Power{Exponent: -3}, layers.Power{Exponent: 2},
		)}},
		{name: "math reductions", inputs: features, layer: sideBySide(
			layers.Sum{}, layers.Mean{}, layers.Norm{}, layers.Norm{Ord: layers.L1}, layers.Norm{Ord: layers.LInf},
		)},
		{name: "math normalize", inputs: features, layer: sideBySide(layers.Normalize{}, layers.Normalize{Ord: layers.L1, Epsilon: 4})},
		{name: "math cross", layer: layers.Cross{}, inputs: vectors},
		{name: "math atan2", layer: layers.Atan2{}, inputs: vectors},
		{name: "math broadcast", inputs: scalars, layer: layers.Parallel{
			Branches: []rltools.Layer{layers.Subtract{}, layers.Multiply{}, layers.Add{}}, Inputs: [][]int{{0, 1}, {1, 0}, {0, 1}},
		}},
	}
}

func TestExportedSineHoldsForEveryMagnitude(t *testing.T) {
	t.Parallel()
	random, x := rand.New(rand.NewPCG(1, 2)), []float32{0, math.MaxFloat32, -math.MaxFloat32}
	for i := range 4000 {
		x = append(x, float32(i-2000)*math.Pi/4, float32(20*random.NormFloat64()), float32(math.Ldexp(2*random.Float64()-1, i%168-40)))
	}
	m := exportModel(t, sideBySide(layers.Sin{}, layers.Cos{}), 1)
	for _, flags := range [][]string{exportSanitized, exportFastMath} {
		y := exportSteps(t, m, x, flags...)
		for i, v := range x {
			sin, cos := math.Sincos(float64(v))
			require.InDelta(t, sin, y[2*i], 3e-7*math.Abs(sin)+1e-11, "sin %v", v)
			require.InDelta(t, cos, y[2*i+1], 3e-7*math.Abs(cos)+1e-11, "cos %v", v)
		}
	}
}

func TestExportedLogarithmHoldsForEveryMagnitude(t *testing.T) {
	t.Parallel()
	random, x := rand.New(rand.NewPCG(1, 2)), []float32{1, math.Sqrt2, math.MaxFloat32, math.SmallestNonzeroFloat32}
	for i := range 4000 {
		x = append(x, float32(0.5+random.Float64()), float32(math.Ldexp(1+random.Float64(), i%275-148)))
	}
	for i, y := range exportSteps(t, exportModel(t, layers.Log{}, 1), x, exportSanitized...) {
		want := math.Log(float64(x[i]))
		require.InDelta(t, want, y, 3e-7*math.Abs(want), "log %v", x[i])
	}
}

func TestExportFailsOutsideAFunctionsDomain(t *testing.T) {
	const main = `
int main(void) {
	const float bad[][4] = {{0, 1, 1, 1}, {-1, 1, 1, 1}, {1, -1e-9f, 1, 1}, {1, 1, 89, 1}, {1, 1, 1, 0}}, good[] = {1, 0, -1e4f, 1};
	float y[4] = {7};
	CHECK(policy_self_test(&state) == POLICY_OK);
	for (int i = 0; i < 5; i++) CHECK(policy_step(&state, bad[i], y) == POLICY_ERROR_RESULT && y[0] == 7);
	CHECK(policy_step(&state, good, y) == POLICY_OK && y[0] == 0 && y[1] == 0 && y[2] == 0);
	return 0;
}
`
	t.Parallel()
	var branches []rltools.Layer
	for i, f := range []rltools.Layer{layers.Log{}, layers.Sqrt{}, layers.Exp{}, layers.Power{Exponent: -1}} {
		branches = append(branches, layers.Sequential{layers.Slice{Start: i, Stop: i + 1}, f, layers.Activation{Function: rltools.Tanh}})
	}
	dir, _ := exportTo(t, exportModel(t, sideBySide(branches...), 4))
	exportMain(t, dir, main, nil)
	exportMain(t, dir, main, nil, exportFastMath...)

	nowhere := layers.Sequential{layers.Abs{}, layers.ScaleShift{Scale: []float64{-1}}, layers.Log{}}
	_, err := esp32.Export(t.TempDir(), exportModel(t, nowhere, 2), esp32.Options{})
	require.ErrorIs(t, err, rltools.ErrNotFinite)
	require.ErrorContains(t, err, "2 (log)")
}

func TestSummaryHasOneRowForALayerOfSeveralSteps(t *testing.T) {
	g := layers.Graph{Layers: []rltools.Layer{layers.Normalize{}, layers.Cross{}, layers.Norm{}}, Inputs: [][]int{{0}, {1, 0}, {2}}}
	require.Equal(t, []model.LayerSummary{
		{Path: "0", Layer: layers.Normalize{}, Inputs: []int{0}, OutputShape: []int{3}},
		{Path: "1", Layer: layers.Cross{}, Inputs: []int{1, 0}, OutputShape: []int{3}},
		{Path: "2", Layer: layers.Norm{}, Inputs: []int{2}, OutputShape: []int{1}},
	}, exportModel(t, g, 3).Summary())
}
