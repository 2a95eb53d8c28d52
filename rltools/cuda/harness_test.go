package cuda

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/cuda/internal/emulator"
)

// tolerance allows an error of ulps·2⁻²³·(|want| + floor). The floor stands for the size of the terms
// that may cancel in a result. Infinities and NaNs must match.
type tolerance struct{ ulps, floor float64 }

var exactly tolerance

func (l tolerance) allows(got, want float64) bool {
	const underflow = 1e-35
	if got == want || got == float64(float32(want)) || math.IsNaN(got) && math.IsNaN(want) {
		return true
	}
	miss := math.Abs(got - want)
	return l != exactly && !math.IsInf(miss, 0) && miss <= l.ulps*0x1p-23*(math.Abs(want)+l.floor)+underflow
}

// outcome is an operand as the operations left it, or what they returned.
type outcome struct {
	backend.Allocation
	operand   backend.Buffer
	values    []float64
	tolerance tolerance
	ignored   bool
}

// rig is one run of a test's closure on one device. Every run draws the same random numbers.
type rig struct {
	backend.Device
	t          *testing.T
	random     *rand.Rand
	tolerance  tolerance
	misaligned int // the outcome that starts one element into its allocation, or -1
	outcomes   []outcome
}

// openGPU opens the first GPU. It skips the test if there is none and none was promised.
func openGPU(t testing.TB) *device {
	t.Helper()
	if _, err := Devices(); err != nil && os.Getenv("HYPERDRONE_TEST_CUDA") == "" {
		t.Skip(err)
	}
	g, err := gpuAt(0)
	require.NoError(t, err)
	return g.newDevice()
}

// allocationsOf is testing.AllocsPerRun, which counts every goroutine's. So what earlier tests left is released first.
func allocationsOf(t *testing.T, runs int, f func()) float64 {
	t.Helper()
	g, err := gpuAt(0)
	require.NoError(t, err)
	g.reclaim()
	return testing.AllocsPerRun(runs, f)
}

// onHardware reports whether cases too large for the emulator can run.
func onHardware() bool { return !emulator.Active() }

// withLarge returns the small cases and, on a real GPU, the large ones too.
func withLarge[T any](small []T, large ...T) []T {
	if onHardware() && !testing.Short() {
		return slices.Concat(small, large)
	}
	return small
}

// outcomesOf runs test on d.
func outcomesOf(t *testing.T, d backend.Device, l tolerance, misaligned int, test func(*rig)) []outcome {
	t.Helper()
	r := &rig{Device: d, t: t, random: rand.New(rand.NewPCG(3, 4)), tolerance: l, misaligned: misaligned}
	test(r)
	for i := range r.outcomes {
		if o := &r.outcomes[i]; !o.operand.Empty() {
			o.values = r.read(o.operand)
			if i == misaligned {
				require.Zero(t, r.read(o.Slice(0, 1))[0], "the element before operand %d", i)
			}
			d.Free(o.Allocation)
		}
	}
	require.NoError(t, d.Finish())
	return r.outcomes
}

// compare runs test on the CPU in float64 and on the GPU, and compares every operand and returned
// value. A failure counts these from 0, in the order in which the test made them.
func compare(t *testing.T, what any, l tolerance, test func(r *rig)) {
	t.Helper()
	compareRuns(t, what, l, false, test)
}

// compareMisaligned is compare, repeated with each operand in turn off its boundary by one element.
func compareMisaligned(t *testing.T, what any, l tolerance, test func(r *rig)) {
	t.Helper()
	compareRuns(t, what, l, true, test)
}

func compareRuns(t *testing.T, what any, l tolerance, misalign bool, test func(r *rig)) {
	t.Helper()
	gpu := openGPU(t)
	host, err := cpu.New().(backend.Provider).Open(rltools.Float64)
	require.NoError(t, err)
	expected := outcomesOf(t, host, l, -1, test)
	for misaligned := -1; misaligned < 0 || misalign && misaligned < len(expected); misaligned++ {
		for i, o := range outcomesOf(t, gpu, l, misaligned, test) {
			for j, want := range expected[i].values {
				if got := o.values[j]; !o.ignored && !o.tolerance.allows(got, want) {
					where := fmt.Sprintf("operand %d, element %d of %d", i, j, len(o.values))
					if misaligned >= 0 {
						where += fmt.Sprintf(", with operand %d misaligned,", misaligned)
					}
					t.Fatalf("%+v: %s is %v, want %v (off by %.3g ulps, allowed %v)", what, where, got, want,
						math.Abs(got-want)*0x1p23/(math.Abs(want)+o.tolerance.floor), o.tolerance.ulps)
				}
			}
		}
	}
}

// place rounds values to float32 and gives them an allocation that ends where they do.
func (r *rig) place(values ...float64) backend.Buffer {
	if len(values) == 0 {
		return backend.Buffer{}
	}
	gap := 0
	if len(r.outcomes) == r.misaligned {
		gap = 1
	}
	a, err := r.Alloc(gap + len(values))
	require.NoError(r.t, err)
	rounded := make([]float32, len(values))
	for i, v := range values {
		rounded[i] = float32(v)
	}
	b := a.Slice(gap, len(values))
	r.Upload(b, rltools.NewTensor(rounded))
	r.outcomes = append(r.outcomes, outcome{Allocation: a, operand: b, tolerance: r.tolerance})
	return b
}

// generate places element(0) to element(n-1).
func (r *rig) generate(n int, element func(i int) float64) backend.Buffer {
	values := make([]float64, n)
	for i := range values {
		values[i] = element(i)
	}
	return r.place(values...)
}

// blank returns a result buffer in which every element left unwritten shows.
func (r *rig) blank(n int) backend.Buffer {
	return r.generate(n, func(int) float64 { return math.NaN() })
}

func (r *rig) between(low, high float64) float64 { return low + (high-low)*r.random.Float64() }

func (r *rig) uniform(n int, low, high float64) backend.Buffer {
	return r.generate(n, func(int) float64 { return r.between(low, high) })
}

// whole places whole numbers from low to high. They make ties, and sums that do not round.
func (r *rig) whole(n, low, high int) backend.Buffer {
	return r.generate(n, func(int) float64 { return float64(low + r.random.IntN(high-low+1)) })
}

// allow gives one operand a tolerance of its own.
func (r *rig) allow(b backend.Buffer, l tolerance) backend.Buffer {
	r.outcomeOf(b).tolerance = l
	return b
}

// ignore leaves an operand out of the comparison.
func (r *rig) ignore(b backend.Buffer) backend.Buffer {
	r.outcomeOf(b).ignored = true
	return b
}

func (r *rig) outcomeOf(b backend.Buffer) *outcome {
	if b.Empty() {
		return &outcome{}
	}
	return &r.outcomes[slices.IndexFunc(r.outcomes, func(o outcome) bool { return o.operand == b })]
}

// returned adds an operation's return values to the comparison.
func (r *rig) returned(l tolerance, values ...float64) {
	r.outcomes = append(r.outcomes, outcome{values: values, tolerance: l})
}

func (r *rig) read(b backend.Buffer) []float64 {
	values := make([]float64, b.Len())
	r.Download(rltools.NewTensor(values), b)
	return values
}

// given returns n, or 0 for an optional operand that is left out.
func given(present bool, n int) int {
	if present {
		return n
	}
	return 0
}

// spiked is uniform, with the given values at every few elements.
func (r *rig) spiked(n int, low, high float64, spikes ...float64) backend.Buffer {
	return r.generate(n, func(int) float64 {
		if k := r.random.IntN(8 * len(spikes)); k < len(spikes) {
			return spikes[k]
		}
		return r.between(low, high)
	})
}

var nonFinite = []float64{math.NaN(), math.Inf(1), math.Inf(-1)}

// awkwardLengths covers the edges of packs, warps, blocks and the emulator's grid.
func awkwardLengths() []int {
	return withLarge([]int{1, 3, 4, 31, 32, 33, 255, 257, 1028, 4099, 16388}, 1<<22, 3<<20+1)
}

// awkwardRows returns {rows, width} for every size of team and tile, with grids that loop.
func awkwardRows() [][2]int {
	return withLarge([][2]int{
		{1, 1}, {4200, 1}, {1, 2}, {1100, 3}, {9, 4}, {17, 7}, {300, 12}, {3, 31}, {2, 32}, {131, 33},
		{270, 36}, {5, 256}, {35, 257}, {2, 1028}, {9, 2051}, {1, 9000},
	}, [2]int{1 << 20, 3}, [2]int{20000, 100}, [2]int{3000, 1000}, [2]int{3, 1 << 20})
}
