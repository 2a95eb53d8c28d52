package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/header"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
)

func readTar(r *io.SectionReader, fastTanh *bool) (*contents, error) {
	root, err := tree.ReadTar(r)
	if err != nil {
		return nil, err
	}
	return fromTree(root, fastTanh)
}

// maxHeader bounds the text that is read whole.
const maxHeader = 1 << 29

// readHeader is tried on any text file, since a header may start with a comment of any length.
func readHeader(r *io.SectionReader, fastTanh *bool) (*contents, error) {
	if r.Size() > maxHeader {
		return nil, fmt.Errorf("it is text of %d bytes, and a C++ header may have at most %d; %s", r.Size(), maxHeader, supported)
	}
	if err := memory.Check[byte](2 * int(r.Size())); err != nil { // the text, and the bytes parsed from it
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
	if nonFinite && root.Find("example") == nil {
		return nil, errors.New("a comment mentions NaN or infinity, which RLtools exports as zero, and no example shows that " +
			"the parameters are intact; if the comment is about something else, delete it")
	}
	return fromTree(root, fastTanh)
}

// fromTree imports an RLtools checkpoint, whichever container it came in.
func fromTree(root *tree.Node, fastTanh *bool) (*contents, error) {
	actor := root.Find("actor")
	if actor == nil {
		return nil, errors.New(`it is not an RLtools checkpoint: it has no "actor" at its top level`)
	}
	example, exampleErr := readExample(root.Find("example"))
	chosen, err := settle(actor, example, fastTanh)
	if exampleErr != nil { // either error may be the cause of the other
		if err != nil {
			return nil, fmt.Errorf("%w; %w", exampleErr, err)
		}
		return nil, exampleErr
	}
	if err != nil {
		return nil, err
	}
	chosen.keepLogStd(actor)
	chosen.noteUnused(root)
	return &chosen.contents, nil
}

// keepLogStd puts a PPO actor's log_std into the metadata, so that export can write it back.
func (c *conversion) keepLogStd(actor *tree.Node) {
	var found []*tree.Node
	for n := range actor.All() {
		if values := n.Find("log_std/parameters"); values != nil {
			found = append(found, values)
		}
	}
	if len(found) != 1 || found[0].Tensor.IsZero() {
		return
	}
	c.Metadata.LogStd = raw.Convert(found[0].Tensor, rltools.Float64).Float64()
	if _, err := c.check(); err != nil { // it does not match the output
		c.Metadata.LogStd = nil
		return
	}
	c.used[found[0]] = true
}

// noteUnused warns of learned values that were not loaded. Cached activations are not worth a warning.
func (c *conversion) noteUnused(root *tree.Node) {
	var unused []string
	training := false
	for n := range root.All() {
		training = training || strings.HasPrefix(path.Base(n.Path), "gradient")
		if values := n.Find("parameters"); values != nil && !c.used[values] {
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
