package backend

// Window slides over images [Images, Height, Width, Channels]. Output cell (i, j) covers the input
// from (i·Stride[0] - Padding[0], j·Stride[1] - Padding[1]) on. The stride may exceed the kernel,
// and the padding may too, except in pooling.
type Window struct {
	Images, Height, Width, Channels int
	Kernel, Stride, Padding         [2]int // vertical, horizontal

	// Only Conv may have these two, and for both 0 means 1.

	// Dilation is the distance between neighbouring taps.
	Dilation [2]int
	// Groups splits the input and output channels into equal groups. An output reads only its own group's
	// inputs.
	Groups int
}

// WindowAxis is a Window along one axis. A tap is one position in the kernel.
type WindowAxis struct{ In, Kernel, Stride, Padding, Dilation int }

// Axis returns the vertical axis for 0, and the horizontal one for 1.
func (w *Window) Axis(i int) WindowAxis {
	return WindowAxis{[2]int{w.Height, w.Width}[i], w.Kernel[i], w.Stride[i], w.Padding[i], max(w.Dilation[i], 1)}
}

// Span is the number of input cells from a window's first tap to its last.
func (a WindowAxis) Span() int { return (a.Kernel-1)*a.Dilation + 1 }

// Padded is the number of input cells, with the padding on both sides.
func (a WindowAxis) Padded() int { return a.In + 2*a.Padding }

// Out is the number of output cells.
func (a WindowAxis) Out() int { return (a.Padded()-a.Span())/a.Stride + 1 }

// Start is the input cell under an output cell's first tap. It may be in the padding.
func (a WindowAxis) Start(cell int) int { return cell*a.Stride - a.Padding }

// Inside returns the range of taps that fall inside the image, for a window that begins at start. It is empty
// if end <= first.
func (a WindowAxis) Inside(start int) (first, end int) {
	first, end = max(-start, 0), a.In-start
	if a.Dilation > 1 {
		first, end = (first+a.Dilation-1)/a.Dilation, (end+a.Dilation-1)/a.Dilation
	}
	return first, min(end, a.Kernel)
}

// OutHeight is the number of rows of output cells.
func (w *Window) OutHeight() int { return w.Axis(0).Out() }

// OutWidth is the number of columns of output cells.
func (w *Window) OutWidth() int { return w.Axis(1).Out() }

// InCells is the number of input cells in all images.
func (w *Window) InCells() int { return w.Images * w.Height * w.Width }

// InSize is the number of elements in all images.
func (w *Window) InSize() int { return w.InCells() * w.Channels }

// OutCells is the number of output cells in all images.
func (w *Window) OutCells() int { return w.Images * w.OutHeight() * w.OutWidth() }

// Taps is the number of positions in the kernel.
func (w *Window) Taps() int { return w.Kernel[0] * w.Kernel[1] }

// TapsInside is the most taps of one window that can fall inside the image.
func (w *Window) TapsInside() int { return min(w.Kernel[0], w.Height) * min(w.Kernel[1], w.Width) }

// Terms is the number of products in one output of a convolution.
func (w *Window) Terms() int { return w.Taps() * w.GroupChannels() }

// GroupChannels is the number of input channels in a group.
func (w *Window) GroupChannels() int {
	if w.Groups > 1 {
		return w.Channels / w.Groups
	}
	return w.Channels
}

// Depthwise reports whether there are several groups, each of one input channel.
func (w *Window) Depthwise() bool { return w.Groups > 1 && w.Groups == w.Channels }

// Dilated reports whether there are gaps between the taps.
func (w *Window) Dilated() bool {
	return w.Axis(0).Span() > w.Kernel[0] || w.Axis(1).Span() > w.Kernel[1]
}

// Whole reports whether the only window is the image itself.
func (w *Window) Whole() bool { return w.Kernel == [2]int{w.Height, w.Width} && w.Padding == [2]int{} }

// OneImage returns the same window on a single image.
func (w *Window) OneImage() Window {
	one := *w
	one.Images = 1
	return one
}

// OneGroup returns the same window on a single group's channels.
func (w *Window) OneGroup() Window {
	one := *w
	one.Channels, one.Groups = w.GroupChannels(), 1
	return one
}

// Transposed returns the window of the convolution that maps the output's gradient, of out channels,
// to the input's, with the taps reversed. It needs one group and a stride of 1, and its padding may be
// negative.
func (w *Window) Transposed(out int) Window {
	t := *w
	t.Height, t.Width, t.Channels = w.OutHeight(), w.OutWidth(), out
	for i := range t.Padding {
		t.Padding[i] = w.Axis(i).Span() - 1 - w.Padding[i]
	}
	return t
}
