// Package compute holds the forward and backward arithmetic of each operation of the graph.
// It knows neither the device nor the dtype.
package compute

import "hyperdrone/internal/graph"

// For returns the arithmetic of a node.
func For(node *graph.Node) (Op, error) {
	x := node.Inputs[0]
	switch op := node.Op.(type) {
	case graph.Affine:
		return &affineOp{op}, nil
	case graph.MatMul:
		return &matMulOp{MatMul: op}, nil
	case graph.Conv:
		return newConv(op), nil
	case graph.DynamicConv:
		return &dynamicConvOp{op}, nil
	case graph.Pool:
		if op.Max {
			return &maxPoolOp{window: op.Window}, nil
		}
		return &avgPoolOp{window: op.Window}, nil
	case graph.Resize:
		return &resizeOp{row: op.Resize}, nil
	case graph.Pad:
		return newPad(op), nil
	case graph.Recurrent:
		return newRecurrent(op), nil
	case graph.Scan:
		return &scanOp{newRecurrent(op.Cell), op.Steps, op.Cell.In, op.Cell.Units, len(op.Cell.StateParts())}, nil
	case graph.Normalize:
		if op.Norm == graph.BatchNorm {
			return &batchNormOp{layerNormOp{op}}, nil
		}
		return &layerNormOp{op}, nil
	case graph.Standardize:
		return &standardizeOp{Standardize: op}, nil
	case graph.ScaleShift:
		return scaleShiftOp{}, nil
	case graph.Clip:
		return &clipOp{Clip: op}, nil
	case graph.Activate:
		return &activationOp{Activate: op}, nil
	case graph.Math:
		return &mathOp{Math: op}, nil
	case graph.Reduce:
		return &reduceOp{op, x.Positions()}, nil
	case graph.Broadcast:
		return broadcastOp{}, nil
	case graph.Binary:
		switch op.Operator {
		case graph.Add:
			return &addOp{x.Width(), op.Activation}, nil
		case graph.Multiply:
			return multiplyOp{}, nil
		case graph.Divide:
			return divideOp{}, nil
		case graph.Subtract:
			return subtractOp{}, nil
		case graph.Atan2:
			return atan2Op{}, nil
		}
	case graph.Softmax:
		return &softmaxOp{Softmax: op, features: x.Features()}, nil
	case graph.ArgMax:
		return &argMaxOp{features: x.Features()}, nil
	case graph.Slice:
		return &sliceOp{positions: x.Positions(), part: part{op.Start, op.Stop - op.Start, x.Features()}}, nil
	case graph.Concatenate:
		return newConcatenate(node), nil
	case graph.Reshape:
		return copyOp{}, nil
	case graph.Transpose:
		return newTranspose(op, x.Shape), nil
	case graph.Gather:
		return &gatherOp{Gather: op}, nil
	case graph.Constant:
		return constantOp{}, nil
	case graph.Squash:
		return &squashOp{Squash: op}, nil
	case graph.Perturb:
		return &perturbOp{x.Width(), op.Std}, nil
	}
	return nil, graph.Unknown(node, "the engine")
}
