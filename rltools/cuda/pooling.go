package cuda

import "hyperdrone/internal/backend"

// largestLoneWindow is the largest window area that a single thread averages.
const largestLoneWindow = 64

// withPoolWindow returns args and then WINDOW_PARAMETERS of kernels/pooling.cu.
func withPoolWindow(room *[maxArgs]arg, w *backend.Window, args ...arg) []arg {
	return append(append(room[:0], args...),
		num(w.Height), num(w.OutHeight()), num(w.Kernel[0]), num(w.Stride[0]), num(w.Padding[0]),
		num(w.Width), num(w.OutWidth()), num(w.Kernel[1]), num(w.Stride[1]), num(w.Padding[1]), num(w.Channels))
}

func shareOfWindow(w *backend.Window) arg { return number(1 / float64(w.Taps())) }

func (d *device) MaxPool(w backend.Window, y, x backend.Buffer) {
	var room [maxArgs]arg
	d.sweepPacks("max_pool", lanesOf(w.Channels, y, x), w.OutCells()*w.Channels, withPoolWindow(&room, &w, ptr(y), ptr(x))...)
}

func (d *device) MaxPoolBackward(w backend.Window, dx, dy, x, y backend.Buffer) {
	var room [maxArgs]arg
	d.sweepPacks("max_pool_backward", lanesOf(w.Channels, dx, dy, x, y), w.InSize(),
		withPoolWindow(&room, &w, ptr(dx), ptr(dy), ptr(x), ptr(y))...)
}

func (d *device) AvgPool(w backend.Window, y, x backend.Buffer) {
	var room [maxArgs]arg
	lanes, cells, args := lanesOf(w.Channels, y, x), w.OutCells(), withPoolWindow(&room, &w, ptr(y), ptr(x), shareOfWindow(&w))
	area := w.TapsInside()
	if area <= largestLoneWindow {
		d.sweepPacks("average_pool", lanes, cells*w.Channels, args...)
		return
	}
	c := d.columnTilesFor(area, w.Channels, lanes)
	blocks := dim{c.tiles, min(cells, d.multiprocessors*residentThreads/blockThreads)}
	d.launchAfter("average_large_windows", blocks, c.threads, []arg{num(lanes), num(cells)}, args...)
}

func (d *device) AvgPoolBackward(w backend.Window, dx, dy backend.Buffer) {
	var room [maxArgs]arg
	d.sweepPacks("average_pool_backward", lanesOf(w.Channels, dx, dy), w.InSize(),
		withPoolWindow(&room, &w, ptr(dx), ptr(dy), shareOfWindow(&w))...)
}

func (d *device) Resize(op backend.Resize, y, x backend.Buffer) {
	d.resize("resize_forward", &op, op.OutHeight*op.OutWidth, y, x)
}

func (d *device) ResizeBackward(op backend.Resize, dx, dy backend.Buffer) {
	d.resize("resize_backward", &op, op.Height*op.Width, dx, dy)
}

// resize takes the number of cells in an image of dst.
func (d *device) resize(kernel string, op *backend.Resize, cells int, dst, src backend.Buffer) {
	d.sweepPacks(kernel, lanesOf(op.Channels, dst, src), op.Images*cells*op.Channels, ptr(dst), ptr(src),
		num(op.Height), num(op.Width), num(op.OutHeight), num(op.OutWidth), num(op.Channels))
}
