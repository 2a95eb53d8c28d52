package checkpoint

import (
	"io"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/store"
	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

// Save writes a model to a safetensors file. The same model gives the same bytes.
//
// The file is replaced in one step, so a failure leaves the previous one whole. A symbolic link is
// followed, and an existing file keeps its permissions.
func Save(path string, m *model.Model) error { return save(toFile(path), m) }

// Write is Save for a stream.
func Write(w io.Writer, m *model.Model) error { return save(toStream(w), m) }

func save(deliver destination, m *model.Model) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	c, err := snapshot(m)
	if err != nil {
		return err
	}
	return deliver(c.writeNative)
}

// snapshot copies a model at one instant, so that a slow disk does not hold up training.
func snapshot(m *model.Model) (*contents, error) {
	s := store.Models.Of(m)
	if s == nil {
		return nil, store.ErrNotBuilt
	}
	if err := s.CheckRoom(1, m.Config().DType); err != nil {
		return nil, err
	}
	c := &contents{
		layer: m.Layer(), inputShapes: m.InputShapes(), dtype: m.Config().DType, seed: m.Config().Seed,
		matmul: m.Config().Matmul, metadata: m.Metadata(), tensors: map[string]rltools.Tensor{},
	}
	s.Lock()
	defer s.Unlock()
	c.progress = &progress{s.Noise.State(), s.Statistics}
	if !slices.ContainsFunc(s.Graph.Nodes, func(n graph.Node) bool { return graph.Samples(n.Op) }) {
		c.progress.noise.Copies = 0 // so that a copy or a fork leaves the bytes as they were
	}
	for _, p := range s.Graph.Parameters {
		c.tensors[p.Name] = s.Read(s.Values, p, c.dtype)
	}
	return c, s.Device.Finish()
}
