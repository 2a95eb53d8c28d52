package model

import (
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/inherit"
	"hyperdrone/internal/store"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/layers"
)

func init() {
	inherit.Model = func(old any, birth inherit.Birth) (any, error) { return inheritModel(old.(*Model), birth) }
	inherit.State = func(old, model any) any { return inheritState(old.(*State), model.(*Model)) }
}

// inheritModel takes over the old flat buffers, so that views of them stay live. The tape is left behind.
func inheritModel(old *Model, birth inherit.Birth) (*Model, error) {
	if old.home != backend.OnHost {
		return nil, inherit.ErrOnGPU
	}
	m := &Model{config: old.config, description: old.description, home: old.home, rank: modelsBuilt.Add(1)}
	m.config.Device = cpu.New()
	g, err := layers.Resolve(m.Layer(), old.InputShapes())
	if err != nil {
		return nil, err
	}
	s, from := &m.store, &old.store
	if s.Device, err = m.open(); err != nil {
		return nil, err
	}
	s.Values, s.Gradients, s.Statistics, s.Metadata = from.Values, from.Gradients, from.Statistics, from.Metadata
	s.Version, s.PartialGradients = from.Version, from.PartialGradients
	s.Trainers, s.TrainersMade = slices.Clone(from.Trainers), from.TrainersMade
	m.viewed.Store(old.viewed.Load())
	if err := m.adopt(g); err != nil {
		return nil, err
	}
	noise := store.NoiseState{Seed: from.Noise.Seed, Position: from.Noise.Position.Load(), Copies: from.Noise.Copies.Load() + birth.Forks}
	m.startNoise(noise, branchFork, birth.Line)
	return m, nil
}

func inheritState(old *State, m *Model) *State {
	s := &State{model: m, batch: old.batch, steps: old.steps, mask: old.mask}
	s.memory.Buffer = old.memory.Buffer
	for _, parts := range old.parts {
		s.parts = append(s.parts, slices.Clone(parts))
	}
	return s
}
