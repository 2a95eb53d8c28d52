package accuracy

import (
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools"
)

// mostSamples bounds the values from which one feature's statistics come.
const mostSamples = 4096

// record is the user's inputs, read in place.
type record struct {
	graph           *graph.Graph
	tensors         []rltools.Tensor
	steps, episodes int
}

func newRecord(g *graph.Graph, tensors []rltools.Tensor) (*record, error) {
	if len(tensors) != len(g.Inputs) {
		return nil, fault.New(rltools.ErrShape, "expected %d input(s), got %d", len(g.Inputs), len(tensors))
	}
	first := tensors[0].Shape()
	leading := first[:max(0, len(first)-len(g.Inputs[0].Shape))]
	names := []string{"..."}
	if g.Recurrent() {
		names = []string{"time", "batch"}
	}
	for i, t := range tensors {
		switch shape := g.Inputs[i].Shape; {
		case !slices.Equal(t.Shape(), slices.Concat(leading, shape)) || g.Recurrent() && len(leading) < 2:
			return nil, fault.New(rltools.ErrShape, "input %d: expected shape %s, with the same leading axes for all inputs, got %s",
				i, graph.Format(shape, names...), graph.Format(t.Shape()))
		case t.Len() == 0:
			return nil, fault.New(rltools.ErrShape, "input %d is empty, with shape %s", i, graph.Format(t.Shape()))
		case backend.PlaceOf(t) != backend.OnHost:
			return nil, fault.New(rltools.ErrArgument, "expected host memory, but input %d lies on %s", i, backend.PlaceOf(t))
		}
		if err := graph.CheckLength(t); err != nil {
			return nil, fault.New(rltools.ErrShape, "input %d: %v", i, err)
		}
		if j := max(firstNotFinite(t.Float32()), firstNotFinite(t.Float64())); j >= 0 {
			return nil, fault.New(rltools.ErrNotFinite, "element %d of input %d is %v in float32", j, i, element(t, j))
		}
	}
	r := &record{graph: g, tensors: tensors, steps: graph.Count(leading), episodes: 1}
	if g.Recurrent() {
		r.steps, r.episodes = leading[0], graph.Count(leading[1:])
	}
	return r, nil
}

func firstNotFinite[T rltools.Float](x []T) (start int) {
	for piece := range interrupt.Pieces(x) {
		if i := slices.IndexFunc(piece, func(v T) bool { return !finite(float64(v)) }); i >= 0 {
			return start + i
		}
		start += len(piece)
	}
	return -1
}

func element(t rltools.Tensor, i int) float64 {
	if x := t.Float32(); x != nil {
		return float64(x[i])
	}
	return float64(float32(t.Float64()[i]))
}

// part is some of a record's rows.
type part struct {
	*record
	steps, episodes int
	row             func(step, episode int) int
}

func (r *record) whole() part {
	return part{r, r.steps, r.episodes, func(step, episode int) int { return step*r.episodes + episode }}
}

// halves splits the rows so that sequences stay in order.
func (r *record) halves() (fitted, heldOut part) {
	half := func(second int) part {
		switch {
		case r.episodes > 1:
			return part{r, r.steps, (r.episodes + 1 - second) / 2, func(step, episode int) int { return step*r.episodes + 2*episode + second }}
		case r.graph.Recurrent():
			return part{r, (r.steps + 1 - second) / 2, 1, func(step, _ int) int { return second*((r.steps+1)/2) + step }}
		default:
			return part{r, (r.steps + 1 - second) / 2, 1, func(step, _ int) int { return 2*step + second }}
		}
	}
	return half(0), half(1)
}

// within keeps at most so many rows, from all over the part.
func (p part) within(rows int) part {
	q := p
	q.steps = min(p.steps, rows)
	if p.graph.Recurrent() {
		q.steps = min(p.steps, rows/min(p.episodes, len(paces)))
	}
	q.episodes = min(p.episodes, rows/q.steps)
	q.row = func(step, episode int) int {
		if !p.graph.Recurrent() {
			step = step * p.steps / q.steps
		}
		return p.row(step, episode*p.episodes/q.episodes)
	}
	return q
}

func (p part) batch() batch {
	b := newBatch(p.graph, p.steps, p.episodes)
	for n, in := range p.graph.Inputs {
		x, width := b.inputs[n].Float64(), in.Width()
		for row := range b.rows() {
			interrupt.Poll()
			start := p.row(row/p.episodes, row%p.episodes) * width
			for i := range width {
				x[row*width+i] = element(p.tensors[n], start+i)
			}
		}
	}
	return b
}

// sorted returns values of one feature from all over the part.
func (p part) sorted(in graph.Value, feature int) []float64 {
	interrupt.Poll()
	all := p.steps * p.episodes * in.Positions()
	values := make([]float64, min(all, mostSamples))
	for k := range values {
		// Each sample has its own stretch, and a place in it that follows no period of the data.
		start, stop := k*all/len(values), (k+1)*all/len(values)
		at := start + int(uint32(k)*2654435761>>8)%(stop-start)
		row, position := at/in.Positions(), at%in.Positions()
		values[k] = element(p.tensors[in.ID], p.row(row/p.episodes, row%p.episodes)*in.Width()+position*in.Features()+feature)
	}
	slices.Sort(values)
	return values
}

// trimmed returns the range of sorted values without that share at each end, or at least one where there are enough.
func trimmed(sorted []float64, share float64) (low, high float64) {
	cut := int(share * float64(len(sorted)))
	if len(sorted) >= 8 {
		cut = max(cut, 1)
	}
	return sorted[cut], sorted[len(sorted)-1-cut]
}

// robust returns statistics that glitches do not move. The divisors are those widths in a normal distribution.
func robust(sorted []float64) place {
	median := sorted[len(sorted)/2]
	low, high := trimmed(sorted, 0.1)
	lowest, highest := trimmed(sorted, 0.01)
	return place{median, (high - low) / 2.56}.or(place{median, (highest - lowest) / 4.65})
}

// calibrate takes the usual values from one half of the record, and returns rows of the other to measure on.
// A feature that hardly ever changes keeps its stated spread.
func (r *record) calibrate(stated []Usual) (usual []Usual, heldOut batch, err error) {
	if !r.varies() {
		return nil, heldOut, fault.New(rltools.ErrArgument, "no input varies, so it tells nothing of their sizes; give many different ones, or none")
	}
	fitted, rest := r.halves()
	if rest.steps == 0 { // one image
		rest = fitted
	}
	steps, episodes := affordable(r.graph)
	heldOut = rest.within(steps * episodes).batch()
	for n, in := range r.graph.Inputs {
		places, x := make([]place, in.Features()), heldOut.inputs[n].Float64()
		for j := range places {
			places[j] = robust(fitted.sorted(in, j))
			// A glitch would give outputs so large that they hide any error in the other rows.
			low, high := trimmed(r.whole().sorted(in, j), 0.01)
			for i := j; i < len(x); i += len(places) {
				x[i] = single(min(max(x[i], low-(high-low)), high+(high-low)))
			}
		}
		usual = append(usual, newUsual(in, stated[n].Classes, func(i int) place {
			found := cyclic(places, i)
			return found.or(place{found.centre, stated[n].at(i).spread})
		}))
	}
	return usual, heldOut, nil
}

func (r *record) varies() bool {
	for n, in := range r.graph.Inputs {
		for i, t := in.Features(), r.tensors[n]; i < t.Len(); i++ {
			if element(t, i) != element(t, i-in.Features()) {
				return true
			}
		}
	}
	return false
}
