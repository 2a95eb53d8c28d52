package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/fence"
)

// rig is a device under test, with fenced operands.
type rig struct {
	backend.Device
	t      *testing.T
	dtype  rltools.DType
	random *rand.Rand
	yard   *fence.Yard
	// epsilon is the spacing of numbers at 1, and so at least one ulp relative to any number.
	epsilon float64
	// tiny is the absolute error that underflow may cause.
	tiny float64
}

func open(t testing.TB, level Level, dtype rltools.DType) backend.Device {
	d, err := NewAt(level).(backend.Provider).Open(dtype)
	require.NoError(t, err)
	return d
}

// eachDevice runs test in float32 at every level, and in float64.
func eachDevice(t *testing.T, test func(*rig)) {
	run := func(name string, level Level, dtype rltools.DType, epsilon, tiny float64) {
		t.Run(name, func(t *testing.T) {
			r := &rig{open(t, level, dtype), t, dtype, rand.New(rand.NewPCG(3, 4)), fence.New(t), epsilon, tiny}
			test(r)
			require.NoError(t, r.Finish())
		})
	}
	for _, level := range Levels() {
		run(level.String(), level, rltools.Float32, 0x1p-23, 1e-35)
	}
	run("float64", Generic, rltools.Float64, 0x1p-52, 1e-300)
}

// each runs one case with its operands against the unreadable page and, in a long run, misaligned.
func (r *rig) each(test func()) {
	for _, r.yard.Gap = range []int{0, 19}[:pick(1, 2)] {
		test()
		r.yard.Clear()
	}
}

// eachLength covers every remainder of the widest vector, alone and after each kind of loop.
func (r *rig) eachLength(test func(n int)) {
	for n := 1; n <= 150; n++ {
		if n <= 17 || n%16 == 0 || n%23 == 0 || !testing.Short() {
			r.each(func() { test(n) })
		}
	}
}

func pick(short, long int) int {
	if testing.Short() {
		return short
	}
	return long
}

// round returns x as the dtype holds it.
func (r *rig) round(x float64) float64 {
	if r.dtype == rltools.Float32 {
		return float64(float32(x))
	}
	return x
}

func (r *rig) place(values ...float64) backend.Buffer {
	if r.dtype == rltools.Float32 {
		return backend.Wrap(fence.Place[float32](r.yard, values))
	}
	return backend.Wrap(fence.Place[float64](r.yard, values))
}

// blank returns a result buffer in which every element left unwritten shows.
func (r *rig) blank(n int) backend.Buffer { return r.place(fence.NaNs(n)...) }

// uniform returns n numbers from low to high, placed and as they were placed.
func (r *rig) uniform(n int, low, high float64) (backend.Buffer, []float64) {
	values := make([]float64, n)
	for i := range values {
		values[i] = r.round(low + (high-low)*r.random.Float64())
	}
	return r.place(values...), values
}

func (r *rig) read(b backend.Buffer) []float64 {
	values := make([]float64, b.Len())
	r.Download(rltools.NewTensor(values), b)
	return values
}

// expect compares each element with what want gives: a value, and the magnitude of which the error
// may be ulps times epsilon. Infinities and NaNs must match.
func (r *rig) expect(what any, got backend.Buffer, ulps float64, want func(i int) (value, magnitude float64)) {
	for i, g := range r.read(got) {
		value, magnitude := want(i)
		if g == r.round(value) || math.IsNaN(g) && math.IsNaN(value) {
			continue
		}
		if miss := math.Abs(g - value); !(miss <= ulps*r.epsilon*math.Abs(magnitude)+r.tiny) || math.IsInf(miss, 0) {
			r.t.Helper()
			r.t.Fatalf("%+v: element %d of %d is %v, want %v (off by %.3g ulp, allowed %v)",
				what, i, got.Len(), g, value, miss/r.epsilon/math.Abs(magnitude), ulps)
		}
	}
}

func (r *rig) expectExactly(what any, got backend.Buffer, want ...float64) {
	r.t.Helper()
	require.Equal(r.t, len(want), got.Len(), fmt.Sprint(what))
	r.expect(what, got, 0, func(i int) (float64, float64) { return want[i], 0 })
}

// exactSums is a reference sum for each element. It is compensated, so that it can judge float64 too.
type exactSums []struct{ sum, lost, magnitude float64 }

// sumsFrom returns n sums that start from the given values, repeated, or else from zero.
func sumsFrom(n int, start []float64) exactSums {
	sums := make(exactSums, n)
	for i := 0; i < n && start != nil; i++ {
		sums.add(i, start[i%len(start)])
	}
	return sums
}

func (t exactSums) add(i int, term float64) {
	e := &t[i]
	next := e.sum + term
	kept := next - e.sum
	e.lost += (e.sum - (next - kept)) + (term - kept)
	e.sum, e.magnitude = next, e.magnitude+max(term, -term)
}

func (t exactSums) at(i int) (value, magnitude float64) { return t[i].sum + t[i].lost, t[i].magnitude }
