package emit

import "hyperdrone/internal/graph"

// with binds an emitter's method to its operation.
func with[Op graph.Op](method func(*emitter, Op), op Op) func(*emitter) {
	return func(e *emitter) { method(e, op) }
}

// ruleFor returns what adds a node's C in float32.
func ruleFor(node *graph.Node) (func(*emitter), error) {
	switch op := node.Op.(type) {
	case graph.Affine:
		return with((*emitter).dense, op), nil
	case graph.MatMul:
		return with((*emitter).matMul, op), nil
	case graph.Conv:
		return with((*emitter).conv, op), nil
	case graph.DynamicConv:
		return with((*emitter).dynamicConv, op), nil
	case graph.Pool:
		if op.Max {
			return with((*emitter).maxPool, op), nil
		}
		return with((*emitter).averagePool, op), nil
	case graph.Resize:
		return with((*emitter).resize, op), nil
	case graph.Pad:
		return with((*emitter).pad, op), nil
	case graph.Recurrent:
		return with((*emitter).cell, op), nil
	case graph.Scan:
		return with((*emitter).scan, op), nil
	case graph.Normalize:
		if op.Norm == graph.BatchNorm {
			return with((*emitter).batchNorm, op), nil
		}
		return with((*emitter).layerNorm, op), nil
	case graph.Standardize:
		return with((*emitter).standardize, op), nil
	case graph.ScaleShift:
		return (*emitter).scaleShift, nil
	case graph.Clip:
		return with((*emitter).clip, op), nil
	case graph.Activate:
		return with((*emitter).bareActivation, op), nil
	case graph.Math:
		return with((*emitter).math, op), nil
	case graph.Reduce:
		return with((*emitter).reduce, op), nil
	case graph.Broadcast:
		return (*emitter).broadcast, nil
	case graph.Binary:
		switch op.Operator {
		case graph.Add:
			return with((*emitter).add, op), nil
		case graph.Multiply:
			return (*emitter).multiply, nil
		case graph.Divide:
			return (*emitter).divide, nil
		case graph.Subtract:
			return (*emitter).subtract, nil
		case graph.Atan2:
			return (*emitter).atan2, nil
		}
	case graph.Softmax:
		return with((*emitter).softmax, op), nil
	case graph.ArgMax:
		return (*emitter).argMax, nil
	case graph.Slice:
		return with((*emitter).slice, op), nil
	case graph.Concatenate:
		return (*emitter).concatenate, nil
	case graph.Reshape:
		return (*emitter).takeInput, nil
	case graph.Transpose:
		return with((*emitter).transpose, op), nil
	case graph.Gather:
		return with((*emitter).gather, op), nil
	case graph.Constant:
		return (*emitter).learnedVector, nil
	case graph.Squash:
		return (*emitter).squash, nil
	case graph.Perturb:
		return (*emitter).perturb, nil
	}
	return nil, graph.Unknown(node, "the C export")
}
