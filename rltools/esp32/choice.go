package esp32

func (e *emitter) softmax() {
	e.overwriteInput()
	e.eachPosition(func(y, x string) { e.check("softmax", y, x, e.node.Output.Features()) })
}

func (e *emitter) argMax() {
	e.eachPosition(func(y, x string) { e.check("argmax", y, x, e.node.Inputs[0].Features()) })
}
