package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Flatten joins all axes but batch and time into one, so an image is read by row, column and channel.
type Flatten struct{}

// Unflatten splits the last axis into Shape.
type Unflatten struct {
	Shape []int `json:"shape"`
}

// Kind implements rltools.Layer.
func (Flatten) Kind() string { return "flatten" }

// Kind implements rltools.Layer.
func (Unflatten) Kind() string { return "unflatten" }

func (Flatten) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(graph.Reshape{}, []int{s.One(in).Width()}, in...)
}

func (l Unflatten) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	if n, _ := graph.CountWithin(l.Shape, graph.MaxElements); n != x.Features() || len(l.Shape) == 0 {
		s.Fail(rltools.ErrShape, "cannot split %d features into %s", x.Features(), graph.Format(l.Shape))
	}
	return s.Node(graph.Reshape{}, slices.Concat(x.Shape[:len(x.Shape)-1], l.Shape), x)
}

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

// Slice keeps the features from Start up to, but not including, Stop. A negative bound counts from
// the end, and a Stop of 0 is the end.
type Slice struct {
	Start int `json:"start"`
	Stop  int `json:"stop"`
}

// Concatenate joins its inputs on the last axis.
type Concatenate struct{}

// Kind implements rltools.Layer.
func (Slice) Kind() string { return "slice" }

// Kind implements rltools.Layer.
func (Concatenate) Kind() string { return "concatenate" }

func (l Slice) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	start, stop := l.Start, l.Stop
	if start < 0 {
		start += x.Features()
	}
	if stop <= 0 {
		stop += x.Features()
	}
	if start < 0 || start >= stop || stop > x.Features() {
		s.Fail(rltools.ErrShape, "features %d to %d are not a non-empty range within %d features", start, stop, x.Features())
	}
	return s.Node(graph.Slice{Start: start, Stop: stop}, graph.WithFeatures(x, stop-start), x)
}

func (Concatenate) lower(s *graph.Scope, in []graph.Value) graph.Value {
	total := 0
	for _, x := range in {
		if !slices.Equal(graph.WithFeatures(x, 0), graph.WithFeatures(in[0], 0)) {
			s.Fail(rltools.ErrShape, "cannot join %s and %s on the last axis", graph.Format(in[0].Shape), graph.Format(x.Shape))
		}
		total += x.Features()
	}
	return s.Node(graph.Concatenate{}, graph.WithFeatures(in[0], total), in...)
}
