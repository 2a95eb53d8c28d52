package model

import (
	"math"
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/store"
	"hyperdrone/rltools"
)

// Parameters lists the model's parameters, in the order of its layers.
func (m *Model) Parameters() []rltools.Parameter {
	var list []rltools.Parameter
	for _, p := range m.store.Graph.Parameters {
		p.Shape, p.Strides, p.Tags = slices.Clone(p.Shape), slices.Clone(p.Strides), slices.Clone(p.Tags)
		list = append(list, p.Parameter)
	}
	return list
}

// StateDict returns a copy of every parameter by name, row-major in its documented shape.
func (m *Model) StateDict() (map[string]rltools.Tensor, error) {
	return m.read("state_dict", rltools.CapabilityForward)
}

// GradientDict is StateDict for the parameters' gradients.
func (m *Model) GradientDict() (map[string]rltools.Tensor, error) {
	return m.read("gradients", rltools.CapabilityGradient)
}

func (m *Model) read(name string, least rltools.Capability) (tensors map[string]rltools.Tensor, err error) {
	err = m.locked(name, least, func() error {
		if err := m.store.CheckRoom(1, m.config.DType); err != nil {
			return err
		}
		flat := m.store.Values
		if least == rltools.CapabilityGradient {
			flat = m.store.Gradients
		}
		tensors = map[string]rltools.Tensor{}
		for _, p := range m.store.Graph.Parameters {
			tensors[p.Name] = m.store.Read(flat, p, m.config.DType)
		}
		return nil
	})
	return tensors, err
}

// LoadStateDict sets every parameter, converting the dtype. It changes nothing unless the names
// and shapes are exactly the model's, and its dtype can hold the values.
func (m *Model) LoadStateDict(tensors map[string]rltools.Tensor) error {
	return m.locked("load_state_dict", rltools.CapabilityForward, func() error {
		if err := graph.CheckTensors(m.store.Graph.Parameters, tensors); err != nil {
			return err
		}
		for _, p := range m.store.Graph.Parameters {
			if t := tensors[p.Name]; backend.PlaceOf(t) == backend.OnHost {
				if err := m.checkRange(p.Name, backend.Borrow(t), t.DType()); err != nil {
					return err
				}
			}
		}
		for _, p := range m.store.Graph.Parameters {
			m.store.Write(m.store.Values, p, tensors[p.Name])
		}
		m.store.Version++
		return nil
	})
}

// checkRange refuses host values for a parameter, or its gradient, that would turn infinite in the model's dtype.
func (m *Model) checkRange(name string, values backend.Buffer, dtype rltools.DType) error {
	if dtype != rltools.Float64 || m.config.DType != rltools.Float32 {
		return nil
	}
	for _, v := range backend.Host[float64](values) {
		if math.Abs(v) > math.MaxFloat32 && !math.IsInf(v, 0) && math.IsInf(float64(float32(v)), 0) {
			return fault.New(rltools.ErrNotFinite, "%q: %g is too large for float32; use a float64 model, or scale it down", name, v)
		}
	}
	return nil
}

// InitWeights gives the model the parameters and the noise of a new one with that seed.
// Gradients stay as they are. It needs room for one more copy of the parameters.
func (m *Model) InitWeights(seed uint64) error {
	return m.locked("init_weights", rltools.CapabilityForward, func() error {
		// The values are made aside, so that an interrupt or a lack of memory leaves the old ones.
		s := &m.store
		aside, err := s.Device.Alloc(s.Values.Len())
		if err != nil {
			return err
		}
		defer s.Device.Free(aside)
		noiseSeed, seeds := splitSeed(seed)
		m.initialize(aside.Buffer, seeds)
		s.Device.Copy(s.Values, aside.Buffer)
		s.Statistics = store.Statistics{}
		s.Noise.Set(store.NoiseState{Seed: noiseSeed})
		s.Version++
		return s.Device.Finish()
	})
}

// splitSeed returns the seed of the noise and the source of the parameters' seeds.
func splitSeed(seed uint64) (uint64, *rand.PCG) {
	seeds := rand.NewPCG(seed, 0x6879706572647230)
	return seeds.Uint64(), seeds
}

// initialize gives each parameter a stream of its own, so that its values depend neither on the
// dtype nor on the sizes of the others. values must be all zeros.
func (m *Model) initialize(values backend.Buffer, seeds *rand.PCG) {
	s := &m.store
	for _, p := range s.Graph.Parameters {
		random := rand.New(rand.NewPCG(seeds.Uint64(), seeds.Uint64()))
		if p.Init == nil {
			continue
		}
		next, block := p.Init(random), make([]float64, min(p.Len(), 4096))
		for done := 0; done < p.Len(); done += len(block) {
			interrupt.Poll()
			block = block[:min(len(block), p.Len()-done)]
			for i := range block {
				block[i] = next()
			}
			s.Device.Upload(values.Slice(p.Offset+done, len(block)), rltools.NewTensor(block, len(block)))
		}
	}
}

// IsNaN reports whether a parameter is NaN or, unless parametersOnly, a gradient or anything that the
// last Forward computed.
func (m *Model) IsNaN(parametersOnly bool) (found bool, err error) {
	err = m.locked("is_nan", rltools.CapabilityForward, func() error {
		has := func(b backend.Buffer) bool { return !b.Empty() && m.store.Device.HasNaN(b) }
		if found = has(m.store.Values); found || parametersOnly {
			return nil
		}
		found = has(m.store.Gradients)
		for n := 0; !found && m.tape.recorded && !m.tape.empty() && n < len(m.tape.calls); n++ {
			m.tape.completeOutput()
			found = has(m.tape.calls[n].Out) || has(m.tape.calls[n].LogProb)
		}
		return nil
	})
	return found, err
}
