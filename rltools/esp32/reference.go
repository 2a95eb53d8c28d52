package esp32

import (
	"math"
	"math/rand/v2"
	"slices"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/graph"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

const float32Roundoff = 0x1p-24

// reference runs the exported parameters through the Go model. It works in float64, so that what
// reaches the export does not depend on this machine's float32 kernels.
type reference struct {
	program *program
	model   *model.Model
	inputs  []rltools.Tensor // [steps, 1, ...]
	random  *rand.PCG
}

func newReference(p *program, layer rltools.Layer, inputs []rltools.Tensor) (*reference, error) {
	var inputShapes [][]int
	for _, in := range p.graph.Inputs {
		inputShapes = append(inputShapes, in.Shape)
	}
	m, err := model.New(layer, inputShapes, model.Config{DType: rltools.Float64, Capability: rltools.Forward})
	return &reference{p, m, inputs, rand.NewPCG(testSeed, 0)}, err
}

// run returns the outputs, with arithmetic of the given unit roundoff simulated in the parameters.
func (r *reference) run(roundoff float64) ([]float64, error) {
	g, tensors := r.program.graph, map[string]rltools.Tensor{}
	for _, node := range g.Nodes {
		for _, p := range node.Parameters {
			values := widen(r.program.parameters[p.Name])
			if !exactOperands(g, node) {
				r.disturb(values, roundoff*math.Sqrt(float64(graph.Count(p.Shape[1:]))))
			}
			tensors[p.Name] = rltools.NewTensor(values, p.Shape...)
		}
	}
	if err := r.model.LoadStateDict(tensors); err != nil {
		return nil, err
	}
	shape := slices.Concat(r.inputs[0].Shape()[:2], g.Output.Shape)
	y := make([]float64, graph.Count(shape))
	return y, r.model.Evaluate(rltools.NewTensor(y, shape...), nil, r.inputs...)
}

// exactOperands reports a node that subtracts a constant from an input. Neither has been rounded,
// so however much cancels, no error is magnified.
func exactOperands(g *graph.Graph, node graph.Node) bool {
	_, ok := node.Layer.(layers.Standardize)
	return ok && node.Inputs[0].ID < len(g.Inputs)
}

// disturb stands in for rounding: a rounded sum of n products is the exact sum for weights that are
// off by about √n roundoffs. The shared part covers sums whose errors do not average out.
func (r *reference) disturb(values []float64, relative float64) {
	shared := r.uniform()
	for i := range values {
		values[i] *= 1 + relative*(shared+r.uniform())
	}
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
