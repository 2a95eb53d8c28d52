package cpu

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools/cpu/internal/gemm"
)

// Only float32 packs. The biases come first, then the driver's weights.
// Grouped weights keep their layout, and are only scaled.
var _ backend.PackedConvolutions = (*device32)(nil)

func (d *device32) PackedSize(w backend.Window, out int) int {
	if w.Groups > 1 {
		return backend.Align(out) + w.Terms()*out
	}
	x := gemm.NewPatches[float32](&w, nil, false)
	if size := d.driver.PackedSize(&x, out); size > 0 {
		return backend.Align(out) + size
	}
	return 0
}

func (d *device32) Pack(packed backend.Buffer, op backend.Conv, n backend.Normalize) error {
	if err := d.channel.values.reset(1, op.Out); err != nil {
		return err
	}
	all, scale := backend.Host[float32](packed), d.channel.values.take(op.Out)
	gamma, beta := backend.Host[float32](n.Gamma), backend.Host[float32](n.Beta)
	mean, variance := backend.Host[float32](n.Mean), backend.Host[float32](n.Variance)
	for c, bias := range operand[float32](op.Biases, op.Out) {
		scale[c], all[c] = 1, bias
		if len(gamma) > 0 {
			factor := float64(gamma[c]) / math.Sqrt(float64(variance[c])+n.Epsilon)
			scale[c], all[c] = float32(factor), float32((float64(bias)-float64(mean[c]))*factor+float64(beta[c]))
		}
	}
	if op.Groups > 1 {
		for i, weight := range operand[float32](op.Weights, op.Terms()*op.Out) {
			all[backend.Align(op.Out)+i] = weight * scale[i%op.Out]
		}
		return nil
	}
	c := gemm.Convolution[float32]{X: gemm.NewPatches[float32](&op.Window, nil, false), Out: op.Out, Weights: backend.Host[float32](op.Weights)}
	return d.driver.Pack(all[backend.Align(op.Out):], &c, scale)
}

func (d *device32) PackedConv(op backend.Conv, packed backend.Buffer) {
	if op.Groups > 1 {
		op.Biases, op.Weights = packed.Slice(0, op.Out), packed.Slice(backend.Align(op.Out), op.Terms()*op.Out)
		d.Conv(op)
		return
	}
	c, all := convolution[float32](&op), backend.Host[float32](packed)
	c.Bias, c.Weights = all[:op.Out], all[backend.Align(op.Out):]
	d.note(d.driver.ConvolvePacked(&c))
}
