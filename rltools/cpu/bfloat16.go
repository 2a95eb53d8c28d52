package cpu

import (
	"sync"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools/cpu/internal/gemm"
	"hyperdrone/rltools/cpu/internal/kernel"
)

func (d *device[T]) RoundBFloat16(y, x backend.Buffer) {
	d.kernels.RoundBFloat16(operand[T](y, x.Len()), backend.Host[T](x))
}

// trustedPairs checks the hand-encoded kernels once, before any model depends on them.
var trustedPairs = sync.OnceValue(func() *kernel.Pairs {
	if pairs := kernel.AVX512Pairs(); pairs != nil && pairs.GivesKnownAnswers() {
		return pairs
	}
	return nil
})

func (d *device32) NativeBFloat16() backend.NativeBFloat16 {
	if d.kernels != kernel.AVX512() || trustedPairs() == nil {
		return nil
	}
	return &pairedProducts{d, gemm.NewPaired(trustedPairs(), d.watch)}
}

// pairedProducts runs dense products on bfloat16 instructions.
type pairedProducts struct {
	device *device32
	driver *gemm.Paired
}

// Suits leaves thin products to the ordinary kernels, which have special forms for them.
func (*pairedProducts) Suits(rows, in, out int) bool { return rows >= 8 && min(in, out) >= 16 }

func matrix32(b backend.Buffer, columns int) gemm.Matrix[float32] {
	return gemm.RowMajor(backend.Host[float32](b), columns)
}

func (p *pairedProducts) Affine(op backend.Affine) {
	p.device.note(p.driver.Multiply(&gemm.Product[float32]{
		M: op.Rows, N: op.Out, K: op.In, A: matrix32(op.X, op.In), B: matrix32(op.Weights, op.Out),
		C: backend.Host[float32](op.Y), CStride: op.Out,
		Bias: optional[float32](op.Biases, op.Out), Activation: op.Activation, Pre: optional[float32](op.Pre, op.Rows*op.Out),
	}))
}

func (p *pairedProducts) AffineBackward(op backend.AffineBackward) {
	dWeights, dx := gradientProducts(&op, backend.Host[float32](op.DY))
	if dWeights.C != nil {
		p.device.note(p.driver.Multiply(&dWeights))
	}
	if dx.C != nil {
		p.device.note(p.driver.Multiply(&dx))
	}
}
