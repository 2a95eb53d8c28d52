package esp32

import (
	"fmt"
	"math"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/engine"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fixed"
	"hyperdrone/rltools/model"
)

// calibration is what the float64 model does with the typical inputs.
type calibration struct {
	model   *model.Model
	inputs  []rltools.Tensor
	outputs []float64
	// extents holds the range of each feature of each value, in the graph's numbering.
	extents [][]fixed.Range
}

func calibrate(p *program) (c calibration, err error) {
	g := p.graph
	if err := checkCalibrationRoom(g, p.options.Calibration); err != nil {
		return c, err
	}
	if c.inputs, err = calibrationInputs(p.options.Calibration, len(g.Inputs)); err != nil {
		return c, err
	}
	if c.model, err = p.float64Model(); err != nil {
		return c, err
	}
	c.extents, c.outputs = make([][]fixed.Range, len(g.Widths)), roomForOutputs(g, c.inputs)
	err = (*engine.Model)(c.model).Trace(func(n int, _ [][]float64, out []float64) {
		c.observe(g.Nodes[n].Output, out)
		if n == len(g.Nodes)-1 {
			c.outputs = append(c.outputs, out...)
		}
	}, c.inputs...)
	if err != nil {
		return c, fmt.Errorf("calibration: %w", err)
	}
	for _, in := range g.Inputs {
		c.observe(in, c.inputs[in.ID].Float64())
	}
	for _, node := range g.Nodes {
		if slices.ContainsFunc(c.extents[node.Output.ID], func(r fixed.Range) bool { return !finite(float32(max(-r.Low, r.High))) }) {
			return c, fault.New(rltools.ErrNotFinite, "calibration: the output of %s is not finite in float32",
				node.Label)
		}
	}
	if !slices.ContainsFunc(slices.Concat(c.extents[:len(g.Inputs)]...), varies) {
		return c, fault.New(rltools.ErrArgument, "calibration: no input varies, so it tells nothing of their ranges; give many different ones")
	}
	return c, nil
}

// checkCalibrationRoom refuses at once what would otherwise be refused after a pass over all the data.
func checkCalibrationRoom(g *graph.Graph, tensors []rltools.Tensor) error {
	if len(tensors) == 0 {
		return nil
	}
	// The outputs exist in float64 and in int16, and relativeError sorts one column.
	elements := tensors[0].Len() / g.Inputs[0].Width() * (2*g.Output.Width() + 1)
	for _, t := range tensors {
		elements += t.Len()
	}
	if err := memory.Check[float64](elements); err != nil {
		return fmt.Errorf("calibration: %w", err)
	}
	return nil
}

// roomForOutputs returns an empty slice that takes the outputs for all the inputs without growing.
func roomForOutputs(g *graph.Graph, inputs []rltools.Tensor) []float64 {
	return memory.Aligned[float64](inputs[0].Len() / g.Inputs[0].Width() * g.Output.Width())[:0]
}

// calibrationInputs returns float64 copies, rounded as the C would receive them.
func calibrationInputs(tensors []rltools.Tensor, count int) (inputs []rltools.Tensor, err error) {
	if len(tensors) != count {
		return nil, fault.New(rltools.ErrShape, "calibration: expected %d input(s), got %d", count, len(tensors))
	}
	for i, t := range tensors {
		if t.Len() == 0 {
			return nil, fault.New(rltools.ErrShape, "calibration: input %d is empty, with shape %s", i, graph.Format(t.Shape()))
		}
		if place := backend.PlaceOf(t); place != backend.OnHost {
			return nil, fault.New(rltools.ErrArgument, "calibration: expected host memory, but input %d lies on %s", i, place)
		}
		x := memory.Aligned[float64](t.Len())
		copy(x, t.Float64())
		for j, v := range t.Float32() {
			x[j] = float64(v)
		}
		for j, v := range x {
			if !finite(float32(v)) {
				return nil, fault.New(rltools.ErrNotFinite, "calibration: element %d of input %d is %v in float32", j, i, float32(v))
			}
			x[j] = float64(float32(v))
		}
		inputs = append(inputs, rltools.NewTensor(x, t.Shape()...))
	}
	return inputs, nil
}

// float64Model builds the model that the exported parameters describe.
func (p *program) float64Model() (*model.Model, error) {
	m, err := blankModel(p.graph)
	if err != nil {
		return nil, err
	}
	tensors := map[string]rltools.Tensor{}
	for _, parameter := range p.graph.Parameters {
		tensors[parameter.Name] = rltools.NewTensor(widen(p.parameters[parameter.Name]), parameter.Shape...)
	}
	return m, m.LoadStateDict(tensors)
}

func (c *calibration) observe(v graph.Value, rows []float64) {
	if c.extents[v.ID] == nil {
		c.extents[v.ID] = slices.Repeat([]fixed.Range{{Low: math.Inf(1), High: math.Inf(-1)}}, v.Features())
	}
	extents := c.extents[v.ID]
	for position := range slices.Chunk(rows, len(extents)) {
		for j, x := range position {
			extents[j] = fixed.Range{Low: min(extents[j].Low, x), High: max(extents[j].High, x)}
		}
	}
}
