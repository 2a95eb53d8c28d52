package engine

import (
	"runtime"
	"slices"

	"hyperdrone/internal/compute"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// StatisticsOptions is model.StatisticsOptions.
type StatisticsOptions struct{ PriorRows *int64 }

func (m *Model) UpdateStatistics(options *StatisticsOptions, x ...rltools.Tensor) error {
	defer runtime.KeepAlive(x)
	return m.locked("update_statistics", rltools.CapabilityForward, func() error {
		g := m.graph
		var observers []int
		for n, node := range g.Nodes {
			if _, ok := m.ops[n].(compute.Observer); ok && !node.Parameters[0].Frozen {
				observers = append(observers, n)
			}
		}
		if observers == nil {
			return fault.New(rltools.ErrArgument, "update_statistics: the model has no Standardize layer, or only frozen ones")
		}
		r, last := request{PassOptions: PassOptions{Mode: rltools.ModeEvaluation}}, observers[len(observers)-1]
		// Rows need no order unless a recurrent layer comes first.
		step := !slices.ContainsFunc(m.recurrent, func(n int) bool { return n < last })
		if err := m.checkInputs(&r, x, step); err != nil || r.extent.Rows() == 0 {
			return err
		}
		if err := checkStatisticsRoom(g, observers); err != nil {
			return err
		}
		prior, err := m.priorStatistics(observers, options)
		if err != nil {
			return err
		}
		w := m.newWorkspace(m.device, g.TrainingPlan(), nil)
		defer func() { w.device.Free(w.memory) }()
		return w.stoppable(nil, false, func() error {
			if err := w.prepare(&r, x, 0, r.extent.Steps); err != nil {
				return err
			}
			w.run(r.Mode, last+1)
			if err := w.device.Finish(); err != nil {
				return err
			}
			// The pass has taken memory since the first check.
			if err := checkStatisticsRoom(g, observers); err != nil {
				return err
			}
			return m.observe(w, observers, prior)
		})
	})
}

// checkStatisticsRoom checks that there is memory for the float64 vectors that priorStatistics or
// observe makes.
func checkStatisticsRoom(g *graph.Graph, observers []int) error {
	const vectors, fewFeatures = 10, 1 << 14
	features := 0
	for _, n := range observers {
		features += g.Nodes[n].Output.Features()
	}
	if features <= fewFeatures {
		return nil
	}
	return memory.Check[float64](vectors * features)
}

// priorStatistics returns the stored summaries if the parameters still match them. It refuses to
// guess the weight of parameters that were set by other means: taking it as zero would silently
// replace a trained policy's scaling with that of one batch.
func (m *Model) priorStatistics(observers []int, options *StatisticsOptions) (Statistics, error) {
	prior := Statistics{}
	tracked, changed := len(m.record.Statistics.Summaries) == len(observers), ""
	for i, n := range observers {
		node := &m.graph.Nodes[n]
		var stored [][]float64
		for _, p := range node.Parameters {
			values, initial := m.readParameter(m.values, p, rltools.Float64).Float64(), p.Init(nil)()
			if stored = append(stored, values); slices.ContainsFunc(values, func(v float64) bool { return v != initial }) {
				changed = p.Name
			}
		}
		op := m.ops[n].(compute.Observer)
		prior.Summaries = append(prior.Summaries, op.Summarize(stored))
		tracked = tracked && len(m.record.Statistics.Summaries[i]) == len(prior.Summaries[i]) &&
			slices.EqualFunc(slices.Concat(op.Derive(m.record.Statistics.Summaries[i])...), slices.Concat(stored...),
				func(exact, v float64) bool { return float32(exact) == float32(v) })
	}
	if tracked {
		prior = m.record.Statistics
	}
	switch {
	case options != nil && options.PriorRows != nil:
		if prior.Rows = *options.PriorRows; prior.Rows>>61 != 0 {
			return prior, fault.New(rltools.ErrArgument, "update_statistics: prior_rows must be between 0 and 2^61, got %d", prior.Rows)
		}
	case !tracked && changed != "":
		return prior, fault.New(rltools.ErrArgument, "update_statistics: %q was set without a count of rows; "+
			"pass prior_rows, the number of rows it stands for, or 0 to replace it", changed)
	}
	return prior, nil
}

// observe stores new statistics only once every layer has accepted the batch.
func (m *Model) observe(w *workspace, observers []int, prior Statistics) error {
	merged := Statistics{Rows: prior.Rows + int64(w.extent.Rows())}
	for i, n := range observers {
		node := &m.graph.Nodes[n]
		summary, err := m.ops[n].(compute.Observer).Observe(&w.calls[n], prior.Summaries[i], prior.Rows)
		if err != nil {
			return fault.New(rltools.ErrNotFinite, "%s: %w", node.Label, err)
		}
		merged.Summaries = append(merged.Summaries, summary)
	}
	for i, n := range observers {
		node := &m.graph.Nodes[n]
		for j, values := range m.ops[n].(compute.Observer).Derive(merged.Summaries[i]) {
			m.writeParameter(m.values, node.Parameters[j], rltools.NewTensor(values, len(values)))
		}
	}
	m.record.Statistics = merged
	m.version++
	return nil
}
