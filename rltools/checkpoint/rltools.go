package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/header"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/internal/memory"
)

func readTar(r *io.SectionReader) (*contents, error) {
	root, err := tree.ReadTar(r)
	if err != nil {
		return nil, err
	}
	return fromTree(root)
}

// maxHeader bounds the text that is read whole.
const maxHeader = 1 << 29

// readHeader reads any text, since a header may start with a comment of any length.
func readHeader(r *io.SectionReader) (*contents, error) {
	if r.Size() > maxHeader {
		return nil, fmt.Errorf("it is text of %d bytes, and a C++ header may have at most %d; %s", r.Size(), maxHeader, supported)
	}
	if err := memory.Check[byte](2 * int(r.Size())); err != nil { // the text, and the bytes that it spells
		return nil, err
	}
	var buffer strings.Builder
	buffer.Grow(int(r.Size()))
	if _, err := io.Copy(&buffer, r); err != nil {
		return nil, err
	}
	text := buffer.String()
	if !strings.Contains(text, "namespace") && !strings.Contains(text, "#include") {
		return nil, unknown(r)
	}
	root, nonFinite, err := header.Read(text)
	if errors.Is(err, header.ErrNoCheckpoint) {
		return nil, fmt.Errorf("%w; %s", err, supported)
	} else if err != nil {
		return nil, err
	}
	c, err := fromTree(root)
	if err == nil && nonFinite {
		c.note("a comment in the header speaks of NaN or infinity, which RLtools exports as zero")
	}
	return c, err
}

// fromTree imports an RLtools checkpoint, whichever container it came in.
func fromTree(root *tree.Node) (*contents, error) {
	actor := root.Find("actor")
	if actor == nil {
		return nil, errors.New(`it is not an RLtools checkpoint: it has no "actor" at its top level`)
	}
	example, exampleErr := readExample(root.Find("example"))
	chosen, err := settle(actor, example)
	if exampleErr != nil { // which may be why the actor makes no sense, or else is explained by it
		if err != nil {
			return nil, fmt.Errorf("%w; %w", exampleErr, err)
		}
		return nil, exampleErr
	}
	if err != nil {
		return nil, err
	}
	chosen.noteUnused(root)
	return &chosen.contents, nil
}

// noteUnused reports the learned values that stay behind. Cached activations are not worth a note.
func (c *conversion) noteUnused(root *tree.Node) {
	var unused []string
	training := false
	for n := range root.All() {
		training = training || strings.HasPrefix(path.Base(n.Path), "gradient")
		values := n.Find("parameters")
		switch {
		case values == nil || c.used[values]:
		case path.Base(n.Path) == "log_std" && values.Err == nil && values.Tensor.Len() <= maxListed:
			c.note("%s = %.7g is not in the model, which gives the mean action only", n.Path, raw.Convert(values.Tensor, rltools.Float64).Float64())
		default:
			unused = append(unused, n.Path)
		}
	}
	if unused != nil {
		c.note("these parameters are not part of the actor's output and were not loaded: %s", list(unused, ", "))
	}
	if training {
		c.note("the file's gradients and optimizer state were not loaded")
	}
}

// tensorAt returns the tensor at a path below n.
func tensorAt(n *tree.Node, below string) (rltools.Tensor, error) {
	found := n.Find(below)
	switch {
	case found != nil && found.Err != nil:
		return rltools.Tensor{}, fmt.Errorf("tensor %s: %w", found.Path, found.Err)
	case found == nil || found.Tensor.IsZero():
		return rltools.Tensor{}, fmt.Errorf("tensor %s/%s is missing", n.Path, below)
	}
	return found.Tensor, nil
}
