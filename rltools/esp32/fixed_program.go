package esp32

import (
	"math"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fixed"
)

var (
	int16s = arena{"narrow", "int16_t", 2}
	int32s = arena{"wide", "int32_t", wordBytes}
)

// fixedProgram is what an int16 export adds to a program.
type fixedProgram struct {
	calibration
	relativeError float64
	// integers holds, by number, the values that exist as int16.
	integers map[int]fixedValue
	// inexact marks the values that depend on float arithmetic, which differs between processors.
	inexact map[int]bool
	// simulations holds, by node, the Go that repeats its C.
	simulations map[int]simulation
	curves      map[rltools.Activation]fixed.Curve
}

// fixedValue is an int16 value in the scratch.
type fixedValue struct {
	*buffer
	format fixed.Format
	// inexact says that it was just rounded from floats that differ between processors.
	inexact bool
}

// prepareFixed calibrates an int16 export, before any node is emitted.
func (p *program) prepareFixed() error {
	switch wanted, given := p.options.Precision == "int16", p.options.Calibration != nil; {
	case wanted && !given:
		return fault.New(rltools.ErrArgument, `precision "int16" needs calibration: typical inputs, from which it chooses its scales`)
	case !wanted && given:
		return fault.New(rltools.ErrArgument, `calibration is only for precision "int16", not %q`, p.options.Precision)
	case !wanted:
		return nil
	}
	c, err := calibrate(p)
	if err != nil {
		return err
	}
	p.fixed = &fixedProgram{
		calibration: c, integers: map[int]fixedValue{}, inexact: map[int]bool{},
		simulations: map[int]simulation{}, curves: map[rltools.Activation]fixed.Curve{},
	}
	return nil
}

// finishFixed measures the error of an int16 export, once every node is emitted.
func (p *program) finishFixed() error {
	if p.fixed == nil {
		return nil
	}
	outputs, err := p.simulate(p.fixed.inputs, nil)
	if err != nil {
		return err
	}
	worst := 0.0
	for i, y := range outputs {
		worst = max(worst, math.Abs(y-p.fixed.outputs[i]))
	}
	if !finite(float32(worst)) {
		return fault.New(rltools.ErrNotFinite, "calibration: the output is not finite in int16, though it is in float64")
	}
	p.measuredError, p.fixed.relativeError = &worst, relativeError(outputs, p.fixed.outputs, p.graph.Output.Width())
	return nil
}

// emitFixed adds the node in integers, or reports that it is left to its float emitter.
func (e *emitter) emitFixed() bool {
	f := e.fixed
	if f == nil {
		return false
	}
	id := e.node.Output.ID
	f.inexact[id] = slices.ContainsFunc(e.node.Inputs, func(v graph.Value) bool { return f.inexact[v.ID] })
	anyInteger := slices.ContainsFunc(e.node.Inputs, func(v graph.Value) bool { _, ok := e.integer(v); return ok })
	r := e.rules[e.index]
	if r.integers == nil || r.followsInput && !anyInteger {
		f.inexact[id] = f.inexact[id] || !r.portable
		return false
	}
	r.integers(e)
	return true
}

// accepts reports whether a node can read v as int16 with exponents that repeat after period elements.
func (p *program) accepts(node int, v graph.Value, period int) bool {
	_, reshapes := p.graph.Nodes[node].Op.(graph.Reshape)
	return reshapes || p.rules[node].integers != nil && v.Features()%period == 0
}

// forms returns the forms in which the node's output is needed, given the period of its exponents.
func (e *emitter) forms(period int) (integer, float bool) {
	out := e.node.Output
	for _, reader := range e.readers[out.ID] {
		accepted := e.accepts(reader, out, period)
		integer, float = integer || accepted, float || !accepted
	}
	return integer, float || !integer
}
