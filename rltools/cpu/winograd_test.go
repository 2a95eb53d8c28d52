package cpu

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// winogradULPs of the largest element is the bound in docs/runtime.md, 2.4e-6 in float32.
const winogradULPs = 20

// eachWinogradShape has odd sides, every padding, ragged channels, and several blocks, passes and groups.
func (r *rig) eachWinogradShape(test func(s convShape)) {
	tall := squareConv(2, 21, 24, 16, 3, 1, 1)
	tall.Width, tall.Padding[1] = 8, 2
	shapes := []convShape{
		squareConv(1, 11, 17, 19, 3, 1, 1), squareConv(2, 10, 16, 37, 3, 1, 0), squareConv(1, 12, 33, 16, 3, 1, 3), tall,
		squareConv(3, 27, 16, 18, 3, 1, 1), squareConv(1, 16, 64, 64, 3, 1, 1), squareConv(2, 7, 270, 20, 3, 1, 1),
		squareConv(2, 7, 20, 270, 3, 1, 1), squareConv(8, 4, 130, 131, 3, 1, 1),
	}
	for i, s := range shapes[:pick(1, len(shapes))] {
		r.yard.Gap = i % 2 * 19
		test(s)
		r.yard.Clear()
	}
}

// expectNear allows each element an error in proportion to the largest.
func (r *rig) expectNear(what any, got backend.Buffer, want []float64, f rltools.Activation) {
	r.t.Helper()
	largest := max(slices.Max(want), -slices.Min(want))
	r.expect(what, got, winogradULPs, func(i int) (float64, float64) { return references[f].value(want[i]), largest })
}

func TestWinograd(t *testing.T) {
	eachDevice(t, func(r *rig) {
		r.eachWinogradShape(func(s convShape) {
			xBuffer, x := r.uniform(s.InSize(), 0, 1)
			wBuffer, w := r.uniform(s.wSize(), -1, 1)
			biasBuffer, biases := r.uniform(s.out, -1, 1)
			dyBuffer, dy := r.uniform(s.ySize(), -1, 1)
			dwBuffer, dw := r.uniform(len(w), -1, 1)
			y, dx := slices.Repeat(biases, s.OutCells()), make([]float64, len(x))
			s.eachTerm(func(iy, ix, iw int) {
				y[iy] += x[ix] * w[iw]
				dx[ix] += dy[iy] * w[iw]
				dw[iw] += dy[iy] * x[ix]
			})
			for _, f := range []rltools.Activation{rltools.ReLU, rltools.Identity, rltools.Softsign}[:pick(1, 3)] {
				op := backend.Conv{Window: s.Window, Out: s.out, Activation: f, X: xBuffer, Weights: wBuffer, Biases: biasBuffer, Y: r.blank(len(y))}
				if f == rltools.Softsign {
					op.Pre = r.blank(len(y))
				}
				r.Conv(op)
				r.expectNear([]any{"Y", s, f}, op.Y, y, f)
				r.expectNear([]any{"Pre", s}, op.Pre, y, rltools.Identity)
			}
			op := backend.ConvBackward{Window: s.Window, Out: s.out, X: xBuffer, Weights: wBuffer, DY: dyBuffer, DX: r.blank(len(x)), DWeights: dwBuffer}
			r.ConvBackward(op)
			r.expectNear([]any{"DX", s}, op.DX, dx, rltools.Identity)
			r.expectNear([]any{"DWeights", s}, op.DWeights, dw, rltools.Identity)
		})
	})
}

// An infinity may turn into NaN, but neither goes further than in a direct sum, except to the other
// taps of the same weights.
func TestWinogradConfinesNaN(t *testing.T) {
	if testing.Short() {
		t.Skip("TestWinograd covers the kernels")
	}
	eachDevice(t, func(r *rig) {
		r.eachWinogradShape(func(s convShape) {
			x, _ := r.uniform(s.InSize(), -1, 1)
			w, _ := r.uniform(s.wSize(), -1, 1)
			dy, _ := r.uniform(s.ySize(), -1, 1)
			for _, b := range []backend.Buffer{x, dy} {
				r.Fill(b.Slice(r.random.IntN(b.Len()), 1), math.NaN())
				r.Fill(b.Slice(r.random.IntN(b.Len()), 1), math.Inf(1))
			}
			broken := func(direct bool) (cells, weights, pairs []bool) {
				y, dx, dw := r.blank(dy.Len()), r.blank(x.Len()), r.place(make([]float64, w.Len())...)
				r.Conv(backend.Conv{Window: s.Window, Out: s.out, Direct: direct, X: x, Weights: w, Y: y})
				r.ConvBackward(backend.ConvBackward{Window: s.Window, Out: s.out, Direct: direct, X: x, Weights: w, DY: dy, DX: dx, DWeights: dw})
				for _, v := range slices.Concat(r.read(y), r.read(dx)) {
					cells = append(cells, math.IsNaN(v*0))
				}
				pairs = make([]bool, s.Channels*s.out)
				for i, v := range r.read(dw) {
					weights = append(weights, math.IsNaN(v*0))
					pairs[i%len(pairs)] = pairs[i%len(pairs)] || weights[i]
				}
				return cells, weights, pairs
			}
			wantCells, wantWeights, wantPairs := broken(true)
			cells, weights, pairs := broken(false)
			require.True(r.t, slices.Equal(wantCells, cells) && slices.Equal(wantPairs, pairs), "%+v", s)
			for i, want := range wantWeights {
				require.True(r.t, weights[i] || !want, "%+v: weight %d", s, i)
			}
		})
	})
}

// The shapes have odd and even sides, every padding, ragged channels, and several blocks and passes.
func TestStridedWinograd(t *testing.T) {
	eachDevice(t, func(r *rig) {
		packer, ok := r.Device.(backend.PackedConvolutions)
		if !ok {
			return
		}
		tall := squareConv(2, 41, 48, 51, 3, 2, 1)
		tall.Width, tall.Padding[1] = 8, 2
		wide := squareConv(1, 49, 4, 33, 7, 2, 3)
		wide.Width, wide.Kernel[1], wide.Stride[1], wide.Padding[1] = 101, 4, 1, 5
		shapes := []convShape{
			squareConv(1, 14, 49, 51, 3, 2, 1), squareConv(1, 54, 2, 32, 7, 2, 0), // one of each form, for the emulators
			squareConv(3, 13, 48, 70, 3, 2, 0), squareConv(2, 14, 56, 48, 3, 2, 0), tall,
			squareConv(1, 11, 53, 48, 3, 2, 3), squareConv(2, 53, 48, 48, 3, 2, 1), squareConv(1, 13, 270, 49, 3, 2, 1),
			squareConv(2, 49, 3, 35, 7, 2, 3), squareConv(1, 40, 6, 32, 7, 2, 8), wide,
		}
		for i, s := range shapes[:pick(2, len(shapes))] {
			r.yard.Gap = i % 2 * 19
			setThreads(r.t, 1+i%3)
			op := backend.Conv{Window: s.Window, Out: s.out}
			var x, w, biases []float64
			op.X, x = r.uniform(s.InSize(), 0, 1)
			op.Weights, w = r.uniform(s.wSize(), -1, 1)
			op.Biases, biases = r.uniform(s.out, -1, 1)
			packed := r.blank(packer.PackedSize(s.Window, s.out))
			require.Greater(r.t, packed.Len(), len(w)*11/7, "%+v does not use Winograd's method", s)
			require.NoError(r.t, packer.Pack(packed, op, backend.Normalize{}))
			want := slices.Repeat(biases, s.OutCells())
			s.eachTerm(func(iy, ix, iw int) { want[iy] += x[ix] * w[iw] })
			for _, op.Activation = range []rltools.Activation{rltools.ReLU, rltools.Softsign, rltools.Identity} {
				op.Y = r.blank(len(want))
				packer.PackedConv(op, packed)
				r.expectNear([]any{s, op.Activation}, op.Y, want, op.Activation)
			}

			// An input changes no bit of the outputs whose windows leave it out.
			before, reached := r.read(op.Y), make([]bool, len(want))
			for _, value := range []float64{math.NaN(), math.Inf(1), math.NaN(), math.Inf(-1)} {
				at := r.random.IntN(len(x))
				x[at] = value
				r.Fill(op.X.Slice(at, 1), value)
			}
			s.eachTerm(func(iy, ix, _ int) { reached[iy] = reached[iy] || math.IsNaN(x[ix]*0) })
			packer.PackedConv(op, packed)
			for j, y := range r.read(op.Y) {
				if reached[j] != math.IsNaN(y*0) || !reached[j] && y != before[j] {
					r.t.Fatalf("%+v: output %d went from %v to %v", s, j, before[j], y)
				}
			}
			r.yard.Clear()
		}
	})
}

func TestPackedConv(t *testing.T) {
	eachDevice(t, func(r *rig) {
		packer, ok := r.Device.(backend.PackedConvolutions)
		require.Equal(r.t, r.dtype == rltools.Float32, ok)
		shapes := []convShape{
			squareConv(1, 4, 2, 65, 2, 1, 1), squareConv(1, 7, 150, 270, 3, 1, 1), squareConv(3, 14, 33, 18, 3, 1, 1), squareConv(1, 14, 70, 200, 3, 2, 1),
			squareConv(2, 41, 3, 20, 7, 2, 3), squareConv(3, 9, 300, 5, 1, 1, 0), squareConv(1, 3, 40, 9, 3, 1, 0), wideConv(2, 51, 44, 17, 2, 4),
		}
		for i := 0; ok && i < pick(1, len(shapes)); i++ {
			s, f := shapes[i], []rltools.Activation{rltools.ReLU, rltools.Softsign}[i%2]
			op := backend.Conv{Window: s.Window, Out: s.out, Activation: f}
			n := backend.Normalize{Epsilon: 0.1}
			var x, w, biases, gamma, beta, mean, variance []float64
			op.X, x = r.uniform(s.InSize(), -1, 1)
			op.Weights, w = r.uniform(s.wSize(), -1, 1)
			op.Biases, biases = r.uniform(s.out, -1, 1)
			n.Gamma, gamma = r.uniform(s.out, -2, 2)
			n.Beta, beta = r.uniform(s.out, -1, 1)
			n.Mean, mean = r.uniform(s.out, -1, 1)
			n.Variance, variance = r.uniform(s.out, 0, 2)
			want := slices.Repeat(biases, s.OutCells())
			s.eachTerm(func(iy, ix, iw int) { want[iy] += x[ix] * w[iw] })
			for j, v := range want {
				c := j % s.out
				want[j] = gamma[c]*(v-mean[c])/math.Sqrt(variance[c]+n.Epsilon) + beta[c]
			}
			for _, threads := range []int{1, 3}[:pick(1, 2)] {
				setThreads(r.t, threads)
				packed := r.blank(packer.PackedSize(s.Window, s.out))
				require.NoError(r.t, packer.Pack(packed, op, n))
				op.Y = r.blank(len(want))
				packer.PackedConv(op, packed)
				r.expectNear([]any{s, threads}, op.Y, want, f)
			}
			r.yard.Clear()
		}
	})
}

// Threads share rows or columns, which must change no bit and need no memory.
func TestPackedConvIgnoresThreads(t *testing.T) {
	if testing.Short() {
		t.Skip("too large to emulate")
	}
	eachDevice(t, func(r *rig) {
		packer, ok := r.Device.(backend.PackedConvolutions)
		if !ok {
			return
		}
		for i, s := range []convShape{
			squareConv(1, 27, 40, 50, 3, 1, 1), squareConv(1, 7, 150, 270, 3, 1, 1), squareConv(2, 13, 100, 330, 3, 1, 1),
			squareConv(1, 27, 50, 200, 3, 2, 1), squareConv(2, 61, 3, 20, 7, 2, 3), squareConv(2, 61, 3, 40, 7, 2, 3),
		} {
			op := backend.Conv{Window: s.Window, Out: s.out, Activation: []rltools.Activation{rltools.ReLU, rltools.Softsign}[i%2]}
			op.X, _ = r.uniform(s.InSize(), -1, 1)
			op.Weights, _ = r.uniform(s.wSize(), -1, 1)
			op.Biases, _ = r.uniform(s.out, -1, 1)
			packed := r.blank(packer.PackedSize(s.Window, s.out))
			require.NoError(r.t, packer.Pack(packed, op, backend.Normalize{}))
			var want []float64
			for _, threads := range []int{1, 2, 3, 10} {
				setThreads(r.t, threads)
				op.Y = r.blank(s.ySize())
				require.Zero(r.t, testing.AllocsPerRun(2, func() { packer.PackedConv(op, packed) }))
				if threads == 1 {
					want = r.read(op.Y)
				}
				r.expectExactly([]any{s, threads}, op.Y, want...)
			}
			r.yard.Clear()
		}
	})
}
