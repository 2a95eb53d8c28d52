package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// preActivation is where an op that ends in an activation caches the activation's input, and where
// its backward pass puts that input's gradient.
const preActivation = 0

// activationNeeds is the memory that a fused activation of n elements takes.
func activationNeeds(f rltools.Activation, n int, training bool) (needs Needs) {
	if training && f != rltools.Identity {
		needs.BackwardScratch[preActivation] = n
		if backend.NeedsInput(f) {
			needs.Cache[preActivation] = n
		}
	}
	return needs
}

// savedForActivation returns the tensor that the fused activation's derivative is computed from.
func savedForActivation(c *Call) backend.Buffer {
	if c.Cache[preActivation].Empty() {
		return c.Out
	}
	return c.Cache[preActivation]
}

// FuseReLUs marks the calls of a training pass where the only reader of a dense layer's ReLU can take the
// gradient back through it, as part of its own product.
func FuseReLUs(device backend.Device, g *graph.Graph, ops []Op, calls []Call) {
	if _, ok := device.(backend.ReLUFuser); !ok {
		return
	}
	readers := g.Readers()
	for n, node := range g.Nodes {
		id := node.Output.ID
		if op, ok := ops[n].(*affineOp); !ok || op.Activation != rltools.ReLU || len(readers[id]) != 1 || id == g.Output.ID {
			continue
		}
		switch reader := readers[id][0]; ops[reader].(type) {
		case *affineOp, *gruOp, *lstmOp:
			calls[n].DOutThroughReLU, calls[reader].DInThroughReLU = true, true
		}
	}
}

// noMemory provides Needs for an op that needs no working memory.
type noMemory struct{}

func (noMemory) Needs(Extent, bool) Needs { return Needs{} }
