package esp32

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// rule is all that the export knows about a node's operation.
type rule struct {
	// floats adds the node's C in float32.
	floats func(*emitter)
	// integers adds it in int16. Where it is nil, an int16 export uses floats.
	integers func(*emitter)
	// followsInput uses integers only if an input already exists as int16.
	followsInput bool

	// exact says that float32 adds no rounding error.
	exact bool
	// portable says that the floats are the same on every processor.
	portable bool
	// terms is the length of the node's sums, where no parameter can stand in for their errors.
	terms int
	// projects says that its input meets only a weight matrix, into which a Standardize can be folded.
	projects bool
}

// with binds an emitter's method to its operation.
func with[Op graph.Op](method func(*emitter, Op), op Op) func(*emitter) {
	return func(e *emitter) { method(e, op) }
}

func (p *program) ruleFor(node *graph.Node) (rule, error) {
	switch op := node.Op.(type) {
	case graph.Affine:
		return rule{floats: with((*emitter).dense, op), integers: with((*emitter).fixedDense, op), projects: true}, nil
	case graph.MatMul:
		return rule{floats: with((*emitter).matMul, op), terms: op.K}, nil
	case graph.Conv:
		r := rule{floats: with((*emitter).conv, op)}
		if op.Norm != graph.LayerNorm {
			r.integers = with((*emitter).fixedConv, op)
		}
		return r, nil
	case graph.DynamicConv:
		return rule{floats: with((*emitter).dynamicConv, op), terms: node.Inputs[1].Width() / op.Out}, nil
	case graph.Pool:
		if !op.Max {
			return rule{floats: with((*emitter).averagePool, op), terms: op.Window.Kernel[0] + op.Window.Kernel[1]}, nil
		}
		return rule{
			floats: with((*emitter).maxPool, op), integers: with((*emitter).fixedMaxPool, op), followsInput: true, exact: true, portable: true,
		}, nil
	case graph.Resize:
		return rule{floats: with((*emitter).resize, op), terms: 4}, nil
	case graph.Pad:
		return rule{floats: with((*emitter).pad, op), portable: true}, nil
	case graph.Recurrent:
		r := rule{floats: with((*emitter).cell, op), projects: true}
		if p.initialStateFits(node, op) {
			r.integers = with((*emitter).fixedCell, op)
		}
		return r, nil
	case graph.Scan:
		return rule{floats: with((*emitter).scan, op)}, nil
	case graph.Normalize:
		if op.Norm == graph.BatchNorm {
			return rule{floats: with((*emitter).batchNorm, op)}, nil
		}
		return rule{floats: with((*emitter).layerNorm, op), terms: op.Features}, nil
	case graph.Standardize:
		return rule{floats: with((*emitter).standardize, op), portable: true}, nil
	case graph.ScaleShift:
		return rule{floats: (*emitter).scaleShift}, nil
	case graph.Clip:
		return rule{floats: with((*emitter).clip, op), exact: true}, nil
	case graph.Activate:
		r := rule{floats: with((*emitter).bareActivation, op), exact: op.Function == rltools.Identity || op.Function == rltools.ReLU}
		if hasFixedKernel(op.Function) {
			r.integers, r.followsInput = with((*emitter).fixedActivation, op), true
		}
		return r, nil
	case graph.Math:
		exact := op.Function == backend.Abs
		return rule{floats: with((*emitter).math, op), exact: exact, portable: exact}, nil
	case graph.Reduce:
		return rule{floats: with((*emitter).reduce, op), terms: node.Inputs[0].Features()}, nil
	case graph.Broadcast:
		return rule{floats: (*emitter).broadcast, exact: true, portable: true}, nil
	case graph.Binary:
		switch op.Operator {
		case graph.Add:
			return rule{floats: with((*emitter).add, op), integers: with((*emitter).fixedAdd, op), followsInput: true}, nil
		case graph.Multiply:
			return rule{floats: (*emitter).multiply}, nil
		case graph.Divide:
			return rule{floats: (*emitter).divide}, nil
		case graph.Subtract:
			return rule{floats: (*emitter).subtract}, nil
		case graph.Atan2:
			return rule{floats: (*emitter).atan2}, nil
		}
	case graph.Softmax:
		return rule{floats: with((*emitter).softmax, op), terms: node.Output.Features()}, nil
	case graph.ArgMax:
		return rule{floats: (*emitter).argMax, exact: true}, nil
	case graph.Slice:
		return rule{floats: with((*emitter).slice, op), exact: true, portable: true}, nil
	case graph.Concatenate:
		return rule{floats: (*emitter).concatenate, exact: true, portable: true}, nil
	case graph.Reshape:
		return rule{floats: (*emitter).reshape, integers: (*emitter).fixedReshape, followsInput: true, exact: true, portable: true}, nil
	case graph.Transpose:
		return rule{floats: with((*emitter).transpose, op), exact: true, portable: true}, nil
	case graph.Gather:
		return rule{floats: with((*emitter).gather, op), exact: true}, nil
	case graph.Constant:
		return rule{floats: (*emitter).learnedVector, exact: true}, nil
	case graph.Squash:
		return rule{floats: (*emitter).squash}, nil
	case graph.Perturb:
		return rule{floats: (*emitter).perturb, exact: true}, nil
	}
	return rule{}, graph.Unknown(node, "the C export")
}
