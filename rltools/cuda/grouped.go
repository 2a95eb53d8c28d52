package cuda

import "hyperdrone/internal/backend"

// The launches of kernels/grouped.cu.

// sweepGrouped computes n elements of dst by "grouped" or "grouped_dx". Each w.Images images share their weights.
func (d *device) sweepGrouped(kernel string, n int, w *backend.Window, out int, dst, src, weights backend.Buffer) {
	args := append(make([]arg, 0, maxArgs), ptr(dst), ptr(src), ptr(weights), num(max(w.Groups, 1)))
	d.sweep(kernel, n, appendWindow(args, w, out)...)
}

// groupedGradients overwrites dst with a weight gradient for each run of that many rows of the output.
func (d *device) groupedGradients(w *backend.Window, out, lines int, dst, dz, x backend.Buffer) {
	n, block := pieces(w.Images*w.OutHeight(), lines)*w.Terms()*out, dim{warpSize, min(lines, blockThreads/warpSize)}
	args := append(make([]arg, 0, maxArgs), num(n), num(lines), ptr(dst), ptr(dz), ptr(x), num(max(w.Groups, 1)))
	d.launch("grouped_dw", dim{pieces(n, block[0])}, block, appendWindow(args, w, out)...)
}

// addGroupedGradient cuts the sums into enough parts to occupy the GPU, and adds those to DWeights.
func (d *device) addGroupedGradient(op *backend.ConvBackward, dz backend.Buffer) {
	size, allLines := op.Terms()*op.Out, op.Images*op.OutHeight()
	wanted := pieces(d.multiprocessors*residentThreads/blockThreads, pieces(size, warpSize))
	lines := max(pieces(allLines, wanted), blockThreads/warpSize)
	splits := pieces(allLines, lines)
	parts := d.scratch(splits * size)
	d.groupedGradients(&op.Window, op.Out, lines, parts, dz, op.X)
	d.finishProduct(output{y: op.DWeights, add: true}, op.Terms(), op.Out, parts, splits)
}
