package cpu

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// Other tests check one thread's results. These operands are large enough to be shared.
func TestThreadsDoNotChangePassesOverImages(t *testing.T) {
	if testing.Short() {
		t.Skip("runs no kernel of its own")
	}
	eachDevice(t, func(r *rig) {
		s := squareConv(3, 41, 21, 21, 3, 2, 1)
		a, _ := r.uniform(s.InSize(), -1, 1)
		b, _ := r.uniform(s.InSize(), -1, 1)
		gamma, _ := r.uniform(s.Channels, -1, 1)
		var want []float64
		for _, threads := range []int{1, 2, 5} {
			setThreads(r.t, threads)
			var results [8]backend.Buffer
			for i := range results {
				results[i] = r.blank(a.Len())
			}
			pooled, dBiases := r.blank(s.ySize()), r.place(make([]float64, s.Channels)...)
			n := backend.Normalize{
				Samples: s.Images, Positions: s.Height * s.Width, Channels: s.Channels, Activation: rltools.ReLU,
				X: a, Gamma: gamma, Beta: gamma, Mean: r.blank(s.Channels), Variance: r.blank(s.Channels),
			}
			pointwise := squareConv(s.Images, s.Height, s.Channels, s.Channels, 1, 1, 0)
			run := func() {
				r.Fill(dBiases, 0)
				r.Copy(results[0], a)
				r.Add(rltools.Softsign, results[1], results[2], a, b)
				r.ActivateBackward(rltools.ReLU, results[3], a, b)
				r.Normalize(n, results[4], results[5])
				r.NormalizeBackward(backend.NormalizeBackward{Normalize: n, DY: b, Saved: results[4], DX: results[6]})
				r.ConvBackward(backend.ConvBackward{
					Window: pointwise.Window, Out: s.Channels, Activation: rltools.ReLU, DY: a, Saved: b, Scratch: results[7], DBiases: dBiases,
				})
				r.MaxPool(s.Window, pooled, a)
			}
			require.Zero(r.t, testing.AllocsPerRun(8, run))
			got := append(r.read(pooled), r.read(dBiases)...)
			for _, result := range results {
				got = append(got, r.read(result)...)
			}
			if want == nil {
				want = got
			}
			require.True(r.t, slices.Equal(want, got), "%d threads", threads)
			sums := make(exactSums, s.Channels)
			for i, dz := range r.read(results[3]) {
				sums.add(i%s.Channels, dz)
			}
			r.expect("DBiases", dBiases, 16, sums.at)
		}
	})
}

func TestSquaredErrorOnThreads(t *testing.T) {
	if testing.Short() {
		t.Skip("runs no kernel of its own")
	}
	eachDevice(t, func(r *rig) {
		const n = 3*minStretch + 5
		setThreads(r.t, 3)
		prediction, p := r.uniform(n, -1, 1)
		target, q := r.uniform(n, -1, 1)
		gradient := r.blank(n)
		want, _ := dot(0, n, func(i int) float64 { return r.round(p[i]-q[i]) * r.round(p[i]-q[i]) })
		require.InEpsilon(r.t, want, r.SquaredError(gradient, prediction, target, 0.5), 1e-13)
		r.expect("gradient", gradient, 1, func(i int) (float64, float64) { return 0.5 * (p[i] - q[i]), 0.5 * (p[i] - q[i]) })
	})
}
