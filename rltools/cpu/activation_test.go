package cpu

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// reference is an activation in float64, for finite arguments.
type reference struct {
	value func(x float64) float64
	// slope takes the saved value. It returns the slope as two terms, whose cancellation is forgiven.
	slope func(saved float64) (float64, float64)
	// low and high are the limits at ∓∞.
	low, high float64
	// exponent, if set, is what the function exponentiates. Its own rounding is magnified by its size.
	exponent func(x float64) float64
}

func logistic(x float64) float64 {
	if x < 0 {
		return math.Exp(x) / (1 + math.Exp(x))
	}
	return 1 / (1 + math.Exp(-x))
}

func rationalTanh(x float64) float64 {
	c := math.Max(-3, math.Min(3, x))
	return c * (27 + c*c) / (27 + 9*c*c)
}

func logOnePlusExp(x float64) float64 { return math.Max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

func byPositive(x, yes, no float64) float64 {
	if x > 0 {
		return yes
	}
	return no
}

func tanhGELUReference(a float64) reference {
	u := func(x float64) float64 { return 2 * a * (x + 0.044715*x*x*x) }
	return reference{
		value: func(x float64) float64 { return x * logistic(u(x)) },
		slope: func(x float64) (float64, float64) {
			return logistic(u(x)), x * logistic(u(x)) * logistic(-u(x)) * 2 * a * (1 + 3*0.044715*x*x)
		},
		high:     math.Inf(1),
		exponent: u,
	}
}

var references = func() map[rltools.Activation]reference {
	inf := math.Inf(1)
	oneMinusSquare := func(y float64) (float64, float64) { return 1, -y * y }
	phi := func(x float64) float64 { return 0.5 * math.Erfc(-x/math.Sqrt2) }
	return map[rltools.Activation]reference{
		rltools.Identity: {value: func(x float64) float64 { return x }, slope: func(float64) (float64, float64) { return 1, 0 }, low: -inf, high: inf},
		rltools.ReLU: {
			value: func(x float64) float64 { return byPositive(x, x, 0) },
			slope: func(y float64) (float64, float64) { return byPositive(y, 1, 0), 0 }, high: inf,
		},
		rltools.Tanh:        {value: math.Tanh, slope: oneMinusSquare, low: -1, high: 1},
		rltools.Sigmoid:     {value: logistic, slope: func(y float64) (float64, float64) { return y * (1 - y), 0 }, high: 1},
		rltools.FastTanh:    {value: rationalTanh, slope: oneMinusSquare, low: -1, high: 1},
		rltools.GELURLtools: tanhGELUReference(1 / math.Sqrt(2*math.Pi)),
		rltools.GELUTanh:    tanhGELUReference(math.Sqrt(2 / math.Pi)),
		rltools.GELU: {
			value: func(x float64) float64 { return x * phi(x) },
			slope: func(x float64) (float64, float64) { return phi(x), x * math.Exp(-x*x/2) / math.Sqrt(2*math.Pi) }, high: inf,
		},
		rltools.ELU: {
			value: func(x float64) float64 { return byPositive(x, x, math.Expm1(x)) },
			slope: func(y float64) (float64, float64) { return byPositive(y, 1, y+1), 0 }, low: -1, high: inf,
		},
		rltools.LeakyReLU: {
			value: func(x float64) float64 { return byPositive(x, x, x/100) },
			slope: func(y float64) (float64, float64) { return byPositive(y, 1, 0.01), 0 }, low: -inf, high: inf,
		},
		rltools.SiLU: {
			value: func(x float64) float64 { return x * logistic(x) },
			slope: func(x float64) (float64, float64) { return logistic(x), x * logistic(x) * logistic(-x) }, high: inf,
		},
		rltools.Softplus: { // PyTorch's is linear above 20
			value: func(x float64) float64 { return byPositive(x-20, x, logOnePlusExp(x)) },
			slope: func(x float64) (float64, float64) { return byPositive(x-20, 1, logistic(x)), 0 }, high: inf,
		},
		rltools.Mish: {
			value: func(x float64) float64 { return x * math.Tanh(logOnePlusExp(x)) },
			slope: func(x float64) (float64, float64) {
				s := logOnePlusExp(x)
				return math.Tanh(s), x * logistic(x) * 4 * logistic(2*s) * logistic(-2*s)
			},
			high: inf,
		},
		rltools.Softsign: {
			value: func(x float64) float64 { return x / (1 + math.Abs(x)) },
			slope: func(x float64) (float64, float64) { return math.Pow(1+math.Abs(x), -2), 0 }, low: -1, high: 1,
		},
	}
}()

const (
	valueULPs = 4
	slopeULPs = 5
)

// forgiveness widens the tolerance where an exponent of size e makes one ulp of x into e ulps.
func (f reference) forgiveness(x float64) float64 {
	if f.exponent == nil {
		return 1
	}
	return 1 + math.Min(math.Max(-f.exponent(x), 0), 1000)/2
}

func eachActivation(t *testing.T, test func(r *rig, f rltools.Activation)) {
	eachDevice(t, func(r *rig) {
		for f := rltools.Identity; f <= rltools.Softsign; f++ {
			test(r, f)
		}
	})
}

// checkActivation checks f and its gradient at x, in place or not.
func (r *rig) checkActivation(f rltools.Activation, x []float64, inPlace bool) {
	ref, n := references[f], len(x)
	in, out, dx := r.place(x...), r.blank(n), r.blank(n)
	dy, gradient := r.uniform(n, 1, 2)
	source := in
	if inPlace {
		out, dx = r.place(x...), dy
		source = out
	}
	r.Activate(f, out, source)
	r.expect(f, out, valueULPs, func(i int) (float64, float64) {
		y := ref.value(x[i])
		return y, y * ref.forgiveness(x[i])
	})
	saved := out
	if backend.NeedsInput(f) {
		saved = in
	}
	r.ActivateBackward(f, dx, dy, saved)
	kept := r.read(saved)
	r.expect(f.String()+" backward", dx, slopeULPs, func(i int) (float64, float64) {
		a, b := ref.slope(kept[i])
		return gradient[i] * (a + b), gradient[i] * (math.Abs(a) + math.Abs(b)) * ref.forgiveness(x[i])
	})
}

func TestActivationsAtEveryLength(t *testing.T) {
	eachActivation(t, func(r *rig, f rltools.Activation) {
		r.eachLength(func(n int) {
			_, x := r.uniform(n, -4, 4)
			r.checkActivation(f, x, n%2 == 0)
		})
	})
}

func TestActivationAccuracy(t *testing.T) {
	eachActivation(t, func(r *rig, f rltools.Activation) {
		x := []float64{0, math.Copysign(0, -1), 3, -3, math.MaxFloat32, -math.MaxFloat32, 0x1p-149, -0x1p-149}
		for range pick(200, 20000) {
			u := 2*r.random.Float64() - 1
			anyMagnitude := math.Copysign(math.Exp2(250*r.random.Float64()-125), u)
			x = append(x, r.round(u), r.round(6*u), r.round(25*u), r.round(110*u), r.round(anyMagnitude))
		}
		r.each(func() { r.checkActivation(f, x, false) })
	})
}

func TestActivationsOfInfinityAndNaN(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	eachActivation(t, func(r *rig, f rltools.Activation) {
		ref := references[f]
		x, y, dx := r.place(-inf, inf, nan, -nan), r.blank(4), r.blank(4)
		r.Activate(f, y, x)
		r.expectExactly(f, y, ref.low, ref.high, nan, nan)
		saved := y
		if backend.NeedsInput(f) {
			saved = x
		}
		r.ActivateBackward(f, dx, r.place(1, 1, 1, 1), saved)
		want := []float64{0, byPositive(ref.high-1, 1, 0), nan, nan}
		switch f {
		case rltools.Identity:
			want = []float64{1, 1, 1, 1}
		case rltools.LeakyReLU:
			want[0] = 0.01
		}
		r.expectExactly(f.String()+" backward", dx, want...)
		r.ActivateBackward(f, dx, r.place(nan, nan, nan, nan), saved)
		if want = []float64{nan, nan, nan, nan}; f == rltools.ReLU {
			want[0] = 0 // as in PyTorch
		}
		r.expectExactly(f.String()+" of a NaN gradient", dx, want...)
		r.yard.Clear()
	})
}

// A policy's action must not leave its range by a rounding error.
func TestBoundedActivationsStayInRange(t *testing.T) {
	eachDevice(t, func(r *rig) {
		for f, x := range map[rltools.Activation][2]float64{
			rltools.FastTanh: {2.97, 3.01}, rltools.Tanh: {7, 11}, rltools.Sigmoid: {14, 20}, rltools.Softsign: {1e6, 1e8},
		} {
			y, _ := r.uniform(pick(500, 50000), x[0], x[1])
			r.Activate(f, y, y)
			for _, v := range r.read(y) {
				if v > 1 {
					r.t.Fatalf("%v gave %v", f, v)
				}
			}
		}
	})
}
