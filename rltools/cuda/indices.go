package cuda

import "hyperdrone/internal/backend"

const (
	// sortedAtOnce is the largest number of indices whose positions fit in a key of kernels/indices.cu.
	sortedAtOnce = 1 << 20
	// mergedRuns trades a merge's work against the number of launches.
	mergedRuns = 16
	// keyStretch is how many keys of the same table row one thread sums in advance.
	keyStretch = 64
)

func (d *device) FindBadIndex(indices backend.Buffer, limit int) (index float64, found bool) {
	n := indices.Len()
	g := d.summingGrid(n)
	d.launch("find_bad_index", dim{g.blocks}, dim{g.threads}, num(n), d.results(2*g.blocks), ptr(indices), num(limit))
	reports, first := d.await(), float64(n)
	for i := 0; d.failure == nil && i < g.blocks; i++ {
		if position := reports[2*i]; position < first {
			first, index, found = position, reports[2*i+1], true
		}
	}
	return index, found
}

func (d *device) Gather(y, table, indices backend.Buffer) {
	width := y.Len() / indices.Len()
	d.sweepPacks("gather_rows", lanesOf(width, y, table), y.Len(), ptr(y), ptr(table), ptr(indices), num(table.Len()/width), num(width))
}

func (d *device) GatherBackward(dTable, dy, indices backend.Buffer) {
	width := dy.Len() / indices.Len()
	for at := 0; at < indices.Len(); at += sortedAtOnce {
		count := min(sortedAtOnce, indices.Len()-at)
		d.addToTable(dTable, dy.Slice(at*width, count*width), indices.Slice(at, count), width)
	}
}

func (d *device) addToTable(table, dy, indices backend.Buffer, width int) {
	count, tableRows := indices.Len(), num(table.Len()/width)
	// Keys and sums take two floats each.
	sums := count / keyStretch * width
	room := d.scratch(2 * (2*count + sums))
	keys, spare, partials := room.Slice(0, 2*count), room.Slice(2*count, 2*count), room.Slice(4*count, 2*sums)
	for run := 1; run == 1 || run < count; run *= mergedRuns {
		d.sweep("merge_keys", count, ptr(spare), ptr(keys), ptr(indices), tableRows, num(run), num(mergedRuns))
		keys, spare = spare, keys
	}
	if sums > 0 {
		d.sweep("sum_stretches", sums, ptr(partials), ptr(dy), ptr(keys), num(width), num(keyStretch))
	}
	d.sweep("add_to_table", dy.Len(), ptr(table), ptr(dy), ptr(keys), ptr(partials), tableRows, num(count), num(width), num(keyStretch))
}
