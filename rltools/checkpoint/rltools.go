package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
)

func readTar(r *io.SectionReader) (*contents, error) {
	root, err := tree.ReadTar(r)
	if err != nil {
		return nil, err
	}
	return fromTree(root)
}

// fromTree imports an RLtools checkpoint, whichever container it came in.
func fromTree(root *tree.Node) (*contents, error) {
	actor := root.Find("actor")
	if actor == nil {
		return nil, errors.New(`it is not an RLtools checkpoint: it has no "actor" at its top level`)
	}
	example, exampleErr := readExample(root.Find("example"))
	// Unsupported layers come first: they explain most unexpected examples.
	plain := convert(actor, example, 0)
	if plain.problems != nil {
		return nil, errors.New(list(plain.problems, "; "))
	}
	if exampleErr != nil {
		return nil, exampleErr
	}
	g, err := plain.check()
	if err != nil {
		return nil, err
	}
	chosen := plain
	if example != nil {
		if chosen, err = settle(actor, plain, g); err != nil {
			return nil, err
		}
	} else if plain.grus > 0 {
		plain.note("the file does not say whether its GRU uses fast tanh and has no example to settle it; ordinary tanh was assumed")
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
