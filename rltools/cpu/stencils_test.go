package cpu

import "hyperdrone/internal/backend"

// eachSlidingWindow runs test on odd geometries, with every channel count up to two of the widest
// vectors and a few more.
func (r *rig) eachSlidingWindow(pooling bool, test func(w backend.Window)) {
	for _, w := range []backend.Window{
		{Images: 1, Height: 1, Width: 1, Channels: 1, Kernel: [2]int{1, 1}, Stride: [2]int{1, 1}},
		{Images: 2, Height: 3, Width: 5, Channels: 19, Kernel: [2]int{3, 5}, Stride: [2]int{1, 1}},      // global
		{Images: 2, Height: 13, Width: 11, Channels: 3, Kernel: [2]int{13, 11}, Stride: [2]int{13, 11}}, // and large
		{Images: 2, Height: 15, Width: 14, Channels: 5, Kernel: [2]int{12, 11}, Stride: [2]int{5, 4}, Padding: [2]int{3, 2}},
		{Images: 2, Height: 11, Width: 25, Channels: 168, Kernel: [2]int{3, 2}, Stride: [2]int{2, 3}, Padding: [2]int{1, 0}}, // bands
		{Images: 2, Height: 18, Width: 21, Channels: 200, Kernel: [2]int{1, 1}, Stride: [2]int{3, 2}},
		{Images: 1, Height: 9, Width: 70, Channels: 64, Kernel: [2]int{3, 3}, Stride: [2]int{1, 1}, Padding: [2]int{1, 1}},
		{Images: 2, Height: 70, Width: 67, Channels: 1, Kernel: [2]int{2, 1}, Stride: [2]int{1, 1}},
	}[:pick(4, 8)] {
		r.each(func() { test(w) })
	}
	usual := stencilWork
	defer func() { stencilWork = usual }()
	for i := range pick(66, 330) {
		if stencilWork = usual; i%5 == 0 {
			stencilWork = 1 // which cuts stencils as huge windows do
		}
		w := backend.Window{Images: 1 + r.random.IntN(2), Channels: 1 + i%66}
		for axis, size := range []*int{&w.Height, &w.Width} {
			kernel := 1 + r.random.IntN(4)
			limit := kernel + 1
			if pooling {
				limit = kernel / 2
			}
			w.Kernel[axis], w.Stride[axis], w.Padding[axis] = kernel, 1+r.random.IntN(1+r.random.IntN(5)), r.random.IntN(limit+1)
			*size = max(kernel-2*w.Padding[axis], 1) + r.random.IntN(pick(4+4*axis, 9))
		}
		r.yard.Gap = i / 66 % 2 * 19
		test(w)
		r.yard.Clear()
	}
}

func windowSizes(w backend.Window) (in, out int) {
	return w.InSize(), w.OutCells() * w.Channels
}

// visitTaps passes, for each output element, each input element of its window row by row, and the
// depthwise weight between them.
func visitTaps(w backend.Window, visit func(y, x, weight int)) {
	_, size := windowSizes(w)
	height, width := w.OutHeight(), w.OutWidth()
	for y := range size {
		c, j, i, image := y%w.Channels, y/w.Channels%width, y/w.Channels/width%height, y/w.Channels/width/height
		for p := range w.Kernel[0] {
			for q := range w.Kernel[1] {
				row, column := i*w.Stride[0]-w.Padding[0]+p, j*w.Stride[1]-w.Padding[1]+q
				if row >= 0 && row < w.Height && column >= 0 && column < w.Width {
					visit(y, ((image*w.Height+row)*w.Width+column)*w.Channels+c, ((image*w.Channels+c)*w.Kernel[0]+p)*w.Kernel[1]+q)
				}
			}
		}
	}
}
