package rl

import (
	"slices"

	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

const (
	// clipLimit bounds a standardised observation.
	clipLimit = 10
	perByte   = 1.0 / 255
)

// part is one Observation, with its place in a row and its scaling.
type part struct {
	Observation
	offset, size int
	// moments is nil unless the part is standardised. An image has them for each channel.
	moments *moments
}

// parts is what the networks see of an observation.
type parts []part

// newParts returns the parts that some network sees and, for each network, their indices in that list.
func newParts(s *Spec, normalize bool, keys map[string][]string) (all parts, seen map[string][]int, err error) {
	var names []string
	for _, o := range s.Observations {
		names = append(names, o.Name)
	}
	seen = map[string][]int{}
	for _, network := range []string{"actor", "critic"} {
		chosen := keys[network]
		if chosen == nil {
			chosen = names
		}
		if len(chosen) == 0 {
			return nil, nil, badOption("%s_keys: expected at least one", network)
		}
		for i, name := range chosen {
			at := slices.Index(names, name)
			switch {
			case at < 0 && names[0] == "":
				return nil, nil, badOption("%s_keys: the observation is one array, and has no keys", network)
			case at < 0:
				return nil, nil, badOption("%s_keys: the observation has no %q; its keys are %q", network, name, names)
			case slices.Contains(chosen[:i], name):
				return nil, nil, badOption("%s_keys: %q is there twice", network, name)
			}
			place := slices.IndexFunc(all, func(p part) bool { return p.Name == name })
			if place < 0 {
				place, all = len(all), append(all, newPart(s, at, normalize))
			}
			seen[network] = append(seen[network], place)
		}
	}
	return all, seen, nil
}

func newPart(s *Spec, at int, normalize bool) part {
	p := part{Observation: s.Observations[at], size: s.Observations[at].width()}
	for _, before := range s.Observations[:at] {
		p.offset += before.width()
	}
	switch {
	case p.Bytes || !normalize:
	case p.image():
		p.moments = newMoments(p.Shape[2])
	default:
		p.moments = newMoments(p.size)
	}
	return p
}

func (all parts) shapes(seen []int) (shapes [][]int) {
	for _, i := range seen {
		shapes = append(shapes, all[i].Shape)
	}
	return shapes
}

// count adds a row to the statistics, which take effect after merge.
func (all parts) count(row []float32) {
	for i := range all {
		if p := &all[i]; p.moments != nil {
			p.moments.add(row[p.offset:][:p.size])
		}
	}
}

func (all parts) merge() {
	for i := range all {
		if m := all[i].moments; m != nil {
			m.merge()
		}
	}
}

// storedBytes returns the size of a row in a store.
func (all parts) storedBytes() (bytes int) {
	for _, p := range all {
		if bytes += p.size; !p.Bytes {
			bytes += 3 * p.size
		}
	}
	return bytes
}

// scale does in place what the policy's first layers do.
func (p *part) scale(values []float32) {
	if p.Bytes {
		for i := range values {
			values[i] *= perByte
		}
	}
	if p.moments == nil {
		return
	}
	mean := p.moments.mean
	precision := p.moments.precision[:len(mean)]
	for ; len(values) > 0; values = values[len(mean):] {
		for j, x := range values[:len(mean)] {
			// Comparisons are faster than min and max, which handle NaN. There is none here.
			if x = (x - mean[j]) * precision[j]; x > clipLimit {
				x = clipLimit
			} else if x < -clipLimit {
				x = -clipLimit
			}
			values[j] = x
		}
	}
}

// store holds observations as the environment gave them, so that they can be scaled by later statistics.
type store struct {
	parts  parts
	floats [][]float32
	bytes  [][]byte
}

func newStore(all parts, rows int) *store {
	s := &store{all, make([][]float32, len(all)), make([][]byte, len(all))}
	for i, p := range all {
		if p.Bytes {
			s.bytes[i] = memory.Aligned[byte](rows * p.size)
		} else {
			s.floats[i] = memory.Aligned[float32](rows * p.size)
		}
	}
	return s
}

func (s *store) put(row int, observation []float32) {
	for i := range s.parts {
		p := &s.parts[i]
		values := observation[p.offset:][:p.size]
		if !p.Bytes {
			copy(s.floats[i][row*p.size:], values)
			continue
		}
		for j, x := range values {
			s.bytes[i][row*p.size+j] = byte(x)
		}
	}
}

// list adds the first rows to a file's contents.
func (s *store) list(c *contents, name string, rows int) {
	for i, p := range s.parts {
		if p.Bytes {
			c.array(name, i, s.bytes[i][:rows*p.size])
		} else {
			c.array(name, i, s.floats[i][:rows*p.size])
		}
	}
}

// batch is scaled observations, as the networks take them.
type batch struct {
	parts   parts
	values  [][]float32
	leading []int
}

func newBatch(all parts, leading ...int) *batch {
	b := &batch{parts: all, leading: leading}
	for _, p := range all {
		b.values = append(b.values, newTensor(leading, p.size).Float32())
	}
	return b
}

// inputs returns views of some parts.
func (b *batch) inputs(seen []int) (inputs []rltools.Tensor) {
	for _, i := range seen {
		inputs = append(inputs, rltools.NewTensor(b.values[i], slices.Concat(b.leading, b.parts[i].Shape)...))
	}
	return inputs
}

// take fills the batch from an environment's observations, and scales them.
func (b *batch) take(observations []float32, width int) {
	for i := range b.parts {
		p := &b.parts[i]
		for row := range len(observations) / width {
			copy(b.values[i][row*p.size:], observations[row*width+p.offset:][:p.size])
		}
		p.scale(b.values[i])
	}
}

// gather fills the whole batch from a store.
func (b *batch) gather(s *store, rows []int) {
	for i := range b.parts {
		p := &b.parts[i]
		if p.Bytes {
			gather(b.values[i], s.bytes[i], rows, p.size)
		} else {
			gather(b.values[i], s.floats[i], rows, p.size)
		}
		p.scale(b.values[i])
	}
}

func gather[T float32 | byte](dst []float32, src []T, rows []int, width int) {
	for i, row := range rows {
		to := dst[i*width:][:width]
		for j, x := range src[row*width:][:width] {
			to[j] = float32(x)
		}
	}
}

// newTensor allocates a tensor. If memory runs out it panics, for the caller's fault.Recover.
func newTensor(leading []int, width int) rltools.Tensor {
	count := width
	for _, size := range leading {
		count *= size
	}
	return rltools.NewTensor(memory.Aligned[float32](count), slices.Concat(leading, []int{width})...)
}
