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
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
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

// exportRun runs a program in dir and returns what it printed.
func exportRun(t *testing.T, dir string, stdin []byte, program string, args ...string) []byte {
	t.Helper()
	if !strings.Contains(program, "/") {
		_, err := exec.LookPath(program)
		skipUnlessCI(t, err)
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
	return build(t, layer, model.Config{Seed: 7, DType: rltools.Float64}, shape)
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
	report, err := esp32.Export(dir, m, esp32.Options{})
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
	wide, want := valuesOf(rltools.NewTensor(x)), make([]float64, len(got))
	leading := []int{len(x) / count(shape), 1}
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

func exportNoise(n int) []float32 {
	return tensorOf(rltools.Float32, gaussian(rand.New(rand.NewPCG(1, 2)), n)).Float32()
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
