package rl

import (
	"cmp"
	"fmt"
	"slices"

	"hyperdrone/internal/engine"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// designer writes the descriptions of an agent's networks.
type designer struct {
	*Options
	// init and gain are for the dense layers.
	init layers.Init
	gain float64
}

// network describes a body, or else the default one, and a last layer.
func (d designer) network(name string, body rltools.Layer, shapes [][]int, last layers.Dense) (layers.Sequential, error) {
	chain, err := encoder(name, body, shapes)
	if body == nil {
		chain = append(chain, d.hidden()...)
	}
	return append(chain, last), err
}

// actionValue describes a critic whose last input is the action.
func (d designer) actionValue(body rltools.Layer, shapes [][]int) (layers.Sequential, error) {
	chain, err := encoder("critic", body, shapes)
	var join rltools.Layer = layers.Concatenate{}
	if len(chain) > 0 {
		inputs := make([]int, len(shapes))
		for i := range inputs {
			inputs[i] = i
		}
		join = layers.Parallel{Branches: []rltools.Layer{chain, layers.Flatten{}}, Inputs: [][]int{inputs, {len(shapes)}}}
	}
	return slices.Concat(layers.Sequential{join}, d.hidden(), layers.Sequential{layers.Dense{Units: 1, Init: d.init}}), err
}

func (d designer) hidden() (chain layers.Sequential) {
	for _, units := range d.Hidden {
		chain = append(chain, layers.Dense{Units: units, Activation: d.Activation, Init: d.init, Gain: d.gain})
	}
	return chain
}

// encoder returns layers that turn the observations into one vector, or none if they are one already.
func encoder(name string, body rltools.Layer, shapes [][]int) (layers.Sequential, error) {
	if body == nil {
		return defaultEncoder(shapes), nil
	}
	chain := layers.Sequential{body}
	g, err := layers.Resolve(body, shapes)
	if err != nil && len(shapes) > 1 && !slices.ContainsFunc(shapes, func(shape []int) bool { return len(shape) == 3 }) {
		joined := append(defaultEncoder(shapes), body)
		if resolved, err2 := layers.Resolve(joined, shapes); err2 == nil {
			chain, g, err = joined, resolved, nil
		}
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s, with inputs %v: %w", name, shapes, err)
	case len(g.Outputs) > 1:
		return nil, badOption("%s: expected a description with one output, got %d", name, len(g.Outputs))
	case len(g.Output.Shape) > 1:
		chain = append(chain, layers.Flatten{})
	}
	return chain, nil
}

func defaultEncoder(shapes [][]int) layers.Sequential {
	if len(shapes) == 1 && len(shapes[0]) == 1 {
		return nil
	}
	var branches []rltools.Layer
	for _, shape := range shapes {
		branches = append(branches, append(convolutions(shape), layers.Flatten{}))
	}
	if len(branches) == 1 {
		return branches[0].(layers.Sequential)
	}
	return layers.Sequential{layers.Parallel{Branches: branches}}
}

// convolutions halves an image until it is at most 8 pixels a side.
func convolutions(shape []int) (chain layers.Sequential) {
	if len(shape) != 3 {
		return nil
	}
	if shape[0] <= 4 && shape[2] > 4 { // channels first
		chain, shape = layers.Sequential{layers.Transpose{Axes: []int{1, 2, 0}}}, shape[1:]
	}
	for side, channels := max(shape[0], shape[1]), 16; side > 8; side, channels = (side+1)/2, 32 {
		chain = append(chain, layers.Conv2d{
			Channels: channels, Kernel: layers.Square(3), Stride: layers.Square(2), Padding: layers.Square(1),
			Activation: rltools.ReLU, Init: layers.Kaiming,
		})
	}
	return chain
}

// learner is a model with its optimizer.
type learner struct {
	*model.Model
	adam *optim.Optimizer
}

// evaluationMode is used for every pass, so that a network is the same function in acting, in training and in the
// policy.
var evaluationMode = model.PassOptions{Mode: rltools.ModeEvaluation}

func newLearner(layer rltools.Layer, shapes [][]int, seed uint64, adam optim.AdamOptions) (learner, error) {
	m, err := model.New(layer, shapes, model.Config{Seed: seed})
	if err != nil {
		return learner{}, err
	}
	optimizer, err := optim.NewAdam(m, adam)
	if err != nil {
		return learner{}, err
	}
	return learner{m, optimizer}, optimizer.SetLR(adam.LR) // which may be 0
}

func (l learner) graph() *graph.Graph { return (*engine.Model)(l.Model).Graph() }

func isGather(n graph.Node) bool {
	_, is := n.Op.(graph.Gather)
	return is
}

// descend backpropagates dy and takes an optimizer step.
func (l learner) descend(dy rltools.Tensor) error {
	if err := l.gradient(dy); err != nil {
		return err
	}
	return l.adam.Step()
}

func (l learner) gradient(dy rltools.Tensor) error {
	return cmp.Or(l.ZeroGradient(), l.Backward(dy, nil))
}

// vector is a trainable vector whose gradient the algorithm writes directly.
type vector struct {
	learner
	values, gradient []float32
}

func newVector(size int, initial float64, adam optim.AdamOptions) (vector, error) {
	l, err := newLearner(layers.LearnedVector{Units: size, Initial: initial}, [][]int{{1}}, 0, adam)
	if err != nil {
		return vector{}, err
	}
	values, gradient := l.Flat()
	return vector{l, values.Float32()[:size], gradient.Float32()[:size]}, nil
}

// pair runs the two halves of a stage at once. The result is the same on one thread.
type pair[T any] struct {
	owner T
	// split is false if the layers are large enough to use more than two threads themselves.
	split bool
	stage func(T, int) error
	errs  [2]error
}

func newPair[T any](owner T, largest learner, rows int) *pair[T] {
	const smallWork = 16 << 20
	return &pair[T]{owner: owner, split: parallel.Threads() < 4 || largest.graph().Work(0)*float64(rows) < smallWork}
}

// Run implements parallel.Task.
func (p *pair[T]) Run(half int) { p.errs[half] = p.stage(p.owner, half) }

func (p *pair[T]) run(stages ...func(T, int) error) (err error) {
	for _, p.stage = range stages {
		if p.split {
			err = parallel.For(2, p)
		} else {
			p.Run(0)
			p.Run(1)
		}
		if err := cmp.Or(err, p.errs[0], p.errs[1]); err != nil {
			return err
		}
	}
	return nil
}
