package esp32

import (
	"fmt"
	"math"
	"slices"

	"hyperdrone/internal/accuracy"
	"hyperdrone/internal/engine"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fold"
	"hyperdrone/rltools/esp32/internal/quantize"
	"hyperdrone/rltools/esp32/internal/reference"
	"hyperdrone/rltools/esp32/internal/selftest"
	"hyperdrone/rltools/model"
)

// An effort is accepted if its error is this many times below the tolerance, since other inputs may give a larger one.
const int16Margin = 2

// quantize returns the fastest integer arithmetic that is within the tolerance, or an error.
func (p *program) quantize() (*quantize.Program, error) {
	exact, err := reference.Model(p.folded.Graph, p.folded.Parameters)
	if err != nil {
		return nil, err
	}
	o := p.options
	bench, err := accuracy.New((*engine.Model)(exact), p.usual, o.Calibration, o.Tolerance)
	if err != nil {
		return nil, err
	}
	stated := p.usual
	p.usual = bench.Usual
	typical, err := typicalInputs(p.folded, bench, len(o.Calibration) > 0)
	if err != nil {
		return nil, err
	}
	var best *quantize.Program
	for effort := 0; effort <= quantize.MostEffort && (best == nil || p.measured.Error > o.Tolerance/int16Margin); effort++ {
		integers, err := quantize.New(p.folded, quantize.Options{Effort: effort, Typical: typical})
		if err != nil {
			return nil, err
		}
		limit := o.Tolerance
		if effort == quantize.MostEffort && best == nil {
			limit = math.Inf(1) // for the figures of a refusal
		}
		result, err := bench.Measure(integers.Run, limit)
		if err != nil {
			return nil, err
		}
		// A slower effort has to be clearly better.
		if result.Error <= limit && (best == nil || result.Error < 0.9*p.measured.Error) {
			best, p.measured = integers, &result
		}
	}
	if err := p.checkMeasured(bench, exact); err != nil {
		return nil, err
	}
	return best, p.limitInputs(best, bench, stated)
}

// limitInputs makes the first layers return an error code beyond the size of input at which the tolerance was seen to hold.
// A model that holds it at every scale tried grows with its inputs, and gets no limit.
func (p *program) limitInputs(integers *quantize.Program, bench *accuracy.Bench, stated []accuracy.Usual) error {
	// The self-test's inputs have to pass, and so do those that the model describes, however narrow the calibration was.
	// Running them raises each matrix's SeenTop.
	var err error
	if p.test, err = selftest.New(p.folded, integers); err != nil {
		return err
	}
	if _, _, err := integers.Run(bench.Sample(stated)); err != nil {
		return err
	}
	limits := map[*quantize.Matrix]int32{}
	for _, l := range firstLayers(p.folded) {
		if m := integers.Layers[l.Output.ID-len(p.folded.Graph.Inputs)].Input; m != nil {
			limits[m] = m.SeenTop + 1 // so that no rare input of a measured scale is refused
		}
	}
	for _, scale := range []float64{1e2, 1e3, 1e4, 1e6} {
		holds, err := bench.Holds(integers.Run, scale, p.options.Tolerance/int16Margin)
		for m := range limits {
			if holds {
				limits[m] = max(limits[m], m.SeenTop)
			} else {
				m.MostTop = limits[m]
			}
		}
		if !holds {
			return err
		}
	}
	return nil
}

func (p *program) checkMeasured(bench *accuracy.Bench, exact *model.Model) error {
	r, tolerance := p.measured, p.options.Tolerance
	switch {
	case 2*r.Failed > r.Usual:
		return fault.New(rltools.ErrNotFinite, "int16 %s. Keep the values on the way finite, for example with a Clip, "+
			"or give typical inputs with calibration= if these were not", p.failures())
	case r.Answered == 0:
		return fault.New(rltools.ErrNotFinite, "int16 cannot be measured, since the model's output is not finite in float32 "+
			"for any input that was tried; give typical inputs with calibration=")
	case r.Error <= tolerance:
		return nil
	}
	single, err := measureFloat32(bench, exact)
	if err != nil {
		return err
	}
	advice, then := "Export as float32", ""
	if single.Error > tolerance {
		advice = fmt.Sprintf("float32 is off by %.2g too, so the model magnifies any rounding on such inputs. Test it in closed loop", single.Error)
		then = " and verify the export on recorded inputs"
	}
	if len(p.options.Calibration) == 0 {
		advice += ", give typical inputs with calibration= if the usual ones are of another size"
	}
	return fault.New(rltools.ErrArgument, "int16 is off by %.2g of an output's size, and the tolerance is %g: output %d differs from the model by %.2g, "+
		"where its size is %.2g, on %s. %s, or accept the error with a larger tolerance=%s", r.Error, tolerance, r.Output, r.Difference, r.Size, r.Inputs, advice, then)
}

func (p *program) failures() string {
	return fmt.Sprintf("returns an error code in %d of %d steps of the usual size for which the model has outputs", p.measured.Failed, p.measured.Usual)
}

func measureFloat32(bench *accuracy.Bench, exact *model.Model) (accuracy.Result, error) {
	m, err := exact.To(model.Config{DType: rltools.Float32, Capability: rltools.CapabilityForward})
	if err != nil {
		return accuracy.Result{}, err
	}
	g := (*engine.Model)(m).Graph()
	return bench.Measure(func(inputs []rltools.Tensor) (outputs []float64, failed []bool, err error) {
		var narrow []rltools.Tensor
		for _, t := range inputs {
			x := make([]float32, t.Len())
			for i, v := range t.Float64() {
				x[i] = float32(v)
			}
			narrow = append(narrow, rltools.NewTensor(x, t.Shape()...))
		}
		shape := slices.Concat(inputs[0].Shape()[:2], g.Output.Shape)
		y := make([]float32, graph.Count(shape))
		err = m.Evaluate(rltools.NewTensor(y, shape...), nil, narrow...)
		for row := range slices.Chunk(y, g.Output.Width()) {
			failed = append(failed, slices.ContainsFunc(row, func(v float32) bool { return !reference.Finite(v) }))
		}
		return reference.Widen(y), failed, err
	}, math.Inf(1))
}

// typicalInputs describes what the first layers with weights read. Without a calibration, it refuses one
// that expects its inputs elsewhere.
func typicalInputs(p *fold.Program, bench *accuracy.Bench, calibrated bool) (map[int][]quantize.Feature, error) {
	layers := firstLayers(p)
	var ids []int
	for _, l := range layers {
		ids = append(ids, l.input)
	}
	found, err := bench.Typical(slices.Compact(slices.Sorted(slices.Values(ids))))
	if err != nil {
		return nil, err
	}
	for _, l := range layers {
		if size := l.hiddenOffset(p, found[l.input]); size > largestBias && !calibrated {
			return nil, fault.New(rltools.ErrArgument, "%s: its biases of about %.2g suggest inputs far from 0, and int16 cannot be "+
				"measured without knowing their range; give typical inputs with calibration=", l.Label, size)
		}
	}
	typical := map[int][]quantize.Feature{}
	for id, features := range found {
		for _, f := range features {
			typical[id] = append(typical[id], quantize.Feature(f))
		}
	}
	return typical, nil
}
