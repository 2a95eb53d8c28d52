package backend

import "hyperdrone/rltools"

// Elementwise holds the operations that treat each element alone.
type Elementwise interface {
	// Blend sets y to a·x + b·y. x may be y.
	Blend(y Buffer, a float64, x Buffer, b float64)
	// BlendFactors is Blend where a 0 in just one of x and y counts as 1.
	BlendFactors(y Buffer, a float64, x Buffer, b float64)
	// Activate sets y to f(x). y may be x.
	Activate(f rltools.Activation, y, x Buffer)
	// ActivateBackward sets dx to dy·f'. saved is f's input if NeedsInput(f), else its output.
	// dx may be dy.
	ActivateBackward(f rltools.Activation, dx, dy, saved Buffer)
	// Add sets y to f(a + b), and optionally pre to a + b.
	Add(f rltools.Activation, y, pre, a, b Buffer)
	// Multiply sets y to a·b·scale. y may be a.
	Multiply(y, a, b Buffer, scale float64)
	// RoundBFloat16 sets y to the bfloat16 nearest to x, ties to even. NaN passes.
	RoundBFloat16(y, x Buffer)
	// Divide sets y to a/b.
	Divide(y, a, b Buffer)
	// ScaleShift sets y to x·scale + shift. Both are [features]; shift is optional.
	ScaleShift(y, x, scale, shift Buffer)
	// Clip sets y to x kept between low and high, which are [features] and optional. NaN passes.
	Clip(y, x, low, high Buffer)
	// ClipBackward sets dx to dy, or to zero where the clip changed x into y.
	ClipBackward(dx, dy, x, y Buffer)
	// Standardize sets y to (x - mean)·precision, clipped.
	Standardize(op Standardize, y, x Buffer)
	// StandardizeBackward sets dx to dy·precision, or to zero where the clip changed the value.
	StandardizeBackward(op Standardize, dx, dy, x Buffer)
}

// NeedsInput reports whether f's derivative is computed from f's input rather than its output.
func NeedsInput(f rltools.Activation) bool {
	switch f {
	case rltools.Identity, rltools.ReLU, rltools.Tanh, rltools.Sigmoid, rltools.FastTanh,
		rltools.ELU, rltools.LeakyReLU:
		return false
	default:
		return true
	}
}

// Standardize holds the statistics of the last axis.
type Standardize struct {
	Mean      Buffer  // [features]
	Precision Buffer  // [features]; a 0 counts as 1
	Clip      float64 // results stay within ±Clip; 0 for no limit. NaN passes.
}
