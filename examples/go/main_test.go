package main

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
)

const filter = `#include <stdio.h>
#include "policy.h"
int main(void) {
	static policy_state_t state;
	float x[POLICY_INPUT_SIZE], y[POLICY_OUTPUT_SIZE];
	if (POLICY_IN_SPEED != 1 || POLICY_CONTROL_RATE_HZ != 100 || policy_self_test(&state)) return 1;
	while (fread(x, sizeof x, 1, stdin) == 1)
		if (policy_step(&state, x, y) || fwrite(y, sizeof y, 1, stdout) != 1) return 2;
	return 0;
}
`

func execute(t *testing.T, dir string, stdin io.Reader, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, stdin, &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s: %s", cmd, &stderr)
	return out
}

func TestExample(t *testing.T) {
	out := filepath.Join(t.TempDir(), "new")
	var printed strings.Builder
	require.NoError(t, run(out, 0, &printed))
	loaded, err := checkpoint.Load(filepath.Join(out, "policy.safetensors"), checkpoint.LoadOptions{})
	require.NoError(t, err)

	var observations, taught []float32
	for height := float32(-2.5); height <= 2.5; height += 0.25 {
		for speed := float32(-2.5); speed <= 2.5; speed += 0.25 {
			observations, taught = append(observations, height, speed), append(taught, teacher(height, speed))
		}
	}
	rows := len(taught)
	thrusts := make([]float32, rows)
	require.NoError(t, loaded.Model.Evaluate(rltools.NewTensor(thrusts, rows, 1), nil, rltools.NewTensor(observations, rows, 2)))

	t.Run("the loss falls", func(t *testing.T) {
		var losses []float64
		for _, match := range regexp.MustCompile(`loss (\S+)`).FindAllStringSubmatch(printed.String(), -1) {
			value, err := strconv.ParseFloat(match[1], 64)
			require.NoError(t, err)
			losses = append(losses, value)
		}
		require.Len(t, losses, 5)
		require.Less(t, losses[4], losses[0]/1000)
	})

	t.Run("the saved policy follows its teacher and holds the height", func(t *testing.T) {
		require.InDeltaSlice(t, taught, thrusts, 0.05)
		for _, start := range []float32{-2, 2} {
			height, err := fly(loaded.Model, start)
			require.NoError(t, err)
			require.InDelta(t, 0, height, 0.05)
		}
	})

	t.Run("the C passes its self-test and agrees", func(t *testing.T) {
		if _, err := exec.LookPath("cc"); err != nil && os.Getenv("CI") == "" {
			t.Skip(err)
		}
		require.NoError(t, os.WriteFile(filepath.Join(out, "main.c"), []byte(filter), 0o644))
		execute(t, out, nil, "cc", strings.Fields("-std=c99 -Wall -Wextra -Werror -pedantic -Isrc main.c src/policy.c -lm -o main")...)
		var input bytes.Buffer
		require.NoError(t, binary.Write(&input, binary.NativeEndian, observations))
		got := make([]float32, rows)
		require.NoError(t, binary.Read(bytes.NewReader(execute(t, out, &input, "./main")), binary.NativeEndian, got))
		require.InDeltaSlice(t, thrusts, got, 5e-6)
	})

	// There, the compiler refuses internal packages.
	t.Run("a copy in another module gives the same policy", func(t *testing.T) {
		root, err := filepath.Abs("../..")
		require.NoError(t, err)
		module := t.TempDir()
		// The checksums spare the copy a download.
		for _, path := range []string{"main.go", filepath.Join(root, "go.sum")} {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(module, filepath.Base(path)), text, 0o644))
		}
		execute(t, module, nil, "go", "mod", "init", "altitude")
		execute(t, module, nil, "go", "mod", "edit", "-replace", "hyperdrone="+root)
		execute(t, module, nil, "go", "run", "-mod=mod", ".")

		want, err := os.ReadFile(filepath.Join(out, "policy.safetensors"))
		require.NoError(t, err)
		got, err := os.ReadFile(filepath.Join(module, "build", "go", "policy.safetensors"))
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got), "the checkpoints differ")
	})
}

func TestAFileInPlaceOfTheFolderIsKept(t *testing.T) {
	out := filepath.Join(t.TempDir(), "taken")
	require.NoError(t, os.WriteFile(out, []byte("mine"), 0o644))
	require.ErrorContains(t, run(out, 0, io.Discard), out)
	text, err := os.ReadFile(out)
	require.NoError(t, err)
	require.Equal(t, "mine", string(text))
}
