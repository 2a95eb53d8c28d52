package checkpoint

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"hyperdrone/internal/atomicfile"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/internal/fault"
	"hyperdrone/rltools/internal/graph"
	"hyperdrone/rltools/internal/memory"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// maxName keeps a sequential actor's attributes within the 256 bytes that PX4 has for them.
const maxName = 200

// PX4 reads an example of exactly two rows and at least five steps.
const (
	exampleBatch = 2
	exampleSteps = 16
	// A model that needs more multiplications for those steps gets fewer.
	exampleWork = 1 << 28
)

// SaveRLtools writes a model as an RLtools tar with an example, replacing the file as Save does.
// name is the checkpoint's: up to 200 bytes of printable text. The notes say what the file cannot
// record. What RLtools lacks gives an rltools.ErrArgument that names every such layer.
func SaveRLtools(path string, m *model.Model, name string) (notes []string, err error) {
	return saveRLtools(path, m, name, func(write func(io.Writer) error) error { return atomicfile.Write(path, write) })
}

// WriteRLtools is SaveRLtools for a stream.
func WriteRLtools(w io.Writer, m *model.Model, name string) (notes []string, err error) {
	if w == nil {
		return nil, fault.New(rltools.ErrArgument, "expected a writer, got nil")
	}
	return saveRLtools(nameOf(w), m, name, func(write func(io.Writer) error) error { return write(w) })
}

func saveRLtools(file string, m *model.Model, name string, deliver func(write func(io.Writer) error) error) (_ []string, err error) {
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
		return nil, fault.New(rltools.ErrFile, "cannot save %s: %w", file, err)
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

var errNotFinite = errors.New("its output for standard normal inputs is not finite, so no example can check it")

// addExample evaluates seeded noise, and stores it under the older names and the newer.
func (e *export) addExample(n *tree.Node, g *graph.Graph) error {
	random := rand.New(rand.NewPCG(1, 2))
	classes := make([]int, len(g.Widths)) // for each value, how many indices an Embedding after it takes
	for _, node := range slices.Backward(g.Nodes) {
		count := classes[node.Output.ID]
		if embedding, ok := node.Layer.(layers.Embedding); ok {
			count = embedding.Classes
		}
		for _, in := range node.Inputs {
			classes[in.ID] = count
		}
	}
	var inputs []rltools.Tensor
	for i, in := range g.Inputs {
		values := memory.Aligned[float64](e.steps * exampleBatch * in.Width())
		for j := range values {
			if values[j] = float64(float32(random.NormFloat64())); classes[i] > 0 {
				values[j] = float64(random.IntN(classes[i]))
			}
		}
		inputs = append(inputs, rltools.NewTensor(values, e.exampleShape(in.Shape)...))
		n.Add("inputs").Add(strconv.Itoa(i)).Tensor = raw.Convert(inputs[i], e.dtype)
	}
	y, err := e.evaluate(inputs, e.exampleShape(g.Output.Shape))
	if err != nil {
		return err
	}
	if y = raw.Convert(y, e.dtype); !raw.Finite(y) {
		return errNotFinite
	}
	n.Add("outputs").Add("0").Tensor = y
	if len(inputs) == 1 {
		n.Add("input").Tensor, n.Add("output").Tensor = n.Find("inputs/0").Tensor, y
	}
	return nil
}

func (e *export) exampleShape(shape []int) []int {
	return slices.Concat([]int{e.steps, exampleBatch}, shape)
}
