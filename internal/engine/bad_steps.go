package engine

import (
	"math"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/compute"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// A step that would put NaN or infinity into a row of a caller's State is skipped for that row, as in the exported C.
// This costs each pass a copy of the state, which its workspace holds, and one check of the result.

func (s *State) copyFrom(device backend.Device, source *State) {
	for i, parts := range source.parts {
		for j, part := range parts {
			device.Copy(s.parts[i][j], part)
		}
	}
	s.steps = resized(s.steps, len(source.steps))
	copy(s.steps, source.steps)
}

func (s *State) copyRows(device backend.Device, source *State, rows []int) {
	for _, row := range rows {
		for i, parts := range source.parts {
			for j, part := range parts {
				units := part.Len() / s.batch
				device.Copy(s.parts[i][j].Block(row, units), part.Block(row, units))
			}
		}
		if s.model.counts {
			s.steps[row] = source.steps[row]
		}
	}
}

// badRows returns the rows that hold NaN or infinity.
func (s *State) badRows(device backend.Device) (rows []int) {
	for _, parts := range s.parts {
		for _, part := range parts {
			if device.SumSquares(part) <= math.MaxFloat64 {
				continue
			}
			values, units := memory.NewTensor(rltools.Float64, part.Len()), part.Len()/s.batch
			device.Download(values, part)
			for row := range s.batch {
				if !finite(values.Float64()[row*units:][:units]) {
					rows = append(rows, row)
				}
			}
		}
	}
	slices.Sort(rows)
	return slices.Compact(rows)
}

func finite[T rltools.Float](values []T) bool {
	for _, v := range values {
		if 0*v != 0 {
			return false
		}
	}
	return true
}

// skipBadSteps is called after a pass, and repairs r.State if the pass made it not finite.
func (w *workspace) skipBadSteps(r *request, x []rltools.Tensor) error {
	if r.State == nil {
		return nil
	}
	bad := r.State.badRows(w.device)
	if bad == nil {
		return nil
	}
	r.State.copyRows(w.device, &w.state, bad)
	if r.extent.Steps == 1 && r.Reset == nil {
		return nil
	}
	if err := w.replay(r, x); err != nil {
		return err
	}
	r.State.copyRows(w.device, &w.state, bad)
	return nil
}

// replay advances w.state through the request one step at a time, and undoes each bad one.
func (w *workspace) replay(r *request, x []rltools.Tensor) error {
	m, state, batch := w.model, &w.state, r.extent.Batch
	g, stepper := m.graph, m.newWorkspace(w.device, m.evaluation, nil)
	spare, err := w.device.Alloc(batch + batch*g.Output.Width())
	if err != nil {
		return err
	}
	defer func() {
		w.device.Free(stepper.memory)
		w.device.Free(spare)
	}()
	state.mask = spare.Slice(batch*g.Output.Width(), batch)
	step := request{PassOptions: PassOptions{Mode: rltools.ModeEvaluation, State: state}}
	for row := 0; row < r.extent.Rows(); row += batch {
		if r.Reset != nil { // A reset holds even if its step is skipped.
			state.reset(w.device, r.Reset[row:][:batch])
		}
		if err := stepper.feed(x, row, compute.Extent{Steps: 1, Batch: batch}); err != nil {
			return err
		}
		stepper.prepareExtras(&step, 0)
		stepper.place(g.Output.ID, spare.Slice(0, batch*g.Output.Width()))
		stepper.run(step.Mode, len(g.Nodes))
		state.copyRows(w.device, &stepper.state, state.badRows(w.device))
	}
	return nil
}

// runCell runs a recurrent node on a caller's State. The gates would turn an infinite input into a finite
// state, so it is replaced with NaN, which reaches the output and causes the step to be skipped.
func (w *workspace) runCell(op compute.Op, c *compute.Call) {
	if x := c.In[0]; !(w.device.SumSquares(x) <= math.MaxFloat64) {
		marked, err := w.device.Alloc(x.Len())
		if err != nil {
			fault.Abandon(err)
		}
		defer func() {
			c.In[0] = x
			w.device.Free(marked)
		}()
		w.device.Copy(marked.Buffer, x)
		w.device.Blend(marked.Buffer, 0, x, 1) // 0·∞ is NaN
		c.In[0] = marked.Buffer
	}
	op.Forward(c)
}
