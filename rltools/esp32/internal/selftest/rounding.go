package selftest

import (
	"math"
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fold"
	"hyperdrone/rltools/esp32/internal/reference"
	"hyperdrone/rltools/model"
)

// rounding runs the parameters, before any folding, through the Go layers one node at a time. It
// works in float64, so that what reaches the export does not depend on this machine's float32 kernels.
type rounding struct {
	program *fold.Program
	models  []*model.Model   // by node
	inputs  []rltools.Tensor // [steps, 1, ...]
	random  *rand.PCG
	// exact holds every value without rounding errors, and answers the last of them.
	exact   [][]float64
	answers []float64
}

func newRounding(p *fold.Program, inputs []rltools.Tensor) (*rounding, error) {
	r := &rounding{program: p, inputs: inputs, random: rand.NewPCG(Seed, 0)}
	for _, node := range p.Graph.Nodes {
		m, err := reference.Blank(graph.Alone(node))
		if err != nil {
			return nil, err
		}
		r.models = append(r.models, m)
	}
	exact, err := r.run(0)
	if err != nil {
		return nil, err
	}
	if err := checkQuotients(p.Graph, exact); err != nil {
		return nil, err
	}
	r.exact, r.answers = exact, exact[p.Graph.Output.ID]
	return r, nil
}

// checkQuotients refuses a division at which the C would fail its own self-test, even if a later layer
// makes the library's output finite again.
func checkQuotients(g *graph.Graph, values [][]float64) error {
	for _, node := range g.Nodes {
		if node.Op == (graph.Binary{Operator: graph.Divide}) && slices.ContainsFunc(values[node.Output.ID], func(x float64) bool { return !reference.Finite(float32(x)) }) {
			return fault.New(rltools.ErrNotFinite, "%s: a quotient is not finite in float32; keep the divisor away from zero",
				node.Label)
		}
	}
	return nil
}

// run returns every value, with arithmetic of the given unit roundoff simulated.
func (r *rounding) run(roundoff float64) (values [][]float64, err error) {
	for _, in := range r.inputs {
		values = append(values, in.Float64())
	}
	for n, node := range r.program.Graph.Nodes {
		noise := roundoff
		// An index that the library accepts has no error, and would be refused if it were disturbed.
		if exact(&node) || node.FeedsIndices {
			noise = 0
		}
		y, err := r.evaluate(n, values, noise)
		if err != nil {
			return nil, err
		}
		if _, chooses := node.Op.(graph.ArgMax); chooses && roundoff > 0 {
			x := node.Inputs[0]
			breakNearTies(y, r.exact[x.ID], values[x.ID], x.Features())
		}
		if _, ok := node.Op.(graph.Math); ok {
			if err := r.checkDomain(&node, y); err != nil {
				return nil, err
			}
		}
		values = append(values, r.disturbed(y, noise))
	}
	return values, nil
}

// domainError says that a function's result is not finite, which other inputs may avoid.
type domainError struct{ error }

func (e domainError) Unwrap() error { return e.error }

// checkDomain refuses a Math node's output y where the C would fail, or might with other rounding.
func (r *rounding) checkDomain(node *graph.Node, y []float64) error {
	for i, v := range y {
		switch {
		case reference.Finite(float32(v)):
		case r.exact != nil && r.exact[node.Inputs[0].ID][i] == 0:
			y[i] = 0 // the root of an exact zero, such as 1 - x behind a clip to 1
		default:
			return domainError{fault.New(rltools.ErrNotFinite, "%s: a result is not finite in float32; "+
				"put a Clip before it, which keeps its input where the function is defined", node.Label)}
		}
	}
	return nil
}

func (r *rounding) evaluate(n int, values [][]float64, roundoff float64) ([]float64, error) {
	node, m := r.program.Graph.Nodes[n], r.models[n]
	if r.exactOperands(node) {
		roundoff = 0
	}
	tensors := map[string]rltools.Tensor{}
	for _, p := range node.Parameters {
		relative := roundoff * math.Sqrt(float64(graph.Count(p.Shape[1:])))
		tensors[p.Name] = rltools.NewTensor(r.disturbed(reference.Widen(r.program.Parameters[p.Name]), relative), p.Shape...)
	}
	if err := m.LoadStateDict(tensors); err != nil {
		return nil, err
	}
	leading := r.inputs[0].Shape()[:2]
	var inputs []rltools.Tensor
	for _, in := range node.Inputs {
		x := r.disturbed(slices.Clone(values[in.ID]), roundoff*math.Sqrt(float64(terms(&node))))
		inputs = append(inputs, rltools.NewTensor(x, slices.Concat(leading, in.Shape)...))
	}
	y := make([]float64, graph.Count(leading)*node.Output.Width())
	return y, m.Evaluate(rltools.NewTensor(y, slices.Concat(leading, node.Output.Shape)...), nil, inputs...)
}

// exactOperands reports a node that subtracts a constant from an input. Neither has been rounded,
// so however much cancels, no error is magnified.
func (r *rounding) exactOperands(node graph.Node) bool {
	_, standardizes := node.Op.(graph.Standardize)
	folded := r.program.Nodes[node.Output.ID-len(r.inputs)].Folded
	return standardizes && !folded && node.Inputs[0].ID < len(r.inputs)
}

// breakNearTies changes each row's choice to the furthest index that could win after rounding, since the
// few trials would seldom find it.
func breakNearTies(choices, exact, rounded []float64, features int) {
	for row := range choices {
		x, moved := exact[row*features:][:features], rounded[row*features:][:features]
		winner, furthest := slices.Index(x, slices.Max(x)), 0
		if winner < 0 {
			continue // NaN, which the export refuses
		}
		for rival := range x {
			reach := margin * (math.Abs(moved[winner]-x[winner]) + math.Abs(moved[rival]-x[rival]))
			if distance := max(rival-winner, winner-rival); x[winner]-x[rival] < reach && distance > furthest {
				choices[row], furthest = float64(rival), distance
			}
		}
	}
}

// disturbed simulates rounding: a rounded sum of n products is the exact sum for weights that are
// off by about √n roundoffs. The shared part covers sums whose errors do not average out.
func (r *rounding) disturbed(values []float64, relative float64) []float64 {
	if relative == 0 {
		return values
	}
	shared := r.uniform()
	for i := range values {
		values[i] *= 1 + relative*(shared+r.uniform())
	}
	return values
}

// uniform draws from [-1, 1).
func (r *rounding) uniform() float64 { return float64(int64(r.random.Uint64())) * 0x1p-63 }

// exact reports whether float32 adds no rounding error in a node.
func exact(node *graph.Node) bool {
	switch op := node.Op.(type) {
	case graph.Pool:
		return op.Max
	case graph.Activate:
		return op.Function == rltools.Identity || op.Function == rltools.ReLU
	case graph.Math:
		return op.Function == backend.Abs
	case graph.Clip, graph.Broadcast, graph.ArgMax, graph.Slice, graph.Concatenate, graph.Reshape, graph.Transpose,
		graph.Gather, graph.Constant, graph.Perturb:
		return true
	}
	return false
}

// terms returns the length of a node's sums, if it has no parameter whose noise could simulate their errors.
func terms(node *graph.Node) int {
	switch op := node.Op.(type) {
	case graph.MatMul:
		return op.K
	case graph.DynamicConv:
		return node.Inputs[1].Width() / op.Out
	case graph.Pool:
		return op.Window.Kernel[0] + op.Window.Kernel[1]
	case graph.Resize:
		return 4
	case graph.Normalize:
		if op.Norm == graph.LayerNorm {
			return op.Features
		}
	case graph.Reduce, graph.Softmax:
		return node.Inputs[0].Features()
	}
	return 0
}
