package engine

import (
	"maps"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
)

// Select is model.Model.Select.
func (m *Model) Select(outputs []int, asTuple bool) (*Model, error) {
	record, parameters, err := m.Snapshot()
	if err != nil {
		return nil, err
	}
	layer := layers.Select{Layer: m.Layer(), Outputs: outputs, AsTuple: asTuple}
	g, err := layers.Resolve(layer, m.InputShapes())
	if err != nil {
		return nil, err
	}
	kept := map[string]bool{}
	for _, p := range g.Parameters {
		kept[p.Name] = true
	}
	maps.DeleteFunc(parameters, func(name string, _ rltools.Tensor) bool { return !kept[name] })
	record.Metadata = m.graph.SelectMetadata(record.Metadata, outputs)
	record.Statistics = selectStatistics(m.graph, record.Statistics, kept)
	return Restore(layer, m.InputShapes(), record, parameters, m.Config())
}

// selectStatistics keeps the summaries of the Standardize layers whose parameters are kept.
func selectStatistics(g *graph.Graph, all Statistics, kept map[string]bool) Statistics {
	observers := slices.DeleteFunc(slices.Clone(g.Nodes), func(node graph.Node) bool {
		_, observes := node.Op.(graph.Standardize)
		return !observes || node.Parameters[0].Frozen
	})
	var selected Statistics
	if len(observers) == len(all.Summaries) {
		for i, node := range observers {
			if kept[node.Parameters[0].Name] {
				selected.Rows, selected.Summaries = all.Rows, append(selected.Summaries, all.Summaries[i])
			}
		}
	}
	return selected
}
