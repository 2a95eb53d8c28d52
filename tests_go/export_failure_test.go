package tests

import (
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/layers"
)

func TestExportStepFailsWithoutSideEffects(t *testing.T) {
	const main = `
static float from_bits(uint32_t bits) { float x; memcpy(&x, &bits, sizeof x); return x; }
int main(void) {
	static policy_state_t control;
	const uint32_t bad[] = {0x7fc00000u, 0xffc00000u, 0x7f800000u, 0xff800000u};
	const float huge[][2] = {{3e38f, 3e38f}, {-3e38f, -3e38f}, {3e38f, -3e38f}};
	float x[2] = {0.25f, -0.5f}, y[POLICY_OUTPUT_SIZE], z[POLICY_OUTPUT_SIZE];
	policy_reset(NULL);
	CHECK(policy_self_test(NULL) == POLICY_ERROR_NULL);
	for (int step = 0; step < 7; step++) {
		CHECK(policy_step(&state, x, y) == POLICY_OK && policy_step(&control, x, z) == POLICY_OK);
		CHECK(policy_step(NULL, x, y) == POLICY_ERROR_NULL);
		CHECK(policy_step(&state, NULL, y) == POLICY_ERROR_NULL);
		CHECK(policy_step(&state, x, NULL) == POLICY_ERROR_NULL);
		for (int i = 0; i < 8; i++) {
			float wrong[2] = {0.0f, 0.0f};
			wrong[i / 4] = from_bits(bad[i % 4]);
			CHECK(policy_step(&state, wrong, y) == POLICY_ERROR_INPUT);
		}
		for (int i = 0; i < 3; i++) CHECK(policy_step(&state, huge[i], y) == POLICY_ERROR_RESULT);
		CHECK(memcmp(y, z, sizeof y) == 0);
	}
	return 0;
}
`
	after := func(hiding ...rltools.Layer) rltools.Layer {
		return append(layers.Sequential{layers.Dense{Units: 2}}, hiding...)
	}
	for name, layer := range map[string]rltools.Layer{
		"identity":   layers.Dense{Units: 2},
		"relu":       layers.Dense{Units: 2, Activation: rltools.ReLU},
		"fast tanh":  layers.Dense{Units: 2, Activation: rltools.FastTanh},
		"clip":       layers.Standardize{Clip: 1},
		"squash":     layers.Sequential{layers.Dense{Units: 2}, layers.SampleAndSquash{}},
		"gru":        layers.GRU{Units: 2, FastTanh: true, AutoResetAfter: 3},
		"lstm":       layers.LSTM{Units: 2, AutoResetAfter: 3},
		"bounds":     after(layers.Clip{Low: []float64{-1}, High: []float64{1}}),
		"td3":        after(layers.TD3Sampling{}),
		"activation": after(layers.Activation{Function: rltools.Sigmoid}),
		"softmax":    after(layers.Softmax{}),
		"attention":  after(layers.Unflatten{Shape: []int{2, 1}}, layers.Attention{Heads: 1, Causal: true}),
		"argmax":     after(layers.ArgMax{}),
		"layer norm": after(layers.LayerNorm{}),
		"batch norm": after(layers.BatchNorm{}),
		"product":    layers.Graph{Layers: []rltools.Layer{layers.Dense{Units: 2}, layers.LearnedVector{Units: 2}, layers.Multiply{}}, Inputs: [][]int{{0}, {0}, {1, 2}}},
		"divisor": layers.Graph{
			Layers: []rltools.Layer{layers.Dense{Units: 2}, layers.Divide{}}, Inputs: [][]int{{0}, {0, 1}},
		},
		"max pool": after(layers.Unflatten{Shape: []int{2, 1, 1}}, layers.MaxPool2d{Kernel: pair(2, 1)}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := exportModel(t, layer, 2)
			for _, suffix := range []string{"weights", "weights_input", "precision"} {
				exportSet(t, m, suffix, 4, 2)
			}
			dir, _ := exportTo(t, m)
			exportMain(t, dir, main, nil)
			exportMain(t, dir, main, nil, exportFastMath...)
		})
	}
}

// squashedQuotient is tanh(a/b) for the input [a, b], which the library keeps finite where b is 0.
func squashedQuotient(divisor rltools.Activation) rltools.Layer {
	return layers.Graph{
		Layers: []rltools.Layer{
			layers.Slice{Stop: 1}, layers.Slice{Start: 1}, layers.Activation{Function: divisor},
			layers.Divide{}, layers.Activation{Function: rltools.Tanh},
		},
		Inputs: [][]int{{0}, {0}, {2}, {1, 3}, {4}},
	}
}

func TestExportFailsAtADivisionByZero(t *testing.T) {
	const main = `
int main(void) {
	const float bad[][2] = {{1.0f, 0.0f}, {0.0f, 0.0f}, {-1.0f, -0.0f}, {1e30f, 1e-30f}}, good[] = {0.0f, 2.0f};
	float y = 7.0f;
	CHECK(policy_self_test(&state) == POLICY_OK);
	for (int i = 0; i < 4; i++) CHECK(policy_step(&state, bad[i], &y) == POLICY_ERROR_RESULT && y == 7.0f);
	CHECK(policy_step(&state, good, &y) == POLICY_OK && y == 0.0f);
	return 0;
}
`
	t.Parallel()
	m := int16Model(t, squashedQuotient(rltools.Identity), []int{2})
	dir, _ := exportTo(t, m)
	exportMain(t, dir, main, nil)
	exportMain(t, dir, main, nil, exportFastMath...)
	exportMain(t, int16Write(t, m, esp32.Options{Calibration: int16Tensors(m, int16Noise(m, 20, 1))}).dir, main, nil)

	_, err := esp32.Export(t.TempDir(), exportModel(t, squashedQuotient(rltools.ReLU), 2), esp32.Options{})
	require.ErrorIs(t, err, rltools.ErrNotFinite)
	require.ErrorContains(t, err, "3 (divide)")
}

func TestExportRefusesABadIndex(t *testing.T) {
	dir, _ := exportTo(t, exportModel(t, layers.Embedding{Classes: 3, Units: 1}, 1))
	exportMain(t, dir, `
int main(void) {
	const float bad[] = {-1.0f, -1e-30f, 0.5f, 2.0001f, 3.0f, 5e9f, 3e38f}, good[] = {-0.0f, 0.0f, 2.0f};
	float y = 7.0f;
	for (int i = 0; i < 7; i++) CHECK(policy_step(&state, bad + i, &y) == POLICY_ERROR_INPUT && y == 7.0f);
	for (int i = 0; i < 3; i++) CHECK(policy_step(&state, good + i, &y) == POLICY_OK);
	return 0;
}
`, nil, exportSanitized...)
}

func TestExportCommitsStateLast(t *testing.T) {
	// The GRU succeeds on any input, and the layer after it overflows once the state nears 1.
	m := exportModel(t, layers.Sequential{layers.GRU{Units: 1, AutoResetAfter: 3}, layers.Standardize{}}, 1)
	exportSet(t, m, "weights_input", 0, -0.01, 0.01)
	exportSet(t, m, "biases_input", 0)
	exportSet(t, m, "biases_hidden", 0)
	exportSet(t, m, "mean", -1)
	exportSet(t, m, "precision", 2e38)
	dir, _ := exportTo(t, m)
	exportMain(t, dir, `
int main(void) {
	static policy_state_t control;
	float small = 1.0f, large = 1e4f, y, z, first = 0.0f;
	for (int step = 0; step < 8; step++) {
		CHECK(policy_step(&state, &small, &y) == POLICY_OK && policy_step(&control, &small, &z) == POLICY_OK);
		CHECK(policy_step(&state, &large, &y) == POLICY_ERROR_RESULT && y == z);
		if (step == 0) first = y;
	}
	CHECK(y != first);
	memset(&state, 0x3c, sizeof state);
	CHECK(policy_step(&state, &small, &y) == POLICY_ERROR_STATE);
	policy_reset(&state);
	CHECK(policy_step(&state, &small, &y) == POLICY_OK && y == first);
	return 0;
}
`, nil)
}
