package graph

func multiplyAdds(node *Node) (int64, error) {
	outputs := int64(node.Output.Width())
	switch op := node.Op.(type) {
	case Affine:
		return outputs * int64(op.In), nil
	case MatMul:
		return outputs * int64(op.K), nil
	case Conv:
		return outputs * int64(node.Parameters[0].Len()/op.Out), nil
	case DynamicConv:
		return outputs * int64(node.Inputs[1].Width()/op.Out), nil
	case Recurrent:
		return op.multiplyAdds(), nil
	case Scan:
		return int64(op.Steps) * op.Cell.multiplyAdds(), nil
	case Pool, Resize, Pad, Normalize, Standardize, ScaleShift, Clip, Activate, Binary, Softmax, ArgMax,
		Slice, Concatenate, Reshape, Transpose, Gather, Constant, Squash, Perturb, Math, Reduce, Broadcast:
		return 0, nil
	default:
		return 0, Unknown(node, "the cost estimate")
	}
}

func (r Recurrent) multiplyAdds() int64 { return int64(r.Gates()) * int64(r.In+r.Units) }

// Work estimates the cost of one row, in multiply-adds. Reading an element counts as one, and
// writing one, with its activation, as perOutput.
func (g *Graph) Work(perOutput float64) (work float64) {
	for _, node := range g.Nodes {
		each := perOutput
		if pool, ok := node.Op.(Pool); ok {
			each += float64(pool.Window.Taps())
		}
		work += float64(node.MultiplyAdds) + each*float64(node.Output.Width())
		for _, in := range node.Inputs {
			work += float64(in.Width())
		}
	}
	return work
}
