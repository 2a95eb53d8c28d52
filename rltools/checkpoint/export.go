package checkpoint

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// maxName keeps a sequential actor's attributes within the 256 bytes that PX4 has for them.
const maxName = 200

const maxListedNotes = 20

// SaveRLtools writes a model as an RLtools tar with an example, replacing the file as Save does.
// name is the checkpoint's name: up to 200 bytes of printable text. The warnings say how the
// program that reads the file must be built. If RLtools lacks a layer or the file cannot record it,
// the error matches rltools.ErrArgument and names every such layer.
func SaveRLtools(path string, m *model.Model, name string) (warnings []string, err error) {
	return saveRLtools(toFile(path), m, name)
}

// WriteRLtools is SaveRLtools for a stream.
func WriteRLtools(w io.Writer, m *model.Model, name string) (warnings []string, err error) {
	return saveRLtools(toStream(w), m, name)
}

func saveRLtools(deliver destination, m *model.Model, name string) (_ []string, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if name == "" || len(name) > maxName || name != strings.TrimSpace(name) || !utf8.ValidString(name) ||
		strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return nil, fault.New(rltools.ErrArgument, "name: expected 1 to %d bytes of printable text with no space at either end, got %.60q", maxName, name)
	}
	c, err := snapshot(m)
	if err != nil {
		return nil, err
	}
	if m.Config().Matmul == rltools.MatmulBFloat16 {
		return nil, fault.New(rltools.ErrArgument, "cannot write this model for RLtools, which does not round products to bfloat16; "+
			`export model.to(matmul="float32") instead (--matmul float32 on the command line)`)
	}
	root, err := c.toTree(name)
	if err != nil {
		return nil, err
	}
	if err := deliver(func(w io.Writer) error { return tree.WriteTar(w, root) }); err != nil {
		return nil, err
	}
	// A flight policy's airframe is for our own exports, and PX4 has no use for it.
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Metadata.Notes)), func(name string) bool { return name == "airframe" })
	if len(names) > 0 {
		c.note("RLtools' files have no place for the model's notes, so these are left out: %.60q", names[:min(len(names), maxListedNotes)])
	}
	return c.notes, nil
}

func (c *contents) toTree(name string) (*tree.Node, error) {
	g, err := c.unwrap()
	if err != nil {
		return nil, err
	}
	if count := len(g.Outputs); count > 1 {
		return nil, fault.New(rltools.ErrArgument, "cannot write this model for RLtools, whose models have one output: it has %d; "+
			"keep one with Select, or load it with outputs= (--outputs on the command line)", count)
	}
	e, root := newExport(c, g), &tree.Node{}
	e.group(root.Add("actor"), c.layer, "", c.inputShapes)
	e.addLogStd(root.Find("actor"))
	for _, p := range g.Parameters {
		if !raw.Finite(c.tensors[p.Name]) {
			e.problems = append(e.problems, "parameter "+p.Name+" holds NaN or infinity")
		}
	}
	for n := range root.All() {
		if len(n.Path) > tree.MaxWrittenPath && e.problems == nil {
			e.problems = append(e.problems, "its layers nest too deeply for RLtools to find "+n.Path)
		}
		if !raw.Finite(n.Tensor) && e.problems == nil {
			e.problems = append(e.problems, n.Path+" overflows when the layers after it are folded in")
		}
	}
	if e.problems == nil {
		if err := e.addExample(root.Add("example"), g); errors.Is(err, errNotFinite) {
			e.problems = append(e.problems, err.Error())
		} else if err != nil {
			return nil, err
		}
	}
	if e.problems != nil {
		return nil, fault.New(rltools.ErrArgument, "cannot write this model for RLtools: %s", list(e.problems, "; "))
	}
	e.markOrdinaryTanh(root)
	if c.DType == rltools.Float64 {
		c.note("the file holds float64, as the model does; firmware such as PX4 reads only float32")
	}
	set(root.Find("actor"), "checkpoint_name", name)
	return root, nil
}

// unwrap removes the wrappers that matter only in training, and gives each use of a shared layer a copy
// of its parameters. It returns the new graph.
func (c *contents) unwrap() (*graph.Graph, error) {
	wrapped, err := layers.Resolve(c.layer, c.inputShapes)
	if err != nil {
		return nil, err
	}
	c.layer = unwrapped(c.layer)
	g, err := layers.Resolve(c.layer, c.inputShapes)
	if err != nil {
		return nil, err
	}
	tensors := map[string]rltools.Tensor{}
	for i, node := range g.Nodes {
		for j, p := range node.Parameters {
			tensors[p.Name] = c.tensors[wrapped.Nodes[i].Parameters[j].Name]
		}
	}
	c.tensors = tensors
	return g, nil
}

// unwrapped strips the wrappers from a layer, which may be nil. It looks inside only the containers
// that RLtools has.
func unwrapped(layer rltools.Layer) rltools.Layer {
	each := func(inner []rltools.Layer) (result []rltools.Layer) {
		for _, l := range inner {
			result = append(result, unwrapped(l))
		}
		return result
	}
	switch l := layer.(type) {
	case layers.Tagged:
		return unwrapped(l.Layer)
	case layers.Frozen:
		return unwrapped(l.Layer)
	case layers.Shared:
		return unwrapped(l.Layer)
	case layers.Sequential:
		return layers.Sequential(each(l))
	case layers.Parallel:
		l.Branches, l.Head = each(l.Branches), unwrapped(l.Head)
		return l
	}
	return layer
}

// addLogStd writes the log-std where RLtools' PPO actor expects it: in the last mlp. If no mlp fits,
// it goes into the actor's own group, where only Load finds it.
func (e *export) addLogStd(actor *tree.Node) {
	values := e.Metadata.LogStd
	if len(values) == 0 {
		return
	}
	place := actor
	if e.lastMLP != nil && e.lastMLP.Find("output_layer/biases/parameters").Tensor.Len() == len(values) {
		place = e.lastMLP
	}
	addParameter(place, "log_std", raw.Convert(rltools.NewTensor(values, len(values)), e.DType))
}

// markOrdinaryTanh records that each GRU uses ordinary tanh if the example cannot show that, as when
// the last layer's weights are zero. Otherwise the groups stay exactly as RLtools writes them.
func (e *export) markOrdinaryTanh(root *tree.Node) {
	if e.ordinaryGRUs == nil {
		return
	}
	var file bytes.Buffer
	err := tree.WriteTar(&file, root)
	if err == nil {
		_, err = readTar(io.NewSectionReader(bytes.NewReader(file.Bytes()), 0, int64(file.Len())), nil)
	}
	if err != nil {
		for _, n := range e.ordinaryGRUs {
			set(n, "fast_tanh", false)
		}
	}
}
