package backend

import "hyperdrone/rltools"

// Products holds the operations built on matrix products.
type Products interface {
	Affine(op Affine)
	AffineBackward(op AffineBackward)
	MatMul(op MatMul)
}

// ReLUFuser is a Device that reads ThroughReLU in AffineBackward and SequenceGradients. That says that X is
// a ReLU's output, and asks for the gradient of the ReLU's input in place of X's, which saves a pass over it.
type ReLUFuser interface{ FusesReLU() }

// MatMul is Y = A·B for Count pairs of matrices. At most one of the two is transposed.
type MatMul struct {
	Count, M, K, N         int
	TransposeA, TransposeB bool
	A                      Buffer // [Count, M, K], or transposed [Count, K, M]
	B                      Buffer // [Count, K, N], or transposed [Count, N, K]
	Y                      Buffer // [Count, M, N], written
}

// Affine is Y = Activation(X·Weights + Biases).
type Affine struct {
	Rows, In, Out int
	Activation    rltools.Activation
	X             Buffer // [Rows, In]
	Weights       Buffer // [In, Out]
	Biases        Buffer // [Out], optional
	Y             Buffer // [Rows, Out], written
	Pre           Buffer // [Rows, Out], optional, written: the activation's input
}

// AffineBackward holds the gradients of Affine. With dz = DY·Activation', each result is optional.
type AffineBackward struct {
	Rows, In, Out int
	Activation    rltools.Activation
	AddDX         bool   // add to DX rather than overwrite it
	ThroughReLU   bool   // only for a ReLUFuser
	X, Weights    Buffer // as in Affine; X is needed for DWeights and ThroughReLU only
	DY            Buffer // [Rows, Out]
	Saved         Buffer // [Rows, Out], as for ActivateBackward; unused for Identity
	Scratch       Buffer // [Rows, Out]; unused for Identity
	DX            Buffer // [Rows, In]: dz·Weightsᵀ
	DWeights      Buffer // [In, Out], added to: Xᵀ·dz
	DBiases       Buffer // [Out], added to: the sum of dz's rows
}
