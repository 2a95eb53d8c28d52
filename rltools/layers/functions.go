package layers

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Exp is eˣ on each element.
type Exp struct{}

// Log is the natural logarithm of each element. Zero gives -∞, and a negative number NaN.
type Log struct{}

// Sqrt is √x on each element. A negative number gives NaN, and the slope at 0 is infinite.
type Sqrt struct{}

// Sin is the sine of each element, in radians.
type Sin struct{}

// Cos is the cosine of each element, in radians.
type Cos struct{}

// Abs is |x| on each element. Its slope at 0 is 0.
type Abs struct{}

// Power raises each element to Exponent, which is 0.5, -0.5, or a whole number from -16 to 16 other than 0.
type Power struct {
	Exponent float64 `json:"exponent"`
}

// Kind implements rltools.Layer.
func (Exp) Kind() string { return "exp" }

// Kind implements rltools.Layer.
func (Log) Kind() string { return "log" }

// Kind implements rltools.Layer.
func (Sqrt) Kind() string { return "sqrt" }

// Kind implements rltools.Layer.
func (Sin) Kind() string { return "sin" }

// Kind implements rltools.Layer.
func (Cos) Kind() string { return "cos" }

// Kind implements rltools.Layer.
func (Abs) Kind() string { return "abs" }

// Kind implements rltools.Layer.
func (Power) Kind() string { return "power" }

func apply(s *graph.Scope, f backend.Function, in ...graph.Value) graph.Value {
	return s.Node(graph.Math{Function: f}, s.One(in).Shape, in...)
}

func (Exp) lower(s *graph.Scope, in []graph.Value) graph.Value  { return apply(s, backend.Exp, in...) }
func (Log) lower(s *graph.Scope, in []graph.Value) graph.Value  { return apply(s, backend.Log, in...) }
func (Sqrt) lower(s *graph.Scope, in []graph.Value) graph.Value { return apply(s, backend.Sqrt, in...) }
func (Sin) lower(s *graph.Scope, in []graph.Value) graph.Value  { return apply(s, backend.Sin, in...) }
func (Cos) lower(s *graph.Scope, in []graph.Value) graph.Value  { return apply(s, backend.Cos, in...) }
func (Abs) lower(s *graph.Scope, in []graph.Value) graph.Value  { return apply(s, backend.Abs, in...) }

const maxExponent = 16

func (l Power) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x, size := s.One(in), math.Abs(l.Exponent)
	switch {
	case l.Exponent == 1:
		return s.Node(graph.Activate{}, x.Shape, x)
	case size == 0.5:
		x = apply(s, backend.Sqrt, x)
	case size == 0 || size > maxExponent || size != math.Trunc(size):
		s.Fail(rltools.ErrArgument, "exponent must be 0.5, -0.5, or a whole number from -%d to %d other than 0, got %v",
			maxExponent, maxExponent, l.Exponent)
	}
	if l.Exponent < 0 {
		x = apply(s, backend.Reciprocal, x)
	}
	return wholePower(s, x, int(math.Ceil(size)))
}

// wholePower multiplies by repeated squaring.
func wholePower(s *graph.Scope, x graph.Value, n int) graph.Value {
	if n == 1 {
		return x
	}
	half := wholePower(s, x, n/2)
	y := Multiply{}.lower(s, []graph.Value{half, half})
	if n%2 == 1 {
		y = Multiply{}.lower(s, []graph.Value{y, x})
	}
	return y
}
