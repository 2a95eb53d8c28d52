// Package accuracy measures how far an export differs from its float64 model, on inputs that it was not fitted to.
// An export and `hyperdrone verify` share it, so that they agree.
package accuracy

import (
	"fmt"
	"math"
	"slices"

	"hyperdrone/internal/engine"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Bench holds inputs, and the model's outputs for them.
type Bench struct {
	// Usual has one entry for each input.
	Usual     []Usual
	model     *engine.Model
	graph     *graph.Graph
	tolerance float64
	trials    []trial
	// extents summarises each output over all trials.
	extents []extent
}

// trial is inputs of one size.
type trial struct {
	batch
	name    string
	atUsual bool
	want    []float64
}

// New generates inputs around the usual ones, or around those of the calibration if there is one.
// m is a float64 model on the CPU. tolerance says what a near tie is.
func New(m *engine.Model, usual []Usual, calibration []rltools.Tensor, tolerance float64) (*Bench, error) {
	b := &Bench{Usual: usual, model: m, graph: m.Graph(), tolerance: tolerance, extents: make([]extent, m.Graph().Output.Width())}
	if len(calibration) > 0 {
		if err := b.calibrate(calibration); err != nil {
			return nil, fmt.Errorf("calibration: %w", err)
		}
	}
	steps, episodes := affordable(b.graph)
	for _, scale := range scales {
		name := fmt.Sprintf("generated inputs of %g times the usual size", scale)
		if scale == 1 {
			name = "generated inputs of the usual size"
		}
		if err := b.add(name, scale == 1, generate(b.graph, b.Usual, scale, steps, episodes)); err != nil {
			return nil, fmt.Errorf("the model refuses %s: %w", name, err)
		}
	}
	return b, nil
}

func (b *Bench) calibrate(tensors []rltools.Tensor) error {
	r, err := newRecord(b.graph, tensors)
	if err != nil {
		return err
	}
	var heldOut batch
	if b.Usual, heldOut, err = r.calibrate(b.Usual); err != nil {
		return err
	}
	return b.add("held-out rows of the calibration", true, heldOut)
}

func (b *Bench) add(name string, atUsual bool, x batch) error {
	want, err := b.expected(x)
	b.trials, b.extents = append(b.trials, trial{x, name, atUsual, want}), extended(b.extents, want)
	return err
}

// Worst is the largest error, relative to its output's size.
type Worst struct {
	// Error is Difference over Size, or 1 where an output that is always 0 is anything else.
	Error      float64 `json:"error"`
	Difference float64 `json:"difference"`
	Size       float64 `json:"size"`
	Output     int     `json:"output"`
	Row        int     `json:"row"`
	// Inputs describes the trial.
	Inputs string `json:"inputs"`
}

func (w *Worst) include(name string, got, want, sizes []float64) {
	for i, y := range want {
		size, difference := sizes[i%len(sizes)], math.Abs(got[i]-y)
		if math.IsNaN(y) || difference == 0 {
			continue
		}
		relative := difference / size
		if !finite(relative) {
			relative = max(1, w.Error)
		}
		if relative > w.Error {
			*w = Worst{relative, difference, size, i % len(sizes), i / len(sizes), name}
		}
	}
}

// Result is the outcome of a measurement.
type Result struct {
	Worst
	// Usual counts the steps of the usual size for which the model has outputs, and Failed those of them
	// that returned an error code. Answered counts all steps that returned none.
	Usual, Failed, Answered int
}

// Runner computes an export's outputs, and marks the rows whose steps return an error code.
type Runner func(inputs []rltools.Tensor) (outputs []float64, failed []bool, err error)

// Measure runs the trials, until the error exceeds limit. A step that returns an error code gives no wrong
// output, so it is only counted.
func (b *Bench) Measure(run Runner, limit float64) (Result, error) {
	return b.measure(run, limit, b.trials)
}

func (b *Bench) measure(run Runner, limit float64, trials []trial) (r Result, err error) {
	width := b.graph.Output.Width()
	for _, t := range slices.Backward(trials) { // large inputs fail soonest
		got, failed, err := run(t.inputs)
		if err != nil {
			return r, err
		}
		want, err := b.without(t, failed)
		if err != nil {
			return r, err
		}
		if r.include(t.name, got, want, sizes(want, extended(b.extents, want))); r.Error > limit {
			break
		}
		for row := range t.rows() {
			if !failed[row] {
				r.Answered++
			}
			if t.atUsual && defined(t.want[row*width:][:width]) {
				if r.Usual++; failed[row] {
					r.Failed++
				}
			}
		}
	}
	return r, nil
}

// Compare measures the outputs that an export gave for other inputs, each of whose steps succeeded.
// atUsual says that those are of the usual size, where the bench knows the outputs' sizes from many more steps.
func (b *Bench) Compare(inputs []rltools.Tensor, outputs []float32, atUsual bool) (w Worst, err error) {
	r, err := newRecord(b.graph, inputs)
	if err != nil {
		return w, err
	}
	want, err := b.expected(r.whole().batch())
	if err != nil {
		return w, err
	}
	got := make([]float64, len(want))
	for i := range got {
		got[i] = float64(outputs[i])
	}
	alike := want
	for _, t := range b.trials {
		if atUsual && t.atUsual {
			alike = slices.Concat(alike, t.want)
		}
	}
	w.include("", got, want, sizes(alike, extended(b.extents, want)))
	return w, nil
}
