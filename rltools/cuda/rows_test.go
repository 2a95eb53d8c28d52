package cuda

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
)

func TestCopyColumns(t *testing.T) {
	test := func(op backend.CopyColumns) func(*rig) {
		return func(r *rig) {
			op.Dst, op.Src = r.uniform(op.Rows*op.DstWidth, -1, 1), r.uniform(op.Rows*op.SrcWidth, -1, 1)
			r.CopyColumns(op)
		}
	}
	for _, s := range awkwardRows() {
		op := backend.CopyColumns{Rows: s[0], Columns: s[1], DstWidth: s[1] + 4, DstColumn: 4, SrcWidth: s[1]}
		compare(t, op, exactly, test(op))
	}
	for _, s := range [][4]int{{12, 4, 8, 0}, {13, 4, 8, 0}, {12, 3, 8, 0}, {12, 4, 9, 0}, {12, 4, 8, 1}} {
		op := backend.CopyColumns{Rows: 3, Columns: 4, DstWidth: s[0], DstColumn: s[1], SrcWidth: s[2], SrcColumn: s[3]}
		compareMisaligned(t, op, exactly, test(op))
	}
}

func TestTranspose(t *testing.T) {
	type axes = [backend.MaxAxes]int
	for _, op := range withLarge([]backend.Transpose{
		{Rank: 1, Shape: axes{1}},
		{Rank: 3, Shape: axes{5, 3, 7}, Axes: axes{1, 0, 2}},
		{Rank: 4, Shape: axes{2, 3, 17, 19}, Axes: axes{0, 2, 3, 1}},
		{Rank: 9, Shape: axes{2, 3, 2, 2, 3, 2, 2, 2, 3}, Axes: axes{8, 7, 6, 5, 4, 3, 2, 1, 0}},
	}, backend.Transpose{Rank: 4, Shape: axes{33, 3, 224, 224}, Axes: axes{0, 2, 3, 1}}) {
		n := 1
		for _, size := range op.Shape[:op.Rank] {
			n *= size
		}
		compare(t, op, exactly, func(r *rig) { r.Transpose(op, r.blank(n), r.uniform(n, -1, 1)) })
	}
}

// probabilities is relative, however small a probability is.
var probabilities = tolerance{ulps: 6}

func TestSoftmaxAndArgMax(t *testing.T) {
	for _, s := range awkwardRows() {
		n, width := s[0]*s[1], s[1]
		compare(t, s, exactly, func(r *rig) {
			r.Softmax(r.allow(r.blank(n), probabilities), r.uniform(n, -30, 30), width, 0)
			r.Softmax(r.allow(r.blank(n), probabilities), r.uniform(n, -30, 30), width, s[0]/2+1)
			r.SoftmaxBackward(r.allow(r.blank(n), tolerance{2, 1e-6}), r.uniform(n, -1, 1), r.uniform(n, 0, 2/float64(width)), width)
			r.ArgMax(r.blank(s[0]), r.whole(n, -width/3-1, -1), width)
		})
	}
}

func TestRowsOfExtremeNumbers(t *testing.T) {
	inf := math.Inf(1)
	for _, width := range []int{3, 40, 300} {
		compare(t, width, probabilities, func(r *rig) {
			pairs := [][2]float64{{0, math.NaN()}, {0, inf}, {0, -inf}, {-inf, -inf}, {-inf, 0}, {1e30, 1e30}, {-3e38, 3e38}, {1000, 1001}}
			x := r.generate(len(pairs)*width, func(i int) float64 {
				if i%width == width-2 {
					return pairs[i/width][1]
				}
				return pairs[i/width][0]
			})
			r.Softmax(r.blank(x.Len()), x, width, 0)
			r.ArgMax(r.uniform(len(pairs), -2, -1), x, width)
		})
	}
}

// inFloat64 is for results that never pass through float32.
var inFloat64 = tolerance{ulps: 1e-4}

func TestMoments(t *testing.T) {
	compareMisaligned(t, "misaligned", exactly, func(r *rig) {
		mean, variance := make([]float64, 8), make([]float64, 8)
		r.Moments(mean, variance, r.uniform(9*8, 1, 2))
		r.returned(inFloat64, slices.Concat(mean, variance)...)
	})
}

// Whole numbers give an exact reference. The CPU's own sums round too much over a million rows.
func TestMomentsFarFromZero(t *testing.T) {
	const centre = 16_000_000
	for _, s := range awkwardRows() {
		outcomesOf(t, openGPU(t), exactly, -1, func(r *rig) {
			rows, columns := s[0], s[1]
			sums, squares := make([]int, columns), make([]int, columns)
			mean, variance := make([]float64, columns), make([]float64, columns)
			r.Moments(mean, variance, r.generate(rows*columns, func(i int) float64 {
				k := r.random.IntN(33) - 16
				sums[i%columns] += k
				squares[i%columns] += k * k
				return float64(centre + k)
			}))
			for j, sum := range sums {
				require.InDelta(t, centre+float64(sum)/float64(rows), mean[j], 4e-9, s)
				require.InDelta(t, float64(rows*squares[j]-sum*sum)/float64(rows*rows), variance[j], 1e-12, s)
			}
		})
	}
}
