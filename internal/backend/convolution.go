package backend

import "hyperdrone/rltools"

// Convolutions holds cross-correlations with zero padding.
type Convolutions interface {
	Conv(op Conv)
	ConvBackward(op ConvBackward)
}

// PackedConvolutions is optional. It does ahead of time what depends only on the parameters.
// Window.Images may differ from call to call.
type PackedConvolutions interface {
	// PackedSize returns the size of the packed weights, or 0 where packing would not be faster.
	PackedSize(w Window, out int) int
	// Pack writes the Weights and Biases of op, with n folded in unless its Gamma is empty.
	// The statistics of n are Given.
	Pack(packed Buffer, op Conv, n Normalize) error
	// PackedConv is Conv with what Pack wrote in place of Weights and Biases.
	PackedConv(op Conv, packed Buffer)
}

// DynamicConvolutions holds the convolutions whose weights are an input.
type DynamicConvolutions interface {
	// DynamicConv writes y [Images, OutHeight, OutWidth, Out].
	DynamicConv(op DynamicConv, y Buffer)
	// DynamicConvBackward overwrites dx and dKernels, each of which is optional.
	DynamicConvBackward(op DynamicConv, dx, dKernels, dy Buffer)
}

// Conv is Affine on each window's cells.
type Conv struct {
	Window
	Out        int
	Activation rltools.Activation
	Direct     bool // only X and Weights themselves may be multiplied, not sums of them as in Winograd's method
	X          Buffer
	Weights    Buffer // [Kernel[0], Kernel[1], GroupChannels, Out]
	Biases     Buffer // [Out]
	Y          Buffer // [Images, OutHeight, OutWidth, Out], written
	Pre        Buffer // like Y, optional, written: the activation's input
}

// ConvBackward holds the gradients of Conv, each optional, with the meanings of AffineBackward.
type ConvBackward struct {
	Window
	Out                int
	Activation         rltools.Activation
	Direct             bool
	X, Weights         Buffer
	DY, Saved, Scratch Buffer // like Y; the last two are unused for Identity
	DX                 Buffer // overwritten
	DWeights, DBiases  Buffer // added to
}

// DynamicConv is a convolution without bias in which each image has kernels of its own.
type DynamicConv struct {
	Window
	Out       int  // equals Channels if Depthwise
	Depthwise bool // each channel meets only its own kernel
	X         Buffer
	// Kernels is [Images, Channels, Kernel[0], Kernel[1]] if Depthwise,
	// else [Images, Out, Channels, Kernel[0], Kernel[1]].
	Kernels Buffer
}
