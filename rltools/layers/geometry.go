package layers

import (
	"cmp"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Sum adds up the last axis, [..., n] to [..., 1].
type Sum struct{}

// Mean averages the last axis, [..., n] to [..., 1].
type Mean struct{}

// Ord chooses a vector norm.
type Ord string

// The norms. An empty Ord is L2.
const (
	L1   Ord = "1"   // Σ|x|
	L2   Ord = "2"   // √Σx²
	LInf Ord = "inf" // max |x|; equal elements share the gradient evenly
)

// Norm is the length of the last axis, [..., n] to [..., 1]. Its gradient at the zero vector is 0.
type Norm struct {
	Ord Ord `json:"ord"`
}

// Normalize is x/max(‖x‖, Epsilon) on the last axis.
type Normalize struct {
	Ord Ord `json:"ord"`
	// Epsilon is 1e-12 if left out.
	Epsilon float64 `json:"eps"`
}

// Cross is the cross product a × b, for two inputs of one shape [..., 3].
type Cross struct{}

// Kind implements rltools.Layer.
func (Sum) Kind() string { return "sum" }

// Kind implements rltools.Layer.
func (Mean) Kind() string { return "mean" }

// Kind implements rltools.Layer.
func (Norm) Kind() string { return "norm" }

// Kind implements rltools.Layer.
func (Normalize) Kind() string { return "normalize" }

// Kind implements rltools.Layer.
func (Cross) Kind() string { return "cross" }

func reduce(s *graph.Scope, r backend.Reduction, floor float64, x graph.Value) graph.Value {
	return s.Node(graph.Reduce{Reduction: r, Floor: floor}, graph.WithFeatures(x, 1), x)
}

func (Sum) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return reduce(s, backend.Sum, 0, s.One(in))
}

func (Mean) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return reduce(s, backend.Mean, 0, s.One(in))
}

func (o Ord) norm(s *graph.Scope, floor float64, x graph.Value) graph.Value {
	switch o {
	case L1:
		return reduce(s, backend.Sum, floor, apply(s, backend.Abs, x))
	case LInf:
		return reduce(s, backend.Largest, floor, apply(s, backend.Abs, x))
	case L2, "":
	default:
		s.Fail(rltools.ErrArgument, "unknown ord %q; expected %s, %s or %s", o, L1, L2, LInf)
	}
	return reduce(s, backend.Length, floor, x)
}

func (l Norm) lower(s *graph.Scope, in []graph.Value) graph.Value { return l.Ord.norm(s, 0, s.One(in)) }

func (l Normalize) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.NotNegative("eps", l.Epsilon)
	s.Reaches("eps", l.Epsilon)
	s.Reaches("1/eps", 4/cmp.Or(l.Epsilon, 1)) // A subnormal one would count as zero.
	return Divide{}.lower(s, []graph.Value{x, l.Ord.norm(s, cmp.Or(l.Epsilon, 1e-12), x)})
}

func (Cross) lower(s *graph.Scope, in []graph.Value) graph.Value {
	a, b := two(s, in)
	if a.Features() != 3 || !slices.Equal(a.Shape, b.Shape) {
		s.Fail(rltools.ErrShape, "expected two inputs of one shape [..., 3], got %s and %s", graph.Format(a.Shape), graph.Format(b.Shape))
	}
	// (x, y, z, x, y, z) holds both (y, z, x) and (z, x, y).
	rotations := func(v graph.Value) (yzx, zxy graph.Value) {
		twice := Concatenate{}.lower(s, []graph.Value{v, v})
		return s.Node(graph.Slice{Start: 1, Stop: 4}, v.Shape, twice), s.Node(graph.Slice{Start: 2, Stop: 5}, v.Shape, twice)
	}
	a1, a2 := rotations(a)
	b1, b2 := rotations(b)
	return Subtract{}.lower(s, []graph.Value{Multiply{}.lower(s, []graph.Value{a1, b2}), Multiply{}.lower(s, []graph.Value{a2, b1})})
}
