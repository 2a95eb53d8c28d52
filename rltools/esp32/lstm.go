package esp32

import "hyperdrone/rltools/layers"

func (e *emitter) lstm(layer layers.LSTM) {
	width, nextCell := 4*layer.Units, e.scratch("next_cell", layer.Units)
	state := e.carry(e.out, nextCell)
	gates := e.scratch("gates", width)
	// Both projections go into one sum, so the second starts from the first.
	e.affine(gates, e.in[0], e.inputProjection("weights_input", "biases_input", "biases_hidden"))
	hidden := e.projection("weights_hidden", "biases_hidden")
	e.run("dense", gates, state[0], e.matrix(hidden), gates, layer.Units, width)
	e.check("lstm_cell", e.out, nextCell, state[1], gates, layer.Units)
	e.multiplyAdds += width * (e.node.Inputs[0].Width() + layer.Units)
}
