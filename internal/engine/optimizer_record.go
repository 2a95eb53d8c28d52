package engine

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// OptimizerRecord is an optimizer's persistent state as files hold it, with parameters by name.
type OptimizerRecord struct {
	Kind  string
	DType rltools.DType
	LR    float64
	Steps map[string]int64
	// Settings, with Undecayed, and Frozen are each nil if a file does not have them.
	Settings map[string]float64
	// Undecayed and Frozen list the trainable parameters that the selectors leave out.
	Undecayed, Frozen []string
	// Moments has names such as "velocity/0.weights".
	Moments map[string]rltools.Tensor
	// Stated is not in files, and Restore does not change it.
	Stated []string
}

// Snapshot copies the optimizer at one instant, with or without its moments.
func (o *Optimizer) Snapshot(moments bool) (r OptimizerRecord, err error) {
	err = o.locked(func() error {
		m := o.model
		r = OptimizerRecord{
			o.settings.kind(), m.record.DType, o.lr, map[string]int64{}, map[string]float64{},
			m.leftOut(o.decayed), m.leftOut(o.updated), map[string]rltools.Tensor{}, o.stated,
		}
		for i, p := range m.graph.Parameters {
			r.Steps[p.Name] = o.steps[i]
		}
		for _, n := range o.settings.numbers() {
			r.Settings[n.name] = *n.value
		}
		if !moments {
			return nil
		}
		if err := m.checkRoom(len(o.settings.momentNames()), r.DType); err != nil {
			return err
		}
		for p, i := range m.moments(&o.settings) {
			r.Moments[p.Name] = m.readParameter(o.moments[i], p, r.DType)
		}
		return nil
	})
	return r, err
}

// Restore is the inverse of Snapshot. If the record does not fit, nothing changes and the error is an rltools.ErrFile.
func (o *Optimizer) Restore(r OptimizerRecord) error {
	return o.locked(func() error {
		m := o.model
		settings, decayed, err := o.settingsFrom(&r)
		if err := cmp.Or(o.checkRecord(&r, &settings), err); err != nil {
			return fault.New(rltools.ErrFile, "%s", err)
		}
		if err := o.allocate(&settings); err != nil {
			return err
		}
		o.lr, o.settings, o.decayed, o.corrections = r.LR, settings, decayed, corrections{}
		for p, i := range m.moments(&settings) {
			m.writeParameter(o.moments[i], p, r.Moments[p.Name])
		}
		if len(r.Moments) == 0 { // SGD without momentum
			o.moments = [2]backend.Buffer{}
		}
		for i, p := range m.graph.Parameters {
			o.steps[i] = r.Steps[p.Name]
		}
		return nil
	})
}

// moments yields each moment of each trainable parameter, under its name in a file, with its index among the moments.
func (m *Model) moments(settings *Settings) iter.Seq2[graph.Parameter, int] {
	return func(yield func(graph.Parameter, int) bool) {
		for i, name := range settings.momentNames() {
			for _, p := range m.graph.Parameters {
				if p.Name = name + "/" + p.Name; p.Category != rltools.CategoryConstant && !yield(p, i) {
					return
				}
			}
		}
	}
}

// leftOut names the trainable parameters that are not chosen.
func (m *Model) leftOut(chosen []bool) []string {
	names := []string{}
	for i, p := range m.graph.Parameters {
		if !chosen[i] && p.Category != rltools.CategoryConstant {
			names = append(names, p.Name)
		}
	}
	return names
}

// allBut is the inverse of leftOut. It also returns the first parameter in which the result differs from own, or -1.
func (m *Model) allBut(names []string, own []bool) (chosen []bool, difference int) {
	left := map[string]bool{}
	for _, name := range names {
		left[name] = true
	}
	_, chosen = m.choose(func(p rltools.Parameter) bool { return !left[p.Name] })
	for i := range chosen {
		if chosen[i] != own[i] {
			return chosen, i
		}
	}
	return chosen, -1
}

// settingsFrom merges a file's settings with the optimizer's. It refuses to overrule one that the user chose.
func (o *Optimizer) settingsFrom(r *OptimizerRecord) (settings Settings, decayed []bool, err error) {
	const advice = "leave that out to resume as saved, or load with keep_settings=True (in Go, ReadOptimizerProgress) to change it"
	if settings = o.settings; r.Settings == nil {
		return settings, o.decayed, nil
	}
	for _, n := range settings.numbers() {
		saved, ok := r.Settings[n.name]
		if !ok || len(r.Settings) != len(settings.numbers()) {
			return settings, nil, fmt.Errorf("expected a number for each setting of %s, got %.300s", r.Kind, fmt.Sprint(r.Settings))
		}
		if err == nil && saved != *n.value && slices.Contains(o.stated, n.name) {
			err = fmt.Errorf("it was saved with %s %v, but this optimizer was made with %v; %s", n.name, saved, *n.value, advice)
		}
		*n.value = saved
	}
	decayed, i := o.model.allBut(r.Undecayed, o.decayed)
	if err == nil && i >= 0 && slices.Contains(o.stated, "decay") {
		err = fmt.Errorf("it was saved with a decay selector that differs from this optimizer's in %q; %s", o.model.graph.Parameters[i].Name, advice)
	}
	return settings, decayed, cmp.Or(err, settings.check())
}

func (o *Optimizer) checkRecord(r *OptimizerRecord, settings *Settings) error {
	m := o.model
	if r.Kind != settings.kind() {
		return fmt.Errorf("it holds the state of %.40q, but this optimizer is %q", r.Kind, settings.kind())
	}
	var expected []graph.Parameter
	for p := range m.moments(settings) {
		t := r.Moments[p.Name]
		if !finite(t.Float32()) || !finite(t.Float64()) || m.checkRange(p.Name, backend.Borrow(t), t.DType()) != nil {
			return fmt.Errorf("tensor %q is not finite as %s", p.Name, m.record.DType)
		}
		expected = append(expected, p)
	}
	if err := graph.CheckTensors(expected, r.Moments); err != nil {
		return fmt.Errorf("it was saved for another model or momentum: %w", err)
	}
	for _, p := range m.graph.Parameters {
		if steps, ok := r.Steps[p.Name]; !ok || steps>>62 != 0 {
			return fmt.Errorf("it was saved for another model: it has no valid count of steps for %q", p.Name)
		}
	}
	// A resumed run must not silently train what was frozen, or the reverse.
	if _, i := m.allBut(r.Frozen, o.updated); r.Frozen != nil && i >= 0 {
		was, is := "updated", "freezes"
		if o.updated[i] {
			was, is = "frozen", "updates"
		}
		return fmt.Errorf("it was saved with %q %s, but this optimizer %s it; "+
			"load with the same update selector, and change that afterwards if you mean to", m.graph.Parameters[i].Name, was, is)
	}
	return checkSetting("lr", r.LR, largest)
}
