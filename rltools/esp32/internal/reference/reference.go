// Package reference evaluates in float64 what an export computes, so that nothing in the export depends
// on this machine's float32 kernels.
package reference

import (
	"math"

	"hyperdrone/internal/engine"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

// Roundoff is the largest relative error of rounding to float32.
const Roundoff = 0x1p-24

// Blank builds a float64 model for evaluation, whose parameters the caller then loads.
func Blank(g *graph.Graph) (*model.Model, error) {
	m, err := engine.Blank(g, engine.Config{DType: rltools.Float64, Capability: rltools.CapabilityForward})
	return (*model.Model)(m), err
}

// Model is Blank with the exported parameters.
func Model(g *graph.Graph, parameters map[string][]float32) (*model.Model, error) {
	m, err := Blank(g)
	if err != nil {
		return nil, err
	}
	tensors := map[string]rltools.Tensor{}
	for _, p := range g.Parameters {
		tensors[p.Name] = rltools.NewTensor(Widen(parameters[p.Name]), p.Shape...)
	}
	return m, m.LoadStateDict(tensors)
}

// Widen returns a copy in float64.
func Widen(x []float32) []float64 {
	wide := make([]float64, len(x))
	for i, v := range x {
		wide[i] = float64(v)
	}
	return wide
}

// Finite reports whether x is neither NaN nor infinite.
func Finite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }
