package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hyperdrone/internal/graph"
	"hyperdrone/internal/store"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// contents is a model as plain data. Every format is read into it and written from it.
type contents struct {
	layer       rltools.Layer
	inputShapes [][]int
	dtype       rltools.DType
	matmul      rltools.Matmul
	tensors     map[string]rltools.Tensor
	seed        uint64
	metadata    rltools.Metadata
	progress    *progress // nil if the format has none
	example     *Example
	notes       []string
}

// progress is what a model accumulates besides its parameters.
type progress struct {
	noise      store.NoiseState
	statistics store.Statistics
}

// check proves, without allocating any parameter, that the model is valid and that the file holds
// all of it. A model built afterwards is therefore no larger than the file allows.
func (c *contents) check() (*graph.Graph, error) {
	g, err := layers.Resolve(c.layer, c.inputShapes)
	if err != nil {
		return nil, blameFile(err)
	}
	if err := graph.CheckTensors(g.Parameters, c.tensors); err != nil {
		return nil, blameFile(err)
	}
	if err := g.CheckMetadata(c.metadata); err != nil {
		return nil, blameFile(err)
	}
	return g, nil
}

// blameFile drops an error's kind: a wrong shape in a file is not a wrong shape from the caller.
// A lack of memory is no fault of the file.
func blameFile(err error) error {
	if errors.Is(err, rltools.ErrMemory) {
		return err
	}
	return errors.New(err.Error())
}

func (c *contents) build(config model.Config) (*model.Model, error) {
	blank, err := store.Models.NewBlank(c.layer, c.inputShapes, config)
	if err != nil {
		return nil, err
	}
	m := blank.(*model.Model)
	if c.progress != nil {
		s := store.Models.Of(m)
		s.Statistics = c.progress.statistics
		s.Noise.Set(c.progress.noise)
	}
	return m, cmp.Or(m.SetMetadata(c.metadata), m.LoadStateDict(c.tensors))
}

func (c *contents) load(options LoadOptions) (*Loaded, error) {
	config := model.Config{Seed: c.seed, DType: c.dtype, Matmul: options.Matmul, Capability: options.Capability, Device: options.Device}
	if options.DType != nil {
		config.DType = *options.DType
	}
	if config.DType == rltools.Float32 { // float64 has no rounded products
		config.Matmul = cmp.Or(config.Matmul, c.matmul)
	}
	m, err := c.build(config)
	if err != nil {
		return nil, err
	}
	var notFinite []string
	for _, name := range slices.Sorted(maps.Keys(c.tensors)) {
		if !raw.Finite(c.tensors[name]) {
			notFinite = append(notFinite, name)
		}
	}
	if notFinite != nil {
		c.note("these parameters hold NaN or infinity: %s", list(notFinite, ", "))
	}
	return &Loaded{Model: m, Example: c.example.as(config.DType), Warnings: c.notes}, nil
}

func (c *contents) note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

// maxListed keeps a message readable.
const maxListed = 64

func list(items []string, separator string) string {
	if len(items) > maxListed {
		items = append(items[:maxListed:maxListed], fmt.Sprintf("and %d more", len(items)-maxListed))
	}
	return strings.Join(items, separator)
}
