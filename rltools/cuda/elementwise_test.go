package cuda

import (
	"math"
	"slices"
	"testing"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// rounded allows for a few roundings of terms near 1.
var rounded = tolerance{ulps: 3, floor: 1}

func eachActivation(test func(f rltools.Activation)) {
	for f := rltools.Identity; f <= rltools.Softsign; f++ {
		test(f)
	}
}

func elementwiseOperations(r *rig, n int) {
	x, dy := r.spiked(n, -1, 1, nonFinite...), r.uniform(n, -1, 1)
	r.Blend(r.uniform(n, -1, 1), 0.25, x, -1.5)
	r.BlendFactors(r.whole(n, 0, 2), 0.25, r.whole(n, 0, 2), 0.75)
	r.MoveStatistics(backend.MoveStatistics{
		RunningMean: r.uniform(n, -1, 1), RunningVariance: r.uniform(n, 0, 1), Mean: x, Variance: r.spiked(n, 0, 1, 1, 1, 1, math.Inf(1)),
		Keep: 0.9, MeanShare: 0.1, VarianceShare: 0.125,
	})
	r.Activate(rltools.Tanh, r.blank(n), x)
	r.ActivateBackward(rltools.Tanh, r.blank(n), dy, x)
	r.ActivateBackward(rltools.Identity, r.blank(n), dy, backend.Buffer{})
	r.Add(rltools.SiLU, r.blank(n), r.blank(n), x, dy)
	r.Add(rltools.ReLU, r.blank(n), backend.Buffer{}, x, dy)
	r.Multiply(r.allow(r.blank(n), exactly), x, dy, -1)
	r.Divide(r.allow(r.blank(n), exactly), dy, r.spiked(n, -1, 1, 0, math.Inf(1), math.NaN()))
	r.RoundBFloat16(r.allow(r.blank(n), exactly), r.spiked(n, -1, 1, 1+0x1p-8, 1+0x3p-8, math.MaxFloat32, math.Inf(-1), math.NaN()))
	r.ClipBackward(r.blank(n), dy, r.spiked(n, 1, 1, math.NaN(), 0, 2), r.whole(n, 0, 2))

	y := r.uniform(n, -1, 1)
	r.Blend(y, 0.5, y, 0.125)
	r.Multiply(y, y, dy, 1)
	r.Activate(rltools.Sigmoid, y, y)
	r.ActivateBackward(rltools.Softsign, y, y, dy)
}

func TestElementwiseAtEveryLength(t *testing.T) {
	for _, n := range awkwardLengths() {
		compare(t, n, rounded, func(r *rig) { elementwiseOperations(r, n) })
	}
	compareMisaligned(t, "misaligned", rounded, func(r *rig) { elementwiseOperations(r, 8) })
}

func featureOperations(r *rig, rows, features int) {
	n, none := rows*features, backend.Buffer{}
	x, dy := r.spiked(n, -2, 2, nonFinite...), r.uniform(n, -1, 1)
	low, high := r.spiked(features, -1, 0, math.Inf(-1)), r.spiked(features, 0, 1, 0)
	r.ScaleShift(r.blank(n), x, high, low)
	r.ScaleShift(r.blank(n), x, high, none)
	for _, bounds := range [][2]backend.Buffer{{low, high}, {low, none}, {none, high}, {none, none}} {
		r.Clip(r.allow(r.blank(n), exactly), x, bounds[0], bounds[1])
	}
	// Whole numbers reach the limit exactly, and on both devices alike.
	op, whole := backend.Standardize{Mean: r.whole(features, -2, 2), Precision: r.whole(features, 0, 2)}, r.whole(n, -3, 3)
	for _, op.Clip = range []float64{0, 2} {
		r.Standardize(op, r.blank(n), x)
		r.StandardizeBackward(op, r.blank(n), dy, whole)
	}
	r.StandardizeBackward(op, r.blank(n), dy, r.spiked(n, 0, 0, nonFinite...))
	op.Clip = 0
	r.StandardizeBackward(op, r.blank(n), dy, none)
}

func TestFeatureOperations(t *testing.T) {
	for _, s := range withLarge([][2]int{{1, 1}, {4, 3}, {5, 33}, {64, 18}, {1400, 3}}, [2]int{40000, 100}) {
		compare(t, s, rounded, func(r *rig) { featureOperations(r, s[0], s[1]) })
	}
	compareMisaligned(t, "misaligned", rounded, func(r *rig) { featureOperations(r, 2, 4) })
}

// CUDA documents errors of up to 2 ulps for expf and tanhf, and 4 for erfcf.
const (
	activationULPs = 6
	slopeULPs      = 8
)

// activationArguments returns numbers of every magnitude, and of both signs.
func activationArguments(r *rig) []float64 {
	x := append([]float64{0, 3, -3, 20, math.MaxFloat32, -math.MaxFloat32, 0x1p-149, -0x1p-149}, nonFinite...)
	for range 1000 {
		u := r.between(-1, 1)
		x = append(x, u, 6*u, 25*u, 110*u, math.Copysign(math.Exp2(r.between(-125, 125)), u))
	}
	return x
}

// forgiveness is the factor by which the tanh GELUs magnify the rounding of their exponent, as on the CPU.
func forgiveness(f rltools.Activation, x float64) float64 {
	if f != rltools.GELUTanh && f != rltools.GELURLtools || !(x < 0) {
		return 1
	}
	return 1 + min(-0.8*x*(1+0.044715*x*x), 500)
}

func TestActivationAccuracy(t *testing.T) {
	eachActivation(func(f rltools.Activation) {
		compare(t, f, exactly, func(r *rig) {
			x := activationArguments(r)
			y := r.blank(len(x))
			r.Activate(f, y, r.place(x...))
			for i, v := range r.read(r.ignore(y)) {
				r.returned(tolerance{ulps: activationULPs * forgiveness(f, x[i])}, v)
			}
		})
	})
}

func TestSlopeAccuracy(t *testing.T) {
	eachActivation(func(f rltools.Activation) {
		compare(t, f, exactly, func(r *rig) {
			x := activationArguments(r)
			if f == rltools.Tanh || f == rltools.FastTanh || f == rltools.Sigmoid {
				for i := range x {
					x[i] = math.Tanh(x[i]) // their slopes take a bounded output
				}
			}
			dx := r.blank(len(x))
			r.ActivateBackward(f, dx, r.spiked(len(x), 1, 2, math.NaN()), r.place(x...))
			for i, v := range r.read(r.ignore(dx)) {
				l := tolerance{ulps: slopeULPs * forgiveness(f, x[i])}
				if backend.NeedsInput(f) && x[i] < 0 && x[i] > -3 {
					l.floor = 0.25 // a gated function has its minimum here, where two terms cancel
				}
				r.returned(l, v)
			}
		})
	})
}

// A policy's action must not leave its range by a rounding error.
func TestBoundedActivationsStayInRange(t *testing.T) {
	for f, x := range map[rltools.Activation][2]float64{
		rltools.FastTanh: {2.97, 3.01}, rltools.Tanh: {7, 11}, rltools.Sigmoid: {14, 20}, rltools.Softsign: {1e6, 1e8},
	} {
		compare(t, f, rounded, func(r *rig) {
			y := r.uniform(5000, x[0], x[1])
			r.Activate(f, y, y)
			r.returned(exactly, max(slices.Max(r.read(y)), 1))
		})
	}
}
