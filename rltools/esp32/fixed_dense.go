package esp32

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools/esp32/internal/fixed"
)

func (e *emitter) fixedDense(op graph.Affine) {
	w, inputs := e.parameter("weights"), op.In
	x := e.matrixOperand(w, inputs, true)
	product := e.product("", w, e.parameter("biases"), x.format)
	finish := e.produce(product.sums, op.Activation, func(at locator) { product.call(at(x.String(), inputs)) })
	e.simulateWith(op.Activation, func(r row) {
		q := r.load(0, x)
		for i := range op.Positions {
			finish(r.out[i*op.Out:], product.apply(q[i*inputs:]))
		}
	})
}

// matrixOperand returns the node's input as int16, to be multiplied by w.
func (e *emitter) matrixOperand(w []float32, columns int, mayCentre bool) fixedValue {
	return e.operand(0, func(extents []fixed.Range) fixed.Format { return fixed.InputFormat(extents, w, columns, mayCentre) })
}

// fixedProduct is Wx + b, with its constants stored.
type fixedProduct struct {
	sums sums
	// call adds the C for an address of x, and apply simulates it.
	call  func(x any)
	apply func(x []int16) []int32
}

// product stores the node's weights and biases whose names end in suffix.
func (e *emitter) product(suffix string, w, b []float32, x fixed.Format) fixedProduct {
	return e.storeProduct(suffix, fixed.NewAffine(w, b, x))
}

func (e *emitter) storeProduct(suffix string, a *fixed.Affine) fixedProduct {
	y := make([]int32, len(a.Biases))
	s := sums{buffer: e.scratchIn(int32s, "sums"+suffix, len(y)), exponents: a.Exponents, finest: a.Noise}
	weights := addTable(e, "weights"+suffix,
		"weights"+suffix+" "+graph.Format([]int{len(y), a.Inputs})+", scaled by row and column, interleaved for fixed_affine()", a.Interleaved())
	biases := addTable(e, "biases"+suffix, "biases"+suffix+", scaled by row", a.Biases)
	call := func(x any) { e.run("fixed_affine", s, x, weights, biases, a.Inputs, len(y), a.Shift) }
	if a.Groups > 1 {
		call = func(x any) {
			e.run("fixed_grouped_affine", s, x, weights, biases, a.Inputs, len(y)/a.Groups, a.Shift, a.Groups)
		}
	}
	return fixedProduct{sums: s, call: call, apply: func(x []int16) []int32 { a.Apply(y, x); return y }}
}
