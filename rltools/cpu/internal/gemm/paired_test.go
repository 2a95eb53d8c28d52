package gemm

import (
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools/cpu/internal/kernel"
	"hyperdrone/rltools/cpu/internal/parallel"
)

// eachPaired solves problems whose integers bfloat16 holds exactly. Package kernel tests the rounding.
func eachPaired(t *testing.T, test func(s solver, varied func(m, n, k int) problem)) {
	for name, pairs := range map[string]*kernel.Pairs{
		"plain": kernel.PlainPairs(), "emulated": kernel.EmulatedPairs(), "avx512bf16": kernel.AVX512Pairs(),
	} {
		if pairs == nil || name == "plain" && testing.Short() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			s := solverOn(t, pairs.Set.Blocking, NewPaired(pairs, nil).Multiply)
			test(s, func(m, n, k int) problem {
				q := varied(s.random, m, n, k)
				q.layoutA %= 2
				return q
			})
		})
	}
}

func TestPairedTileShapes(t *testing.T) {
	eachPaired(t, func(s solver, varied func(m, n, k int) problem) {
		for n := 1; n <= s.blocking.Width+1; n++ {
			for m := 1; m <= 13 && (n%16 <= 1 || !testing.Short()); m++ {
				s.solve(problem{m: m, n: n, k: 11, accumulate: true, bias: true, relu: true})
				s.solve(varied(m, n, 1+s.random.IntN(70)))
			}
		}
	})
}

func TestPairedAcrossBlockingLimits(t *testing.T) {
	defer parallel.SetThreads(0)
	parallel.SetThreads(4)
	eachPaired(t, func(s solver, varied func(m, n, k int) problem) {
		size := s.blocking
		for over := range 2 {
			s.solve(varied(size.Height+over, size.Width+3, 7))
			s.solve(varied(3, size.Breadth+over, 9))
			s.solve(varied(3, size.Width+1, 2*size.Depth+over))
		}
		if !testing.Short() {
			for layout := range 4 {
				s.solve(problem{m: 301, n: 131, k: 471, layoutA: layout % 2, transposeB: layout > 1, bias: true})
			}
		}
	})
}

func TestPairedAllocatesOnlyOnce(t *testing.T) {
	square := func() Matrix[float32] { return RowMajor(make([]float32, 400), 20) }
	p, driver := Product[float32]{M: 20, N: 20, K: 20, A: square(), B: square(), C: square().Data, CStride: 20}, NewPaired(kernel.PlainPairs(), nil)
	require.Zero(t, testing.AllocsPerRun(2, func() { _ = driver.Multiply(&p) }))
}
