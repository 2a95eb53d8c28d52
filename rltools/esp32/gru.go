package esp32

import "hyperdrone/rltools/layers"

func (e *emitter) gru(layer layers.GRU) {
	gate, candidate := "sigmoid", "tanh"
	if layer.FastTanh {
		gate, candidate = "fast_sigmoid", "fast_tanh"
	}
	width := 3 * layer.Units
	h := e.carry(e.out)[0]
	a, c := e.scratch("from_input", width), e.scratch("from_hidden", width)
	e.affine(a, e.in[0], e.inputProjection("weights_input", "biases_input"))
	e.affine(c, h, e.projection("weights_hidden", "biases_hidden"))
	e.check("gru_cell", e.out, h, a, c, layer.Units, e.activation(gate), e.activation(candidate))
	e.multiplyAdds += width * (e.node.Inputs[0].Width() + layer.Units)
}
