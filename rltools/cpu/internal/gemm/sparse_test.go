package gemm

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// eachSkippingSet includes the plain Go version, which is too slow to be chosen.
func eachSkippingSet(t *testing.T, test func(*testing.T, *kernel.Set[float32])) {
	for name, shared := range float32Sets() {
		set := *shared
		if set.SparseDepth == 0 {
			set.SparseDepth = 64
		}
		t.Run(name, func(t *testing.T) { test(t, &set) })
	}
}

func TestSkippingZeros(t *testing.T) {
	eachSkippingSet(t, func(t *testing.T, set *kernel.Set[float32]) {
		s, width := newSolver(t, set), kernel.SparseVectors*set.Lanes
		solve := func(q problem) {
			q.layoutA, q.zeros = q.layoutA%2, 0.7
			s.solve(q)
		}
		solve(problem{m: minSparseRows, n: width, k: 35, accumulate: true, bias: true, relu: true})
		solve(problem{m: minSparseRows + 1, n: width + 1, k: 65, layoutA: 1, transposeB: true, bias: true, relu: true})
		solve(problem{m: minSparseRows, n: width, k: 64, pre: true})
		solve(problem{m: minSparseRows, n: width, k: 65, layoutA: 1, accumulate: true, rectified: true})
		if testing.Short() {
			return
		}
		for k := minSparseTerms; k <= 2*set.SparseDepth+1; k++ {
			solve(varied(s.random, minSparseRows+k%5, width*(1+k%2)+k%3, k))
		}
		for range 6 {
			solve(varied(s.random, sparseHeight+3, width, 40))
			solve(varied(s.random, minSparseRows, sparseBreadth+width+3, set.Depth+7))
		}
		solve(problem{m: minSparseRows, n: width + 5, k: 65, rectified: true})
		solve(problem{m: sparseHeight + 3, n: sparseBreadth + width, k: 65, rectified: true})
		s.solve(problem{m: minSparseRows, n: width, k: 70, zeros: 1, bias: true})
	})
}

func TestSkippingZerosChangesNoNumber(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	eachSkippingSet(t, func(t *testing.T, set *kernel.Set[float32]) {
		random, plain := rand.New(rand.NewPCG(3, 4)), *set
		plain.SparseDepth = 0
		noise := func(n int, floor float32) []float32 {
			x := make([]float32, n)
			for i := range x {
				x[i] = max(2*random.Float32()-1, floor)
			}
			return x
		}
		m, n, k := minSparseRows, kernel.SparseVectors*set.Lanes, 70
		p := Product[float32]{
			M: m, N: n, K: k, A: RowMajor(noise(m*k, 0), k), B: RowMajor(noise(k*n, -1), n),
			CStride: n, Bias: noise(n, -1), Activation: rltools.ReLU,
		}
		require.Equal(t, n, (&workspace[float32]{kernels: set}).sparseColumns(&p))
		product := func(set *kernel.Set[float32]) []float32 {
			driver := NewDriver(set, nil)
			p.C = make([]float32, m*n)
			require.NoError(t, driver.Multiply(&p))
			return p.C
		}
		p.A.Data[5*k+3] = nan
		if set.Lanes >= 8 { // only the x86 tiles are sure to round as Sparse does
			require.Zero(t, slices.Compare(product(&plain), product(set)))
		}

		// Zero times these is NaN.
		*p.B.at(1, 2), *p.B.at(k-1, n-1) = inf, nan
		want := product(&plain)
		for i, got := range product(set) {
			require.Equal(t, math.IsNaN(float64(want[i])), math.IsNaN(float64(got)), "element %d", i)
			if i%n != 2 && !math.IsNaN(float64(got)) {
				require.InDelta(t, want[i], got, 1e-5, "element %d", i)
			}
		}
	})
}
