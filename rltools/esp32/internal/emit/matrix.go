package emit

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/plan"
	"hyperdrone/rltools/esp32/internal/quantize"
)

var (
	int32s = plan.Arena{Member: "sums", CType: "int32_t", ElementBytes: 4}
	// int16s is reserved in pairs, so that each buffer starts at a word.
	int16s = plan.Arena{Member: "rounded", CType: "int16_t", ElementBytes: 2}
)

// matrix stores the node's weights and biases whose names end in suffix. It declares their struct of
// kernels/fixed_matrix.c, and returns its address.
func (e *emitter) matrix(suffix string, m *quantize.Matrix) string {
	path := graph.Join(e.node.Path, "weights"+suffix)
	store := func(what string, a csyntax.Array) string {
		if csyntax.TotalBytes([]csyntax.Array{a}) == 0 {
			return "NULL"
		}
		a.Name = e.symbol(what + suffix)
		return e.store(what+suffix, a)
	}
	pairs := func(remark string, w []int16) csyntax.Array {
		a := csyntax.NewArray("", remark, w)
		a.Attribute = "FIXED_ALIGNED"
		return a
	}
	weights, low := m.Weights()
	remark := path + e.node.Remarks["weights"+suffix] + " " + graph.Format([]int{m.Groups * m.Outputs, m.Inputs}) + ", scaled and interleaved"
	name := e.symbol("matrix" + suffix)
	e.Step.Add("static const struct %s %s = {", e.Kernels.Use("fixed_matrix"), name)
	e.Step.Add("%s.weights = %s, .low_weights = %s, .rows = %s, .columns = %s,", csyntax.Indent,
		store("weights", pairs(remark, weights)), store("low_weights", pairs("The low bits of "+path, low)),
		store("rows", csyntax.NewArray("", "The bias and the exponents of each row of "+path, m.Rows)),
		store("columns", csyntax.NewArray("", "The scale of each column of "+path, m.Columns)))
	e.Step.Add("%s.inputs = %d, .outputs = %d, .run = %d, .shift = %d, .low_bits = %d, .most_top = %d,", csyntax.Indent,
		m.Inputs, m.Outputs, m.Run, m.Shift, m.LowBits, m.MostTop)
	e.Step.Add("};")
	return "&" + name
}

// integerScratch reserves the sums of all the matrices, and the rounded inputs of any one.
func (e *emitter) integerScratch(matrices ...*quantize.Matrix) (sums, rounded *plan.Buffer) {
	outputs, inputs := 0, 0
	for _, m := range matrices {
		outputs, inputs = outputs+m.Outputs, max(inputs, m.Padded()*(1+flag(m.LowBits > 0)))
	}
	if e.Kernels.xtensa {
		inputs += 4 // kernels/fixed_blocks_xtensa.c loads two pairs ahead
	}
	return e.Memory.Reserve(int32s, e.symbol("sums"), outputs, e.index), e.Memory.Reserve(int16s, e.symbol("rounded"), inputs, e.index)
}

// centred returns the address of x with the matrix's offsets added, if it has any.
func (e *emitter) centred(x string, m *quantize.Matrix) string {
	if m.Offsets == nil {
		return x
	}
	y := e.scratch("centred", m.Inputs)
	offsets := e.store("offsets", csyntax.NewArray(e.symbol("offsets"), "These centre the inputs that lie far from zero in the calibration", m.Offsets))
	e.checkRange("fixed_add", y, x, offsets, m.Inputs)
	return y.String()
}
