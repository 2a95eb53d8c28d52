package tests

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

var exportStrict = strings.Fields(`-std=c99 -Wall -Wextra -Werror -pedantic -O2
	-Wdouble-promotion -Wshadow -Wconversion -Wmissing-prototypes -Wcast-qual -Wundef -Wvla`)

var (
	exportSanitized = []string{"-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"}
	exportFastMath  = []string{"-O3", "-ffast-math"}
)

const exportCheckMacro = `#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define CHECK(x) do { if (!(x)) { fprintf(stderr, "failed: %s\n", #x); exit(1); } } while (0)
`

const exportPrelude = exportCheckMacro + `#include "policy.h"
static policy_state_t state;
`

// exportFilter steps through stdin twice over: from a state that was only zeroed, and in place
// from the state that the self-test leaves.
const exportFilter = `
static policy_state_t tested;
static float x[POLICY_INPUT_SIZE], y[POLICY_OUTPUT_SIZE], both[POLICY_INPUT_SIZE + POLICY_OUTPUT_SIZE];
int main(void) {
	CHECK(sizeof state == STATE_BYTES);
	memset(&tested, 0xff, sizeof tested);
	CHECK(policy_self_test(&tested) == POLICY_OK);
	while (fread(x, sizeof x, 1, stdin) == 1) {
		CHECK(policy_step(&state, x, y) == POLICY_OK);
		memcpy(both, x, sizeof x);
		CHECK(policy_step(&tested, both, both) == POLICY_OK);
		CHECK(memcmp(both, y, sizeof y) == 0);
		CHECK(fwrite(y, sizeof y, 1, stdout) == 1);
	}
	return 0;
}
`

func exportNeed(t *testing.T, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

// exportRun runs a program in dir and returns what it printed.
func exportRun(t *testing.T, dir string, stdin []byte, program string, args ...string) []byte {
	t.Helper()
	if !strings.Contains(program, "/") {
		_, err := exec.LookPath(program)
		exportNeed(t, err)
	}
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(stdin), &stderr
	cmd.Env = append(os.Environ(), "ASAN_OPTIONS=detect_leaks=0") // containers may forbid the leak check's ptrace
	out, err := cmd.Output()
	require.NoError(t, err, "%s: %s", cmd, &stderr)
	return out
}

// exportMain compiles main against the export in dir, and runs it.
func exportMain(t *testing.T, dir, main string, stdin []byte, flags ...string) []byte {
	t.Helper()
	exportWrite(t, dir, "main.c", exportPrelude+main)
	exportRun(t, dir, nil, "cc", slices.Concat(exportStrict, flags, []string{"-Isrc", "main.c", "src/policy.c", "-lm", "-o", "main"})...)
	return exportRun(t, dir, stdin, "./main")
}

func exportWrite(t *testing.T, dir, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, path), []byte(text), 0o644))
}

// exportTree returns everything under dir: each file's text, and "/" for a folder.
func exportTree(t *testing.T, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			tree[path] = "/"
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, path))
		tree[path] = string(text)
		return err
	}))
	return tree
}

func exportModel(t *testing.T, layer rltools.Layer, shape ...int) *model.Model {
	t.Helper()
	m, err := model.New(layer, [][]int{shape}, model.Config{Seed: 7, DType: rltools.Float64})
	require.NoError(t, err)
	return m
}

// exportSet fills the parameters whose names end in suffix with a repeating pattern.
func exportSet(t *testing.T, m *model.Model, suffix string, pattern ...float64) {
	t.Helper()
	tensors, err := m.StateDict()
	require.NoError(t, err)
	for name, tensor := range tensors {
		for i := 0; strings.HasSuffix(name, suffix) && i < tensor.Len(); i++ {
			tensor.Float64()[i] = pattern[i%len(pattern)]
		}
	}
	require.NoError(t, m.LoadStateDict(tensors))
}

func exportTo(t *testing.T, m *model.Model) (string, *esp32.Report) {
	t.Helper()
	dir := t.TempDir()
	report, err := esp32.Export(m, dir, esp32.Options{})
	require.NoError(t, err)
	return dir, report
}

// exportSteps returns the exported C's outputs for a sequence.
func exportSteps(t *testing.T, m *model.Model, x []float32, flags ...string) []float32 {
	t.Helper()
	dir, report := exportTo(t, m)
	flags = append([]string{fmt.Sprintf("-DSTATE_BYTES=%d", report.StateBytes)}, flags...)
	return exportFloats(t, exportMain(t, dir, exportFilter, exportBytes(t, x), flags...))
}

func exportBytes(t *testing.T, x []float32) []byte {
	t.Helper()
	data, err := binary.Append(nil, binary.NativeEndian, x)
	require.NoError(t, err)
	return data
}

func exportFloats(t *testing.T, out []byte) []float32 {
	t.Helper()
	y := make([]float32, len(out)/4)
	_, err := binary.Decode(out, binary.NativeEndian, y)
	require.NoError(t, err)
	return y
}

// exportCompare holds the C to a float64 model, relative to outputs that exceed scale.
func exportCompare(t *testing.T, m *model.Model, x []float32, tolerance, scale float64, flags ...string) {
	t.Helper()
	got, shape := exportSteps(t, m, x, flags...), m.InputShapes()[0]
	wide, want := make([]float64, len(x)), make([]float64, len(got))
	for i, v := range x {
		wide[i] = float64(v)
	}
	leading := []int{len(x) / exportCount(shape), 1}
	require.NoError(t, m.Evaluate(rltools.NewTensor(want, slices.Concat(leading, m.OutputShape())...), nil,
		rltools.NewTensor(wide, slices.Concat(leading, shape)...)))
	worst := 0.0
	for i, y := range want {
		deviation := math.Abs(float64(got[i])-y) / max(scale, math.Abs(y))
		require.LessOrEqual(t, deviation, tolerance, "output %d: C gives %v, Go %v", i, got[i], y)
		worst = max(worst, deviation)
	}
	t.Logf("worst error %.2g", worst)
}

func exportCount(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

func exportNoise(n int) []float32 {
	random, x := rand.New(rand.NewPCG(1, 2)), make([]float32, n)
	for i := range x {
		x[i] = float32(random.NormFloat64())
	}
	return x
}

// exportEverything has each kind of layer, and an initial state that is not zero.
func exportEverything(t *testing.T) *model.Model {
	m := exportModel(t, layers.Sequential{
		layers.Standardize{Clip: 2},
		layers.Dense{Units: 15, Activation: rltools.ReLU},
		layers.GRU{Units: 7, AutoResetAfter: 5},
		layers.GRU{Units: 9, FastTanh: true, AutoResetAfter: 3},
		layers.MLP{Units: 6, Hidden: []int{12}, Activation: rltools.GELU},
		layers.SampleAndSquash{},
	}, 5)
	exportSet(t, m, "mean", 0.5, -0.25)
	exportSet(t, m, "precision", 2, 0, -3)
	exportSet(t, m, "initial_hidden_state", 0.75, -0.5, 0.25)
	return m
}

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
		"forgetful gru": {layers.GRU{Units: 4, AutoResetAfter: 1}, []int{3}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := exportModel(t, c.layer, c.shape...)
			exportSet(t, m, "initial_hidden_state", 0.75, -0.5)
			exportCompare(t, m, exportNoise(40*exportCount(c.shape)), 1e-6, 1)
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

func TestExportRaptor(t *testing.T) {
	const path = "../../shared/data/raptor_px4.tar"
	_, err := os.Stat(path)
	exportNeed(t, err)
	loaded, err := checkpoint.Load(path, checkpoint.Options{Capability: rltools.Forward})
	require.NoError(t, err)
	x, y := loaded.Example.Inputs[0], loaded.Example.Output
	require.Equal(t, 500, x.Shape()[0])
	row := func(tensor rltools.Tensor, b int) (values []float32) {
		for step := range slices.Chunk(tensor.Float32(), tensor.Len()/500) {
			values = append(values, step[b*tensor.Shape()[2]:][:tensor.Shape()[2]]...)
		}
		return values
	}
	for b := range x.Shape()[1] {
		got, want, worst := exportSteps(t, loaded.Model, row(x, b)), row(y, b), 0.0
		require.Len(t, got, len(want))
		for i := range want {
			worst = max(worst, math.Abs(float64(got[i]-want[i])))
		}
		assert.LessOrEqual(t, worst, 1e-5)
		t.Logf("worst error %.2g", worst)
	}
}

func TestExportStepFailsWithoutSideEffects(t *testing.T) {
	const main = `
static float from_bits(uint32_t bits) { float x; memcpy(&x, &bits, sizeof x); return x; }
int main(void) {
	static policy_state_t twin;
	const uint32_t bad[] = {0x7fc00000u, 0xffc00000u, 0x7f800000u, 0xff800000u};
	const float huge[][2] = {{3e38f, 3e38f}, {-3e38f, -3e38f}, {3e38f, -3e38f}};
	float x[2] = {0.25f, -0.5f}, y[POLICY_OUTPUT_SIZE], z[POLICY_OUTPUT_SIZE];
	policy_reset(NULL);
	CHECK(policy_self_test(NULL) == POLICY_ERROR_NULL);
	for (int step = 0; step < 7; step++) {
		CHECK(policy_step(&state, x, y) == POLICY_OK && policy_step(&twin, x, z) == POLICY_OK);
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
		"argmax":     after(layers.ArgMax{}),
		"layer norm": after(layers.LayerNorm{}),
		"max pool":   after(layers.Unflatten{Shape: []int{2, 1, 1}}, layers.MaxPool2d{Kernel: pair{2, 1}}),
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
	static policy_state_t twin;
	float small = 1.0f, large = 1e4f, y, z, first = 0.0f;
	for (int step = 0; step < 8; step++) {
		CHECK(policy_step(&state, &small, &y) == POLICY_OK && policy_step(&twin, &small, &z) == POLICY_OK);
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

func TestExportSelfTestFindsDamage(t *testing.T) {
	// Far from zero, where unscaled test inputs would all be clipped.
	m := exportEverything(t)
	exportSet(t, m, "mean", 1000)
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

func TestExportsLinkTogetherFromCPlusPlus(t *testing.T) {
	// "gru" and "node2" also begin the names inside an export.
	dir, names := t.TempDir(), []string{"gru", "node2"}
	for _, name := range names {
		_, err := esp32.Export(exportEverything(t), dir, esp32.Options{Name: name})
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
			assert.Contains(t, []string{"erfcf", "expf", "expm1f", "log1pf", "tanhf", "GLOBAL_OFFSET_TABLE_"}, symbol)
		case "T":
			public = append(public, symbol)
		default:
			assert.Contains(t, "trs", kind, "%s is neither private code nor a private constant", symbol)
		}
	}
	assert.ElementsMatch(t, []string{"policy_reset", "policy_step", "policy_peek", "policy_self_test"}, public)
	tree := exportTree(t, dir)
	assert.NotContains(t, tree["src/policy.c"], "double")
	for line := range strings.Lines(tree["policy.su"]) {
		frame, err := strconv.Atoi(strings.Split(line, "\t")[1])
		require.NoError(t, err)
		assert.LessOrEqual(t, frame, 256, line)
	}
}

func TestExportReportAndBytes(t *testing.T) {
	layer := layers.MLP{Units: 4, Hidden: []int{64, 64}, Activation: rltools.ReLU}
	dir, report := exportTo(t, exportModel(t, layer, 13))
	assert.Equal(t, []string{"policy", "esp32", "float32"}, []string{report.Name, report.Target, report.Precision})
	assert.Equal(t, []int{4 * (14*64 + 65*64 + 65*4), 4 * 2 * 64, 13*64 + 64*64 + 64*4},
		[]int{report.WeightBytes, report.StateBytes, report.MultiplyAdds})
	assert.Equal(t, []string{
		"src/policy.h", "src/policy.c", "examples/policy_example/policy_example.ino",
		"CMakeLists.txt", "idf_component.yml", "library.properties", "library.json",
	}, report.Files)
	want := exportTree(t, dir)
	assert.Len(t, want, len(report.Files)+4) // and the folders
	for _, unused := range []string{"math.h", "gru_cell", "standardize", "tanh"} {
		assert.NotContains(t, want["src/policy.c"], unused)
	}
	for _, capability := range []rltools.Capability{rltools.Forward, rltools.Backward, rltools.Gradient} {
		m, err := model.New(layer, [][]int{{13}}, model.Config{Seed: 7, Capability: capability})
		require.NoError(t, err)
		dir, _ := exportTo(t, m)
		assert.Equal(t, want, exportTree(t, dir))
	}
}

func TestExportLiteralsRoundTrip(t *testing.T) {
	want := []float32{1e-45, 1.1754944e-38, 0.1, 1.0 / 3, 1, -100000, 16777216, 1e21, 7.038531e-26, math.MaxFloat32}
	m := exportModel(t, layers.Dense{Units: len(want)}, 1)
	var biases []float64
	for _, v := range want {
		biases = append(biases, float64(v))
	}
	exportSet(t, m, "biases", biases...)
	assert.Equal(t, want, exportSteps(t, m, []float32{0}))
}

func TestExportKeepsTinyPrecisionApartFromZero(t *testing.T) {
	m := exportModel(t, layers.Sequential{layers.Dense{Units: 2}, layers.Standardize{}}, 1)
	exportSet(t, m, "precision", 1e-60, 0)
	exportCompare(t, m, exportNoise(4), 1e-6, 1)
}

func TestExportRefusesBeforeWriting(t *testing.T) {
	parent := t.TempDir()
	refused := func(m *model.Model, options esp32.Options, kind error, word string) {
		t.Helper()
		report, err := esp32.Export(m, filepath.Join(parent, "firmware"), options)
		assert.Nil(t, report)
		assert.ErrorIs(t, err, kind)
		assert.ErrorContains(t, err, word)
		assert.Len(t, exportTree(t, parent), 1)
	}
	m := exportEverything(t)
	for _, name := range []string{
		"2fast", "my-policy", "a b", "a\n", "a*/b", "../up", "naïve", "_policy", "policy_", "a__b",
		"int", "class", "math", "Math", "stdint", "features", "Arduino", "nul", strings.Repeat("a", 65),
	} {
		refused(m, esp32.Options{Name: name}, rltools.ErrArgument, strconv.Quote(name))
	}
	refused(m, esp32.Options{Target: "esp8266"}, rltools.ErrArgument, `"esp8266"; expected one of esp32,`)
	refused(m, esp32.Options{Precision: "int8"}, rltools.ErrArgument, `"int8"`)
	refused(nil, esp32.Options{}, rltools.ErrArgument, "model.New")
	refused(new(model.Model), esp32.Options{}, rltools.ErrArgument, "model.New")
	_, err := esp32.Export(m, "", esp32.Options{})
	assert.ErrorIs(t, err, rltools.ErrArgument)
	for _, value := range []float64{math.NaN(), math.Inf(-1), 1e39} {
		exportSet(t, m, "2.weights_hidden", 0, value)
		refused(m, esp32.Options{}, rltools.ErrNotFinite, `"2.weights_hidden": element 1`)
	}
	refused(exportModel(t, layers.MLP{Units: 1, Hidden: []int{4}, Gain: 1e30, OutputGain: 1e30}, 2),
		esp32.Options{}, rltools.ErrNotFinite, "self-test")
}

func TestExportReplacesOnlyItsOwnFiles(t *testing.T) {
	m := exportModel(t, layers.Dense{Units: 2}, 3)
	fresh, _ := exportTo(t, m)
	want := exportTree(t, fresh)

	dir, _ := exportTo(t, exportEverything(t))
	old := exportTree(t, dir)["src/policy.c"]
	exportWrite(t, dir, "src/policy_stale.c", strings.Replace(old, "src/policy.c", "src/policy_stale.c", 1))
	for path, text := range map[string]string{"src/backup.c": old, "src/main.c": "mine", "notes.txt": "mine"} {
		exportWrite(t, dir, path, text)
		want[path] = text
	}
	_, err := esp32.Export(m, dir, esp32.Options{})
	require.NoError(t, err)
	assert.Equal(t, want, exportTree(t, dir))

	exportWrite(t, dir, "src/policy.c", "mine")
	want["src/policy.c"] = "mine"
	_, err = esp32.Export(exportEverything(t), dir, esp32.Options{})
	assert.ErrorIs(t, err, rltools.ErrFile)
	assert.ErrorContains(t, err, filepath.Join(dir, "src", "policy.c"))
	assert.Equal(t, want, exportTree(t, dir))

	require.NoError(t, os.Remove(filepath.Join(dir, "src/policy.c")))
	require.NoError(t, os.Symlink(filepath.Join(fresh, "src/policy.c"), filepath.Join(dir, "src/policy.c")))
	_, err = esp32.Export(m, dir, esp32.Options{})
	assert.ErrorIs(t, err, rltools.ErrFile)
}

func TestExportLeavesNothingAfterAnOSError(t *testing.T) {
	m, dir := exportModel(t, layers.Dense{Units: 2}, 3), t.TempDir()
	exportWrite(t, dir, "file", "mine")
	before := exportTree(t, dir)
	for path, cause := range map[string]error{
		"file":                                   syscall.ENOTDIR,
		"new/folder/" + strings.Repeat("x", 300): syscall.ENAMETOOLONG,
	} {
		_, err := esp32.Export(m, filepath.Join(dir, path), esp32.Options{})
		assert.ErrorIs(t, err, rltools.ErrFile)
		assert.ErrorIs(t, err, cause)
		assert.Equal(t, before, exportTree(t, dir))
	}
}

func TestExportRefusesAHeaderFromAnotherExport(t *testing.T) {
	_, err := exec.LookPath("cc")
	exportNeed(t, err)
	dir, _ := exportTo(t, exportModel(t, layers.Dense{Units: 2}, 3))
	other, _ := exportTo(t, exportModel(t, layers.Dense{Units: 1}, 3))
	exportWrite(t, dir, "src/policy.h", exportTree(t, other)["src/policy.h"])
	out, err := exec.Command("cc", "-fsyntax-only", filepath.Join(dir, "src/policy.c")).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(out), "come from different exports")
}
