package model

import (
	"slices"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/fault"
	"hyperdrone/rltools/internal/graph"
)

// UpdateStatistics merges a batch into the mean and precision of every Standardize layer, so that
// they describe all the rows given so far. The first call replaces values that were set by hand.
// Each layer sees what reaches it in evaluation mode, before this update.
func (m *Model) UpdateStatistics(x ...rltools.Tensor) error {
	return m.locked("update_statistics", rltools.Forward, func() error {
		g := m.store.Graph
		last := -1
		for n, node := range g.Nodes {
			if _, ok := node.Op.(graph.Observer); ok {
				last = n
			}
		}
		if last < 0 {
			return fault.New(rltools.ErrArgument, "update_statistics: the model has no Standardize layer")
		}
		r := request{Options: Options{Mode: rltools.ModeEvaluation}}
		// Rows need no order unless a recurrent layer comes first.
		step := !slices.ContainsFunc(m.recurrent, func(n int) bool { return n < last })
		if err := m.checkInputs(&r, x, step); err != nil || r.extent.Rows() == 0 {
			return err
		}
		w := m.newWorkspace(m.store.Device, g.TrainingPlan(), nil)
		if err := w.prepare(&r, x, 0, r.extent.Steps); err != nil {
			return err
		}
		w.run(r.Mode, last+1)
		return m.observe(w)
	})
}

// observe stores new statistics only once every layer has accepted the batch.
func (m *Model) observe(w *workspace) error {
	s := &m.store
	updates := make([][][]float64, len(s.Graph.Nodes))
	for n, node := range s.Graph.Nodes {
		if op, ok := node.Op.(graph.Observer); ok {
			var err error
			if updates[n], err = op.Observe(&w.calls[n], s.ObservedRows); err != nil {
				return fault.New(rltools.ErrNotFinite, "%s: %w", graph.Describe(node.Path, node.Layer.Kind()), err)
			}
		}
	}
	for n, update := range updates {
		for i, values := range update {
			p := s.Graph.Nodes[n].Parameters[i]
			s.Write(s.Values, p, rltools.NewTensor(values, p.Shape...))
		}
	}
	s.ObservedRows += int64(w.extent.Rows())
	s.Version++
	return nil
}
