package gemm

import (
	"cmp"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/fence"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// problem describes a product of small integers, which every dtype and order of summation must get
// exactly right.
type problem struct {
	m, n, k                     int
	layoutA                     int // row-major, transposed, or strided both ways
	transposeB                  bool
	padding                     int // added to every leading dimension
	accumulate, bias, relu, pre bool
	rectified                   bool
	zeros                       float64 // the share of A that is cleared
}

// varied returns the product of the given size with options drawn at random.
func varied(random *rand.Rand, m, n, k int) problem {
	coin := func() bool { return random.IntN(2) == 0 }
	p := problem{m: m, n: n, k: k, layoutA: random.IntN(3), transposeB: coin(), padding: 3 * random.IntN(2)}
	p.accumulate, p.bias, p.relu = coin(), coin(), coin()
	p.pre = !p.accumulate && coin()
	p.rectified = !p.pre && !p.relu && coin()
	return p
}

type solver struct {
	blocking kernel.Blocking
	random   *rand.Rand
	solve    func(problem)
}

func eachSet(t *testing.T, test func(*testing.T, solver)) {
	for name, set := range float32Sets() {
		t.Run(name, func(t *testing.T) { test(t, newSolver(t, set)) })
	}
	t.Run("float64", func(t *testing.T) { test(t, newSolver(t, kernel.Float64())) })
}

func float32Sets() map[string]*kernel.Set[float32] {
	sets := map[string]*kernel.Set[float32]{"generic": kernel.Generic()}
	for name, set := range map[string]*kernel.Set[float32]{"avx2": kernel.AVX2(), "avx512": kernel.AVX512(), "neon": kernel.NEON()} {
		if set != nil {
			sets[name] = set
		}
	}
	return sets
}

// integers returns a matrix whose gaps hold NaN.
func integers(random *rand.Rand, rows, columns, rowStride, columnStride int) Matrix[float64] {
	m := Matrix[float64]{fence.NaNs((rows-1)*rowStride + (columns-1)*columnStride + 1), rowStride, columnStride}
	for i := range rows {
		for j := range columns {
			*m.at(i, j) = float64(random.Uint32()%15) - 7
		}
	}
	return m
}

func newSolver[T rltools.Float](t *testing.T, set *kernel.Set[T]) solver {
	driver := NewDriver(set, nil)
	random, yard := rand.New(rand.NewPCG(1, 2)), fence.New(t)
	place := func(m Matrix[float64]) Matrix[T] {
		return Matrix[T]{fence.Place[T](yard, m.Data), m.RowStride, m.ColumnStride}
	}
	return solver{set.Blocking, random, func(q problem) {
		aStrides := [][2]int{{q.k + q.padding, 1}, {1, q.m + q.padding}, {2*q.k + q.padding, 2}}[q.layoutA]
		a := integers(random, q.m, q.k, aStrides[0], aStrides[1])
		for i := 0; q.zeros > 0 && i < len(a.Data); i++ {
			if random.Float64() < q.zeros {
				a.Data[i] *= 0 // the gaps stay NaN
			}
		}
		b := integers(random, q.k, q.n, q.n+q.padding, 1)
		if q.transposeB {
			b = integers(random, q.n, q.k, q.k+q.padding, 1).Transposed()
		}
		c, bias := integers(random, q.m, q.n, q.n+q.padding, 1), integers(random, 1, q.n, q.n, 1).Data
		p := Product[T]{M: q.m, N: q.n, K: q.k, A: place(a), B: place(b), C: place(c).Data, CStride: c.RowStride, Accumulate: q.accumulate}
		if q.bias {
			p.Bias = fence.Place[T](yard, bias)
		}
		if q.relu {
			p.Activation = rltools.ReLU
		}
		if q.pre {
			p.Pre = fence.Place[T](yard, fence.NaNs(len(c.Data)))
		}
		var rectified []float64
		if q.rectified {
			rectified = integers(random, q.m, q.n, c.RowStride, 1).Data
			for i, v := range rectified {
				if rectified[i] = max(v, 0); v == -7 {
					rectified[i] = math.NaN()
				}
			}
			p.Rectified = fence.Place[T](yard, rectified)
		}
		require.NoError(t, driver.Multiply(&p))
		for at, got := range p.C {
			i, j := at/p.CStride, at%p.CStride
			if j >= q.n {
				if !math.IsNaN(float64(got)) || q.pre && !math.IsNaN(float64(p.Pre[at])) {
					t.Fatalf("%+v: wrote between the rows, at (%d, %d)", q, i, j)
				}
				continue
			}
			want := 0.0
			for k := range q.k {
				want += *a.at(i, k) * *b.at(k, j)
			}
			if q.bias {
				want += bias[j]
			}
			if q.accumulate {
				want += c.Data[at]
			}
			if q.pre && float64(p.Pre[at]) != want {
				t.Fatalf("%+v: Pre (%d, %d) is %v, want %v", q, i, j, p.Pre[at], want)
			}
			if q.relu {
				want = max(want, 0)
			}
			if q.rectified && !(rectified[at] > 0) {
				want = rectified[at]
			}
			if cmp.Compare(float64(got), want) != 0 {
				t.Fatalf("%+v: (%d, %d) is %v, want %v", q, i, j, got, want)
			}
		}
		yard.Clear()
	}}
}

func TestEveryTileShape(t *testing.T) {
	eachSet(t, func(_ *testing.T, s solver) {
		for n := 1; n <= min(s.blocking.Width, 64)+1; n++ {
			for m := 1; m <= 17; m++ {
				// In place and with every step of the epilogue, so that each access meets the fence.
				s.solve(problem{m: m, n: n, k: 5, accumulate: true, bias: true, relu: true})
				s.solve(problem{m: m, n: n, k: 2, rectified: true})
				s.solve(varied(s.random, m, n, 1+s.random.IntN(9)))
			}
		}
	})
}

func TestSkinnyProducts(t *testing.T) {
	eachSet(t, func(_ *testing.T, s solver) {
		lanes := s.blocking.Lanes
		for n := 1; n <= 9; n++ {
			for k := 2 * lanes; k <= 3*lanes; k++ {
				for _, m := range []int{1, 3, 8, 19} {
					s.solve(problem{m: m, n: n, k: k, transposeB: true, accumulate: true, bias: true, relu: true})
					q := varied(s.random, m, n, k)
					q.layoutA = 0
					s.solve(q)
				}
				s.solve(problem{m: k - lanes, n: n, k: k, layoutA: 1, padding: k % 2, accumulate: k%3 > 0, transposeB: k%5 == 0})
			}
		}
		s.solve(problem{m: 3, n: 3, k: 2*dotDepth + 1, bias: true, relu: true})
		s.solve(problem{m: 3, n: 3, k: 2*dotDepth + 1, rectified: true})
		s.solve(problem{m: 3, n: 64, k: 200, layoutA: 1, rectified: true})
		s.solve(problem{m: flipRows + 3, n: 2, k: lanes + 1, layoutA: 1, accumulate: true})
	})
}

func TestAcrossBlockingLimits(t *testing.T) {
	eachSet(t, func(_ *testing.T, s solver) {
		size := s.blocking
		rounds := 12
		if testing.Short() {
			rounds = 2
		}
		for range rounds {
			for _, over := range []int{0, 1} {
				s.solve(varied(s.random, size.Height+over, size.Width+3, 7))
				s.solve(varied(s.random, 7, size.Breadth+over, 9))
				s.solve(varied(s.random, 7, size.Width+1, 2*size.Depth+over))
			}
			if !testing.Short() {
				s.solve(varied(s.random, 2*size.Height+5, size.Breadth+size.Width+5, size.Depth+9))
			}
		}
		s.solve(problem{m: 2*streamHeight + 1, n: 19, k: 2, padding: streamElements / streamHeight, accumulate: true})
		// Wide strides make the driver pack both operands.
		s.solve(problem{m: minReuse + 1, n: max(minReuse, 2*size.Width) + 3, k: 60, layoutA: 1, padding: 1100, accumulate: true})
	})
}

func TestSharedProducts(t *testing.T) {
	defer parallel.SetThreads(0)
	parallel.SetThreads(4)
	eachSet(t, func(_ *testing.T, s solver) {
		n := 8 * s.blocking.Lanes
		s.solve(varied(s.random, 131, n+1, 230))
		s.solve(varied(s.random, 9, 16*n+1, 230))
		s.solve(problem{m: 131, n: n + 1, k: 230, rectified: true})
	})
}

func TestMalformedProductsPanicBeforeAnyKernel(t *testing.T) {
	for i, spoil := range []func(*Product[float32]){
		func(p *Product[float32]) { p.A.Data = p.A.Data[1:] },
		func(p *Product[float32]) { p.B.Data = p.B.Data[1:] },
		func(p *Product[float32]) { p.C = p.C[1:] },
		func(p *Product[float32]) { p.Bias = make([]float32, 2) },
		func(p *Product[float32]) { p.Pre = make([]float32, 8) },
		func(p *Product[float32]) { p.Pre, p.Accumulate = make([]float32, 9), true },
		func(p *Product[float32]) { p.B.RowStride = 2 },
		func(p *Product[float32]) { p.CStride = 2 },
		func(p *Product[float32]) { p.Rectified = make([]float32, 8) },
		func(p *Product[float32]) { p.Rectified, p.Activation = make([]float32, 9), rltools.ReLU },
	} {
		square := func() Matrix[float32] { return RowMajor(make([]float32, 9), 3) }
		p := Product[float32]{M: 3, N: 3, K: 3, A: square(), B: square(), C: square().Data, CStride: 3}
		driver := NewDriver(kernel.Generic(), nil)
		require.NoError(t, driver.Multiply(&p))
		spoil(&p)
		assert.Panics(t, func() { _ = driver.Multiply(&p) }, "case %d", i)
	}
}
