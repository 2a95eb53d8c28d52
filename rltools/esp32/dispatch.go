package esp32

import (
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
)

// emit hands a node to the method for its kind of layer.
func (p *program) emit(index int, node graph.Node) error {
	e := &emitter{program: p, node: node, index: index}
	e.begin()
	if e.emitFixed() {
		return e.err
	}
	switch layer := node.Layer.(type) {
	case layers.Dense:
		e.dense(layer)
	case layers.GRU:
		e.gru(layer)
	case layers.Standardize:
		e.standardize(layer)
	case layers.SampleAndSquash:
		e.squash()
	case layers.LSTM:
		e.lstm(layer)
	case layers.Scan:
		e.scan(layer)
	case layers.Conv2d:
		e.conv(layer)
	case layers.DynamicConv2d:
		e.dynamicConv(layer)
	case layers.MaxPool2d:
		e.maxPool(layer)
	case layers.AvgPool2d:
		e.averagePool(layer)
	case layers.Upsample2d:
		e.upsample()
	case layers.Pad2d:
		e.pad(layer)
	case layers.Transpose:
		e.transpose(layer)
	case layers.Flatten, layers.Unflatten:
		e.alias(0)
	case layers.Slice:
		e.slice(layer)
	case layers.Concatenate:
		e.concatenate()
	case layers.LayerNorm:
		e.layerNorm(layer)
	case layers.BatchNorm:
		e.batchNorm(layer)
	case layers.Activation:
		e.bareActivation(layer)
	case layers.Clip:
		e.clip()
	case layers.TD3Sampling:
		e.td3()
	case layers.ScaleShift:
		e.scaleShift()
	case layers.Add:
		e.add(layer)
	case layers.Multiply:
		e.multiply()
	case layers.Divide:
		e.divide()
	case layers.Softmax:
		e.softmax()
	case layers.ArgMax:
		e.argMax()
	case layers.Embedding:
		e.embedding(layer)
	case layers.LearnedVector:
		e.learnedVector()
	default:
		return fault.New(rltools.ErrArgument, "%s cannot be exported to C", e.describe())
	}
	return e.err
}
