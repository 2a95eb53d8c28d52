package tests

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

func TestExportReportAndBytes(t *testing.T) {
	layer := layers.MLP{Units: 4, Hidden: []int{64, 64}, Activation: rltools.ReLU}
	dir, report := exportTo(t, exportModel(t, layer, 13))
	assert.Equal(t, []string{"policy", "esp32", "float32"}, []string{report.Name, report.Target, report.Precision})
	assert.Equal(t, []int{4 * (14*64 + 65*64 + 65*4), 4 * 2 * 64, 13*64 + 64*64 + 64*4},
		[]int{report.WeightBytes, report.StateBytes, report.MultiplyAdds})
	assert.Equal(t, []string{
		"src/policy.h", "src/policy.c", "src/policy.manifest.json", "examples/policy_example/policy_example.ino",
		"CMakeLists.txt", "idf_component.yml", "library.properties", "library.json",
	}, report.Files)
	want := exportTree(t, dir)
	assert.Len(t, want, len(report.Files)+4) // and the folders
	for _, unused := range []string{"math.h", "gru_cell", "standardize", "tanh"} {
		assert.NotContains(t, want["src/policy.c"], unused)
	}
	for _, capability := range []rltools.Capability{rltools.CapabilityForward, rltools.CapabilityBackward, rltools.CapabilityGradient} {
		m, err := model.New(layer, [][]int{{13}}, model.Config{Seed: 7, Capability: capability})
		require.NoError(t, err)
		dir, _ := exportTo(t, m)
		assert.Equal(t, want, exportTree(t, dir))
	}
}

func TestExportRefusesBeforeWriting(t *testing.T) {
	parent := t.TempDir()
	refused := func(m *model.Model, options esp32.Options, kind error, word string) {
		t.Helper()
		report, err := esp32.Export(filepath.Join(parent, "firmware"), m, options)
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
	_, err := esp32.Export("", m, esp32.Options{})
	assert.ErrorIs(t, err, rltools.ErrArgument)
	for _, value := range []float64{math.NaN(), math.Inf(-1), 1e39} {
		exportSet(t, m, "2.weights_hidden", 0, value)
		refused(m, esp32.Options{}, rltools.ErrNotFinite, `"2.weights_hidden": element 1`)
	}
	refused(exportModel(t, layers.MLP{Units: 1, Hidden: []int{4}, Linear: true, Gain: 1e30, OutputGain: 1e30}, 2),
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
	_, err := esp32.Export(dir, m, esp32.Options{})
	require.NoError(t, err)
	assert.Equal(t, want, exportTree(t, dir))

	exportWrite(t, dir, "src/policy.c", "mine")
	want["src/policy.c"] = "mine"
	_, err = esp32.Export(dir, exportEverything(t), esp32.Options{})
	assert.ErrorIs(t, err, rltools.ErrFile)
	assert.ErrorContains(t, err, filepath.Join(dir, "src", "policy.c"))
	assert.Equal(t, want, exportTree(t, dir))

	require.NoError(t, os.Remove(filepath.Join(dir, "src/policy.c")))
	require.NoError(t, os.Symlink(filepath.Join(fresh, "src/policy.c"), filepath.Join(dir, "src/policy.c")))
	_, err = esp32.Export(dir, m, esp32.Options{})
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
		_, err := esp32.Export(filepath.Join(dir, path), m, esp32.Options{})
		assert.ErrorIs(t, err, rltools.ErrFile)
		assert.ErrorIs(t, err, cause)
		assert.Equal(t, before, exportTree(t, dir))
	}
}

func TestExportRefusesAHeaderFromAnotherExport(t *testing.T) {
	_, err := exec.LookPath("cc")
	skipUnlessCI(t, err)
	dir, _ := exportTo(t, exportModel(t, layers.Dense{Units: 2}, 3))
	other, _ := exportTo(t, exportModel(t, layers.Dense{Units: 1}, 3))
	exportWrite(t, dir, "src/policy.h", exportTree(t, other)["src/policy.h"])
	out, err := exec.Command("cc", "-fsyntax-only", filepath.Join(dir, "src/policy.c")).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(out), "come from different exports")
}
