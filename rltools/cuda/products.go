package cuda

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

var (
	denseForm   = form{small: "dense_small", large: "dense_large", row: "dense_row"}
	denseDXForm = form{small: "dense_dx_small", large: "dense_dx_large"}
	denseDWForm = form{small: "dense_dw_small", large: "dense_dw_large"}
)

func denseProduct(f *form, rows, columns, depth int) product {
	return product{form: f, groups: 1, rows: rows, columns: columns, depth: depth, outputRows: rows}
}

func (d *device) Affine(op backend.Affine) {
	p := denseProduct(&denseForm, op.Rows, op.Out, op.In)
	o := output{y: op.Y, pre: op.Pre, biases: op.Biases, f: op.Activation}
	if !d.suitsBLAS(p) {
		d.multiply(p, o, op.X, op.Weights)
		return
	}
	d.gemm(gemmOf(p, op.Y, op.X, op.Weights, false))
	if o != (output{y: op.Y}) {
		d.finishProduct(o, op.Rows, op.Out, op.Y, 1)
	}
}

func (d *device) AffineBackward(op backend.AffineBackward) {
	dz := d.throughActivation(op.Activation, op.Rows*op.Out, op.DY, op.Saved, op.Scratch)
	p := denseProduct(&denseDWForm, op.In, op.Out, op.Rows)
	if !op.DWeights.Empty() && d.suitsBLAS(p) {
		d.gemm(gemmOf(p, op.DWeights, op.X, dz, true))
		op.DWeights = backend.Buffer{}
	}
	d.addParameterGradients(p, op.DWeights, op.DBiases, op.X, dz)
	if op.DX.Empty() {
		return
	}
	if p = denseProduct(&denseDXForm, op.Rows, op.In, op.Out); d.suitsBLAS(p) {
		d.gemm(gemmOf(p, op.DX, dz, op.Weights, op.AddDX))
	} else {
		d.multiply(p, output{y: op.DX, add: op.AddDX}, dz, op.Weights)
	}
}

func (d *device) MatMul(op backend.MatMul) {
	p := product{form: &denseForm, groups: op.Count, rows: op.M, columns: op.N, depth: op.K, outputRows: op.Count * op.M}
	if op.TransposeA {
		p.form = &denseDWForm
	} else if op.TransposeB {
		p.form = &denseDXForm
	}
	d.multiply(p, output{y: op.Y}, op.A, op.B)
}

// throughActivation returns dz, the gradient before the activation. It is computed once, because
// every tile of two products reads it.
func (d *device) throughActivation(f rltools.Activation, n int, dy, saved, scratch backend.Buffer) backend.Buffer {
	if f == rltools.Identity {
		return dy
	}
	dz := scratch.Slice(0, n)
	d.ActivateBackward(f, dz, dy.Slice(0, n), saved.Slice(0, n))
	return dz
}

// addParameterGradients runs p, which is xᵀ·dz. The kernels append a row of ones to xᵀ, so the
// gradient of the biases is one more row of the same product. Both results are optional.
func (d *device) addParameterGradients(p product, dWeights, dBiases, x, dz backend.Buffer) {
	if dWeights.Empty() {
		p = denseProduct(&denseDWForm, 0, p.columns, p.depth)
	}
	if !dBiases.Empty() {
		p.rows++
		p.outputRows++
	}
	if p.rows > 0 {
		d.multiply(p, output{y: dWeights, lastRow: dBiases, add: true}, x, dz)
	}
}
