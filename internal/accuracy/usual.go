package accuracy

import (
	"math"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Usual gives the usual centre and spread of each element of one input. A list that is shorter than the input repeats.
type Usual struct {
	Centre []float32 `json:"centre"`
	// Spread stands for a standard deviation.
	Spread []float32 `json:"spread"`
	// Classes is 0, or says that the element is a whole number below it.
	Classes []int `json:"classes"`
}

// place is one element's usual values. Without a spread it is unknown.
type place struct{ centre, spread float64 }

var unit = place{0, 1}

func (p place) or(other place) place {
	if p.spread > 0 && finite(p.spread*largestNoise) && finite(p.centre) {
		return p
	}
	return other
}

func cyclic[T any](list []T, i int) T { return list[i%len(list)] }

func (u Usual) at(i int) place {
	return place{float64(cyclic(u.Centre, i)), float64(cyclic(u.Spread, i))}
}

func newUsual(in graph.Value, classes []int, at func(i int) place) Usual {
	u := Usual{Classes: classes}
	for i := range in.Width() {
		p := at(i)
		u.Centre, u.Spread = append(u.Centre, float32(p.centre)), append(u.Spread, float32(p.spread))
	}
	if classes == nil {
		u.Classes = []int{0}
	}
	return Usual{shortened(u.Centre, in), shortened(u.Spread, in), shortened(u.Classes, in)}
}

func shortened[T comparable](list []T, in graph.Value) []T {
	for _, period := range []int{1, in.Features()} {
		if period < len(list) && slices.Equal(list[period:], list[:len(list)-period]) {
			return slices.Clone(list[:period])
		}
	}
	return list
}

// Stated returns what a model says of its inputs: by a leading Standardize, batch norm or ScaleShift, else by
// its signals' ranges, else that their size is 1. classes holds, by input, Usual.Classes or nil.
func Stated(g *graph.Graph, parameters map[string][]float32, signals []rltools.Signal, classes [][]int) []Usual {
	places := make(places, len(g.Widths))
	for _, node := range slices.Backward(g.Nodes) {
		places.passBack(node, parameters)
	}
	var ranges []place
	for _, s := range signals {
		// A range holds all values, so it is wider than the usual ones.
		ranges = append(ranges, slices.Repeat([]place{{s.Range[0]/2 + s.Range[1]/2, s.Range[1]/4 - s.Range[0]/4}}, s.Size)...)
	}
	ranges = append(ranges, make([]place, g.InputWidth()-len(ranges))...)
	var usual []Usual
	for _, in := range g.Inputs {
		usual = append(usual, newUsual(in, classes[in.ID], func(i int) place { return places.at(in, i).or(ranges[i].or(unit)) }))
		ranges = ranges[in.Width():]
	}
	return usual
}

// places holds, by value and element, what later layers expect there.
type places [][]place

func (p places) at(v graph.Value, i int) place {
	if p[v.ID] == nil {
		return place{}
	}
	return p[v.ID][i]
}

func (p places) set(v graph.Value, i int, expected place) {
	if expected = expected.or(place{}); expected.spread == 0 {
		return
	}
	if p[v.ID] == nil {
		p[v.ID] = make([]place, v.Width())
	}
	p[v.ID][i] = expected
}

func (p places) passBack(node graph.Node, parameters map[string][]float32) {
	x, y := node.Inputs[0], node.Output
	own := func(n int) []float32 { return parameters[node.Parameters[n].Name] }
	each := func(expected func(i int) place) {
		for i := range y.Width() {
			p.set(x, i, expected(i))
		}
	}
	switch op := node.Op.(type) {
	case graph.Standardize:
		mean, precision := own(0), own(1)
		each(func(i int) place {
			centre := float64(cyclic(mean, i))
			return place{centre, 1 / math.Abs(float64(cyclic(precision, i)))}.or(place{centre, 1})
		})
	case graph.Normalize:
		if op.Norm == graph.BatchNorm {
			mean, variance := own(2), own(3)
			each(func(i int) place {
				return place{float64(cyclic(mean, i)), math.Sqrt(float64(cyclic(variance, i)) + op.Epsilon)}
			})
		}
	case graph.ScaleShift:
		scale, shift := own(0), own(1)
		each(func(i int) place {
			after, s := p.at(y, i).or(unit), float64(cyclic(scale, i))
			return place{(after.centre - float64(cyclic(shift, i))) / s, after.spread / math.Abs(s)}
		})
	default:
		if p[y.ID] != nil {
			p.moveBack(node)
		}
	}
}

// moveBack passes through a node that leaves the usual values as they are.
func (p places) moveBack(node graph.Node) {
	x, y := node.Inputs[0], node.Output
	for i, expected := range p[y.ID] {
		switch op := node.Op.(type) {
		case graph.Reshape, graph.Clip:
			p.set(x, i, expected)
		case graph.Slice, graph.Concatenate:
			source, element := node.Source(i)
			p.set(source, element, expected)
		case graph.Transpose:
			source := 0
			for axis, from := range slices.Backward(op.Axes) {
				source += i % y.Shape[axis] * graph.Count(x.Shape[from+1:])
				i /= y.Shape[axis]
			}
			p.set(x, source, expected)
		}
	}
}

// finite reports whether float32 holds x.
func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat32 }
