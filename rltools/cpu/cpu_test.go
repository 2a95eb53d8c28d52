package cpu

import (
	"math"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

func TestLevels(t *testing.T) {
	supported := Levels()
	t.Log("levels:", supported)
	assert.Equal(t, Generic, supported[0])
	assert.Equal(t, "cpu", New().Name())

	t.Setenv(levelVariable, "")
	level, err := DefaultLevel()
	require.NoError(t, err)
	assert.Equal(t, slices.Max(supported), level)

	for level, name := range map[Level]string{Generic: "generic", AVX2: "avx2", AVX512: "avx512", NEON: "neon", 9: "Level(9)"} {
		assert.Equal(t, name, level.String())
		t.Setenv(levelVariable, name)
		_, forced := New().(backend.Provider).Open(rltools.Float32)
		_, asked := NewAt(level).(backend.Provider).Open(rltools.Float32)
		if slices.Contains(supported, level) {
			assert.NoError(t, forced)
			assert.NoError(t, asked)
			assert.Equal(t, NewAt(level), New())
			continue
		}
		assert.ErrorIs(t, asked, rltools.ErrDevice)
		assert.ErrorIs(t, forced, rltools.ErrDevice)
		for _, word := range []string{"HYPERDRONE_CPU", name, "generic"} {
			assert.ErrorContains(t, forced, word)
		}
	}
	_, err = NewAt(Generic).(backend.Provider).Open(rltools.DType(9))
	assert.ErrorIs(t, err, rltools.ErrDevice)
}

func TestEveryActivationHasKernels(t *testing.T) {
	_, err := rltools.Activation(kernel.Activations).MarshalText()
	assert.Error(t, err, "an activation was added after the last one that has kernels")
}

// The default is settled on first use, which must not be inside AllocsPerRun: that lowers GOMAXPROCS.
var defaultThreads = Threads()

func TestThreads(t *testing.T) {
	assert.Equal(t, runtime.GOMAXPROCS(0), defaultThreads)
	setThreads(t, 3)
	for _, n := range []int{0, -1, 1 << 20} {
		assert.ErrorIs(t, SetThreads(n), rltools.ErrArgument)
	}
	assert.Equal(t, 3, Threads())
}

func TestAlloc(t *testing.T) {
	d := open(t, Generic, rltools.Float32)
	for _, n := range []int{1, 3, 17, 1000, 1<<20 + 1} {
		b, err := d.Alloc(n)
		require.NoError(t, err)
		data := backend.Host[float32](b.Buffer)
		assert.Len(t, data, n)
		assert.Zero(t, uintptr(unsafe.Pointer(&data[0]))%64)
		assert.Zero(t, data[n-1])
	}
	for _, n := range []int{-1, math.MaxInt >> 18, math.MaxInt / 4, math.MaxInt} {
		_, err := d.Alloc(n)
		assert.ErrorIs(t, err, rltools.ErrMemory, "%d elements", n)
	}
}

func TestTransfers(t *testing.T) {
	eachDevice(t, func(r *rig) {
		a, b := r.blank(3), r.blank(3)
		r.Upload(a, rltools.NewTensor([]float64{0.1, 2, -3}))
		r.Copy(b, a)
		narrow := make([]float32, 3)
		r.Download(rltools.NewTensor(narrow), b)
		assert.Equal(r.t, []float32{0.1, 2, -3}, narrow)
		r.Upload(a, rltools.NewTensor([]float32{4, 5, 6}))
		r.Fill(a.Slice(0, 1), 0)
		r.Fill(a.Slice(2, 1), 0.1)
		r.expectExactly("filled", a, 0, 5, 0.1)
	})
}

func TestShortOperandsPanicBeforeAnyKernel(t *testing.T) {
	eachDevice(t, func(r *rig) {
		full, short := r.blank(4), r.blank(3)
		assert.Panics(r.t, func() { r.Blend(full, 1, short, 1) })
		assert.Panics(r.t, func() { r.Activate(rltools.Tanh, full, short) })
		assert.Panics(r.t, func() { r.Affine(backend.Affine{Rows: 1, In: 2, Out: 2, X: full, Weights: short, Y: full}) })
		assert.Panics(r.t, func() { r.Affine(backend.Affine{Rows: 2, In: 2, Out: 2, X: full, Weights: full, Y: short}) })
	})
}

func TestWorkerPanicSurfacesThroughFinish(t *testing.T) {
	setThreads(t, 2)
	broken := *kernel.Generic()
	broken.Panel = func(*kernel.Block[float32]) { panic("broken kernel") }
	d, square := newDevice(&broken), func() backend.Buffer { return backend.Wrap(make([]float32, 128*128)) }
	d.Affine(backend.Affine{Rows: 128, In: 128, Out: 128, X: square(), Weights: square(), Y: square()})
	assert.ErrorIs(t, d.Finish(), rltools.ErrInternal)
	assert.NoError(t, d.Finish())
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	setThreads(t, 2)
	eachDevice(t, func(r *rig) {
		var pool [8]backend.Buffer
		for i := range pool {
			pool[i], _ = r.uniform(pick(165*165, 300*300), 0, 1)
		}
		b := func(i, n int) backend.Buffer { return pool[i].Slice(0, n) }
		host32, host64, flags := rltools.NewTensor(make([]float32, 30)), rltools.NewTensor(make([]float64, 30)), make([]bool, 3)
		sizes := []shape{{1, 13, 64}, {40, 64, 4}, {40, 13, 35}, {165, 165, 165}, {300, 300, 300}}[:pick(4, 5)]
		adam := plainAdam(30)
		// Several runs, because Go's runtime may allocate when either thread first parks.
		allocations := testing.AllocsPerRun(pick(3, 5), func() {
			for _, s := range sizes {
				x, w, y := b(0, s.rows*s.in), b(1, s.in*s.out), b(2, s.rows*s.out)
				r.Affine(backend.Affine{Rows: s.rows, In: s.in, Out: s.out, Activation: rltools.FastTanh, X: x, Weights: w, Biases: b(3, s.out), Y: y})
				r.AffineBackward(backend.AffineBackward{
					Rows: s.rows, In: s.in, Out: s.out, Activation: rltools.FastTanh, X: x, Weights: w, Saved: y,
					DY: b(3, y.Len()), Scratch: b(4, y.Len()), DX: b(5, x.Len()), DWeights: b(6, w.Len()), DBiases: b(7, s.out),
				})
			}
			x, y, z := b(0, 30), b(1, 30), b(2, 30)
			for _, host := range [...]rltools.Tensor{host32, host64} {
				r.Download(host, x)
				r.Upload(x, host)
			}
			r.UploadMask(b(3, 3), flags)
			r.Copy(y, x)
			r.Fill(z, 1)
			r.Blend(y, 0.5, x, 0.5)
			for f := rltools.Identity; f <= rltools.Softsign; f++ {
				r.Activate(f, y, x)
				r.ActivateBackward(f, z, y, x)
			}
			statistics := backend.Standardize{Mean: b(4, 10), Precision: b(5, 10), Clip: 1}
			r.Standardize(statistics, y, x)
			r.StandardizeBackward(statistics, z, y, x)
			r.ResetRows(y, x, b(4, 10), b(3, 3))
			r.ResetRowsBackward(y, b(4, 10), b(3, 3), 10)
			r.GRUCell(backend.GRUCell{Rows: 2, Units: 5, Gates: x, Hidden: y, Previous: b(3, 10), Next: b(4, 10), HiddenN: b(5, 10)})
			r.GRUCellBackward(backend.GRUCellBackward{
				Rows: 2, Units: 5, Gates: x, Previous: b(3, 10), DY: b(4, 10), HiddenN: b(5, 10), DState: b(6, 10), DGates: y, DHidden: z,
			})
			r.Normal(b(3, 15), 1, 2)
			squash := backend.Squash{Rows: 3, Units: 5, X: x, Noise: b(3, 15)}
			r.Squash(squash, b(4, 15), b(5, 3))
			r.SquashBackward(squash, z, b(4, 15), b(5, 3))
			r.SquaredError(z, x, y, r.SumSquares(x))
			adam.Parameters, adam.Gradients, adam.M, adam.V = x, y, z, b(3, 30)
			r.Adam(adam)
			_ = r.Finish()
		})
		assert.Zero(r.t, allocations)
	})
}
