package cuda

import (
	"math/bits"

	"hyperdrone/internal/backend"
)

const (
	warpSize     = 32
	blockThreads = 256 // tile_threads in kernels/columns.cuh
	largestTeam  = 512 // as in kernels/teams.cuh
	// residentThreads is the most threads that a multiprocessor runs at once. Larger grids gain nothing.
	residentThreads = 2048
	// maxArgs is how many arguments of a launch fit in the buffer on the stack.
	maxArgs = 28
)

// grid is the shape of a one-dimensional launch whose kernel loops over what the grid does not cover.
type grid struct{ blocks, threads int }

func powerOfTwoFrom(n int) int { return 1 << bits.Len(uint(n-1)) }

// gridFor gives each of n tasks a thread, in whole warps, up to as many as the GPU runs at once.
func (d *device) gridFor(n int) grid {
	n = max(n, 1) // a model may have no parameters
	threads := min(pieces(n, warpSize)*warpSize, blockThreads)
	return grid{min(pieces(n, threads), d.multiprocessors*residentThreads/blockThreads), threads}
}

// summingGrid is gridFor for a sum of n terms. Each block writes a partial sum, to be added later.
func (d *device) summingGrid(n int) grid {
	const leastTerms = 4
	g := d.gridFor(pieces(n, leastTerms))
	g.blocks = min(g.blocks, 4*d.multiprocessors)
	return g
}

// launchAfter is launch with two lists of arguments.
func (d *device) launchAfter(kernel string, blocks, threads dim, head []arg, tail ...arg) {
	var room [maxArgs]arg
	d.launch(kernel, blocks, threads, append(append(room[:0], head...), tail...)...)
}

// sweep launches kernel(n, args...) with a thread for each of n tasks.
func (d *device) sweep(kernel string, n int, args ...arg) {
	g := d.gridFor(n)
	d.launchAfter(kernel, dim{g.blocks}, dim{g.threads}, []arg{num(n)}, args...)
}

// sweepPacks launches kernel(lanes, n, args...) with a thread for each pack of n elements.
func (d *device) sweepPacks(kernel string, lanes, n int, args ...arg) {
	g := d.gridFor(n / lanes)
	d.launchAfter(kernel, dim{g.blocks}, dim{g.threads}, []arg{num(lanes), num(n)}, args...)
}

// lanesOf returns how many floats a kernel may move in one access (a pack), for rows of that width: 4 or 1.
func lanesOf(width int, operands ...backend.Buffer) int {
	offsets := uintptr(4 * width)
	for _, b := range operands {
		offsets |= b.Address()
	}
	if offsets%16 == 0 {
		return 4
	}
	return 1
}

// teams is the plan of a kernel built on kernels/teams.cuh.
type teams struct {
	grid
	size, rows, width int
}

// teamsFor assigns each row to part of a warp or, if the row is long, to a whole block.
func (d *device) teamsFor(rows, width, lanes int) teams {
	const packsPerThread = 4
	if packs := width / lanes; packs > 2*packsPerThread*warpSize {
		size := min(powerOfTwoFrom(packs/packsPerThread), largestTeam)
		return teams{grid{min(rows, d.multiprocessors*residentThreads/size), size}, size, rows, width}
	}
	size := min(powerOfTwoFrom(width/lanes), warpSize)
	return teams{d.gridFor(rows * size), size, rows, width}
}

// eachRow launches kernel(team size, rows, width, args...).
func (d *device) eachRow(kernel string, t teams, args ...arg) {
	d.launchAfter(kernel, dim{t.blocks}, dim{t.threads}, []arg{num(t.size), num(t.rows), num(t.width)}, args...)
}

// columnTiles is the plan of a kernel built on kernels/columns.cuh.
type columnTiles struct {
	lanes, rows, columns int
	tiles, slices        int
	threads              dim
}

// columnTilesFor makes tiles a cache line wide, and slices the rows until the GPU is full.
func (d *device) columnTilesFor(rows, columns, lanes int) columnTiles {
	const rowsPerThread = 4
	across := min(powerOfTwoFrom(columns/lanes), warpSize/lanes)
	down := min(powerOfTwoFrom(rows), blockThreads/across)
	c := columnTiles{lanes, rows, columns, pieces(columns/lanes, across), 1, dim{across, down}}
	if rows > 2*rowsPerThread*down { // a sum over several slices needs a second launch
		c.slices = min(pieces(rows, rowsPerThread*down), pieces(4*d.multiprocessors, c.tiles))
	}
	return c
}

// room returns the floats of scratch that sumColumns needs: two doubles for each slice and column.
func (c *columnTiles) room() int {
	if c.slices == 1 {
		return 0
	}
	return 4 * c.slices * c.columns
}

// eachColumn launches kernel(lanes, rows, columns, args...).
func (d *device) eachColumn(kernel string, c columnTiles, args ...arg) {
	d.launchAfter(kernel, dim{c.tiles, c.slices}, c.threads, []arg{num(c.lanes), num(c.rows), num(c.columns)}, args...)
}

// sumColumns launches a kernel whose parameters are a ColumnSums and then args.
func (d *device) sumColumns(kernel string, c columnTiles, room backend.Buffer, args ...arg) {
	head := []arg{num(0), num(c.lanes), num(c.rows), num(c.columns), ptr(room)}
	d.launchAfter(kernel, dim{c.tiles, c.slices}, c.threads, head, args...)
	if c.slices > 1 {
		head[0] = num(c.slices)
		d.launchAfter(kernel, dim{c.tiles}, c.threads, head, args...)
	}
}
