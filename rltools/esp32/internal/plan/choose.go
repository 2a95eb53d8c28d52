package plan

import (
	"slices"

	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools/esp32/internal/fold"
)

const (
	// A strip reaches at most so many nodes to either side of the one that needs the most memory.
	farthest   = 16
	mostStrips = 8
	// Moving rows takes time, so strips must save a tenth of the scratch, and this much.
	leastSaving = 8 << 10
)

// chooseStrips puts a strip around the node that needs the most memory, for as long as that helps.
func chooseStrips(program *fold.Program) *Plan {
	best := layOut(program, nil)
	for p := best; len(p.Strips) < mostStrips; {
		if p = withOneMore(p); p == nil {
			break
		}
		if before := slices.Max(best.BytesInUse()); before-slices.Max(p.BytesInUse()) >= max(leastSaving, before/10) {
			best = p
		}
	}
	return best
}

// withOneMore returns nil if no further strip lowers the peak's node.
func withOneMore(p *Plan) (best *Plan) {
	inUse := p.BytesInUse()
	peak := slices.Max(inUse)
	at := slices.Index(inUse, peak)
	free := func(n int) bool {
		if n < 0 || n >= len(inUse) || n < at-farthest || n > at+farthest {
			return false
		}
		_, can := reach(&p.program.Nodes[n].Node)
		return can && !slices.ContainsFunc(p.Strips, func(s *Strip) bool { return s.First <= n && n <= s.Last })
	}
	var least []int
	for first := at; peak > leastSaving && free(first); first-- {
		for last := at; free(last); last++ {
			interrupt.Poll()
			strips := append(slices.Clone(p.Strips), newStrip(p.program, first, last))
			slices.SortFunc(strips, func(a, b *Strip) int { return a.First - b.First })
			tried := layOut(p.program, strips)
			after := tried.BytesInUse()
			// Earlier entries have priority.
			if cost := []int{slices.Max(after), after[at], last - first}; after[at] < peak && (best == nil || slices.Compare(cost, least) < 0) {
				best, least = tried, cost
			}
		}
	}
	return best
}
