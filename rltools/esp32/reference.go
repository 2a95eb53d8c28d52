package esp32

import (
	"math"
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/engine"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

const float32Roundoff = 0x1p-24

// reference runs the parameters, before any folding, through the Go layers one node at a time. It
// works in float64, so that what reaches the export does not depend on this machine's float32 kernels.
type reference struct {
	program *program
	models  []*model.Model   // by node
	inputs  []rltools.Tensor // [steps, 1, ...]
	random  *rand.PCG
	// exact holds every value without rounding errors, and answers the last of them.
	exact   [][]float64
	answers []float64
}

// blankModel builds a float64 model for evaluation, whose parameters the caller then loads.
func blankModel(g *graph.Graph) (*model.Model, error) {
	m, err := engine.Blank(g, engine.Config{DType: rltools.Float64, Capability: rltools.CapabilityForward})
	return (*model.Model)(m), err
}

func newReference(p *program, inputs []rltools.Tensor) (*reference, error) {
	r := &reference{program: p, inputs: inputs, random: rand.NewPCG(testSeed, 0)}
	for _, node := range p.graph.Nodes {
		m, err := blankModel(graph.Alone(node))
		if err != nil {
			return nil, err
		}
		r.models = append(r.models, m)
	}
	exact, err := r.run(0)
	if err != nil {
		return nil, err
	}
	if err := checkQuotients(p.graph, exact); err != nil {
		return nil, err
	}
	r.exact, r.answers = exact, exact[p.graph.Output.ID]
	return r, nil
}

// checkQuotients refuses a division at which the C would fail its own self-test, even if a later layer
// makes the library's output finite again.
func checkQuotients(g *graph.Graph, values [][]float64) error {
	for _, node := range g.Nodes {
		if node.Op == (graph.Binary{Operator: graph.Divide}) && slices.ContainsFunc(values[node.Output.ID], func(x float64) bool { return !finite(float32(x)) }) {
			return fault.New(rltools.ErrNotFinite, "%s: a quotient is not finite in float32; keep the divisor away from zero",
				node.Label)
		}
	}
	return nil
}

// run returns every value, with arithmetic of the given unit roundoff simulated.
func (r *reference) run(roundoff float64) (values [][]float64, err error) {
	for _, in := range r.inputs {
		values = append(values, in.Float64())
	}
	for n, node := range r.program.graph.Nodes {
		noise := roundoff
		// An index that the library accepts has no error, and would be refused if it were disturbed.
		if r.program.rules[n].exact || node.FeedsIndices {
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
func (r *reference) checkDomain(node *graph.Node, y []float64) error {
	for i, v := range y {
		switch {
		case finite(float32(v)):
		case r.exact != nil && r.exact[node.Inputs[0].ID][i] == 0:
			y[i] = 0 // the root of an exact zero, such as 1 - x behind a clip to 1
		default:
			return domainError{fault.New(rltools.ErrNotFinite, "%s: a result is not finite in float32; "+
				"put a Clip before it, which keeps its input where the function is defined", node.Label)}
		}
	}
	return nil
}

func (r *reference) evaluate(n int, values [][]float64, roundoff float64) ([]float64, error) {
	node, m := r.program.graph.Nodes[n], r.models[n]
	if r.exactOperands(node) {
		roundoff = 0
	}
	tensors := map[string]rltools.Tensor{}
	for _, p := range node.Parameters {
		relative := roundoff * math.Sqrt(float64(graph.Count(p.Shape[1:])))
		tensors[p.Name] = rltools.NewTensor(r.disturbed(widen(r.program.parameters[p.Name]), relative), p.Shape...)
	}
	if err := m.LoadStateDict(tensors); err != nil {
		return nil, err
	}
	leading := r.inputs[0].Shape()[:2]
	var inputs []rltools.Tensor
	for _, in := range node.Inputs {
		x := r.disturbed(slices.Clone(values[in.ID]), roundoff*math.Sqrt(float64(r.program.rules[n].terms)))
		inputs = append(inputs, rltools.NewTensor(x, slices.Concat(leading, in.Shape)...))
	}
	y := make([]float64, graph.Count(leading)*node.Output.Width())
	return y, m.Evaluate(rltools.NewTensor(y, slices.Concat(leading, node.Output.Shape)...), nil, inputs...)
}

// exactOperands reports a node that subtracts a constant from an input. Neither has been rounded,
// so however much cancels, no error is magnified.
func (r *reference) exactOperands(node graph.Node) bool {
	_, standardizes := node.Op.(graph.Standardize)
	_, folded := r.program.folded[node.Output.ID]
	return standardizes && !folded && node.Inputs[0].ID < len(r.inputs)
}

// breakNearTies gives each row's choice to the furthest rival that rounding might let win, since the
// few trials would seldom happen on it.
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

// disturbed stands in for rounding: a rounded sum of n products is the exact sum for weights that are
// off by about √n roundoffs. The shared part covers sums whose errors do not average out.
func (r *reference) disturbed(values []float64, relative float64) []float64 {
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
func (r *reference) uniform() float64 { return float64(int64(r.random.Uint64())) * 0x1p-63 }

func widen(x []float32) []float64 {
	wide := make([]float64, len(x))
	for i, v := range x {
		wide[i] = float64(v)
	}
	return wide
}
