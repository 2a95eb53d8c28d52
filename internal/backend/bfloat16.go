package backend

import (
	"cmp"

	"hyperdrone/rltools"
)

// WithBFloat16 returns a float32 device whose matrix products round their operands to bfloat16.
// It hides d's optional interfaces, so that no fused path can skip the rounding.
func WithBFloat16(d Device) Device { return &rounding{Device: d} }

// rounding passes rounded copies of the operands to the ordinary products. The product of two
// bfloat16 is exact in float32.
type rounding struct {
	Device
	copies  Allocation // only grows
	failure error
}

// RoundedCopies returns how many elements a device from WithBFloat16 holds for rounded copies, and 0 for
// any other device.
func RoundedCopies(d Device) int {
	if r, ok := d.(*rounding); ok {
		return r.copies.Len()
	}
	return 0
}

// FreeRoundedCopies frees that memory through owner, a device at the same Place.
func FreeRoundedCopies(owner, d Device) {
	if r, ok := d.(*rounding); ok && !r.copies.Empty() {
		owner.Free(r.copies)
		r.copies = Allocation{}
	}
}

func (r *rounding) Finish() error {
	err := cmp.Or(r.Device.Finish(), r.failure)
	r.failure = nil
	return err
}

// round replaces each operand with a rounded copy, valid until the next call, or reports that it failed.
func (r *rounding) round(operands ...*Buffer) bool {
	size := 0
	for _, b := range operands {
		size += Align(b.Len())
	}
	if size > r.copies.Len() {
		copies, err := r.Alloc(size)
		if err != nil {
			r.failure = cmp.Or(r.failure, err)
			return false
		}
		FreeRoundedCopies(r, r)
		r.copies = copies
	}
	at := 0
	for _, b := range operands {
		if !b.Empty() {
			rounded := r.copies.Slice(at, b.Len())
			r.RoundBFloat16(rounded, *b)
			*b, at = rounded, at+Align(b.Len())
		}
	}
	return true
}

// needed returns the first n elements of an operand, or none if the result that reads it is left out.
func needed(operand Buffer, n int, result Buffer) Buffer {
	if result.Empty() {
		return Buffer{}
	}
	return operand.Slice(0, n)
}

func (r *rounding) Affine(op Affine) {
	op.X, op.Weights = op.X.Slice(0, op.Rows*op.In), op.Weights.Slice(0, op.In*op.Out)
	if r.round(&op.X, &op.Weights) {
		r.Device.Affine(op)
	}
}

// throughActivation returns dz and adds its rows to DBiases. That is not a matrix product, so nothing
// is rounded.
func (r *rounding) throughActivation(op AffineBackward) Buffer {
	dz := op.DY.Slice(0, op.Rows*op.Out)
	if op.Activation != rltools.Identity {
		dy := dz
		dz = op.Scratch.Slice(0, dy.Len())
		r.ActivateBackward(op.Activation, dz, dy, op.Saved.Slice(0, dy.Len()))
	}
	if !op.DBiases.Empty() {
		r.Device.AffineBackward(AffineBackward{Rows: op.Rows, In: 1, Out: op.Out, DY: dz, DBiases: op.DBiases})
	}
	return dz
}

func (r *rounding) AffineBackward(op AffineBackward) {
	op.DY, op.Activation, op.DBiases = r.throughActivation(op), rltools.Identity, Buffer{}
	if op.DX.Empty() && op.DWeights.Empty() {
		return
	}
	op.X, op.Weights = needed(op.X, op.Rows*op.In, op.DWeights), needed(op.Weights, op.In*op.Out, op.DX)
	if r.round(&op.X, &op.Weights, &op.DY) {
		r.Device.AffineBackward(op)
	}
}

func (r *rounding) MatMul(op MatMul) {
	if r.round(&op.A, &op.B) {
		r.Device.MatMul(op)
	}
}

func (r *rounding) Conv(op Conv) {
	op.Direct = true
	op.X, op.Weights = op.X.Slice(0, op.InSize()), op.Weights.Slice(0, op.Terms()*op.Out)
	if op.Depthwise() || r.round(&op.X, &op.Weights) {
		r.Device.Conv(op)
	}
}

func (r *rounding) ConvBackward(op ConvBackward) {
	op.DY = r.throughActivation(AffineBackward{
		Rows: op.OutCells(), Out: op.Out, Activation: op.Activation,
		DY: op.DY, Saved: op.Saved, Scratch: op.Scratch, DBiases: op.DBiases,
	})
	op.Activation, op.DBiases, op.Direct = rltools.Identity, Buffer{}, true
	op.X, op.Weights = needed(op.X, op.InSize(), op.DWeights), needed(op.Weights, op.Terms()*op.Out, op.DX)
	if op.Depthwise() || r.round(&op.X, &op.Weights, &op.DY) {
		r.Device.ConvBackward(op)
	}
}

func (r *rounding) DynamicConv(op DynamicConv, y Buffer) {
	if op.Depthwise || r.round(&op.X, &op.Kernels) {
		r.Device.DynamicConv(op, y)
	}
}

func (r *rounding) DynamicConvBackward(op DynamicConv, dx, dKernels, dy Buffer) {
	if op.Depthwise || r.round(&op.X, &op.Kernels, &dy) {
		r.Device.DynamicConvBackward(op, dx, dKernels, dy)
	}
}
