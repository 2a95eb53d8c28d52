package engine

import (
	"math"
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools"
)

func (m *Model) Parameters() []rltools.Parameter {
	var list []rltools.Parameter
	for _, p := range m.graph.Parameters {
		p.Shape, p.Strides, p.Tags = slices.Clone(p.Shape), slices.Clone(p.Strides), slices.Clone(p.Tags)
		list = append(list, p.Parameter)
	}
	return list
}

func (m *Model) StateDict() (map[string]rltools.Tensor, error) {
	return m.read("state_dict", rltools.CapabilityForward)
}

func (m *Model) GradientDict() (map[string]rltools.Tensor, error) {
	return m.read("gradients", rltools.CapabilityGradient)
}

func (m *Model) read(name string, least rltools.Capability) (tensors map[string]rltools.Tensor, err error) {
	err = m.locked(name, least, func() error {
		tensors, err = m.readAll(m.flat(least))
		return err
	})
	return tensors, err
}

// flat returns the gradients for CapabilityGradient, and else the parameters.
func (m *Model) flat(least rltools.Capability) backend.Buffer {
	if least == rltools.CapabilityGradient {
		return m.gradients
	}
	return m.values
}

func (m *Model) readAll(flat backend.Buffer) (map[string]rltools.Tensor, error) {
	if err := m.checkRoom(1, m.record.DType); err != nil {
		return nil, err
	}
	tensors := map[string]rltools.Tensor{}
	for _, p := range m.graph.Parameters {
		tensors[p.Name] = m.readParameter(flat, p, m.record.DType)
	}
	return tensors, nil
}

// ReadInto is StateDict, or for CapabilityGradient GradientDict, into host tensors in the order of the
// parameters. It also reports whether the gradients are partial.
func (m *Model) ReadInto(tensors []rltools.Tensor, least rltools.Capability) (partial bool, err error) {
	err = m.locked("gradients", least, func() error {
		for i, t := range tensors {
			m.readParameterInto(t, m.flat(least), m.graph.Parameters[i])
		}
		partial = m.incomplete()
		return nil
	})
	return partial, err
}

func (m *Model) LoadStateDict(tensors map[string]rltools.Tensor) error {
	return m.locked("load_state_dict", rltools.CapabilityForward, func() error {
		if err := graph.CheckTensors(m.graph.Parameters, tensors); err != nil {
			return err
		}
		for _, p := range m.graph.Parameters {
			if t := tensors[p.Name]; backend.PlaceOf(t) == backend.OnHost {
				if err := m.checkRange(p.Name, backend.Borrow(t), t.DType()); err != nil {
					return err
				}
			}
		}
		for _, p := range m.graph.Parameters {
			m.writeParameter(m.values, p, tensors[p.Name])
		}
		m.version++
		return nil
	})
}

// checkRange refuses host values for a parameter, or its gradient, that would turn infinite in the model's dtype.
func (m *Model) checkRange(name string, values backend.Buffer, dtype rltools.DType) error {
	if dtype != rltools.Float64 || m.record.DType != rltools.Float32 {
		return nil
	}
	for _, v := range backend.Host[float64](values) {
		if math.Abs(v) > math.MaxFloat32 && !math.IsInf(v, 0) && math.IsInf(float64(float32(v)), 0) {
			return fault.New(rltools.ErrNotFinite, "%q: %g is too large for float32; use a float64 model, or scale it down", name, v)
		}
	}
	return nil
}

func (m *Model) InitWeights(seed uint64) error {
	return m.locked("init_weights", rltools.CapabilityForward, func() error {
		// The values are made in a separate buffer, so that an interrupt or a lack of memory leaves
		// the old ones intact.
		aside, err := m.device.Alloc(m.values.Len())
		if err != nil {
			return err
		}
		defer m.device.Free(aside)
		m.initialize(aside.Buffer, seed)
		m.device.Copy(m.values, aside.Buffer)
		m.record.Statistics = Statistics{}
		m.setNoise(firstNoise(seed))
		m.version++
		return m.device.Finish()
	})
}

// splitSeed returns the seed of the noise and the source of the parameters' seeds.
func splitSeed(seed uint64) (uint64, *rand.PCG) {
	seeds := rand.NewPCG(seed, 0x6879706572647230)
	return seeds.Uint64(), seeds
}

// initialize gives each parameter a stream of its own, so that its values depend neither on the
// dtype nor on the sizes of the others. values must be all zeros.
func (m *Model) initialize(values backend.Buffer, seed uint64) {
	_, seeds := splitSeed(seed)
	for _, p := range m.graph.Parameters {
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
			m.device.Upload(values.Slice(p.Offset+done, len(block)), rltools.NewTensor(block, len(block)))
		}
	}
}

func (m *Model) IsNaN(parametersOnly bool) (found bool, err error) {
	err = m.locked("is_nan", rltools.CapabilityForward, func() error {
		has := func(b backend.Buffer) bool { return !b.Empty() && m.device.HasNaN(b) }
		if found = has(m.values); found || parametersOnly {
			return nil
		}
		found = has(m.gradients)
		for n := 0; !found && m.tape.recorded && !m.tape.empty() && n < len(m.tape.calls); n++ {
			m.tape.completeOutput()
			found = has(m.tape.calls[n].Out) || has(m.tape.calls[n].LogProb) || m.tape.grouping.HasNaN(n)
		}
		return nil
	})
	return found, err
}
