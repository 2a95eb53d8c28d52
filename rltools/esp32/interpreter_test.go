package esp32

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/engine"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/emit"
	"hyperdrone/rltools/esp32/internal/folder"
	"hyperdrone/rltools/esp32/internal/plan"
	"hyperdrone/rltools/esp32/internal/quantize"
	"hyperdrone/rltools/esp32/internal/selftest"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// stepper writes each step's outputs, which are zeros if it fails, and then whether it did.
const stepper = `#include <stdio.h>
#include "policy.h"
static policy_state_t state;
static float x[POLICY_INPUT_SIZE];
int main(void) {
	while (fread(x, sizeof x, 1, stdin) == 1) {
		float y[POLICY_OUTPUT_SIZE + 1] = {0};
		y[POLICY_OUTPUT_SIZE] = policy_step(&state, x, y) != POLICY_OK;
		fwrite(y, sizeof y, 1, stdout);
	}
	return policy_self_test(&state);
}
`

// TestTheInterpreterGivesTheBitsOfTheC lives here because no caller can choose the effort or run the interpreter.
func TestTheInterpreterGivesTheBitsOfTheC(t *testing.T) {
	if _, err := exec.LookPath("cc"); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	var vectors []rltools.Layer
	for f := rltools.Identity; f <= rltools.Softsign; f++ {
		vectors = append(vectors, layers.Activation{Function: f}, layers.Dense{Units: 1 + int(f), Activation: f})
	}
	vectors = append(vectors, layers.Residual{Layer: layers.MLP{Units: 5, Hidden: []int{67}, Activation: rltools.ReLU}, Activation: rltools.ELU},
		layers.Sequential{layers.Standardize{Clip: 3}, layers.Dense{Units: 6}, layers.SampleAndSquash{}})
	flat := func(l ...rltools.Layer) rltools.Layer { return layers.Sequential(append(l, layers.Flatten{})) }
	three, one, two := layers.Square(3), layers.Square(1), layers.Square(2)
	for name, c := range map[string]struct {
		branches []rltools.Layer
		shape    []int
	}{
		"vectors": {vectors, []int{5}},
		"cells": {[]rltools.Layer{
			layers.Sequential{layers.GRU{Units: 23, AutoResetAfter: 5}, layers.LSTM{Units: 3}}, layers.LSTM{Units: 5},
			layers.GRU{Units: 13, ResetBeforeLinear: true}, flat(layers.Unflatten{Shape: []int{5, 1}}, layers.Scan{Layer: layers.GRU{Units: 2, ResetBeforeLinear: true}}),
			layers.GRU{Units: 2, FastTanh: true}, layers.Dense{Units: 2, Gain: 100},
			flat(layers.Unflatten{Shape: []int{5, 1}}, layers.Scan{Layer: layers.LSTM{Units: 2}}),
		}, []int{5}},
		"images": {[]rltools.Layer{
			flat(layers.Conv2d{Channels: 13, Kernel: three, Padding: one, Activation: rltools.ReLU}, layers.MaxPool2d{Kernel: two}),
			flat(layers.Conv2d{Channels: 4, Kernel: three, Padding: two, Dilation: two, Groups: 4, Activation: rltools.SiLU}),
			flat(layers.Conv2d{Channels: 3, Kernel: one}, layers.Conv2d{Channels: 12, Kernel: three, Stride: two, Padding: layers.Square(4)}),
			flat(layers.Conv2d{Channels: 10, Kernel: two, Stride: two, Padding: three, Groups: 2}),
		}, []int{4, 3, 4}},
	} {
		m, err := model.New(layers.Parallel{Branches: c.branches}, [][]int{c.shape}, model.Config{Seed: 3})
		require.NoError(t, err)
		for effort := range quantize.MostEffort + 1 {
			t.Run(fmt.Sprint(name, effort), func(t *testing.T) {
				t.Parallel()
				dir, x := t.TempDir(), everySize(graph.Count(c.shape))
				integers := writeAtEffort(t, dir, m, effort)
				outputs, failed, err := integers.Run([]rltools.Tensor{rltools.NewTensor(x, slices.Concat([]int{len(x) / graph.Count(c.shape), 1}, c.shape)...)})
				require.NoError(t, err)
				require.True(t, integers.Exact() && slices.Contains(failed, true) && slices.Contains(failed, false))
				got, width := stepInC(t, dir, x), len(outputs)/len(failed)
				for row, fails := range failed {
					require.Equal(t, fails, got[row*(width+1)+width] == 1, "row %d", row)
					for j, y := range outputs[row*width:][:width] {
						require.Equal(t, y, float64(got[row*(width+1)+j]), "row %d, output %d", row, j)
					}
				}
			})
		}
	}
}

// everySize returns rows of every size that a float has, with features of like and of unlike sizes.
func everySize(width int) (x []float64) {
	random := rand.New(rand.NewPCG(1, 2))
	for row := range 600 {
		exponent := []int{random.IntN(280) - 150, random.IntN(12) - 6, 128}[row%7%3]
		for range width {
			size := []float64{random.Float64(), 1 - 0x1p-24, 0.5, 0}[random.IntN(9)%6%4]
			x = append(x, float64(float32(math.Copysign(math.Ldexp(size, exponent-random.IntN(1+row%2*40)), random.NormFloat64()))))
		}
	}
	return x
}

// writeAtEffort gives the model columns and biases of unlike sizes, and its inputs an offset to take away.
func writeAtEffort(t *testing.T, dir string, m *model.Model, effort int) *quantize.Program {
	t.Helper()
	parameters, err := snapshot(m)
	require.NoError(t, err)
	g, options := (*engine.Model)(m).Graph(), Options{SourcesOnly: true}
	for n, parameter := range g.Parameters {
		for i := range parameters[parameter.Name] {
			if len(parameter.Shape) == 1 {
				parameters[parameter.Name][i] += []float32{0.3, -1e-12, 0, -3, 2.5}[i%5]
			} else if n%4 == 0 {
				parameters[parameter.Name][i] *= []float32{1, 1e-3, 0, 1}[i%parameter.Shape[len(parameter.Shape)-1]%4]
			}
		}
	}
	require.NoError(t, options.complete())
	p, err := compile(g, parameters, nil, rltools.Float32, options)
	require.NoError(t, err)
	typical := map[int][]quantize.Feature{0: {{Centre: 100, Spread: 1}, {}, {}, {}, {}}}
	integers, err := quantize.New(p.folded, quantize.Options{Effort: effort, Typical: typical})
	require.NoError(t, err)
	p.Program, err = emit.New(p.folded, plan.New(p.folded), emit.Options{Macro: options.macro(), Integers: integers})
	require.NoError(t, err)
	p.test, err = selftest.New(p.folded, integers)
	require.NoError(t, err)
	page, err := newPage(p, m.Metadata())
	require.NoError(t, err)
	page.SourceID = "0"
	files, err := render(page)
	require.NoError(t, err)
	_, _, err = folder.Install(dir, options.Name, files)
	require.NoError(t, err)
	return integers
}

func stepInC(t *testing.T, dir string, x []float64) []float32 {
	t.Helper()
	var stdin []byte
	for _, v := range x {
		stdin = binary.NativeEndian.AppendUint32(stdin, math.Float32bits(float32(v)))
	}
	run := func(program string, args ...string) []byte {
		var stderr bytes.Buffer
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(stdin), &stderr
		cmd.Env = append(os.Environ(), "ASAN_OPTIONS=detect_leaks=0") // containers may forbid the leak check's ptrace
		out, err := cmd.Output()
		require.NoError(t, err, "%s: %s", cmd, &stderr)
		return out
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.c"), []byte(stepper), 0o644))
	run("cc", "-std=c99", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Isrc", "main.c", "src/policy.c", "-o", "main")
	out := run("./main")
	y := make([]float32, len(out)/4)
	_, err := binary.Decode(out, binary.NativeEndian, y)
	require.NoError(t, err)
	return y
}
