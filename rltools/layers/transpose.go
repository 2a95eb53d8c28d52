package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Transpose permutes the axes other than batch and time: axis i of the output is the input's Axes[i].
// A negative number counts from the end. {1, 2, 0} turns [channels, height, width] into an image.
type Transpose struct {
	Axes []int `json:"axes"`
}

// Kind implements rltools.Layer.
func (Transpose) Kind() string { return "transpose" }

func (l Transpose) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	rank := len(x.Shape)

	var axes, shape []int
	for _, axis := range l.Axes[:min(len(l.Axes), rank)] {
		if axis < 0 {
			axis += rank
		}
		if axis >= 0 && axis < rank && !slices.Contains(axes, axis) {
			axes, shape = append(axes, axis), append(shape, x.Shape[axis])
		}
	}
	if len(l.Axes) != rank || len(axes) != rank {
		s.Fail(rltools.ErrShape, "axes: expected each of the %d axes of %s once, got %s", rank, graph.Format(x.Shape), graph.Format(l.Axes))
	}
	return s.Node(graph.Transpose{Axes: axes}, shape, x)
}
