package model

import (
	"slices"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/fault"
	"hyperdrone/rltools/internal/graph"
)

// StatisticsOptions holds the optional arguments of UpdateStatistics. It may be nil.
type StatisticsOptions struct {
	// PriorRows says how many rows the present statistics stand for; 0 replaces them.
	PriorRows *int64
}

// UpdateStatistics merges a batch into the mean and precision of every Standardize layer, so that
// they describe all the rows given so far. The model counts those; statistics that came without a
// count, as through LoadStateDict, need PriorRows.
// Each layer sees what reaches it in evaluation mode, before this update.
func (m *Model) UpdateStatistics(options *StatisticsOptions, x ...rltools.Tensor) error {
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
		prior, err := m.priorRows(options)
		if err != nil {
			return err
		}
		w := m.newWorkspace(m.store.Device, g.TrainingPlan(), nil)
		if err := w.prepare(&r, x, 0, r.extent.Steps); err != nil {
			return err
		}
		w.run(r.Mode, last+1)
		return m.observe(w, prior)
	})
}

// priorRows refuses to guess the weight of statistics that were set by other means: taking it as
// zero would silently replace a trained policy's scaling with that of one batch.
func (m *Model) priorRows(options *StatisticsOptions) (int64, error) {
	s := &m.store
	if options != nil && options.PriorRows != nil {
		if *options.PriorRows < 0 || *options.PriorRows > 1<<62 {
			return 0, fault.New(rltools.ErrArgument, "update_statistics: prior_rows must be between 0 and 2^62, got %d", *options.PriorRows)
		}
		return *options.PriorRows, nil
	}
	for _, node := range s.Graph.Nodes {
		if _, ok := node.Op.(graph.Observer); !ok || s.ObservedRows > 0 {
			continue
		}
		for _, p := range node.Parameters {
			initial := p.Init(nil)()
			if slices.ContainsFunc(s.Read(s.Values, p, rltools.Float64).Float64(), func(v float64) bool { return v != initial }) {
				return 0, fault.New(rltools.ErrArgument, "update_statistics: %q was set without a count of rows; "+
					"pass prior_rows, the number of rows it stands for, or 0 to replace it", p.Name)
			}
		}
	}
	return s.ObservedRows, nil
}

// observe stores new statistics only once every layer has accepted the batch.
func (m *Model) observe(w *workspace, prior int64) error {
	s := &m.store
	updates := make([][][]float64, len(s.Graph.Nodes))
	for n, node := range s.Graph.Nodes {
		if op, ok := node.Op.(graph.Observer); ok {
			var err error
			if updates[n], err = op.Observe(&w.calls[n], prior); err != nil {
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
	s.ObservedRows = prior + int64(w.extent.Rows())
	s.Version++
	return nil
}
