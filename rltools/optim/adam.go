// Package optim updates a model's parameters from their gradients.
package optim

import (
	"math"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
	"hyperdrone/rltools/internal/fault"
	"hyperdrone/rltools/internal/store"
	"hyperdrone/rltools/model"
)

// AdamOptions holds Adam's settings. Start from DefaultAdam.
type AdamOptions struct {
	LR           float64
	Beta1, Beta2 float64
	// Epsilon is added to the root of the second moment; EpsilonSqrt is a floor under it, before the root.
	Epsilon, EpsilonSqrt float64
	// WeightDecay is decoupled, as in AdamW.
	WeightDecay float64
	// ClipNorm, unless 0, scales the gradient down to that L2 norm.
	ClipNorm float64
	// ClipValue, unless 0, then clamps each of its elements to ±ClipValue.
	ClipValue float64
}

// DefaultAdam returns PyTorch's settings.
func DefaultAdam() AdamOptions {
	return AdamOptions{LR: 1e-3, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8}
}

// Adam is, with t counted from 1:
//
//	m ← β₁m + (1-β₁)g   v ← β₂v + (1-β₂)g²
//	θ ← (1 - lr·decay)·θ - lr·(m/(1-β₁ᵗ)) / (√max(v/(1-β₂ᵗ), ε_sqrt) + ε)
type Adam struct {
	store   *store.Store
	options AdamOptions
	runs    []run
	m, v    backend.Buffer
	steps   int
}

// run is a stretch of the flat buffers that one pass updates.
type run struct{ offset, length int }

// NewAdam makes an optimizer for a model of capability rltools.Gradient.
func NewAdam(m *model.Model, options AdamOptions) (_ *Adam, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	s := store.Of(m)
	if s == nil {
		return nil, fault.New(rltools.ErrArgument, "expected a model made by model.New")
	}
	if s.Gradients.Empty() {
		return nil, fault.New(rltools.ErrCapability, "an optimizer needs capability %q, but the model was built with %q",
			rltools.Gradient, m.Config().Capability)
	}
	if err := options.check(); err != nil {
		return nil, err
	}
	a := &Adam{store: s, options: options}
	for _, p := range s.Graph.Parameters {
		if p.Category == rltools.CategoryConstant {
			continue
		}
		if last := len(a.runs) - 1; last >= 0 && a.runs[last].offset+a.runs[last].length == p.Offset {
			a.runs[last].length += backend.Align(p.Len())
		} else {
			a.runs = append(a.runs, run{p.Offset, backend.Align(p.Len())})
		}
	}
	s.Lock()
	defer s.Unlock()
	if a.m, err = s.Device.Alloc(s.Values.Len()); err != nil {
		return nil, err
	}
	if a.v, err = s.Device.Alloc(s.Values.Len()); err != nil {
		return nil, err
	}
	return a, nil
}

const (
	// smallestEpsilon is float32's smallest normal number, rounded up.
	smallestEpsilon = 1.2e-38
	// largest bounds settings and gradients, so that their squares fit in float32. An infinite second
	// moment would freeze its parameter for good.
	largest = 1e19
)

func (o AdamOptions) check() error {
	for _, setting := range []struct {
		name         string
		value, below float64
	}{
		{"lr", o.LR, largest}, {"beta1", o.Beta1, 1}, {"beta2", o.Beta2, 1},
		{"eps", o.Epsilon, largest}, {"eps_sqrt", o.EpsilonSqrt, largest},
		{"weight_decay", o.WeightDecay, largest},
		{"clip_norm", o.ClipNorm, largest}, {"clip_value", o.ClipValue, largest},
	} {
		if !(setting.value >= 0 && setting.value < setting.below) {
			return fault.New(rltools.ErrArgument, "%s must be at least 0 and below %v, got %v", setting.name, setting.below, setting.value)
		}
	}
	if max(o.Epsilon, o.EpsilonSqrt) < smallestEpsilon {
		return fault.New(rltools.ErrArgument, "eps or eps_sqrt must be positive, or a zero gradient would divide 0 by 0")
	}
	return nil
}

// SetLR changes the learning rate for the following steps.
func (a *Adam) SetLR(lr float64) error {
	a.store.Lock()
	defer a.store.Unlock()
	options := a.options
	options.LR = lr
	if err := options.check(); err != nil {
		return err
	}
	a.options = options
	return nil
}

// Step updates the parameters and leaves the gradients as they are.
// If a gradient is not finite, it changes nothing and returns rltools.ErrNotFinite.
func (a *Adam) Step() (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	s, o := a.store, &a.options
	s.Lock()
	defer s.Unlock()
	var squares float64
	for _, r := range a.runs {
		squares += s.Device.SumSquares(s.Gradients.Slice(r.offset, r.length))
	}
	if math.IsNaN(squares) || math.IsInf(squares, 0) {
		return notFinite(s)
	}
	if norm := math.Sqrt(squares); norm > largest && o.ClipNorm == 0 && o.ClipValue == 0 {
		return fault.New(rltools.ErrNotFinite, "the gradient's norm, %.3g, is too large to square; the step was not taken", norm)
	}
	a.steps++
	op := backend.Adam{
		Beta1: o.Beta1, Beta2: o.Beta2, Epsilon: o.Epsilon, EpsilonSqrt: o.EpsilonSqrt,
		GradientScale: 1, Clamp: math.Inf(1), Keep: 1 - o.LR*o.WeightDecay,
		StepSize:      o.LR / (1 - math.Pow(o.Beta1, float64(a.steps))),
		VarianceScale: 1 / (1 - math.Pow(o.Beta2, float64(a.steps))),
	}
	if norm := math.Sqrt(squares); o.ClipNorm > 0 && norm > o.ClipNorm {
		op.GradientScale = o.ClipNorm / norm
	}
	if o.ClipValue > 0 {
		op.Clamp = o.ClipValue
	}
	for _, r := range a.runs {
		op.Parameters, op.Gradients = s.Values.Slice(r.offset, r.length), s.Gradients.Slice(r.offset, r.length)
		op.M, op.V = a.m.Slice(r.offset, r.length), a.v.Slice(r.offset, r.length)
		s.Device.Adam(op)
	}
	s.Version++
	return s.Device.Finish()
}

// notFinite names the first parameter whose gradient is to blame.
func notFinite(s *store.Store) error {
	for _, p := range s.Graph.Parameters {
		if squares := s.Device.SumSquares(s.Gradients.Slice(p.Offset, p.Len())); math.IsNaN(squares) || math.IsInf(squares, 0) {
			return fault.New(rltools.ErrNotFinite, "the gradient of %q is not finite; the step was not taken", p.Name)
		}
	}
	return fault.New(rltools.ErrNotFinite, "the gradient's norm is not finite; the step was not taken")
}
