package tests

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

const format1Folder = "../testdata/format-1"

type storedTensor struct {
	Shape  []int
	Values []float64
}

type storedAnswers struct {
	Inputs    []storedTensor
	Output    storedTensor
	AfterAdam storedTensor `json:"output_after_adam"`
	AfterSGD  storedTensor `json:"output_after_sgd"`
}

// format1File reads the only file that matches, and unpacks it once for each ".gz".
func format1File(t *testing.T, pattern string) []byte {
	paths, _ := filepath.Glob(filepath.Join(format1Folder, pattern))
	require.Len(t, paths, 1, pattern)
	data, err := os.ReadFile(paths[0])
	require.NoError(t, err)
	for range strings.Count(filepath.Base(paths[0]), ".gz") {
		r, err := gzip.NewReader(bytes.NewReader(data))
		require.NoError(t, err)
		data, err = io.ReadAll(r)
		require.NoError(t, err)
	}
	return data
}

func format1Model(t *testing.T, name string) (m *model.Model, x []rltools.Tensor, answers storedAnswers) {
	loaded := ckptLoaded(t, format1File(t, name+".safetensors*"))
	assert.Empty(t, loaded.Warnings)
	require.NoError(t, json.Unmarshal(format1File(t, name+".json"), &answers))
	for _, in := range answers.Inputs {
		x = append(x, tensorOf(loaded.Model.Config().DType, in.Values, in.Shape...))
	}
	return loaded.Model, x, answers
}

func requireOutput(t *testing.T, m *model.Model, x []rltools.Tensor, want storedTensor, what string) {
	dtype := m.Config().DType
	y := poisoned(dtype, want.Shape...)
	require.NoError(t, m.Evaluate(y, nil, x...))
	requireClose(t, want.Values, valuesOf(y), map[rltools.DType]float64{rltools.Float32: 5e-6, rltools.Float64: 1e-12}[dtype], what)
}

// addTypeNames records the type of a description and of all that it contains.
func addTypeNames(names map[string]bool, v reflect.Value) {
	names[v.Type().Name()] = names[v.Type().Name()] || v.Type().Implements(reflect.TypeFor[rltools.Layer]())
	switch {
	case v.Kind() == reflect.Interface && !v.IsNil():
		addTypeNames(names, v.Elem())
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			addTypeNames(names, v.Index(i))
		}
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			addTypeNames(names, v.Field(i))
		}
	}
}

func TestFormat1HoldsEveryLayerAndGivesItsStoredOutputs(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(format1Folder, "*.json"))
	held := map[string]bool{}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".json")
		m, x, answers := format1Model(t, name)
		requireOutput(t, m, x, answers.Output, name)
		addTypeNames(held, reflect.ValueOf(m.Layer()))
	}
	listing, err := os.ReadFile("../api/go.txt")
	require.NoError(t, err)
	kinds := regexp.MustCompile(`/layers: (\w+)\.Kind `).FindAllSubmatch(listing, -1)
	require.NotEmpty(t, kinds)
	for _, kind := range kinds {
		assert.True(t, held[string(kind[1])], "no checkpoint holds layers.%s; see %s/README.md", kind[1], format1Folder)
	}
}

func TestFormat1OptimizersGoOnAsPyTorchsDid(t *testing.T) {
	for _, kind := range []string{"adam", "sgd"} {
		m, x, answers := format1Model(t, "actor")
		assert.Equal(t, rltools.Metadata{
			Inputs:  []rltools.Signal{{Name: "position", Size: 2, Unit: "m"}, {Name: "rate", Size: 1, Unit: "°/s"}},
			Outputs: []rltools.Signal{{Name: "thrust", Size: 2}}, ControlRate: 250,
		}, m.Metadata())
		o, err := optim.NewAdam(m, optim.AdamOptions{})
		want := answers.AfterAdam
		if kind == "sgd" {
			o, err = optim.NewSGD(m, optim.SGDOptions{Momentum: 0.9})
			want = answers.AfterSGD
		}
		require.NoError(t, err)

		data := format1File(t, "actor."+kind+".safetensors")
		newer := bytes.Replace(data, []byte(`"format_version":"1"`), []byte(`"format_version":"3"`), 1)
		require.ErrorContains(t, checkpoint.ReadOptimizer(bytes.NewReader(newer), int64(len(newer)), o), "format_version 3")
		require.NoError(t, checkpoint.ReadOptimizer(bytes.NewReader(data), int64(len(data)), o))

		y := rltools.Zeros[float64](want.Shape...)
		require.NoError(t, m.Forward(y, &model.PassOptions{Mode: rltools.ModeEvaluation}, x...))
		require.NoError(t, m.Backward(y, nil))
		require.NoError(t, o.Step())
		requireOutput(t, m, x, want, kind)
	}
}
