package graph

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// Limits far above real use, which keep arithmetic on sizes from overflowing.
const (
	MaxDepth      = 64      // nested containers
	MaxLayers     = 1 << 16 // layers in a description
	MaxInputs     = 32      // inputs of a model
	MaxOutputs    = 32      // outputs of a layer
	MaxRank       = 8       // axes of a value, one fewer than backend.MaxAxes
	MaxElements   = 1 << 28 // elements of a parameter, or of one row of a value
	MaxParameters = 1 << 31 // elements of all parameters
	MaxTags       = 256     // tags of a parameter
	MaxClasses    = 1 << 24 // indices, which float32 must hold exactly
)

// Every checkedNodes nodes, the builder checks that there is memory for the graph to double.
const checkedNodes, nodeBytes = 1 << 10, 2 << 10

// Scope is one layer's view of the graph under construction.
type Scope struct {
	// Group and Tags are given to the parameters of this layer and of those inside it.
	Group rltools.Group
	Tags  []string

	graph *Graph
	known *known
	lower Lowering
	layer rltools.Layer
	// path is the layer's place in the description, and prefix starts the names of its parameters.
	// They differ where it shares those of an earlier layer.
	path, prefix string
	freezes      []*freeze
	// whole is the layer in the description that created this one as a part of itself, if any.
	whole      *Scope
	parameters []Parameter
	// inputs are the layer's, until its first node takes them.
	inputs []Value
}

// buildError unwinds the lowering; Build turns it back into an error.
type buildError struct{ error }

// Lowering adds the nodes of a description, and returns its outputs.
type Lowering func(s *Scope, layer rltools.Layer, in []Value) []Value

// Build lowers a description that is within MaxDepth and MaxLayers. join adds the nodes that make Graph.Output.
func Build(layer rltools.Layer, inputShapes [][]int, lower Lowering, join func(*Scope, []Value) Value) (g *Graph, err error) {
	if len(inputShapes) == 0 || len(inputShapes) > MaxInputs {
		return nil, fault.New(rltools.ErrShape, "a model takes 1 to %d inputs, got %d", MaxInputs, len(inputShapes))
	}
	g = &Graph{}
	for i, shape := range inputShapes {
		if !validShape(shape) {
			return nil, fault.New(rltools.ErrShape, "input shape %s: "+shapeRule, Format(shape), MaxRank, MaxElements)
		}
		g.Inputs = append(g.Inputs, Value{i, slices.Clone(shape)})
		g.Widths = append(g.Widths, Count(shape))
	}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case buildError:
			g, err = nil, r.error
		default:
			panic(r)
		}
	}()
	root := &Scope{graph: g, lower: lower, known: &known{parameters: map[string]int{}, shares: map[string]share{}}}
	g.Outputs = root.LowerAll("", layer, g.Inputs...)
	g.Output = join(root, g.Outputs)
	for i := range g.Parameters {
		if p := &g.Parameters[i]; len(p.Tags) == 0 {
			p.Tags = []string{"default"}
		}
	}
	if err := g.checkUsed(root.known.dropped); err != nil {
		return nil, err
	}
	return g.Needed(), nil
}

// checkUsed refuses a node whose value is never used, unless it was dropped on purpose.
func (g *Graph) checkUsed(dropped []Value) error {
	read := make([]bool, len(g.Widths))
	for _, v := range append(dropped, g.Output) {
		read[v.ID] = true
	}
	for _, node := range g.Nodes {
		for _, in := range node.Inputs {
			read[in.ID] = true
		}
	}
	for _, node := range g.Nodes {
		if !read[node.Output.ID] {
			return fault.New(rltools.ErrArgument, "%s: no layer uses its output", node.Label)
		}
	}
	return nil
}

const shapeRule = "expected 1 to %d axes of positive size, with at most %d elements in all"

func validShape(shape []int) bool {
	n, ok := CountWithin(shape, MaxElements)
	return ok && n > 0 && len(shape) >= 1 && len(shape) <= MaxRank
}

// Lower is LowerAll for a layer that must have one output.
func (s *Scope) Lower(name string, layer rltools.Layer, in ...Value) Value {
	out := s.LowerAll(name, layer, in...)
	if len(out) != 1 {
		s.Fail(rltools.ErrShape, "expected one output from %s, got %d", Describe(Join(s.path, name), layer.Kind()), len(out))
	}
	return out[0]
}

// LowerAll adds an inner layer. Its name extends the path, unless it is empty.
func (s *Scope) LowerAll(name string, layer rltools.Layer, in ...Value) []Value {
	if layer == nil {
		s.Fail(rltools.ErrArgument, "expected a layer inside it")
	}
	inner := *s
	inner.layer, inner.path, inner.prefix, inner.parameters = layer, Join(s.path, name), Join(s.prefix, name), nil
	inner.inputs = in
	out := s.lower(&inner, layer, in)
	if len(out) > MaxOutputs {
		inner.Fail(rltools.ErrShape, "expected at most %d outputs, got %d", MaxOutputs, len(out))
	}
	return out
}

// Drop allows values to go unused. What only they need is then left out of the graph.
func (s *Scope) Drop(values ...Value) { s.known.dropped = append(s.known.dropped, values...) }

// MakesParts says that the layers lowered from here on are not in the description, so that
// messages name this one.
func (s *Scope) MakesParts() {
	if s.whole == nil {
		s.whole = s
	}
}

func (s *Scope) describe() string {
	if s.whole == nil || s.whole == s {
		return Describe(s.path, s.layer.Kind())
	}
	part := strings.TrimPrefix(s.path[len(s.whole.path):], ".")
	return s.whole.describe() + ", in its " + cmp.Or(part, s.layer.Kind())
}

// Join joins two parts of a dotted path, either of which may be empty.
func Join(path, name string) string {
	if path == "" || name == "" {
		return path + name
	}
	return path + "." + name
}

// Fail abandons the build with an error that names the layer.
func (s *Scope) Fail(kind error, format string, args ...any) {
	args = append([]any{s.describe()}, args...)
	panic(buildError{fault.New(kind, "%s: "+format, args...)})
}

// One returns the only input of a layer that takes one.
func (s *Scope) One(in []Value) Value {
	if len(in) != 1 {
		s.Fail(rltools.ErrShape, "expected 1 input, got %d", len(in))
	}
	return in[0]
}

// Within fails unless a setting lies between least and MaxElements.
func (s *Scope) Within(name string, value, least int) {
	if value < least || value > MaxElements {
		s.Fail(rltools.ErrArgument, "%s must be between %d and %d, got %d", name, least, MaxElements, value)
	}
}

// NotNegative fails for a negative setting, where 0 stands for the usual value.
func (s *Scope) NotNegative(name string, value float64) {
	if value < 0 {
		s.Fail(rltools.ErrArgument, "%s must be positive, got %v", name, value)
	}
}

// Reaches records that a setting leads to values of that size, which may be too large for a float32 model.
func (s *Scope) Reaches(name string, value float64) {
	if s.graph.BeyondFloat32 == nil && math.IsInf(float64(float32(value)), 0) {
		s.graph.BeyondFloat32 = fault.New(rltools.ErrArgument, "%s: %s leads to %g, which float32 cannot hold", s.describe(), name, value)
	}
}

// Vector declares a parameter of the next node. A nil init leaves zeros.
func (s *Scope) Vector(name string, category rltools.Category, init Initializer, size int) {
	s.declare(name, category, init, []int{size}, []int{1})
}

// ZeroMeansOne marks the parameter that was just declared.
func (s *Scope) ZeroMeansOne() {
	s.graph.Parameters[s.known.parameters[s.parameters[len(s.parameters)-1].Name]].ZeroMeansOne = true
}

// Table declares weights of the next node that are stored row by row.
func (s *Scope) Table(name string, init Initializer, rows, columns int) {
	s.declare(name, rltools.CategoryWeights, init, []int{rows, columns}, []int{columns, 1})
}

// Weights declares a parameter [out, ...] of the next node. It is stored as [..., out], the layout
// of backend.Affine, so that writable views never leave a repacked copy stale.
func (s *Scope) Weights(name string, init Initializer, shape ...int) {
	strides := make([]int, len(shape))
	strides[0] = 1
	for axis := 1; axis < len(shape); axis++ {
		strides[axis] = Count(shape[axis+1:]) * shape[0]
	}
	s.declare(name, rltools.CategoryWeights, init, shape, strides)
}

func (s *Scope) declare(name string, category rltools.Category, init Initializer, shape, strides []int) {
	if !validShape(shape) {
		s.Fail(rltools.ErrShape, "%s would be %s: "+shapeRule, name, Format(shape), MaxRank, MaxElements)
	}
	p := Parameter{Init: init, Parameter: rltools.Parameter{
		Name: Join(s.prefix, name), Shape: shape, Group: s.Group, Category: category,
		Tags: s.Tags, Offset: s.graph.Size, Strides: strides, Frozen: s.frozen(name),
	}}
	if p.Frozen {
		p.Category = rltools.CategoryConstant
	}
	if i, shared := s.known.parameters[p.Name]; shared {
		s.reuse(&s.graph.Parameters[i], p)
		return
	}
	s.known.parameters[p.Name] = len(s.graph.Parameters)
	s.graph.Size += backend.Align(p.Len())
	if s.graph.Size > MaxParameters {
		s.Fail(rltools.ErrShape, "the model exceeds the limit of %d parameters", MaxParameters)
	}
	s.graph.Parameters = append(s.graph.Parameters, p)
	s.parameters = append(s.parameters, p)
}

// Node adds a node that owns the parameters declared since the previous one.
func (s *Scope) Node(op Op, shape []int, in ...Value) Value {
	if !validShape(shape) {
		s.Fail(rltools.ErrShape, "the output would be %s: "+shapeRule, Format(shape), MaxRank, MaxElements)
	}
	if len(s.graph.Nodes) == MaxLayers {
		s.Fail(rltools.ErrArgument, "the model exceeds the limit of %d layers", MaxLayers)
	}
	if n := len(s.graph.Nodes) + 1; n%checkedNodes == 0 {
		if err := memory.Check[byte](n * nodeBytes); err != nil {
			panic(buildError{err})
		}
	}
	if _, ok := op.(Gather); ok {
		s.markIndexSources(in)
	}
	if _, observes := op.(Standardize); observes && s.prefix != s.path && !s.parameters[0].Frozen {
		s.Fail(rltools.ErrArgument, "each use would gather different statistics, so it can be shared only inside Frozen")
	}
	out := Value{len(s.graph.Widths), shape}
	s.graph.Widths = append(s.graph.Widths, out.Width())
	node := Node{
		Path: s.prefix, Label: s.describe(), Kind: s.layer.Kind(), ForSummary: s.layer, Op: op, Inputs: in, Output: out, Parameters: s.parameters,
		LayerInputs: s.inputs,
	}
	var err error
	if node.MultiplyAdds, err = multiplyAdds(&node); err != nil {
		panic(buildError{err})
	}
	s.graph.Nodes = append(s.graph.Nodes, node)
	s.parameters, s.inputs = nil, nil
	return out
}

// markIndexSources marks the nodes that a Gather's indices come from. They run ahead of the pass
// and again within it, so they must give the same result both times.
func (s *Scope) markIndexSources(values []Value) {
	for _, v := range values {
		if v.ID < len(s.graph.Inputs) {
			continue
		}
		node := &s.graph.Nodes[v.ID-len(s.graph.Inputs)]
		if Samples(node.Op) || len(node.Parameters) > 0 {
			s.Fail(rltools.ErrArgument, "its input must come from the model's inputs through layers without parameters or noise, not through %s",
				node.Label)
		}
		if !node.FeedsIndices {
			node.FeedsIndices = true
			s.markIndexSources(node.Inputs)
		}
	}
}

// WithFeatures returns v's shape with another size on the last axis.
func WithFeatures(v Value, features int) []int {
	shape := slices.Clone(v.Shape)
	shape[len(shape)-1] = features
	return shape
}
