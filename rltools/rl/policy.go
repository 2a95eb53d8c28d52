package rl

import (
	"math"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// Policy returns a copy of the actor as it is now, with the scaling of observations and actions inside. It has an input
// for each of the actor's keys, and gives the action without noise, in the environment's units.
func (a *Agent) Policy() (_ *model.Model, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	var last rltools.Activation
	var logStd []float32
	if p, is := a.algorithm.(*ppo); is {
		logStd = p.logStd.values
	} else {
		last = rltools.Tanh
	}
	// Of SAC's last layer only the means are kept.
	body := a.actor.Layer().(layers.Sequential)
	body[len(body)-1] = layers.Dense{Units: max(a.spec.Choices, len(a.spec.Low)), Activation: last}
	front, tensors := a.scaling()
	trained, err := a.actor.StateDict()
	if err != nil {
		return nil, err
	}
	for _, p := range a.actor.Parameters() {
		tensors = append(tensors, trained[p.Name].Float32())
	}
	policy, err := model.New(slices.Concat(front, body, a.spec.ending(last == rltools.Tanh)), a.actor.InputShapes(), model.Config{Seed: a.common.Seed})
	if err != nil {
		return nil, err
	}
	values, err := policy.StateDict()
	if err != nil {
		return nil, err
	}
	for i, p := range policy.Parameters()[:len(tensors)] {
		copy(values[p.Name].Float32(), tensors[i])
	}
	if err := policy.LoadStateDict(values); err != nil {
		return nil, err
	}
	return policy, policy.SetMetadata(a.metadata(logStd))
}

// scaling returns the policy's first layers, and their parameters in order.
func (a *Agent) scaling() (front layers.Sequential, parameters [][]float32) {
	var branches []rltools.Layer
	for _, i := range a.actorSees {
		var branch rltools.Layer = layers.Activation{}
		switch p := &a.parts[i]; {
		case p.Bytes:
			branch, parameters = layers.ScaleShift{Scale: []float64{perByte}}, append(parameters, nil, nil)
		case p.moments != nil:
			branch, parameters = layers.Standardize{Clip: clipLimit}, append(parameters, p.moments.mean, p.moments.precision)
			if len(p.Shape) > 1 && !p.image() {
				branch = layers.Sequential{layers.Flatten{}, branch, layers.Unflatten{Shape: p.Shape}}
			}
		}
		branches = append(branches, branch)
	}
	switch {
	case parameters == nil:
		return nil, nil
	case len(branches) == 1:
		return branches, parameters
	}
	return layers.Sequential{layers.Parallel{Branches: branches, Separate: true}}, parameters
}

// ending returns the policy's last layers, which convert actions as inUnits does.
func (s *Spec) ending(squashed bool) (chain layers.Sequential) {
	if s.Choices > 0 {
		if chain = (layers.Sequential{layers.ArgMax{}}); s.FirstChoice != 0 {
			chain = append(chain, layers.ScaleShift{Shift: []float64{float64(s.FirstChoice)}})
		}
		return chain
	}
	var affine layers.ScaleShift
	var clip layers.Clip
	scaled, clipped := false, false
	for i := range s.Low {
		scale, shift := s.actionScale(i)
		affine.Scale, affine.Shift = append(affine.Scale, float64(scale)), append(affine.Shift, float64(shift))
		clip.Low, clip.High = append(clip.Low, float64(s.Low[i])), append(clip.High, float64(s.High[i]))
		scaled = scaled || scale != 1 || shift != 0
		// Rounding can take even a squashed action past a bound, unless the bounds are symmetric about 0.
		clipped = clipped || squashed && shift != 0 || !squashed && (s.Low[i] > -unbounded || s.High[i] < unbounded)
	}
	if scaled {
		chain = append(chain, affine)
	}
	if clipped {
		chain = append(chain, clip)
	}
	if len(s.ActionShape) > 1 {
		chain = append(chain, layers.Unflatten{Shape: s.ActionShape})
	}
	return chain
}

func (a *Agent) metadata(logStd []float32) rltools.Metadata {
	m := a.spec.Metadata
	whole := len(a.actorSees) == len(a.spec.Observations) && slices.IsSortedFunc(a.actorSees, func(i, j int) int { return a.parts[i].offset - a.parts[j].offset })
	if m.Inputs == nil || !whole {
		m.Inputs = nil
		for _, i := range a.actorSees {
			if p := &a.parts[i]; p.Name != "" {
				m.Inputs = append(m.Inputs, rltools.Signal{Name: p.Name, Size: p.size})
			}
		}
	}
	m.LogStd = nil
	for i, value := range logStd {
		scale, _ := a.spec.actionScale(i)
		m.LogStd = append(m.LogStd, float64(value)+math.Log(max(float64(scale), 1e-30)))
	}
	return m
}
