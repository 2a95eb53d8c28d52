package emit

import "hyperdrone/rltools"

// squash is tanh of the means, since evaluation mode draws no noise.
func (e *emitter) squash() {
	e.eachPosition(func(y, x string) { e.run("copy", y, x, e.node.Output.Features()) })
	e.activate(rltools.Tanh)
}
