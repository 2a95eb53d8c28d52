package layers

import (
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Clip keeps each feature between Low and High. Each of those holds one number for all features,
// one for each feature, or none for no bound. They become the constant parameters "low" and "high"
// [features].
type Clip struct {
	Low  []float64 `json:"low"`
	High []float64 `json:"high"`
}

// ScaleShift is x·scale + shift on the last axis. Scale and Shift each hold one number for all
// features, one for each feature, or none for the defaults 1 and 0. They become the constant
// parameters "scale" and "shift" [features].
type ScaleShift struct {
	Scale []float64 `json:"scale"`
	Shift []float64 `json:"shift"`
}

// Kind implements rltools.Layer.
func (Clip) Kind() string { return "clip" }

// Kind implements rltools.Layer.
func (ScaleShift) Kind() string { return "scale_shift" }

// declareConstants declares a vector of the given values, or of one of them repeated.
func declareConstants(s *graph.Scope, name string, values []float64, features int) {
	if len(values) != 1 && len(values) != features {
		s.Fail(rltools.ErrShape, "%s: expected 1 number or one for each of %d features, got %d", name, features, len(values))
	}
	s.Vector(name, rltools.CategoryConstant, func(*rand.Rand) func() float64 {
		i := -1
		return func() float64 { i++; return values[i%len(values)] }
	}, features)
}

func (l Clip) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x, op := s.One(in), graph.Clip{Low: len(l.Low) > 0, High: len(l.High) > 0}
	if !op.Low && !op.High {
		s.Fail(rltools.ErrArgument, "expected low, high or both")
	}
	// A low that overflows to -∞, or a high to +∞, is harmless: it still clips nothing.
	if op.Low {
		declareConstants(s, "low", l.Low, x.Features())
		s.Reaches("low", max(0, slices.Max(l.Low)))
	}
	if op.High {
		declareConstants(s, "high", l.High, x.Features())
		s.Reaches("high", min(0, slices.Min(l.High)))
	}
	for i := 0; op.Low && op.High && i < max(len(l.Low), len(l.High)); i++ {
		if low, high := l.Low[i%len(l.Low)], l.High[i%len(l.High)]; low > high {
			s.Fail(rltools.ErrArgument, "low %v exceeds high %v for feature %d", low, high, i)
		}
	}
	return s.Node(op, x.Shape, x)
}

func (l ScaleShift) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	if len(l.Scale) == 0 {
		l.Scale = []float64{1}
	}
	if len(l.Shift) == 0 {
		l.Shift = []float64{0}
	}
	declareConstants(s, "scale", l.Scale, x.Features())
	declareConstants(s, "shift", l.Shift, x.Features())
	for _, scale := range l.Scale {
		s.Reaches("scale", scale)
	}
	for _, shift := range l.Shift {
		s.Reaches("shift", shift)
	}
	return s.Node(graph.ScaleShift{}, x.Shape, x)
}
