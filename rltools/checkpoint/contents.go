package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hyperdrone/internal/engine"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// contents is a model as plain data. Every format is read into it and written from it.
type contents struct {
	layer       rltools.Layer
	inputShapes [][]int
	tensors     map[string]rltools.Tensor
	engine.Record
	example *Example
	notes   []string
}

// check verifies, without allocating any parameters, that the model is valid and that the file
// holds all of it. A small file therefore cannot build a huge model.
func (c *contents) check() (*graph.Graph, error) {
	g, err := layers.Resolve(c.layer, c.inputShapes)
	if err != nil {
		return nil, blameFile(err)
	}
	if err := cmp.Or(graph.CheckTensors(g.Parameters, c.tensors), g.CheckMetadata(c.Metadata)); err != nil {
		return nil, blameFile(err)
	}
	return g, nil
}

// blameFile removes an error's kind, so that a wrong shape in a file does not look like the
// caller's mistake. Running out of memory is not the file's fault, and keeps its kind.
func blameFile(err error) error {
	if errors.Is(err, rltools.ErrMemory) {
		return err
	}
	return errors.New(err.Error())
}

func (c *contents) build(config model.Config) (*model.Model, error) {
	m, err := engine.Restore(c.layer, c.inputShapes, c.Record, c.tensors, engine.Config(config))
	return (*model.Model)(m), err
}

func (c *contents) load(options LoadOptions) (*Loaded, error) {
	config := model.Config{DType: c.DType, Matmul: options.Matmul, Capability: options.Capability, Device: options.Device}
	if options.DType != nil {
		config.DType = *options.DType
	}
	if config.DType == rltools.Float32 { // float64 has no rounded products
		config.Matmul = cmp.Or(config.Matmul, c.Matmul)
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
