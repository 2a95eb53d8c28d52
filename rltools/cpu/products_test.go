package cpu

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

type shape struct{ rows, in, out int }

var shapes = []shape{
	{1, 1, 1}, {1, 13, 64}, {1, 64, 4}, {1, 40, 70}, {2, 1, 5}, {5, 7, 1}, {3, 33, 37},
	{19, 13, 35}, {37, 35, 4}, {37, 35, 1}, {18, 3, 40}, {300, 5, 3}, {9, 270, 18},
}

// sumULPs bounds the rounding of a sum of n products, in any order, relative to the sum of their magnitudes.
func sumULPs(n int) float64 { return float64(n + 2) }

// dot returns start + Σ term(k), and the sum of the magnitudes.
func dot(start float64, n int, term func(k int) float64) (sum, magnitude float64) {
	sum, magnitude = start, math.Abs(start)
	for k := range n {
		v := term(k)
		sum, magnitude = sum+v, magnitude+math.Abs(v)
	}
	return sum, magnitude
}

func (r *rig) checkAffine(s shape, f rltools.Activation, withBiases, withPre bool) {
	op := backend.Affine{Rows: s.rows, In: s.in, Out: s.out, Activation: f, Y: r.blank(s.rows * s.out)}
	var x, w []float64
	op.X, x = r.uniform(s.rows*s.in, -1, 1)
	op.Weights, w = r.uniform(s.in*s.out, -1, 1)
	biases := make([]float64, s.out)
	if withBiases {
		op.Biases, biases = r.uniform(s.out, -1, 1)
	}
	if withPre {
		op.Pre = r.blank(s.rows * s.out)
	}
	r.Affine(op)
	sum := func(i int) (float64, float64) {
		return dot(biases[i%s.out], s.in, func(k int) float64 { return x[i/s.out*s.in+k] * w[k*s.out+i%s.out] })
	}
	r.expect([]any{"Pre", s, f}, op.Pre, sumULPs(s.in), sum)
	r.expect([]any{"Y", s, f}, op.Y, 1, func(i int) (float64, float64) {
		const steepest = 1.2
		pre, magnitude := sum(i)
		y := references[f].value(pre)
		return y, steepest*sumULPs(s.in)*magnitude + valueULPs*math.Abs(y)
	})
	r.expectExactly("X", op.X, x...)
}

func TestAffine(t *testing.T) {
	eachActivation(t, func(r *rig, f rltools.Activation) {
		for i, s := range shapes {
			for variant := range 4 {
				if !testing.Short() || (4*i+variant+int(f))%13 == 0 {
					r.each(func() { r.checkAffine(s, f, variant&1 != 0, variant&2 != 0) })
				}
			}
		}
	})
}

func TestAffineOfOneRow(t *testing.T) {
	eachDevice(t, func(r *rig) {
		for out := 1; out <= pick(131, 270); out++ {
			ins := []int{1 + out%8, 17 - out%3}
			if out <= 16 || !testing.Short() {
				ins = []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 48}
			}
			for i, in := range ins {
				r.each(func() { r.checkAffine(shape{1, in, out}, rltools.Activation(i%2), i%3 != 1, false) })
			}
		}
	})
}

func (r *rig) checkAffineBackward(s shape, f rltools.Activation, variant int) {
	op := backend.AffineBackward{Rows: s.rows, In: s.in, Out: s.out, Activation: f, AddDX: variant&1 != 0}
	var x, w, dy, dx, dw, db []float64
	op.Weights, w = r.uniform(s.in*s.out, -1, 1)
	op.DY, dy = r.uniform(s.rows*s.out, -1, 1)
	dz := slices.Clone(dy)
	if f != rltools.Identity {
		op.Saved, _ = r.uniform(len(dy), -0.9, 0.9)
		op.Scratch = r.blank(len(dy))
		activated := r.blank(len(dy))
		r.ActivateBackward(f, activated, op.DY, op.Saved)
		dz = r.read(activated)
	}
	if variant&2 != 0 {
		op.DX, dx = r.blank(s.rows*s.in), make([]float64, s.rows*s.in)
		if op.AddDX {
			op.DX, dx = r.uniform(len(dx), -1, 1)
		}
	}
	if variant&4 != 0 {
		op.X, x = r.uniform(s.rows*s.in, -1, 1)
		op.DWeights, dw = r.uniform(len(w), -1, 1)
	}
	if variant&8 != 0 {
		op.DBiases, db = r.uniform(s.out, -1, 1)
	}
	if op.ThroughReLU = variant&16 != 0; op.ThroughReLU {
		op.X, _ = r.uniform(s.rows*s.in, -1, 1)
		r.Activate(rltools.ReLU, op.X, op.X)
		x = r.read(op.X)
	}
	r.AffineBackward(op)
	r.expect([]any{"DX", s, f}, op.DX, sumULPs(s.out), func(i int) (float64, float64) {
		if op.ThroughReLU && x[i] == 0 {
			return 0, 0
		}
		return dot(dx[i], s.out, func(k int) float64 { return dz[i/s.in*s.out+k] * w[i%s.in*s.out+k] })
	})
	r.expect([]any{"DWeights", s, f}, op.DWeights, sumULPs(s.rows), func(i int) (float64, float64) {
		return dot(dw[i], s.rows, func(k int) float64 { return x[k*s.in+i/s.out] * dz[k*s.out+i%s.out] })
	})
	r.expect([]any{"DBiases", s, f}, op.DBiases, sumULPs(s.rows), func(j int) (float64, float64) {
		return dot(db[j], s.rows, func(k int) float64 { return dz[k*s.out+j] })
	})
	r.expectExactly("DY", op.DY, dy...)
}

func TestAffineBackward(t *testing.T) {
	eachDevice(t, func(r *rig) {
		for i, s := range append(shapes, shape{70, 2, 65}) {
			for variant := 16 - pick(2, 16); variant < 16; variant++ {
				r.each(func() { r.checkAffineBackward(s, rltools.Activation((i+variant)%14), variant) })
			}
			for _, variant := range []int{14, 18, 30} {
				r.each(func() { r.checkAffineBackward(s, rltools.Identity, variant) })
			}
		}
	})
}

// A broken weight must show even behind a zero input and a ReLU, and only in its own column.
func TestAffineKeepsNaN(t *testing.T) {
	eachDevice(t, func(r *rig) {
		for _, s := range shapes {
			for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
				w := make([]float64, s.in*s.out)
				w[len(w)-1] = bad
				y := r.blank(s.rows * s.out)
				r.Affine(backend.Affine{
					Rows: s.rows, In: s.in, Out: s.out, Activation: rltools.ReLU,
					X: r.place(make([]float64, s.rows*s.in)...), Weights: r.place(w...), Y: y,
				})
				r.expect(s, y, 0, func(i int) (float64, float64) { return byPositive(float64(s.out-1-i%s.out), 0, math.NaN()), 0 })
				r.yard.Clear()
			}
		}
	})
}

func setThreads(t testing.TB, n int) {
	before := Threads()
	require.NoError(t, SetThreads(n))
	t.Cleanup(func() { require.NoError(t, SetThreads(before)) })
}

// Small integers make every sum exact, so that no way to cut the work may change a result.
func TestThreadsChangeOnlyRounding(t *testing.T) {
	large := []shape{{165, 163, 161}, {7, 700, 650}, {3, 1100, 900}, {2100, 301, 3}, {500, 300, 290}}
	eachDevice(t, func(r *rig) {
		integers := func(n int, floor float64) backend.Buffer {
			values := make([]float64, n)
			for i := range values {
				values[i] = max(float64(r.random.IntN(7)-3), floor)
			}
			return r.place(values...)
		}
		for _, s := range large[:pick(1, len(large))] {
			x, w, biases, dy := integers(s.rows*s.in, 0), integers(s.in*s.out, -3), integers(s.out, -3), integers(s.rows*s.out, -3)
			y, dz, dx, dw, db := r.blank(dy.Len()), r.blank(dy.Len()), r.blank(x.Len()), r.blank(w.Len()), r.blank(s.out)
			var want []float64
			for _, threads := range []int{1, 2, 3, 7, 32}[:pick(2, 5)] {
				setThreads(r.t, threads)
				r.Fill(dw, 1)
				r.Fill(db, 2)
				r.Affine(backend.Affine{Rows: s.rows, In: s.in, Out: s.out, Activation: rltools.ReLU, X: x, Weights: w, Biases: biases, Y: y})
				r.AffineBackward(backend.AffineBackward{
					Rows: s.rows, In: s.in, Out: s.out, Activation: rltools.ReLU,
					X: x, Weights: w, DY: dy, Saved: y, Scratch: dz, DX: dx, DWeights: dw, DBiases: db,
				})
				got := slices.Concat(r.read(y), r.read(dx), r.read(dw), r.read(db))
				r.Fill(dx, 0)
				r.AffineBackward(backend.AffineBackward{Rows: s.rows, In: s.in, Out: s.out, Weights: w, DY: dz, DX: dx, AddDX: true})
				require.True(r.t, slices.Equal(got[y.Len():][:dx.Len()], r.read(dx)), "%+v on %d threads, DX alone", s, threads)
				r.AffineBackward(backend.AffineBackward{Rows: s.rows, In: s.in, Out: s.out, ThroughReLU: true, X: x, Weights: w, DY: dz, DX: dx})
				r.AffineBackward(backend.AffineBackward{Rows: s.rows, In: s.in, Out: s.out, X: x, DY: dz, DWeights: dw, DBiases: db})
				if got = slices.Concat(got, r.read(dx), r.read(db)); want == nil {
					want = got
				}
				require.True(r.t, slices.Equal(want, got), "%+v on %d threads", s, threads)
				for _, b := range []backend.Buffer{y, dz, dx} {
					r.Fill(b, math.NaN())
				}
			}
			r.yard.Clear()
		}
	})
}
