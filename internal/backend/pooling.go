package backend

// Pooling holds the operations that resize images channel by channel. Results are overwritten.
// A window's padding is at most half its kernel.
type Pooling interface {
	// MaxPool takes each window's largest cell, ignoring padding. A NaN in the window gives NaN.
	MaxPool(w Window, y, x Buffer)
	// MaxPoolBackward gives each dy to the first cell of its window, row by row, that equals y,
	// or that is NaN.
	MaxPoolBackward(w Window, dx, dy, x, y Buffer)
	// AvgPool takes each window's sum over the kernel's area, so padding counts as zeros.
	AvgPool(w Window, y, x Buffer)
	AvgPoolBackward(w Window, dx, dy Buffer)
	Resize(op Resize, y, x Buffer)
	ResizeBackward(op Resize, dx, dy Buffer)
}

// Resize interpolates images bilinearly, to a larger or smaller size. Along each axis, output o
// reads the input at (o + ½)·in/out - ½, clamped to the image.
type Resize struct {
	Images, Height, Width, Channels int
	OutHeight, OutWidth             int
}
