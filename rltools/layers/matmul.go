package layers

import (
	"cmp"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// MatMul is Scale·a·b, for two inputs [..., m, k] and [..., k, n] with equal leading axes. It gives [..., m, n].
type MatMul struct {
	// TransposeB takes b as [..., n, k].
	TransposeB bool `json:"transpose_b"`
	// Scale is 1 if left out.
	Scale float64 `json:"scale"`
}

// Kind implements rltools.Layer.
func (MatMul) Kind() string { return "matmul" }

func (l MatMul) lower(s *graph.Scope, in []graph.Value) graph.Value {
	left, right := two(s, in)
	a, b := left.Shape, slices.Clone(right.Shape)
	lead, second := len(a)-2, "[..., k, n]"
	if l.TransposeB {
		second = "[..., n, k]"
		slices.Reverse(b[max(len(b)-2, 0):])
	}
	if lead < 0 || len(b) != len(a) || !slices.Equal(a[:lead], b[:lead]) || a[lead+1] != b[lead] {
		s.Fail(rltools.ErrShape, "expected [..., m, k] and %s with equal leading axes, got %s and %s",
			second, graph.Format(a), graph.Format(in[1].Shape))
	}
	s.Reaches("scale", l.Scale)
	op := graph.MatMul{
		Count: graph.Count(a[:lead]), M: a[lead], K: b[lead], N: b[lead+1], TransposeB: l.TransposeB, Scale: cmp.Or(l.Scale, 1),
	}
	return s.Node(op, graph.WithFeatures(in[0], op.N), in...)
}
