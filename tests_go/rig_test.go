// Package tests checks the public Go packages from outside.
package tests

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// skipUnlessCI takes the error of looking for a tool or a file, all of which CI must have.
func skipUnlessCI(t *testing.T, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

func count(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

// tensorOf copies values into a tensor of the given dtype.
func tensorOf(dtype rltools.DType, values []float64, shape ...int) rltools.Tensor {
	if dtype == rltools.Float64 {
		return rltools.NewTensor(append([]float64{}, values...), shape...)
	}
	narrow := make([]float32, len(values))
	for i, v := range values {
		narrow[i] = float32(v)
	}
	return rltools.NewTensor(narrow, shape...)
}

// valuesOf copies the elements of tensors, one after another.
func valuesOf(tensors ...rltools.Tensor) []float64 {
	var values []float64
	for _, t := range tensors {
		values = append(values, t.Float64()...)
		for _, v := range t.Float32() {
			values = append(values, float64(v))
		}
	}
	return values
}

// poisoned returns a tensor of NaN, so that an element that a pass leaves unwritten shows.
func poisoned(dtype rltools.DType, shape ...int) rltools.Tensor {
	return tensorOf(dtype, slices.Repeat([]float64{math.NaN()}, count(shape)), shape...)
}

// gaussian returns numbers that float32 holds exactly, so that both dtypes get the same problem.
func gaussian(random *rand.Rand, n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = float64(float32(random.NormFloat64()))
	}
	return values
}

func build(t testing.TB, layer rltools.Layer, config model.Config, shapes ...[]int) *model.Model {
	t.Helper()
	m, err := model.New(layer, shapes, config)
	require.NoError(t, err)
	return m
}

// inOrder lists a model's named tensors in the order of its parameters.
func inOrder(t testing.TB, m *model.Model, read func() (map[string]rltools.Tensor, error)) []float64 {
	t.Helper()
	named, err := read()
	require.NoError(t, err)
	var values []float64
	for _, p := range m.Parameters() {
		values = append(values, valuesOf(named[p.Name])...)
	}
	return values
}

// setParameters is the inverse of inOrder.
func setParameters(t testing.TB, m *model.Model, values []float64) {
	t.Helper()
	named := map[string]rltools.Tensor{}
	for _, p := range m.Parameters() {
		named[p.Name], values = rltools.NewTensor(values[:count(p.Shape)], p.Shape...), values[count(p.Shape):]
	}
	require.NoError(t, m.LoadStateDict(named))
}

// requireClose bounds every difference by tolerance times the largest expected magnitude, or times 1.
func requireClose(t testing.TB, want, got []float64, tolerance float64, what string) {
	t.Helper()
	require.Len(t, got, len(want), what)
	scale := 1.0
	for _, v := range want {
		scale = max(scale, math.Abs(v))
	}
	for i := range want {
		if !(math.Abs(want[i]-got[i]) <= tolerance*scale) {
			t.Fatalf("%s: element %d of %d: expected %v, got %v", what, i, len(want), want[i], got[i])
		}
	}
}

// distance returns the largest difference, or NaN if there is one.
func distance(t testing.TB, want, got []float64) (worst float64) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		worst = max(worst, math.Abs(got[i]-want[i]))
	}
	return worst
}
