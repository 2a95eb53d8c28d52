package layers

import (
	"math"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Attention is PyTorch's MultiheadAttention on [..., tokens, features]. One input attends to itself. With
// two, the second gives the keys and the values, and with three the third gives the values. The output has
// the shape of the first. Each head takes d = features/Heads of the projections' features:
//
//	head = softmax(query(x₁)·key(x₂)ᵀ/√d)·value(x₃)   y = output([head₁ | head₂ | ...])
//
// "query", "key", "value" and "output" are Dense layers of that many features. Their biases start at zero,
// and their weights uniform in ±√(1.5/in), or ±1/√in for the last.
type Attention struct {
	Heads int `json:"heads"`
	// Causal lets token i attend only to the tokens up to i.
	Causal bool `json:"causal"`
}

// Kind implements rltools.Layer.
func (Attention) Kind() string { return "attention" }

func (l Attention) lower(s *graph.Scope, in []graph.Value) graph.Value {
	s.MakesParts()
	query, key, value := l.operands(s, in)
	features, lead := query.Features(), len(query.Shape)-2
	// swap exchanges the axes of the tokens and of the heads.
	swap := Transpose{make([]int, lead+3)}
	for axis := range swap.Axes {
		swap.Axes[axis] = axis
	}
	slices.Reverse(swap.Axes[lead : lead+2])
	project := func(name string, x graph.Value) graph.Value {
		x = s.Lower(name, Dense{Units: features, Init: Kaiming, Gain: 0.5}, x)
		if l.Heads == 1 {
			return x
		}
		return s.Lower("", swap, s.Lower("", Unflatten{[]int{l.Heads, features / l.Heads}}, x))
	}
	q, k, v := project("query", query), project("key", key), project("value", value)
	scores := s.Lower("", MatMul{TransposeB: true, Scale: 1 / math.Sqrt(float64(q.Features()))}, q, k)
	y := s.Lower("", MatMul{}, s.Lower("", Softmax{Causal: l.Causal}, scores), v)
	if l.Heads > 1 {
		y = s.Lower("", Unflatten{query.Shape}, s.Lower("", Flatten{}, s.Lower("", swap, y)))
	}
	return s.Lower("output", Dense{Units: features, Init: Kaiming, Gain: 1 / math.Sqrt(6)}, y)
}

func (l Attention) operands(s *graph.Scope, in []graph.Value) (query, key, value graph.Value) {
	s.Within("heads", l.Heads, 1)
	if len(in) > 3 {
		s.Fail(rltools.ErrShape, "expected 1 to 3 inputs, got %d", len(in))
	}
	query, key, value = in[0], in[min(1, len(in)-1)], in[len(in)-1]
	lead := len(query.Shape) - 2
	switch {
	case lead < 0:
		s.Fail(rltools.ErrShape, "expected [..., tokens, features], got %s", graph.Format(query.Shape))
	case query.Features()%l.Heads != 0:
		s.Fail(rltools.ErrShape, "cannot split %d features among %d heads", query.Features(), l.Heads)
	case len(key.Shape) != len(query.Shape) || !slices.Equal(key.Shape[:lead], query.Shape[:lead]):
		s.Fail(rltools.ErrShape, "expected queries and keys [..., tokens, features] with equal leading axes, got %s and %s",
			graph.Format(query.Shape), graph.Format(key.Shape))
	case !slices.Equal(graph.WithFeatures(key, 0), graph.WithFeatures(value, 0)):
		s.Fail(rltools.ErrShape, "expected a value for each key, got keys %s and values %s", graph.Format(key.Shape), graph.Format(value.Shape))
	}
	return query, key, value
}
