package cuda

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda/internal/emulator"
)

// relay passes value along the elements of b, one launch for each.
func relay(d *device, b backend.Buffer, value float64) {
	d.Fill(b.Slice(0, 1), value)
	for i := 1; i < b.Len(); i++ {
		d.Copy(b.Slice(i, 1), b.Slice(i-1, 1))
	}
}

func TestPatchesReachOnlyLaterReplays(t *testing.T) {
	d := bareDevice(t)
	const passes, length = 6, 5
	all := allocated(t, d, passes*length)
	var want []float32
	for i := range passes {
		relay(d, all.Block(i, length), float64(i))
		require.NoError(t, d.Finish())
		want = append(want, slices.Repeat([]float32{float32(i)}, length)...)
	}
	require.Len(t, d.graphs.kept, 1)
	require.Equal(t, want, fetched(t, d, all.Buffer))
}

func TestARepeatedPassIsOneReplay(t *testing.T) {
	needEmulator(t)
	d := bareDevice(t)
	a := allocated(t, d, 8)
	x := rltools.NewTensor([]float32{7})
	pass := func() {
		d.Upload(d.scratch(1), x)
		relay(d, a.Buffer, 3)
		d.Copy(a.Slice(0, 1), d.scratch(1))
		d.ok(d.Finish())
	}
	pass()
	pass()
	var goAllocations float64
	count := emulator.During(func() { goAllocations = testing.AllocsPerRun(19, pass) })
	// Only the upload's source moves. Nothing waits or is allocated.
	require.Equal(t, emulator.Counters{GraphLaunches: 20, GraphKernels: 200, GraphUpdates: 20}, count)
	require.LessOrEqual(t, goAllocations, 1.0, "gorgonia.org/cu allocates to pop a context")
	require.Equal(t, []float32{7, 3, 3, 3, 3, 3, 3, 3}, fetched(t, d, a.Buffer))
}

func TestALongPassReplaysWithoutPatches(t *testing.T) {
	needEmulator(t)
	d := bareDevice(t)
	a := allocated(t, d, 4*maxQueued)
	pass := func() {
		relay(d, a.Buffer, 2)
		require.NoError(t, d.Finish())
	}
	pass()
	pass()
	count := emulator.During(pass)
	require.EqualValues(t, a.Len(), count.GraphKernels)
	require.Zero(t, count.GraphUpdates)
	require.Equal(t, slices.Repeat([]float32{2}, a.Len()), fetched(t, d, a.Buffer))
}

func TestGraphsAreBoundedAndDoNotThrash(t *testing.T) {
	needEmulator(t)
	d := bareDevice(t)
	a := allocated(t, d, 256)
	// Each number below 512 has launch shapes of its own.
	pass := func(number int) {
		for _, digit := range []int{number & 7, number >> 3 & 7, number >> 6} {
			d.Fill(a.Slice(0, 1+32*digit), float64(number))
		}
		require.NoError(t, d.Finish())
	}
	cycle := func() {
		for i := range maxGraphs + 10 {
			pass(i)
		}
	}
	require.EqualValues(t, maxGraphs, emulator.During(func() { cycle(); cycle(); cycle() }).GraphInstantiations)

	count := emulator.During(func() { pass(300); pass(300); pass(300) })
	require.EqualValues(t, 2, count.GraphLaunches, "a new favourite displaces an idle graph")
	require.Zero(t, count.LiveGraphs)
	require.Equal(t, float32(300), fetched(t, d, a.Buffer)[0])
}

func TestBadLaunchesAreKeptUntilFinish(t *testing.T) {
	d := bareDevice(t)
	a := allocated(t, d, 1)
	good := []arg{num(1), ptr(a.Buffer), number(1)}
	for _, c := range []struct {
		kernel      string
		grid, block dim
		args        []arg
		message     string
	}{
		{"absent", dim{}, dim{}, good, "no CUDA kernel absent"},
		{"fill", dim{}, dim{}, good[:2], "takes 3 arguments, got 2"},
		{"fill", dim{}, dim{}, []arg{num(1), ptr(a.Buffer), num(1)}, "argument 2"},
		{"fill", dim{math.MaxInt32 + 1}, dim{}, good, "beyond CUDA's limits"},
		{"fill", dim{1, 65536}, dim{}, good, "beyond CUDA's limits"},
		{"fill", dim{-1}, dim{}, good, "beyond CUDA's limits"},
		{"fill", dim{}, dim{33, 32}, good, "beyond CUDA's limits"},
		{"fill", dim{}, dim{1, 1, 65}, good, "beyond CUDA's limits"},
	} {
		d.launch(c.kernel, c.grid, c.block, c.args...)
		d.Fill(a.Buffer, 5)
		d.results(2)
		require.Equal(t, []float64{0, 0}, d.await())
		err := d.Finish()
		require.ErrorIs(t, err, rltools.ErrInternal)
		require.ErrorContains(t, err, c.message)
		require.Equal(t, []float32{0}, fetched(t, d, a.Buffer))
	}
}
