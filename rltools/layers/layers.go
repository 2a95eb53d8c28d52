// Package layers describes networks. Every type here is plain data that model.New turns into a
// running model. Shapes in these comments leave out batch and time.
package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// kinds lists every description.
var kinds = []rltools.Layer{
	Abs{},
	Activation{},
	Add{},
	ArgMax{},
	Atan2{},
	Attention{},
	AvgPool2d{},
	BatchNorm{},
	Clip{},
	Concatenate{},
	Conv2d{},
	Cos{},
	Cross{},
	Dense{},
	Divide{},
	DynamicConv2d{},
	Embedding{},
	Exp{},
	Flatten{},
	Frozen{},
	Graph{},
	GRU{},
	LayerNorm{},
	LearnedVector{},
	Log{},
	LSTM{},
	MatMul{},
	MaxPool2d{},
	Mean{},
	MLP{},
	Multiply{},
	Norm{},
	Normalize{},
	Pad2d{},
	Parallel{},
	Power{},
	Residual{},
	ResNet18{},
	ResNetBlock{},
	SampleAndSquash{},
	ScaleShift{},
	Scan{},
	Select{},
	Sequential{},
	Shared{},
	Sin{},
	Slice{},
	Softmax{},
	Sqrt{},
	Standardize{},
	Subtract{},
	Sum{},
	Tagged{},
	TD3Sampling{},
	Transpose{},
	Unflatten{},
	Upsample2d{},
}

// Resolve checks a description against its input shapes, and converts (lowers) it to the graph that
// this module's other packages read. Programs should call model.New instead.
func Resolve(layer rltools.Layer, inputShapes [][]int) (*graph.Graph, error) {
	if _, err := Marshal(layer); err != nil { // Marshal checks the types and the limits.
		return nil, err
	}
	return graph.Build(layer, inputShapes, lower, func(s *graph.Scope, outputs []graph.Value) graph.Value {
		return join(s, outputs, len(inputShapes))
	})
}

// Every description implements one of these two.
type (
	oneOutput interface {
		lower(*graph.Scope, []graph.Value) graph.Value
	}
	anyOutputs interface {
		lowerAll(*graph.Scope, []graph.Value) []graph.Value
	}
)

func lower(s *graph.Scope, layer rltools.Layer, in []graph.Value) []graph.Value {
	if layer, ok := layer.(anyOutputs); ok {
		return layer.lowerAll(s, in)
	}
	return []graph.Value{layer.(oneOutput).lower(s, in)}
}
