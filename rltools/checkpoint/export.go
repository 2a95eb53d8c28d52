package checkpoint

import (
	"errors"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/internal/graph"
	"hyperdrone/rltools/model"
)

// maxName keeps a sequential actor's attributes within the 256 bytes that PX4 has for them.
const maxName = 200

// SaveRLtools writes a model as an RLtools tar with an example, replacing the file as Save does.
// name is the checkpoint's: up to 200 bytes of printable text. The warnings say what the file cannot
// record. What RLtools lacks gives an rltools.ErrArgument that names every such layer.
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
	root, err := c.toTree(name)
	if err != nil {
		return nil, err
	}
	if m.Config().Matmul == rltools.MatmulBFloat16 {
		c.note("RLtools computes in float32, without the model's rounding to bfloat16, so outputs differ slightly")
	}
	if err := deliver(func(w io.Writer) error { return tree.WriteTar(w, root) }); err != nil {
		return nil, err
	}
	return c.notes, nil
}

func (c *contents) toTree(name string) (*tree.Node, error) {
	g, err := graph.Build(c.layer, c.inputShapes)
	if err != nil {
		return nil, err
	}
	e, root := newExport(c, g), &tree.Node{}
	e.group(root.Add("actor"), c.layer, "", c.inputShapes)
	for _, p := range g.Parameters {
		if !raw.Finite(c.tensors[p.Name]) {
			e.problems = append(e.problems, "parameter "+p.Name+" holds NaN or infinity")
		}
	}
	for n := range root.All() {
		if len(n.Path) > tree.MaxWrittenPath && e.problems == nil {
			e.problems = append(e.problems, "its layers nest too deeply for RLtools to find "+n.Path)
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
	if c.dtype == rltools.Float64 {
		c.note("the file holds float64, as the model does; firmware such as PX4 reads only float32")
	}
	set(root.Find("actor"), "checkpoint_name", name)
	return root, nil
}
