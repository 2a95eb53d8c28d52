package cuda

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools/cuda/internal/emulator"
)

// reductions returns a pass through every kind of sum, with the number of values that it waits for.
func reductions(r *rig, rows, width int) (pass func(), waits int64) {
	n := rows * width
	x, dy, y, labels := r.uniform(n, -1, 1), r.uniform(n, -1, 1), r.blank(n), r.whole(rows, 0, 2)
	norm := backend.NormalizeBackward{
		Normalize: backend.Normalize{
			Samples: rows, Positions: 1, Channels: width, Epsilon: 1e-5,
			X: x, Gamma: r.uniform(width, 1, 2), Beta: r.uniform(width, -1, 1), Mean: r.blank(width), Variance: r.blank(width),
		},
		DY: dy, DX: r.blank(n), DGamma: r.uniform(width, -1, 1), DBeta: r.uniform(width, -1, 1),
	}
	table, pooled := r.uniform(3*width, -1, 1), r.blank(width)
	loss := backend.Loss{Rows: rows, Width: width, Scale: 1, Gradient: r.blank(n), Prediction: y, Target: labels}
	update := plainUpdate(n, 5, 9, 100)
	update.clipNorm = 1
	step := backend.SGD{Update: update.operands(r)}
	step.Parameters = r.uniform(step.Gradients.Len(), -1, 1)
	results := make([]float64, 3)
	r.returned(exactly, results...)
	return func() {
		r.Normalize(norm.Normalize, y, backend.Buffer{})
		r.NormalizeBackward(norm)
		r.GatherBackward(table, dy, labels)
		r.AvgPool(windowOf([4]int{1, rows, 1, width}, [2]int{rows, 1}, [2]int{1, 1}, [2]int{}), pooled, x)
		results[0], results[1], results[2] = r.CrossEntropy(loss), r.SumSquares(y), r.SGD(step)
	}, int64(len(results))
}

func TestEmptyOperands(t *testing.T) {
	compare(t, "no parameters", exactly, func(r *rig) {
		var none backend.Buffer
		r.Blend(none, 0.5, none, 0.5)
		r.returned(exactly, r.SumSquares(none), r.SumAbsDifferences(none, none))
	})
}

func TestSumsRepeatBitForBit(t *testing.T) {
	for _, s := range withLarge([][2]int{{600, 20}}, [2]int{32768, 64}) {
		run := func() (values [][]uint64) {
			for _, o := range outcomesOf(t, openGPU(t), exactly, -1, func(r *rig) {
				pass, _ := reductions(r, s[0], s[1])
				pass()
			}) {
				bits := make([]uint64, len(o.values))
				for i, v := range o.values {
					bits[i] = math.Float64bits(v)
				}
				values = append(values, bits)
			}
			return values
		}
		require.True(t, slices.EqualFunc(run(), run(), slices.Equal), s)
	}
}

func TestSumsWaitOnceAndAllocateNothing(t *testing.T) {
	outcomesOf(t, openGPU(t), exactly, -1, func(r *rig) {
		pass, waits := reductions(r, 300, 4)
		for range 3 { // until the graphs exist
			pass()
		}
		require.LessOrEqual(t, allocationsOf(t, 5, pass), float64(waits), "gorgonia.org/cu allocates to pop a context")
		if emulator.Active() {
			count := emulator.During(pass)
			require.Equal(t, []int64{waits, waits, 0}, []int64{count.Synchronizations, count.GraphLaunches + count.KernelLaunches, count.Allocations})
		}
	})
}
